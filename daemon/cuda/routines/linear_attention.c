#include "daemon/cuda/routine.h"
#include "daemon/lang/routines/products.h"
#include "kernels/products_abi.h"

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
    /* Shorter splits are mostly the writing of their results. Longer ones gather rounding. */
    LEAST_SPLIT_DEPTH = 64,
    MOST_SPLIT_DEPTH = 4096,
    /* A tile has this many multiply-adds, but no fewer blocks for each multiprocessor than this. */
    TILE_OPERATIONS_LOG2 = 33,
    TILE_WAVES = 6,
};

struct linear {
    uint32_t rows, columns, depth, stages; /* as in the kernel */
    uint32_t shared_bytes;
    int64_t splits, split_depth;
    int64_t blocks, tile_blocks;
};

static void lay_out(struct linear *state, const struct routine_build *build,
                    const struct product *p)
{
    uint32_t size = dtype_size(build->routine->arrays[FEATURES].dtype);
    bool summarises = p->stage == LINEAR_SUMMARISE;
    *state = (struct linear){
        .rows = summarises && p->m > 64 ? 128 : 64,
        .columns = p->n > 64 ? 128 : 64,
        .depth = 16,
        .stages = 4,
        .split_depth = p->k,
    };
    int64_t multiprocessors = build->gpu->multiprocessors;
    state->blocks = p->batch * howmany(p->m, state->rows) * howmany(p->n, state->columns);
    if (summarises) {
        int64_t wanted = multiprocessors * (128 / state->rows);
        int64_t depth = roundup(howmany(p->k, MAX(wanted / state->blocks, 1)), state->depth);
        state->split_depth = MIN(MAX(depth, LEAST_SPLIT_DEPTH), MOST_SPLIT_DEPTH);
        state->shared_bytes = state->depth * ((state->rows + state->columns) * size + 32);
    } else {
        state->shared_bytes =
            state->rows * (state->depth * size + 16) + state->depth * (state->columns + 4) * 4;
    }
    state->shared_bytes *= state->stages;
    state->splits = howmany(p->k, state->split_depth);
    state->blocks *= state->splits;
    int64_t per_block =
        (int64_t)state->rows * state->columns * MAX(state->split_depth, LEAST_SPLIT_DEPTH);
    state->tile_blocks =
        MAX(((int64_t)1 << TILE_OPERATIONS_LOG2) / per_block, TILE_WAVES * multiprocessors);
}

static enum status add_kernel(struct routine_build *build, const struct product *p, uint32_t kernel,
                              struct failure *failure)
{
    const struct linear *state = build->state;
    enum dtype dtype = build->routine->arrays[FEATURES].dtype;
    bool summarises = p->stage == LINEAR_SUMMARISE;
    bool merges = kernel == KERNEL_MERGE;
    bool aligned = ((summarises ? p->m : p->k) | p->n) * dtype_size(dtype) % 16 == 0;
    const char *name = merges ? "kiln_merge" : summarises ? "kiln_summarise" : "kiln_answer";
    return routine_add_kernel(
        build, name, merges ? 0 : state->shared_bytes, failure,
        "#include \"types.cuh\"\n"
        "using Element = %s;\n"
        "constexpr int ROWS = %u, COLUMNS = %u, DEPTH = %u, STAGES = %u;\n"
        "constexpr bool ALIGNED = %d, TF32 = %d;\n"
        "#include \"linear_attention.cuh\"\n"
        "extern \"C\" __global__ void __launch_bounds__(%s) %s(%s call)\n{\n    %s(call);\n}\n",
        dtype_name(dtype), state->rows, state->columns, state->depth, state->stages, aligned,
        p->tf32 != 0, merges ? "MERGE_THREADS" : "THREADS", name,
        merges ? "merge_call" : "linear_call", name + strlen("kiln_"));
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    struct linear *state = build->state = malloc(sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    lay_out(state, build, &p);
    if (state->blocks > INT32_MAX)
        return fail(failure, STATUS_LIMIT,
                    "linear_attention() would take over 2^31 blocks of threads");
    build->tile_count = (uint64_t)howmany(state->blocks, state->tile_blocks);
    snprintf(build->description, sizeof build->description,
             "linear_attention: %s, rows=%u,columns=%u,splits=%ld",
             p.stage == LINEAR_SUMMARISE ? "summarise" : "answer", state->rows, state->columns,
             (long)state->splits);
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
    struct routine_grid grid = {{(uint32_t)(end - first)}, 2 * state->rows, state->shared_bytes};
    enum status status = routine_launch(run, KERNEL_PRODUCT, &grid, &call, failure);
    if (status || state->splits == 1 || end < state->blocks)
        return status;
    return queue_merge(run, &p, failure);
}

const struct cuda_routine cuda_linear_attention = {.prepare = prepare, .queue = queue};
