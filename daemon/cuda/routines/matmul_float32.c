#include "daemon/cuda/routines/matmul_float32.h"

#include "kernels/routines/products_abi.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    SHARED_BYTES = WIDE_STAGES * WIDE_STAGE_BYTES,
    LEAST_DEPTH = 64,
    DEEP = 2048,          /* beyond this, cuBLASLt fills the GPU by splitting the sums */
    MOST_DEPTH = 1 << 15, /* a block goes through all of it, and must end in milliseconds */
};

static const double TILE_OPERATIONS = 0x1p35; /* about a millisecond of an H200 */
/* Of the results that whole rounds of blocks could compute. Otherwise cuBLASLt does as well. */
static const double LEAST_USE = 0.8, LEAST_USE_IF_DEEP = 0.93;

static uint64_t count_blocks(const struct product *p)
{
    return (uint64_t)(p->batch * howmany(p->m, WIDE_SIDE) * howmany(p->n, WIDE_SIDE));
}

bool matmul_float32_suits(const struct product *p, const struct gpu_limits *gpu)
{
    int64_t pitches = p->n | (p->a.transposed ? p->m : p->k) | (p->b.transposed ? p->k : p->n);
    if (gpu->architecture != 90 || !gpu->has_fast_float64 || p->tf32 || pitches % 4 ||
        p->k < LEAST_DEPTH || p->k > MOST_DEPTH)
        return false;
    double places = (double)roundup(count_blocks(p), gpu->multiprocessors) * WIDE_SIDE * WIDE_SIDE;
    bool is_deep = p->k > DEEP;
    return count_blocks(p) > (uint64_t)gpu->multiprocessors * (is_deep ? 2 : 1) &&
           (double)(p->batch * p->m * p->n) >= (is_deep ? LEAST_USE_IF_DEEP : LEAST_USE) * places;
}

static uint64_t blocks_of_tile(const struct product *p, const struct gpu_limits *gpu)
{
    uint64_t rounds =
        (uint64_t)(TILE_OPERATIONS / WIDE_SIDE / WIDE_SIDE / (double)p->k) / gpu->multiprocessors;
    return roundup(rounds + 1, (uint64_t)WIDE_RESIDENT) * gpu->multiprocessors;
}

enum status matmul_float32_prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    build->tile_count = MAX(count_blocks(&p) / blocks_of_tile(&p, build->gpu), 1);
    snprintf(build->description, sizeof build->description, "matmul: summed in float64");
    return routine_add_kernel(build, "matmul_float32", SHARED_BYTES, failure,
                              "#include \"kernels/common/types.cuh\"\n"
                              "constexpr bool A_IS_DEEP = %d, B_IS_DEEP = %d;\n"
                              "#include \"kernels/routines/matmul_float32.cuh\"\n",
                              !p.a.transposed, p.b.transposed != 0);
}

enum status matmul_float32_queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    uint64_t each = blocks_of_tile(&p, run->build->gpu),
             end_tile = run->first_tile + run->tile_count;
    struct wide_call call = {
        .a = run->arrays[0],
        .b = run->arrays[1],
        .c = run->arrays[2],
        .a_stride = p.a.shared ? 0 : (uint64_t)(p.m * p.k),
        .b_stride = p.b.shared ? 0 : (uint64_t)(p.k * p.n),
        .first_block = run->first_tile * each,
        .m = (uint32_t)p.m,
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .down = (uint32_t)howmany(p.m, WIDE_SIDE),
        .across = (uint32_t)howmany(p.n, WIDE_SIDE),
    };
    /* The last tile also takes the blocks that are left over. */
    uint64_t end = end_tile == run->build->tile_count ? count_blocks(&p) : end_tile * each;
    struct routine_grid grid = {{(uint32_t)(end - call.first_block)}, WIDE_THREADS, SHARED_BYTES};
    return routine_launch(run, 0, &grid, &call, failure);
}
