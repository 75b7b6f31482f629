/* matmul() of integers or bools, which cuBLASLt does not take. */
#include "daemon/cuda/routines/matmul_blocks.h"

#include <stdio.h>

enum {
    /* Blocks for each multiprocessor, times their bytes of a row: 2 to 3 ms of an H100. */
    TILE_ROW_BYTES = 16 * INTEGER_DEPTH * 4,
    LEAST_ROW_BYTES = 256, /* storing a block's results takes about as long */
};

static uint64_t blocks_of_tile(const struct routine_build *build)
{
    uint64_t depth = (uint64_t)MIN(product_of(build->routine).k, INTEGER_DEPTH);
    uint64_t size = dtype_size(build->routine->arrays->dtype);
    uint64_t bytes = depth * (size == sizeof(uint64_t) ? 16 : 4); /* four multiplications each */
    return TILE_ROW_BYTES / MAX(bytes, LEAST_ROW_BYTES) * build->gpu->multiprocessors;
}

static uint64_t count_depths(const struct product *p)
{
    return (uint64_t)howmany(p->k, INTEGER_DEPTH);
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    enum dtype dtype = build->routine->arrays->dtype;
    build->tile_count =
        howmany(count_blocks(&p, INTEGER_SIDE), blocks_of_tile(build)) * count_depths(&p);
    snprintf(build->description, sizeof build->description, "matmul: integers");
    return routine_add_kernel(build, "matmul_integer", 0, failure,
                              "#include \"kernels/common/types.cuh\"\n"
                              "using Element = uint%u;\n"
                              "constexpr bool IS_LOGICAL = %d;\n"
                              "#include \"kernels/routines/matmul_integer.cuh\"\n",
                              8 * dtype_size(dtype), dtype == DTYPE_BOOL);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    struct blocks_call call = blocks_call_of(run, INTEGER_SIDE);
    uint64_t each = blocks_of_tile(run->build);
    enum status status = STATUS_OK;
    for (uint64_t tile = run->first_tile; !status && tile < run->first_tile + run->tile_count;
         tile++) {
        call.first_block = tile / count_depths(&p) * each;
        call.first_step = (uint32_t)(tile % count_depths(&p) * INTEGER_DEPTH);
        uint64_t blocks = MIN(count_blocks(&p, INTEGER_SIDE) - call.first_block, each);
        struct routine_grid grid = {{(uint32_t)blocks}, .threads = INTEGER_THREADS};
        status = routine_launch(run, 0, &grid, &call, failure);
    }
    return status;
}

const struct cuda_routine cuda_integer_matmul = {
    .prepare = prepare, .queue = queue, .is_prompt = true};
