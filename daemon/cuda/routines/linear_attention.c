#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"
#include "kernels/routines/products_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    FEATURES, /* the keys or the queries */
    OTHER,    /* the values or the summary */
    RESULT,
};

enum {
    KERNEL_PRODUCT,
    KERNEL_MERGE,
};

enum {
    /* The keys in one split. With fewer, writing the partial sums dominates; with more, rounding
       errors build up. */
    LEAST_SPLIT_DEPTH = 64,
    MOST_SPLIT_DEPTH = 4096,
    /* A tile aims at so many multiply-adds, with at least TILE_WAVES blocks for each
     * multiprocessor. */
    TILE_OPERATIONS_LOG2 = 33,
    TILE_WAVES = 6,
};

struct linear {
    bool wgmma;
    uint32_t rows, columns, threads, depth, stages; /* as in the kernel */
    uint32_t shared_bytes;
    int64_t splits, split_depth;
    int64_t blocks, tile_blocks;
};

static int64_t patch_count(const struct product *p, uint32_t rows, uint32_t columns)
{
    return p->batch * howmany(p->m, rows) * howmany(p->n, columns);
}

/* The height with which the busiest multiprocessor has least to do. Each block also reads all of
   the summary, which costs about as much as 64 rows. */
static uint32_t answer_rows(const struct product *p, uint32_t columns, int64_t multiprocessors)
{
    uint32_t best = 64;
    int64_t least = INT64_MAX;
    for (uint32_t rows = 64; rows <= (p->tf32 ? 192 : 128); rows += 64) {
        int64_t cost = howmany(patch_count(p, rows, columns), multiprocessors) * (rows + 64);
        if (cost < least) {
            least = cost;
            best = rows;
        }
    }
    return best;
}

static void choose_patch(struct linear *state, const struct product *p, int64_t multiprocessors)
{
    state->columns = p->n > 64 ? 128 : 64;
    if (p->step == LINEAR_SUMMARISE)
        state->rows = p->m > 64 ? 128 : 64;
    else
        state->rows = state->wgmma ? answer_rows(p, state->columns, multiprocessors) : 64;
    state->depth = state->wgmma ? 32 : 16;
    state->stages = state->wgmma ? 3 : 4;
}

/* The kernel checks that this is enough. */
static uint32_t shared_bytes(const struct linear *state, const struct product *p, uint32_t size)
{
    uint32_t rows = state->rows;
    uint32_t depth = state->depth;
    uint32_t stage = p->step == LINEAR_SUMMARISE
                         ? depth * ((rows + state->columns) * size + 32)
                         : rows * (depth * size + 16) + depth * (state->columns * 4 + 16);
    uint32_t rewritten = (p->tf32 ? 2 : 4) * depth * rows * 4 + state->threads / 64 * rows * 4;
    return state->stages * stage + (state->wgmma ? rewritten : 16);
}

static void lay_out(struct linear *state, const struct routine_build *build,
                    const struct product *p)
{
    int64_t multiprocessors = build->gpu->multiprocessors;
    choose_patch(state, p, multiprocessors);
    state->threads = 2 * (state->wgmma ? state->columns : state->rows);
    uint32_t size = dtype_size(build->routine->arrays[FEATURES].dtype);
    while ((state->shared_bytes = shared_bytes(state, p, size)) > gpu_shared_bytes(build->gpu))
        state->stages--;

    int64_t patches = patch_count(p, state->rows, state->columns);
    state->split_depth = p->k;
    if (p->step == LINEAR_SUMMARISE) {
        int64_t wanted = multiprocessors * (state->rows + state->columns > 128 ? 1 : 2);
        int64_t depth = roundup(howmany(p->k, MAX(wanted / patches, 1)), state->depth);
        state->split_depth = MIN(MAX(depth, LEAST_SPLIT_DEPTH), MOST_SPLIT_DEPTH);
    }
    state->splits = howmany(p->k, state->split_depth);
    state->blocks = patches * state->splits;
    int64_t per_block =
        (int64_t)state->rows * state->columns * MAX(state->split_depth, LEAST_SPLIT_DEPTH);
    int64_t waves = ((int64_t)1 << TILE_OPERATIONS_LOG2) / per_block / multiprocessors;
    state->tile_blocks = MAX(waves, TILE_WAVES) * multiprocessors;
}

static enum status add_kernel(struct routine_build *build, const struct product *p, uint32_t kernel,
                              struct failure *failure)
{
    const struct linear *state = build->state;
    enum dtype dtype = build->routine->arrays[FEATURES].dtype;
    bool summarises = p->step == LINEAR_SUMMARISE;
    bool merges = kernel == KERNEL_MERGE;
    bool aligned = ((summarises ? p->m : p->k) | p->n) * dtype_size(dtype) % 16 == 0;
    return routine_add_kernel(build, merges ? "kiln_linear_merge" : "kiln_linear_product",
                              merges ? 0 : state->shared_bytes, failure,
                              "#include \"kernels/common/types.cuh\"\n"
                              "using Element = %s;\n"
                              "constexpr bool SUMMARISES = %d, ALIGNED = %d, TF32 = %d;\n"
                              "constexpr int ROWS = %u, COLUMNS = %u, THREADS = %u;\n"
                              "constexpr int DEPTH = %u, STAGES = %u, SHARED_BYTES = %u;\n"
                              "#include \"kernels/routines/linear_%s.cuh\"\n"
                              "#include \"kernels/routines/linear_attention.cuh\"\n",
                              dtype_name(dtype), summarises, aligned, p->tf32 != 0, state->rows,
                              state->columns, state->threads, state->depth, state->stages,
                              state->shared_bytes, state->wgmma ? "wgmma" : "mma");
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    struct variant variant = variant_default;
    if (build->variant && variant_apply(&variant, build->variant, failure))
        return failure->status;
    struct linear *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    state->wgmma = build->gpu->architecture == 90 && variant.algorithm != ALGORITHM_ASYNC;
    lay_out(state, build, &p);
    if (state->blocks > INT32_MAX)
        return fail(failure, STATUS_LIMIT,
                    "linear_attention() would take over 2^31 blocks of threads");
    build->tile_count = (uint64_t)howmany(state->blocks, state->tile_blocks);
    snprintf(build->description, sizeof build->description,
             "linear_attention: %s by %s, rows=%u,columns=%u,splits=%ld",
             p.step == LINEAR_SUMMARISE ? "summary" : "answers",
             state->wgmma ? "wgmma" : "mma.sync", state->rows, state->columns, (long)state->splits);
    enum status status = add_kernel(build, &p, KERNEL_PRODUCT, failure);
    if (status || state->splits == 1)
        return status;
    build->work_bytes =
        (uint64_t)state->splits * routine_array_bytes(&build->routine->arrays[RESULT]);
    return add_kernel(build, &p, KERNEL_MERGE, failure);
}

static enum status queue_merge(const struct routine_run *run, const struct product *p,
                               struct failure *failure)
{
    const struct linear *state = run->build->state;
    struct merge_call call = {
        .partials = run->work,
        .sums = run->arrays[RESULT],
        .matrices = (uint64_t)p->batch,
        .vectors = (uint64_t)(p->m * summary_pitch(p->n) / 4),
        .splits = (uint32_t)state->splits,
    };
    struct routine_grid grid = {
        .blocks = {(uint32_t)howmany(call.matrices * call.vectors, MERGE_VECTORS)},
        .threads = MERGE_THREADS,
    };
    return routine_launch(run, KERNEL_MERGE, &grid, &call, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct linear *state = run->build->state;
    struct product p = product_of(run->build->routine);
    int64_t first = (int64_t)run->first_tile * state->tile_blocks;
    int64_t end = MIN(first + (int64_t)run->tile_count * state->tile_blocks, state->blocks);
    struct linear_call call = {
        .features = run->arrays[FEATURES],
        .other = run->arrays[OTHER],
        .result = state->splits > 1 ? run->work : run->arrays[RESULT],
        .first_block = (uint32_t)first,
        .m = (uint32_t)p.m,
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .pitch = (uint32_t)summary_pitch(p.n),
        .splits = (uint32_t)state->splits,
        .split_depth = (uint32_t)state->split_depth,
        .eps = (float)run->numbers[0],
    };
    struct routine_grid grid = {
        {(uint32_t)(end - first)}, state->threads, .shared_bytes = state->shared_bytes};
    enum status status = routine_launch(run, KERNEL_PRODUCT, &grid, &call, failure);
    if (status || state->splits == 1 || end < state->blocks)
        return status;
    return queue_merge(run, &p, failure);
}

const struct cuda_routine cuda_linear_attention = {
    .prepare = prepare, .queue = queue, .is_prompt = true};
