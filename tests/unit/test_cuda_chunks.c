/* What the CUDA worker copies for each slice of a phase over host arrays. */
#include "daemon/cuda/chunk.h"
#include "tests/unit/cuda_rig.h"

enum {
    A,
    B,
    OUT = 4,
    LENGTH = 1000003,
    SIZE = sizeof(float),
    CAPACITY = 1 << 20,
    SLICE_TILES = 7
};

struct chunk_rig {
    struct plan *plan;
    struct tiling tiling;
    struct executable executable;
    struct job job;
};

static void rig_open(struct chunk_rig *rig, const char *program, uint64_t input_shift,
                     uint64_t output_shift)
{
    *rig = (struct chunk_rig){.plan = rig_plan(program, DTYPE_FLOAT32, 1, LENGTH)};
    rig->tiling = rig_geometry(rig->plan->phases, 90, NULL).tiling;
    rig->executable = (struct executable){.plan = rig->plan, .tilings = &rig->tiling};
    rig->job.executable = &rig->executable;
    rig->job.whole_on_host = 1 << A | 1 << B | 1 << OUT;
    for (uint64_t i = 0; i <= OUT; i++)
        rig->job.addresses[i] = ((i + 1) << 32) + SIZE * (i == OUT ? output_shift : input_shift);
}

static struct chunk slice_at(const struct chunk_rig *rig, uint64_t first_tile, uint64_t capacity)
{
    uint64_t left = tiling_count(&rig->tiling) - first_tile;
    struct part part = {&rig->job, 0, first_tile, left < SLICE_TILES ? left : SLICE_TILES};
    struct chunk chunk;
    chunk_plan(&chunk, &part, capacity);
    return chunk;
}

static uint64_t copied_arguments(const struct chunk *chunk)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < chunk->count; i++)
        bits |= UINT64_C(1) << chunk->transfers[i].argument;
    return bits;
}

/* Each copy is inside its array, apart from the others, and where the moved job looks for it. */
static void check_places(const struct chunk_rig *rig, const struct chunk *chunk)
{
    const uint64_t bounce = UINT64_C(1) << 40;
    struct job moved = rig->job;
    uint64_t used = 0;
    chunk_relocate(chunk, bounce, &moved);
    for (const struct transfer *t = chunk->transfers; t < chunk->transfers + chunk->count; t++) {
        uint64_t array = rig->job.addresses[t->argument];
        assert_in_range(t->host, array, array + (uint64_t)LENGTH * SIZE - t->bytes);
        assert_in_range(t->offset, used, CAPACITY - t->bytes);
        assert_int_equal(moved.addresses[t->argument] + (t->host - array), bounce + t->offset);
        assert_int_equal(moved.addresses[t->argument] % CHUNK_ALIGNMENT, array % CHUNK_ALIGNMENT);
        used = t->offset + t->bytes;
    }
}

static void downloads_cover_an_aligned_output_exactly_once(void **state)
{
    struct chunk_rig rig;
    (void)state;
    rig_open(&rig, "a + b", 3, 0);
    uint64_t next = rig.job.addresses[OUT];
    for (uint64_t tile = 0; tile < tiling_count(&rig.tiling); tile += SLICE_TILES) {
        struct chunk chunk = slice_at(&rig, tile, CAPACITY);
        check_places(&rig, &chunk);
        assert_int_equal(chunk.count, 3);
        assert_true(chunk.transfers[2].download && !chunk.transfers[0].download);
        assert_int_equal(chunk.transfers[2].host, next);
        next += chunk.transfers[2].bytes;
    }
    assert_int_equal(next, rig.job.addresses[OUT] + (uint64_t)LENGTH * SIZE);
    plan_destroy(rig.plan);
}

static void uploads_cover_tile_edges_that_alignment_moves(void **state)
{
    static const char *const programs[] = {"a + b", "sum(a*b)"};
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        struct chunk_rig rig;
        rig_open(&rig, programs[i], 1, 1);
        for (uint64_t tile = 0; tile < tiling_count(&rig.tiling); tile += SLICE_TILES) {
            struct chunk chunk = slice_at(&rig, tile, CAPACITY);
            uint64_t end = (tile + SLICE_TILES) * rig.tiling.tile_width + rig.tiling.slack;
            uint64_t first = (chunk.transfers[0].host - rig.job.addresses[A]) / SIZE;
            check_places(&rig, &chunk);
            assert_int_equal(copied_arguments(&chunk), 1 << A | 1 << B);
            assert_true(first <= tile * rig.tiling.tile_width);
            assert_int_equal(first + chunk.transfers[0].bytes / SIZE, end < LENGTH ? end : LENGTH);
        }
        plan_destroy(rig.plan);
    }
}

static void arrays_that_do_not_suit_stay_in_place(void **state)
{
    static const struct {
        const char *program;
        uint64_t copied;
    } cases[] = {
        {"a[0, 1:] - a[0, :-1]", 1 << A | 1 << OUT},
        {"a[0, :500000] + a[0, -500000:]", 1 << OUT},
        {"a * b[0, 5]", 1 << A | 1 << OUT},
        {"a + c", 1 << A | 1 << OUT},
        {"a[0, ::2] + 1", 0},
    };
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct chunk_rig rig;
        rig_open(&rig, cases[i].program, 0, 0);
        struct chunk chunk = slice_at(&rig, SLICE_TILES, CAPACITY);
        check_places(&rig, &chunk);
        assert_int_equal(copied_arguments(&chunk), cases[i].copied);
        assert_int_equal(slice_at(&rig, SLICE_TILES, CHUNK_ALIGNMENT).count, 0);
        plan_destroy(rig.plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(downloads_cover_an_aligned_output_exactly_once),
        cmocka_unit_test(uploads_cover_tile_edges_that_alignment_moves),
        cmocka_unit_test(arrays_that_do_not_suit_stay_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
