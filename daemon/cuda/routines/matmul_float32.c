#include "daemon/cuda/routines/matmul_blocks.h"
#include "daemon/cuda/routines/matmul_kernels.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    SHARED_BYTES = WIDE_STAGES * WIDE_STAGE_BYTES,
    LEAST_DEPTH = 64,
    LEAST_UNALIGNED_DEPTH = 512,
    LEAST_UNALIGNED_ROUNDS = 2 * WIDE_RESIDENT,
    DEEP = 2048,          /* beyond this, cuBLASLt fills the GPU by splitting the sums */
    MOST_DEPTH = 1 << 15, /* a block goes through all of it, and must end in milliseconds */
};

static const double TILE_OPERATIONS = 0x1p35; /* about a millisecond of an H200 */
/* Of the results that whole rounds of blocks could compute. Otherwise cuBLASLt does as well. */
static const double LEAST_USE = 0.8, LEAST_USE_IF_DEEP = 0.93;

static bool is_in_chunks(const struct product *p)
{
    return (p->n | (p->a.transposed ? p->m : p->k) | (p->b.transposed ? p->k : p->n)) % 4 == 0;
}

static bool suits(const struct product *p, enum dtype dtype, const struct gpu_limits *gpu)
{
    if (dtype != DTYPE_FLOAT32 || gpu->architecture != 90 || !gpu->has_fast_float64 || p->tf32 ||
        p->k < (is_in_chunks(p) ? LEAST_DEPTH : LEAST_UNALIGNED_DEPTH) || p->k > MOST_DEPTH)
        return false;
    double places =
        (double)roundup(count_blocks(p, WIDE_SIDE), gpu->multiprocessors) * WIDE_SIDE * WIDE_SIDE;
    bool is_deep = p->k > DEEP;
    uint64_t rounds = !is_in_chunks(p) ? LEAST_UNALIGNED_ROUNDS : is_deep ? 2 : 1;
    return count_blocks(p, WIDE_SIDE) > rounds * gpu->multiprocessors &&
           (double)(p->batch * p->m * p->n) >= (is_deep ? LEAST_USE_IF_DEEP : LEAST_USE) * places;
}

static uint64_t blocks_of_tile(const struct product *p, const struct gpu_limits *gpu)
{
    uint64_t rounds =
        (uint64_t)(TILE_OPERATIONS / WIDE_SIDE / WIDE_SIDE / (double)p->k) / gpu->multiprocessors;
    return roundup(rounds + 1, (uint64_t)WIDE_RESIDENT) * gpu->multiprocessors;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    build->tile_count = MAX(count_blocks(&p, WIDE_SIDE) / blocks_of_tile(&p, build->gpu), 1);
    snprintf(build->description, sizeof build->description, "matmul: summed in float64");
    return routine_add_kernel(build, "matmul_float32", SHARED_BYTES, failure,
                              "#include \"kernels/common/types.cuh\"\n"
                              "constexpr bool A_IS_DEEP = %d, B_IS_DEEP = %d;\n"
                              "constexpr bool IN_CHUNKS = %d, BIASED = %d, RECTIFIED = %d;\n"
                              "#include \"kernels/routines/matmul_float32.cuh\"\n",
                              !p.a.transposed, p.b.transposed != 0, is_in_chunks(&p), p.biased != 0,
                              p.rectified != 0);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    uint64_t each = blocks_of_tile(&p, run->build->gpu),
             end_tile = run->first_tile + run->tile_count;
    struct blocks_call call = blocks_call_of(run, WIDE_SIDE);
    call.first_block = run->first_tile * each;
    /* The last tile also takes the blocks that are left over. */
    uint64_t end =
        end_tile == run->build->tile_count ? count_blocks(&p, WIDE_SIDE) : end_tile * each;
    struct routine_grid grid = {{(uint32_t)(end - call.first_block)}, WIDE_THREADS, SHARED_BYTES};
    return routine_launch(run, 0, &grid, &call, failure);
}

const struct matmul_kernel matmul_float32 = {suits, prepare, queue};
