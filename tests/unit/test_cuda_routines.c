/* Builds each routine's kernels with no GPU, and checks the launches that it would make. */
#include "config.h"
#include "daemon/cuda/codegen/compiler.h"
#include "daemon/cuda/routine.h"
#include "daemon/cuda/routines/attention_cudnn.h"

#include "tests/unit/lang_rig.h"

#include "tests/unit/cuda_headers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct example {
    uint32_t architecture; /* besides the oldest */
    const char *program;
    const char *arguments; /* as lang_rig.h spells them */
} examples[] = {
    {80, "linear_attention(q, q, q)", "q=bfloat16:3,33 >out"},
    {90, "linear_attention(q, q, q, tf32=True)", "q=float32:1000,128 >out"},
    {90, "cumsum(x)", "x=float32:100000"},
    {80, "cumsum(x, 0)", "x=int8:5000,6"},
    {90, "cumprod(x, 1)", "x=float32:3,100000"},
    {80, "cumprod(x, 0)", "x=float16:5000,8"},
    {90, "cumprod(x, 0)", "x=complex128:5000,6"},
    {90, "minimum.accumulate(x)", "x=int128:100000"},
    {80, "maximum.accumulate(x)", "x=int8:5000,6"},
    {90, "w, i = moe_topk_gating(x, 2)", "x=bfloat16:999,128"},
    {80, "v, i = topk(x, 3000)", "x=float64:2,100000"},
    {90, "sort(x)", "x=float32:1000000"},
    {80, "v, i = topk(x, 100)", "x=float32:2,100000"},
    {90, "a.T @ b + a @ b.T", "a=float32:2048,2048 b=float32:2048,2048"},
    {90, "a @ a", "a=float8_e5m2:64,64"},
    {90, "maximum(a @ a.T + a[0], 0)", "a=bfloat16:2048,2048"},
    {90, "a.T @ a", "a=float64:9000,9"},
    {80, "a @ a", "a=int8:300,300"},
    {80, "matmul_int8(x, p)", "x=int8:16,64 p=uint8:16,32"},
    {80, "histogram(x, 100000)[0]", "x=float32:1000"},
    {80, "histogram(x, e)[0] + histogram(x, 2, (0, 9))[0]", "x=uint64:1000 e=int64:3"},
    {90, "histogram(x, e)[0] + histogram(x, 2, (0, 9))[0]", "x=int128:1000 e=int8:3"},
    {90, "index_copy(x, i, s)", "x=float16:9,8 i=int64:2 s=float16:2,8"},
    {75, "linalg.inv(x)", "x=float32:100000,3,3"},
    {75, "linalg.inv(x)", "x=float64:2,99,99"},
    {80, "max_pool2d(x, 3, 2, 1)", "x=float16:2,9,16"},
    {80, "max_pool2d(x, 3, dilation=2)", "x=int64:9,9"},
    {80, "gaussian_blur(x, w)", "x=float64:9,6 w=float64:13,13"},
    {90, "jacobi_stencil_2d(gaussian_blur(x, w))", "x=float32:9,6 w=float32:3,5"},
    {80, "block_sparse_attention(x, x, x, i, i)", "x=bfloat16:2,100,256 i=int32:3"},
    /* The most blocks of keys, whose bits take all the shared memory that is allowed. */
    {90, "block_sparse_attention(q, x, x, i, i)",
     "q=float16:2,100,72 x=float16:2,0x800000,72 i=int64:3"},
    {90, "scaled_dot_product_attention(x, x, x)", "x=float64:2,100,300"},
    {90, "scaled_dot_product_attention(x, x, x, m)", "x=float64:2,900,10 m=bool:900"},
    {80, "scaled_dot_product_attention(x, x, x, m)", "x=float32:2,100,30 m=bool:100"},
    {80, "scaled_dot_product_attention(x, x, x, m)", "x=bfloat16:2,100,32 m=bfloat16:100,100"},
    {90, "scaled_dot_product_attention(x, x, x, m)", "x=float16:2,100,64 m=bool:2,1,100"},
    /* These would take more shared memory than sm_75 has, if they were laid out as on later cards.
     */
    {75, "block_sparse_attention(q, x, x, i, i)",
     "q=float16:2,100,128 x=float16:2,0x800000,128 i=int64:3"},
    {75, "linear_attention(q, q, q)", "q=float32:1000,128 >out"},
    {75, "histogram(x, 16385)[0]", "x=float32:1000"},
    {75, "argsort(x)", "x=float32:9,100000"},
    {75, "argsort(x)", "x=int128:9,100000"},
    {75, "median(x, 1)", "x=float64:99,1000"},
    {90, "scaled_dot_product_attention(x[:, :1], x, x)", "x=bfloat16:2,5000,128"},
    {80, "t = x.swapaxes(0, 1); scaled_dot_product_attention(t, t, t)", "x=float32:900,2,124"},
    {0},
};

enum {
    MAX_SHARED_BYTES_OF_TURING = 64 << 10,
    MAX_SHARED_BYTES_OF_LATER_GPUS = 99 << 10,
    MAX_SHARED_BYTES_OF_HOPPER = 227 << 10,
};

static const struct gpu_limits hopper = {90, .multiprocessors = 132, .resident_threads = 2048,
                                         .has_fast_float64 = true};

static uint32_t shared_limits[ROUTINE_MAX_KERNELS];
static uint32_t launch_count;
static struct header_set compiled_headers, compiled_for_oldest;

enum status routine_add_kernel(struct routine_build *build, const char *name, uint32_t shared_bytes,
                               struct failure *failure, const char *source_format, ...)
{
    static struct digest compiled;
    static struct cubin cubin;
    struct compiler compiler;
    char *source = NULL;
    va_list arguments;
    va_start(arguments, source_format);
    int length = vasprintf(&source, source_format, arguments);
    va_end(arguments);
    assert_true(length > 0 && build->kernel_count < ROUTINE_MAX_KERNELS);
    uint32_t architecture = build->gpu->architecture;
    assert_true(shared_bytes <= (architecture == 90   ? MAX_SHARED_BYTES_OF_HOPPER
                                 : architecture == 75 ? MAX_SHARED_BYTES_OF_TURING
                                                      : MAX_SHARED_BYTES_OF_LATER_GPUS));
    shared_limits[build->kernel_count++] = shared_bytes;

    if (compiler_init(&compiler, architecture, NULL, failure))
        fail_msg("%s", failure->message);
    struct digest key = compiler_key(&compiler, source);
    if (memcmp(key.bytes, compiled.bytes, sizeof key.bytes) != 0) {
        free(cubin.bytes);
        if (compiler_build(&compiler, source, &cubin, failure))
            fail_msg("%s", failure->message);
        compiled = key;
        note_includes(&compiled_headers, source);
        if (architecture == OLDEST_ARCHITECTURE)
            note_includes(&compiled_for_oldest, source);
    }
    assert_non_null(memmem(cubin.bytes, cubin.size, name, strlen(name) + 1));
    free(source);
    return STATUS_OK;
}

enum status routine_launch(const struct routine_run *run, uint32_t kernel,
                           const struct routine_grid *grid, const void *argument,
                           struct failure *failure)
{
    (void)failure;
    assert_true(kernel < run->build->kernel_count && argument);
    assert_in_range(grid->threads, 1, 1024);
    assert_true(grid->blocks[0] <= INT32_MAX);
    assert_true(grid->blocks[1] <= UINT16_MAX && grid->blocks[2] <= UINT16_MAX);
    assert_true(grid->shared_bytes <= shared_limits[kernel]);
    launch_count++;
    return STATUS_OK;
}

enum status routine_clear(const struct routine_run *run, uint64_t address, uint64_t bytes,
                          struct failure *failure)
{
    (void)run;
    (void)failure;
    assert_true(address && bytes);
    return STATUS_OK;
}

enum status routine_map_matrix(const struct routine_matrix *matrix, void *map,
                               struct failure *failure)
{
    (void)failure;
    assert_true(matrix->address && matrix->columns % 8 == 0 && (uintptr_t)map % 64 == 0);
    assert_in_range(matrix->box_rows, 8, 256);
    return STATUS_OK;
}

static void build_and_queue(const struct routine *routine, uint32_t architecture)
{
    const struct cuda_routine *code = cuda_routine_of(routine->kind);
    struct gpu_limits gpu = hopper;
    gpu.architecture = architecture;
    struct routine_build build = {.routine = routine, .gpu = &gpu};
    struct failure failure;
    if (code->prepare(&build, &failure))
        fail_msg("%s", failure.message);
    assert_true(build.tile_count > 0 && build.description[0]);

    struct routine_run run = {.build = &build, .tile_count = build.tile_count};
    run.work = run.zeroed = run.verdict = 1 << 20;
    for (uint64_t i = 0; i < ROUTINE_MAX_ARRAYS; i++)
        run.arrays[i] = (i + 1) << 40;
    if (code->queue(&run, &failure))
        fail_msg("%s", failure.message);
    if (build.state && code->discard)
        code->discard(build.state);
    else
        free(build.state);
}

static void test_each_example_builds_and_launches(void **state)
{
    (void)state;
    for (const struct example *example = examples; example->program; example++) {
        struct plan *plan = NULL;
        struct failure failure;
        if (try_plan(example->program, example->arguments, &plan, &failure))
            fail_msg("%s: %s", example->program, failure.message);
        launch_count = 0;
        for (uint32_t i = 0; i < plan->phase_count; i++) {
            if (!plan->phases[i].routine)
                continue;
            build_and_queue(plan->phases[i].routine, example->architecture);
            if (example->architecture != OLDEST_ARCHITECTURE)
                build_and_queue(plan->phases[i].routine, OLDEST_ARCHITECTURE);
        }
        assert_true(launch_count > 0);
        plan_destroy(plan);
    }
}

static void test_the_examples_compiled_every_routines_kernel(void **state)
{
    (void)state;
    for (size_t i = 0; embedded_headers[i].name; i++) {
        const char *name = embedded_headers[i].name;
        if (!strstr(name, "kernels/routines/"))
            continue;
        if (!compiled_headers.has[i])
            fail_msg("no example includes %s", name);
        bool is_for_later_cards = strstr(name, "wgmma") || strstr(name, "tf32") ||
                                  strstr(name, "matmul_wide") || strstr(name, "matmul_biased") ||
                                  strstr(name, "matmul_thin") || strstr(name, "matmul_shares") ||
                                  strstr(name, "float64");
        if (!compiled_for_oldest.has[i] && !is_for_later_cards)
            fail_msg("no example includes %s on sm_%d", name, OLDEST_ARCHITECTURE);
    }
}

/* 0 where it is refused for its length. */
static uint64_t attention_tiles(const char *program, const char *arguments)
{
    struct plan *plan = make_plan(program, arguments);
    const struct cuda_routine *code = cuda_routine_of(ROUTINE_ATTENTION);
    struct routine_build build = {.routine = plan->phases->routine, .gpu = &hopper};
    struct failure failure;
    if (code->prepare(&build, &failure)) {
        assert_int_equal(failure.status, STATUS_LIMIT);
        expect_words(&failure, "would hold the GPU too long");
    }
    code->discard(build.state);
    plan_destroy(plan);
    return build.tile_count;
}

static void test_no_tile_of_attention_is_long_enough_to_pass_for_a_hang(void **state)
{
    (void)state;
    const char *dense = "scaled_dot_product_attention(q, k, k)";
    const char *causal = "scaled_dot_product_attention(q, k, k, is_causal=True)";
    assert_int_equal(attention_tiles(dense, "q=float64:1,128 k=float64:0x1000001,128"), 0);
    assert_int_equal(attention_tiles(dense, "q=float16:1,128 k=float16:0x8000001,128"), 0);
    assert_int_equal(attention_tiles(dense, "q=float64:1,128 k=float64:0x1000000,128"), 1);
    assert_int_equal(attention_tiles(causal, "q=float64:1,128 k=float64:0x40000000,128"), 1);

    /* 16 jobs of 32 queries for each multiprocessor. With many keys, one job is a whole tile. */
    assert_int_equal(attention_tiles(dense, "q=float64:67584,4096 k=float64:100,4096"), 1);
    assert_int_equal(attention_tiles(dense, "q=float64:67584,4096 k=float64:1000000,4096"), 2112);
}

#ifdef HAVE_CUDNN
static void test_cudnn_gets_no_head_that_would_pass_for_a_hang(void **state)
{
    (void)state;
    struct plan *plan =
        make_plan("scaled_dot_product_attention(x, x, x)", "x=float16:0x800000,128");
    struct routine_build build = {.routine = plan->phases->routine, .gpu = &hopper};
    struct fused_attention *fused = NULL;
    struct failure failure;
    assert_int_equal(fused_attention_prepare(&build, &fused, &failure), STATUS_LIMIT);
    expect_words(&failure, "would hold the GPU too long");
    plan_destroy(plan);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_example_builds_and_launches),
        cmocka_unit_test(test_the_examples_compiled_every_routines_kernel),
        cmocka_unit_test(test_no_tile_of_attention_is_long_enough_to_pass_for_a_hang),
#ifdef HAVE_CUDNN
        cmocka_unit_test(test_cudnn_gets_no_head_that_would_pass_for_a_hang),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
