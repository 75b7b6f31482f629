/* The CPU backend through its table: skeletons, splitting, accuracy and memory. */
#include "daemon/cpu/memory.h"
#include "daemon/cpu/pool.h"
#include "daemon/cpu/program.h"
#include "daemon/cpu/routine.h"
#include "tests/unit/cpu_rig.h"
#include "tests/unit/lang_rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_rig(void **state)
{
    *state = rig_open(3);
    return 0;
}

static int close_rig(void **state)
{
    rig_close(*state);
    return 0;
}

/* Few distinct values, so that there are ties. Exactly `count` long, so that ASan guards it. */
static int32_t *random_integers(size_t count, uint64_t seed)
{
    int32_t *values = malloc(count * sizeof *values);

    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)(next_random(&seed) % 50000) - 25000;
    return values;
}

/* A view of an array, with `row_rank` of its dimensions numbering rows. */
struct test_view {
    enum skeleton skeleton;
    uint32_t row_rank;
    uint32_t rank;
    int64_t shape[LIMIT_DIMS];
    int64_t strides[LIMIT_DIMS];
};

static int64_t offset_in(const struct test_view *view, uint64_t position)
{
    int64_t offset = 0;

    for (uint32_t dim = view->rank; dim-- > 0; position /= (uint64_t)view->shape[dim])
        offset += (int64_t)(position % (uint64_t)view->shape[dim]) * view->strides[dim];
    return offset;
}

/* Starts a phase over the view. Returns the array's length, and where the view starts in it. */
static size_t begin_view(struct cpu_rig *rig, const struct test_view *view, int64_t *start)
{
    int64_t length = 1;

    rig_begin(rig, view->skeleton, view->row_rank, view->rank, view->shape);
    *start = 0;
    for (uint32_t dim = 0; dim < view->rank; dim++) {
        int64_t reach = (view->shape[dim] - 1) * view->strides[dim];
        length += llabs(reach);
        *start -= reach < 0 ? reach : 0;
    }
    return (size_t)length;
}

/* C order over the first `rank` dimensions. */
static struct test_view packed(const struct test_view *view, uint32_t rank)
{
    struct test_view result = {0};

    for (int64_t stride = 1; rank-- > 0; stride *= view->shape[rank])
        result.strides[rank] = stride;
    return result;
}

static void maps_follow_any_strides(void **state)
{
    static const struct test_view views[] = {
        {SKELETON_MAP, 0, 1, {1}, {1}},
        {SKELETON_MAP, 0, 1, {63}, {1}},
        {SKELETON_MAP, 0, 1, {1089}, {1}},
        {SKELETON_MAP, 0, 1, {200001}, {1}},
        {SKELETON_MAP, 0, 1, {3000}, {0}},
        {SKELETON_STRIDED_MAP, 0, 1, {5000}, {-3}},
        {SKELETON_STRIDED_MAP, 0, 2, {9000, 3}, {0, 1}},
        {SKELETON_STRIDED_MAP, 0, 2, {7, 2500}, {1, 0}},
        {SKELETON_STRIDED_MAP, 0, 2, {7, 2500}, {2600, 1}},
        {SKELETON_STRIDED_MAP, 0, 2, {301, 517}, {1, 301}},
        {SKELETON_STRIDED_MAP, 0, 8, {3, 2, 5, 2, 3, 4, 2, 3}, {1, -7, 0, 90, 11, -300, 2, 5}},
    };
    struct cpu_rig *rig = *state;

    for (const struct test_view *view = views; view < views + COUNT(views); view++) {
        int64_t start = 0;
        size_t length = begin_view(rig, view, &start);
        int32_t *in = random_integers(length, 1);
        int32_t *squares = random_integers(rig->phase.width, 2);
        int32_t *copy = random_integers(length, 3);
        uint32_t x = rig_load(rig, DTYPE_INT32, in + start, view->strides);
        bool broadcast = length < rig->phase.width;

        rig_store(rig, rig_op(rig, OP_MULTIPLY, DTYPE_INT32, x, x), DTYPE_INT32, squares,
                  packed(view, view->rank).strides);
        if (!broadcast)
            rig_store(rig, x, DTYPE_INT32, copy + start, view->strides);
        rig_run(rig, 7);
        for (uint64_t i = 0; i < rig->phase.width; i++) {
            int64_t at = start + offset_in(view, i);
            assert_int_equal(squares[i], in[at] * in[at]);
            assert_true(broadcast || copy[at] == in[at]);
        }
        free(copy);
        free(squares);
        free(in);
    }
}

static const struct test_view reduced_views[] = {
    {SKELETON_REDUCE, 0, 1, {1}, {1}},
    {SKELETON_REDUCE, 0, 1, {513}, {1}},
    {SKELETON_REDUCE, 0, 1, {700}, {0}},
    {SKELETON_REDUCE, 0, 1, {500003}, {1}},
    {SKELETON_ROWS, 1, 2, {50001, 3}, {3, 1}},
    {SKELETON_ROWS, 1, 2, {60, 3}, {3, 1}},
    {SKELETON_ROWS, 1, 2, {9001, 17}, {17, 1}},
    {SKELETON_ROWS, 1, 2, {700, 130}, {131, 1}},
    {SKELETON_ROWS, 1, 2, {600, 515}, {-515, 1}},
    {SKELETON_ROWS, 2, 4, {2, 2, 300, 500}, {7, 3, 600, -1}},
    {SKELETON_COLUMNS, 1, 2, {100001, 2}, {1, 100001}},
    {SKELETON_COLUMNS, 1, 2, {3, 150001}, {1, 3}},
    {SKELETON_COLUMNS, 1, 2, {100, 41}, {1, 100}},
    {SKELETON_COLUMNS, 1, 2, {300, 1300}, {1, 301}},
    {SKELETON_COLUMNS, 1, 2, {1025, 700}, {1, 1025}},
    {SKELETON_COLUMNS, 2, 3, {9, 70, 400}, {28000, 1, 70}},
};

static void check_integer_reductions(struct cpu_rig *rig, const struct test_view *view)
{
    int64_t start = 0;
    int32_t *in = random_integers(begin_view(rig, view, &start), 4);
    uint64_t rows = rig->phase.rows;
    uint64_t width = rig->phase.width;
    int64_t *out = test_calloc(3 * rows, sizeof *out);
    struct test_view result = packed(view, view->row_rank);
    uint32_t x = rig_load(rig, DTYPE_INT32, in + start, view->strides);
    uint32_t wide = rig_op(rig, OP_CAST, DTYPE_INT64, x, 0);
    uint32_t sum = rig_op(rig, OP_REDUCE_SUM, DTYPE_INT64, wide, 0);
    uint32_t most = rig_op(rig, OP_REDUCE_MAX, DTYPE_INT64, wide, 0);

    rig_store(rig, sum, DTYPE_INT64, out, result.strides);
    rig_store(rig, rig_op(rig, OP_SUBTRACT, DTYPE_INT64, sum, most), DTYPE_INT64, out + rows,
              result.strides);
    rig_store(rig, rig_op(rig, OP_REDUCE_ARGMIN, DTYPE_INT64, x, 0), DTYPE_INT64, out + 2 * rows,
              result.strides);
    rig_run(rig, 5);

    for (uint64_t row = 0; row < rows; row++) {
        int64_t total = 0;
        int32_t low = INT32_MAX;
        int32_t high = INT32_MIN;
        uint64_t first_low = 0;

        for (uint64_t i = 0; i < width; i++) {
            int32_t value = in[start + offset_in(view, row * width + i)];
            total += value;
            first_low = value < low ? i : first_low;
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        assert_int_equal(out[row], total);
        assert_int_equal(out[rows + row], total - high);
        assert_int_equal(out[2 * rows + row], first_low);
    }
    test_free(out);
    free(in);
}

static void reductions_match_plain_loops(void **state)
{
    for (size_t i = 0; i < COUNT(reduced_views); i++)
        check_integer_reductions(*state, &reduced_views[i]);
}

/* Sums the view of a seeded array that lies `shift` elements into its memory. */
static float *sum_floats(struct cpu_rig *rig, const struct test_view *view, size_t shift,
                         uint64_t seed)
{
    int64_t start = 0;
    size_t length = begin_view(rig, view, &start);
    float *in = test_malloc((length + shift) * sizeof *in);
    float *out = test_calloc(rig->phase.rows, sizeof *out);
    uint64_t random = 6;

    for (size_t i = 0; i < length; i++)
        in[shift + i] = (float)(int32_t)next_random(&random);
    uint32_t x = rig_load(rig, DTYPE_FLOAT32, in + shift + start, view->strides);
    rig_store(rig, rig_op(rig, OP_REDUCE_SUM, DTYPE_FLOAT32, x, 0), DTYPE_FLOAT32, out,
              packed(view, view->row_rank).strides);
    rig_run(rig, seed);
    test_free(in);
    return out;
}

static void sums_ignore_threads_order_and_addresses(void **state)
{
    struct cpu_rig *alone = rig_open(1);

    for (size_t i = 0; i < COUNT(reduced_views); i++) {
        float *whole = sum_floats(alone, &reduced_views[i], 0, 0);
        float *split = sum_floats(*state, &reduced_views[i], 3, i + 1);

        assert_memory_equal(whole, split, alone->phase.rows * sizeof *whole);
        test_free(split);
        test_free(whole);
    }
    rig_close(alone);
}

/* Added one after another, these would be wrong in the second digit. */
static void sums_are_pairwise_along_rows_and_columns(void **state)
{
    static const struct test_view views[] = {
        {SKELETON_REDUCE, 0, 1, {5000001}, {0}},
        {SKELETON_COLUMNS, 1, 2, {2, 3000001}, {1, 0}},
        {SKELETON_COLUMNS, 1, 2, {600, 20001}, {1, 0}},
    };
    struct cpu_rig *rig = *state;
    float in[600];
    float out[600];

    for (size_t i = 0; i < COUNT(in); i++)
        in[i] = 0.1F + (float)i;
    for (const struct test_view *view = views; view < views + COUNT(views); view++) {
        rig_begin(rig, view->skeleton, view->row_rank, view->rank, view->shape);
        uint32_t x = rig_load(rig, DTYPE_FLOAT32, in, view->strides);
        rig_store(rig, rig_op(rig, OP_REDUCE_SUM, DTYPE_FLOAT32, x, 0), DTYPE_FLOAT32, out,
                  view->strides);
        assert_true(rig_run(rig, 0) > 1);
        for (size_t row = 0; row < rig->phase.rows; row++)
            assert_true(fabs(out[row] / ((double)in[row] * (double)rig->phase.width) - 1) < 5e-7);
    }
}

static void check_tile_size(struct cpu_rig *rig, enum skeleton skeleton, int64_t rows,
                            int64_t width)
{
    struct program program;
    struct failure failure;
    static struct loops loops;

    loops_init(&loops, ISA_BASELINE);
    rig_begin(rig, skeleton, 1, 2, DIMS(rows, width));
    uint32_t x =
        rig_load(rig, DTYPE_INT8, NULL, skeleton == SKELETON_ROWS ? DIMS(width, 1) : DIMS(1, rows));
    uint32_t wide = rig_op(rig, OP_CAST, DTYPE_COMPLEX128, x, 0);
    static const enum op ops[] = {OP_REDUCE_SUM, OP_REDUCE_PROD, OP_REDUCE_MIN,
                                  OP_REDUCE_MAX, OP_REDUCE_FMIN, OP_REDUCE_FMAX};
    for (size_t i = 0; i < COUNT(ops); i++)
        rig_store(rig, rig_op(rig, ops[i], DTYPE_COMPLEX128, wide, 0), DTYPE_COMPLEX128, NULL,
                  DIMS(1));

    assert_int_equal(program_build(&program, &rig->phase, &loops, &failure), STATUS_OK);
    assert_true(program.tiling.tile_rows * program.tiling.tile_width <= 1 << 20);
    assert_true(program.partial_bytes <= (uint64_t)(rows * width) / 25);
    program_free(&program);
}

/* With the least data for the most partial results: six complex128 from each row of int8. */
static void tiles_and_workspaces_stay_small(void **state)
{
    for (int64_t rows = 2; rows < 20000000; rows *= 7) {
        for (int64_t width = 1; width < 20000000; width *= 5) {
            check_tile_size(*state, SKELETON_ROWS, rows, width);
            check_tile_size(*state, SKELETON_COLUMNS, rows, width);
        }
    }
}

/* In a small lane, or in long tiles, it would keep other clients' small calls waiting. */
static void a_chain_of_dear_operations_is_long_work_in_short_tiles(void **state)
{
    struct cpu_rig *rig = *state;

    rig_begin(rig, SKELETON_MAP, 0, 1, DIMS(4000));
    uint32_t x = rig_load(rig, DTYPE_FLOAT64, NULL, DIMS(1)), y = x;
    for (int i = 0; i < 300; i++)
        y = rig_op(rig, OP_REMAINDER, DTYPE_FLOAT64, y, x);
    rig_store(rig, y, DTYPE_FLOAT64, NULL, DIMS(1));
    rig_compile(rig);
    assert_true(rig->job.executable->kernels->cost.bytes > (double)rig->traits.slice_bytes);
    assert_int_equal(rig->job.executable->tilings->tile_width, LOOP_GRAIN);
    rig_discard(rig);
}

/* One tile of all 128 would run for so long that the worker would be taken for stuck. */
static void queries_of_very_many_keys_are_split(void **state)
{
    struct plan *plan =
        make_plan("scaled_dot_product_attention(q, k, k)", "q=float32:128,1 k=float32:0x8000000,1");
    const struct cpu_routine *code = cpu_routine_of(ROUTINE_ATTENTION);
    struct routine_cut cut = {0};

    (void)state;
    code->prepare(plan->phases->routine, &cut);
    assert_in_range(cut.tile_count, 32, 128);
    plan_destroy(plan);
}

static void empty_rows_give_identities(void **state)
{
    struct cpu_rig *rig = *state;
    double sums[2] = {7, 7};
    double products[2] = {7, 7};
    uint8_t all[2] = {7, 7};

    rig_begin(rig, SKELETON_ROWS, 1, 2, DIMS(2, 0));
    uint32_t x = rig_load(rig, DTYPE_FLOAT64, NULL, DIMS(0, 0));
    uint32_t truth = rig_op(rig, OP_CAST, DTYPE_BOOL, x, 0);
    rig_store(rig, rig_op(rig, OP_REDUCE_SUM, DTYPE_FLOAT64, x, 0), DTYPE_FLOAT64, sums, DIMS(1));
    rig_store(rig, rig_op(rig, OP_REDUCE_PROD, DTYPE_FLOAT64, x, 0), DTYPE_FLOAT64, products,
              DIMS(1));
    rig_store(rig, rig_op(rig, OP_REDUCE_MIN, DTYPE_BOOL, truth, 0), DTYPE_BOOL, all, DIMS(1));
    rig_run(rig, 0);
    for (size_t row = 0; row < 2; row++)
        assert_true(sums[row] == 0 && products[row] == 1 && all[row] == 1);
}

static void every_load_comes_before_any_store(void **state)
{
    enum {
        LENGTH = 2500
    };
    struct cpu_rig *rig = *state;
    int32_t arrays[3][LENGTH];

    for (int32_t i = 0; i < 3 * LENGTH; i++)
        arrays[i / LENGTH][i % LENGTH] = i;
    rig_begin(rig, SKELETON_MAP, 0, 1, DIMS(LENGTH));
    uint32_t a = rig_load(rig, DTYPE_INT32, arrays[0], DIMS(1));
    rig_store(rig, rig_op(rig, OP_NEGATIVE, DTYPE_INT32, a, 0), DTYPE_INT32, arrays[1], DIMS(1));
    rig_store(rig, rig_load(rig, DTYPE_INT32, arrays[1], DIMS(1)), DTYPE_INT32, arrays[0], DIMS(1));
    rig_store(rig, a, DTYPE_INT32, arrays[2], DIMS(1));
    rig_run(rig, 0);
    for (int32_t i = 0; i < LENGTH; i++)
        assert_true(arrays[0][i] == LENGTH + i && arrays[1][i] == -i && arrays[2][i] == i);
}

static void the_largest_phase_fits_with_every_value_alive(void **state)
{
    enum {
        CONSTANTS = PHASE_MAX_NODES / 2 - 1,
        LENGTH = 70
    };
    struct cpu_rig *rig = *state;
    int128_t values[LENGTH];

    for (int i = 0; i < LENGTH; i++)
        values[i] = (int128_t)i << 100;
    rig_begin(rig, SKELETON_MAP, 0, 1, DIMS(LENGTH));
    for (uint32_t i = 0; i < CONSTANTS; i++)
        rig_constant(rig, DTYPE_INT128, (union scalar){.i128 = i});
    uint32_t total = rig_load(rig, DTYPE_INT128, values, DIMS(1));
    for (uint32_t i = 0; i < CONSTANTS; i++)
        total = rig_op(rig, OP_ADD, DTYPE_INT128, total, i);
    rig_store(rig, total, DTYPE_INT128, values, DIMS(1));
    rig_run(rig, 0);
    for (int i = 0; i < LENGTH; i++)
        assert_true(values[i] == ((int128_t)i << 100) + CONSTANTS * (CONSTANTS - 1) / 2);
}

/* The second launch is small enough to run at once, but must wait for the first. */
static void a_lane_keeps_its_order(void **state)
{
    enum {
        LENGTH = 1 << 20
    };
    struct cpu_rig *rig = *state;
    struct cpu_rig *small = rig_open(1);
    int32_t *values = test_calloc(LENGTH, sizeof *values);
    int32_t seen = 0;

    rig_begin(rig, SKELETON_MAP, 0, 1, DIMS(LENGTH));
    rig_store(rig, rig_constant(rig, DTYPE_INT32, (union scalar){.i32 = 9}), DTYPE_INT32, values,
              DIMS(1));
    rig_begin(small, SKELETON_MAP, 0, 1, DIMS(1));
    rig_store(small, rig_load(small, DTYPE_INT32, values + LENGTH - 1, DIMS(1)), DTYPE_INT32, &seen,
              DIMS(1));
    rig_compile(rig);
    rig_compile(small);

    uint64_t tiles = tiling_count(rig->job.executable->tilings);
    struct launch fill = {.part_count = 1, .parts = {{&rig->job, 0, 0, tiles}}};
    struct launch look = {.part_count = 1, .parts = {{&small->job, 0, 0, 1}}};
    rig_launch(rig, &fill);
    rig_launch(rig, &look);
    rig_wait(rig, &fill);
    rig_wait(rig, &look);
    assert_int_equal(seen, 9);

    rig_discard(small);
    rig_discard(rig);
    rig_close(small);
    test_free(values);
}

static void measuring_does_the_work(void **state)
{
    struct cpu_rig *rig = *state;
    int32_t in[3] = {1, 2, 3};
    int32_t out[3] = {0};
    struct failure failure;
    uint64_t ns = 0;

    rig_begin(rig, SKELETON_MAP, 0, 1, DIMS(3));
    uint32_t x = rig_load(rig, DTYPE_INT32, in, DIMS(1));
    rig_store(rig, rig_op(rig, OP_NEGATIVE, DTYPE_INT32, x, 0), DTYPE_INT32, out, DIMS(1));
    rig_compile(rig);
    assert_int_equal(cpu_backend.measure(rig->backend, &rig->job, 0, &ns, &failure), STATUS_OK);
    assert_true(ns > 0);
    assert_int_equal(cpu_backend.measure(rig->backend, &rig->job, 8, &ns, &failure), STATUS_OK);
    assert_memory_equal(out, ((int32_t[]){1, 2, -3}), sizeof out);
    rig_discard(rig);
}

static void a_variant_is_refused(void **state)
{
    struct cpu_rig *rig = *state;
    struct executable *executable = NULL;
    struct failure failure;

    assert_int_equal(
        cpu_backend.compile(rig->backend, &rig->plan, "threads=64", &executable, &failure),
        STATUS_INVALID);
    assert_non_null(strstr(failure.message, "variant"));
}

static void device_memory_is_a_sealed_memfd(void **state)
{
    struct backend *backend = ((struct cpu_rig *)*state)->backend;
    struct memory *memory = NULL;
    struct failure failure;
    int fd = -1;

    assert_int_equal(cpu_backend.allocate(backend, 5000, &memory, &fd, &failure), STATUS_OK);
    assert_int_equal(memory->size, 5000);
    assert_int_equal(fcntl(fd, F_GET_SEALS) & (F_SEAL_SHRINK | F_SEAL_SEAL),
                     F_SEAL_SHRINK | F_SEAL_SEAL);
    cpu_backend.detach(backend, memory);
    assert_int_equal(cpu_backend.attach(backend, fd, 0, true, true, &memory, &failure), STATUS_OK);
    cpu_backend.detach(backend, memory);
    close(fd);
}

static void more_memory_than_there_is_is_refused(void **state)
{
    struct cpu_rig *rig = *state;
    uint64_t size = rig->traits.device.memory_bytes + 1;
    struct plan plan = {.temporary_bytes = size};
    struct executable *executable = NULL;
    struct workspace *workspace = NULL;
    struct memory *memory = NULL;
    struct failure failure;
    int fd = -1;

    assert_int_equal(cpu_backend.allocate(rig->backend, size, &memory, &fd, &failure),
                     STATUS_NO_MEMORY);
    assert_non_null(strstr(failure.message, "are available"));
    assert_int_equal(cpu_backend.compile(rig->backend, &plan, NULL, &executable, &failure),
                     STATUS_OK);
    assert_int_equal(cpu_backend.reserve(rig->backend, executable, &workspace, &failure),
                     STATUS_NO_MEMORY);
    cpu_backend.discard(rig->backend, executable);
}

static void write_file(const char *root, const char *name, const char *text)
{
    char path[256];

    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void an_enclosing_control_group_limits_memory(void **state)
{
    char root[] = "/tmp/kiln-test-XXXXXX";

    (void)state;
    assert_non_null(mkdtemp(root));
    write_file(root, "proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   100 kB\n");
    write_file(root, "proc/self/cgroup", "0::/outer/inner\n");
    write_file(root, "sys/fs/cgroup/outer/inner/memory.max", "max\n");
    assert_int_equal(memory_available(root), 102400);
    write_file(root, "sys/fs/cgroup/outer/memory.max", "50000\n");
    write_file(root, "sys/fs/cgroup/outer/memory.stat", "anon 7000\nfile 40000\nshmem 3000\n");
    assert_int_equal(memory_available(root), 40000);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void meet_twice(const struct batch *batch, uint64_t task, void *scratch, bool fresh)
{
    (void)task, (void)scratch, (void)fresh;
    pthread_barrier_wait(batch->data);
    pthread_barrier_wait(batch->data);
}

static void wake_nobody(void *context)
{
    (void)context;
}

static void a_pool_is_taken_only_by_a_batch_for_every_thread(void **state)
{
    struct backend_config config = {.threads = 2, .wake = wake_nobody};
    struct thread_pool *pool;
    struct failure failure;

    (void)state;
    assert_int_equal(pool_create(&config, 4096, &pool, &failure), STATUS_OK);
    for (uint32_t tasks = 2; tasks > 0; tasks--) {
        pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, tasks + 1);
        struct batch batch = {meet_twice, &barrier, .task_count = tasks};
        pool_submit(pool, &batch);
        pthread_barrier_wait(&barrier);
        bool is_taken = pool_is_taken(pool);
        pthread_barrier_wait(&barrier);
        pool_wait(pool, &batch);
        pthread_barrier_destroy(&barrier);
        assert_int_equal(is_taken, tasks == 2);
    }
    pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_follow_any_strides),
        cmocka_unit_test(reductions_match_plain_loops),
        cmocka_unit_test(sums_ignore_threads_order_and_addresses),
        cmocka_unit_test(sums_are_pairwise_along_rows_and_columns),
        cmocka_unit_test(tiles_and_workspaces_stay_small),
        cmocka_unit_test(a_chain_of_dear_operations_is_long_work_in_short_tiles),
        cmocka_unit_test(queries_of_very_many_keys_are_split),
        cmocka_unit_test(empty_rows_give_identities),
        cmocka_unit_test(every_load_comes_before_any_store),
        cmocka_unit_test(the_largest_phase_fits_with_every_value_alive),
        cmocka_unit_test(a_lane_keeps_its_order),
        cmocka_unit_test(a_pool_is_taken_only_by_a_batch_for_every_thread),
        cmocka_unit_test(measuring_does_the_work),
        cmocka_unit_test(a_variant_is_refused),
        cmocka_unit_test(device_memory_is_a_sealed_memfd),
        cmocka_unit_test(more_memory_than_there_is_is_refused),
        cmocka_unit_test(an_enclosing_control_group_limits_memory),
    };

    return cmocka_run_group_tests(tests, open_rig, close_rig);
}
