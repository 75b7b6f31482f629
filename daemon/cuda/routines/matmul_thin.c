#include "daemon/cuda/routines/matmul_kernels.h"
#include "kernels/routines/products_abi.h"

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
    TILE_ELEMENTS = 1 << 29, /* that its jobs load and store */
};

/* With so few multiply-adds, any shape suits it, since cuBLASLt takes longer to start. */
static const double FEW_IN_FLOAT32 = 1.5e8, FEW_IN_FLOAT64 = 3e7;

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
    int64_t wanted = p->k > 4L * LEAST_DEPTH ? (int64_t)MAX(resident / squares, 1) : 1;
    int64_t depth = MAX(howmany(p->k, wanted), MIN(p->k, LEAST_DEPTH));
    jobs.depth = (uint32_t)MIN(roundup(depth, DEPTH_GRAIN), MOST_DEPTH);
    jobs.shares = (uint32_t)howmany(p->k, jobs.depth);
    jobs.count = squares * jobs.shares;
    uint32_t elements = (jobs.rows + jobs.columns) * jobs.depth + jobs.rows * jobs.columns;
    jobs.of_tile = roundup(TILE_ELEMENTS / elements, resident);
    return jobs;
}

static bool suits(const struct product *p, enum dtype dtype, const struct gpu_limits *gpu)
{
    bool is_single = dtype == DTYPE_FLOAT32;
    if ((!is_single && dtype != DTYPE_FLOAT64) || gpu->architecture != 90 ||
        !gpu->has_fast_float64 || p->tf32)
        return false;
    double operations = (double)(p->batch * p->m * p->n) * (double)p->k;
    bool is_thin = p->m <= SHORT_SIDE || p->n <= (is_single ? LONG_SIDE : SHORT_SIDE);
    return (is_thin || operations <= (is_single ? FEW_IN_FLOAT32 : FEW_IN_FLOAT64)) &&
           choose_jobs(p, gpu).count <= INT32_MAX;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    struct jobs jobs = choose_jobs(&p, build->gpu);
    build->tile_count = howmany(jobs.count, jobs.of_tile);
    if (jobs.shares > 1)
        build->work_bytes = (uint64_t)(p.batch * p.m * p.n) * jobs.shares * sizeof(double);
    snprintf(build->description, sizeof build->description, "matmul: thin, rows=%u,columns=%u",
             jobs.rows, jobs.columns);
    char source[384];
    snprintf(source, sizeof source,
             "#include \"kernels/common/types.cuh\"\n"
             "using Element = %s;\n"
             "constexpr bool A_IS_DEEP = %d, B_IS_DEEP = %d;\n"
             "constexpr bool IN_SHARES = %d, BIASED = %d, RECTIFIED = %d;\n"
             "constexpr uint32 ROWS = %u, COLUMNS = %u;\n"
             "#include \"kernels/routines/matmul_thin.cuh\"\n",
             dtype_name(build->routine->arrays->dtype), !p.a.transposed, p.b.transposed != 0,
             jobs.shares > 1, p.biased != 0, p.rectified != 0, jobs.rows, jobs.columns);
    enum status status = routine_add_kernel(build, "matmul_thin", 0, failure, "%s", source);
    if (!status && jobs.shares > 1)
        status = routine_add_kernel(build, "matmul_thin_merge", 0, failure, "%s", source);
    return status;
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    struct jobs jobs = choose_jobs(&p, run->build->gpu);
    struct thin_call call = {
        .a = run->arrays[PRODUCT_LEFT],
        .b = run->arrays[PRODUCT_RIGHT],
        .c = run->arrays[run->build->routine->input_count],
        .bias = run->arrays[PRODUCT_BIAS],
        .partials = run->work,
        .a_stride = p.a.shared ? 0 : (uint64_t)(p.m * p.k),
        .b_stride = p.b.shared ? 0 : (uint64_t)(p.k * p.n),
        .results = (uint64_t)(p.batch * p.m * p.n),
        .m = (uint32_t)p.m,
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .down = jobs.down,
        .across = jobs.across,
        .shares = jobs.shares,
        .share_depth = jobs.depth,
        .first_job = (uint32_t)(run->first_tile * jobs.of_tile),
        .end_job = (uint32_t)MIN((run->first_tile + run->tile_count) * jobs.of_tile, jobs.count),
        .merge_lanes = 1,
    };
    struct routine_grid grid = {{howmany(call.end_job - call.first_job, (uint32_t)BLOCK_JOBS)},
                                .threads = THIN_THREADS};
    enum status status = routine_launch(run, 0, &grid, &call, failure);
    if (status || jobs.shares == 1 || call.end_job < jobs.count)
        return status;
    while (call.merge_lanes < MIN(jobs.shares / 4, 32))
        call.merge_lanes *= 2;
    grid.blocks[0] = (uint32_t)howmany(call.results * call.merge_lanes, THIN_THREADS);
    return routine_launch(run, 1, &grid, &call, failure);
}

const struct matmul_kernel matmul_thin = {suits, prepare, queue};
