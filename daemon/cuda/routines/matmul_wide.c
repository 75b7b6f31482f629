#include "daemon/cuda/routines/matmul_blocks.h"
#include "daemon/cuda/routines/matmul_kernels.h"
#include "daemon/cuda/routines/matmul_shares.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    SHALLOW = 128,            /* up to this k, storing the results takes much of the time */
    DEEP = 2048,              /* beyond this, cuBLASLt fills the GPU by splitting the sums */
    MOST_DEPTH = 1 << 15,     /* a block goes through all of it, and must end in milliseconds */
    LEAST_SHARED_DEPTH = 256, /* a shorter k would not repay the merge */
    LEAST_SHARE = 64,
    BUSY_BLOCKS = 3, /* on a multiprocessor; a lone one runs at under half of its speed */
};

static const double TILE_OPERATIONS = 0x1p35; /* about a millisecond of an H200 */
/* Up to so many multiply-adds, cuBLASLt's longer start and its pass for a bias decide. */
static const double FEW_IN_FLOAT32 = 1.5e9, FEW_IN_FLOAT64 = 3e8;
/* Of the results that blocks, or whole rounds of them, could compute. */
static const double LEAST_BLOCK_USE = 0.55, LEAST_USE = 0.8, LEAST_USE_IF_DEEP = 0.93;

static bool suits(const struct product *p, enum dtype dtype, const struct gpu_limits *gpu)
{
    bool is_single = dtype == DTYPE_FLOAT32;
    if ((!is_single && dtype != DTYPE_FLOAT64) || gpu->architecture != 90 ||
        !gpu->has_fast_float64 || p->tf32)
        return false;
    uint64_t blocks = count_blocks(p, WIDE_SIDE);
    double results = (double)(p->batch * p->m * p->n), filled = results / WIDE_SIDE / WIDE_SIDE;
    if (p->k <= SHALLOW || results * (double)p->k <= (is_single ? FEW_IN_FLOAT32 : FEW_IN_FLOAT64))
        return filled >= LEAST_BLOCK_USE * (double)blocks;
    bool is_deep = p->k > DEEP;
    return is_single && p->k <= MOST_DEPTH &&
           blocks > (is_deep ? 2UL : 1UL) * gpu->multiprocessors &&
           filled >= (is_deep ? LEAST_USE_IF_DEEP : LEAST_USE) *
                         (double)roundup(blocks, gpu->multiprocessors);
}

static uint32_t share_depth(const struct product *p, const struct gpu_limits *gpu)
{
    uint64_t shares = (uint64_t)BUSY_BLOCKS * gpu->multiprocessors / count_blocks(p, WIDE_SIDE);
    if (shares < 2 || p->k < LEAST_SHARED_DEPTH)
        return (uint32_t)p->k;
    return (uint32_t)MAX(roundup(howmany((uint64_t)p->k, shares), 16UL), LEAST_SHARE);
}

static uint32_t resident_blocks(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT32 ? 4 : 3;
}

static uint32_t shared_bytes_of(enum dtype dtype)
{
    return WIDE_STAGES * WIDE_STAGE_ELEMENTS * dtype_size(dtype);
}

static bool is_in_chunks(const struct product *p, enum dtype dtype)
{
    int64_t pitches = (p->a.transposed ? p->m : p->k) | (p->b.transposed ? p->k : p->n);
    return pitches * dtype_size(dtype) % ROUTINE_ALIGNMENT == 0;
}

static uint64_t blocks_of_tile(const struct routine_build *build)
{
    uint64_t multiprocessors = build->gpu->multiprocessors;
    double depth = (double)MAX(product_of(build->routine).k, SHALLOW);
    uint64_t rounds = (uint64_t)(TILE_OPERATIONS / WIDE_SIDE / WIDE_SIDE / depth) / multiprocessors;
    return roundup(rounds + 1, resident_blocks(build->routine->arrays->dtype)) * multiprocessors;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    enum dtype dtype = build->routine->arrays->dtype;
    build->tile_count = MAX(count_blocks(&p, WIDE_SIDE) / blocks_of_tile(build), 1);
    snprintf(build->description, sizeof build->description, "matmul: summed in float64");
    char constants[96];
    snprintf(constants, sizeof constants,
             "constexpr bool IN_CHUNKS = %d;\nconstexpr uint32 RESIDENT = %u;\n",
             is_in_chunks(&p, dtype), resident_blocks(dtype));
    return shares_prepare(build, share_depth(&p, build->gpu), "matmul_wide", constants,
                          shared_bytes_of(dtype), failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    uint64_t each = blocks_of_tile(run->build), end_tile = run->first_tile + run->tile_count;
    struct blocks_call call = blocks_call_of(run, WIDE_SIDE);
    call.sums = shares_sums(run, share_depth(&p, run->build->gpu));
    call.first_block = run->first_tile * each;
    /* The last tile also takes the blocks that are left over. */
    uint64_t end =
        end_tile == run->build->tile_count ? count_blocks(&p, WIDE_SIDE) : end_tile * each;
    struct routine_grid grid = {{(uint32_t)(end - call.first_block), call.sums.shares},
                                WIDE_THREADS,
                                .shared_bytes =
                                    shared_bytes_of(run->build->routine->arrays->dtype)};
    enum status status = routine_launch(run, 0, &grid, &call, failure);
    return status ? status : shares_merge(run, call.sums, failure);
}

const struct matmul_kernel matmul_wide = {suits, prepare, queue};
