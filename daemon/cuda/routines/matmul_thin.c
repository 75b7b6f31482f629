#include "daemon/cuda/routines/matmul_kernels.h"
#include "daemon/cuda/routines/matmul_shares.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    SHORT_SIDE = 16, /* of a job, which is one warp */
    LONG_SIDE = 32,
    BLOCK_JOBS = THIN_THREADS / 32,
    /* Of a share of k. A shorter one would not repay the merge, and others wait for a longer. */
    LEAST_DEPTH = 128,
    MOST_DEPTH = 8192,
    DEPTH_GRAIN = 32,
    /* So many results, with sides as long, are stored faster by whole blocks. */
    MANY_RESULTS = 1 << 20,
    BLOCK_SIDE = 48,
    TILE_ELEMENTS = 1 << 29, /* that its jobs load and store */
};

/* With so few multiply-adds, any shape suits it, since cuBLASLt takes longer to start. */
static const double FEW_IN_FLOAT32 = 1.5e8, FEW_IN_FLOAT64 = 5e7, FEW_IN_16_BITS = 3e7;

struct jobs {
    uint32_t rows, columns, depth;
    uint32_t down, across, shares;
    uint64_t count, of_tile;
};

static struct jobs choose_jobs(const struct product *p, const struct gpu_limits *gpu)
{
    int64_t side = MIN(p->m, p->n) > LONG_SIDE ? SHORT_SIDE : LONG_SIDE;
    struct jobs jobs = {.rows = (uint32_t)MIN(roundup(p->m, 16), side),
                        .columns = (uint32_t)MIN(roundup(p->n, 8), side)};
    jobs.down = (uint32_t)howmany(p->m, jobs.rows);
    jobs.across = (uint32_t)howmany(p->n, jobs.columns);
    uint64_t squares = (uint64_t)p->batch * jobs.down * jobs.across;
    uint64_t resident = (uint64_t)gpu->multiprocessors * THIN_RESIDENT * BLOCK_JOBS;
    int64_t wanted = p->k > 3L * LEAST_DEPTH ? (int64_t)MAX(resident / squares, 1) : 1;
    int64_t depth = MAX(howmany(p->k, wanted), MIN(p->k, LEAST_DEPTH));
    jobs.depth = (uint32_t)MIN(roundup(depth, DEPTH_GRAIN), MOST_DEPTH);
    jobs.shares = (uint32_t)howmany(p->k, jobs.depth);
    jobs.count = squares * jobs.shares;
    uint32_t elements = (jobs.rows + jobs.columns) * jobs.depth + jobs.rows * jobs.columns;
    jobs.of_tile = roundup(TILE_ELEMENTS / elements, resident);
    return jobs;
}

static bool beats_the_others(const struct product *p, enum dtype dtype)
{
    int64_t results = p->batch * p->m * p->n;
    bool suits_blocks = results > MANY_RESULTS && MIN(p->m, p->n) >= BLOCK_SIDE;
    double operations = suits_blocks ? INFINITY : (double)results * (double)p->k;
    if (dtype == DTYPE_FLOAT64)
        return MIN(p->m, p->n) <= SHORT_SIDE || operations <= FEW_IN_FLOAT64;
    if (dtype == DTYPE_FLOAT32)
        return p->m <= SHORT_SIDE || p->n <= LONG_SIDE || operations <= FEW_IN_FLOAT32;
    /* cuBLASLt is slow only where rows are no multiple of 16 bytes. */
    return dtype_size(dtype) == 2 && (p->n | (p->a.transposed ? p->m : p->k)) % 8 &&
           ((p->n <= SHORT_SIDE && p->k <= LEAST_DEPTH) || operations <= FEW_IN_16_BITS);
}

static bool suits(const struct product *p, enum dtype dtype, const struct gpu_limits *gpu)
{
    return gpu->architecture == 90 && gpu->has_fast_float64 && !p->tf32 &&
           beats_the_others(p, dtype) && choose_jobs(p, gpu).count <= INT32_MAX;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    struct jobs jobs = choose_jobs(&p, build->gpu);
    build->tile_count = howmany(jobs.count, jobs.of_tile);
    snprintf(build->description, sizeof build->description, "matmul: thin, rows=%u,columns=%u",
             jobs.rows, jobs.columns);
    bool in_chunks = p.k * dtype_size(build->routine->arrays->dtype) % ROUTINE_ALIGNMENT == 0;
    char constants[96];
    snprintf(constants, sizeof constants,
             "constexpr bool IN_CHUNKS = %d;\nconstexpr uint32 ROWS = %u, COLUMNS = %u;\n",
             in_chunks, jobs.rows, jobs.columns);
    return shares_prepare(build, jobs.depth, "matmul_thin", constants, 0, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    struct jobs jobs = choose_jobs(&p, run->build->gpu);
    struct thin_call call = {
        .sums = shares_sums(run, jobs.depth),
        .a = run->arrays[PRODUCT_LEFT],
        .b = run->arrays[PRODUCT_RIGHT],
        .a_stride = p.a.shared ? 0 : (uint64_t)(p.m * p.k),
        .b_stride = p.b.shared ? 0 : (uint64_t)(p.k * p.n),
        .m = (uint32_t)p.m,
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .down = jobs.down,
        .across = jobs.across,
        .first_job = (uint32_t)(run->first_tile * jobs.of_tile),
        .end_job = (uint32_t)MIN((run->first_tile + run->tile_count) * jobs.of_tile, jobs.count),
    };
    struct routine_grid grid = {{howmany(call.end_job - call.first_job, (uint32_t)BLOCK_JOBS)},
                                .threads = THIN_THREADS};
    enum status status = routine_launch(run, 0, &grid, &call, failure);
    return status ? status : shares_merge(run, call.sums, failure);
}

const struct matmul_kernel matmul_thin = {suits, prepare, queue};
