#include "daemon/cuda/routines/matmul_kernels.h"
#include "kernels/routines/products_abi.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    NARROW_JOB = 128, /* columns */
    WIDE_JOB = 192,
    MOST_DEPTH = 8192, /* beyond this a second pass costs little, and cuBLASLt is a little faster */
    MOST_SIDE = 1 << 30,
    STORING_DEPTH = 256, /* storing a job's results takes as long as this much more of k would */
};

/* In ns of an H200: a job's column for each step along k; and with cuBLASLt a multiply-add, the
   second pass for each result, and what is fixed. */
static const double STEP_NS = 0.047, OPERATION_NS = 3e-6, PASS_NS = 1.4e-3, FIXED_NS = 5500;
static const double TILE_NS = 1.5e6;

struct jobs {
    uint32_t columns, down, across;
    uint64_t count, rounds;
};

static struct jobs jobs_of_width(const struct product *p, const struct gpu_limits *gpu,
                                 uint32_t columns)
{
    struct jobs jobs = {columns, (uint32_t)howmany(p->m, BIASED_ROWS),
                        .across = (uint32_t)howmany(p->n, columns)};
    jobs.count = (uint64_t)jobs.down * jobs.across;
    jobs.rounds = howmany(jobs.count, gpu->multiprocessors);
    return jobs;
}

static struct jobs choose_jobs(const struct product *p, const struct gpu_limits *gpu)
{
    struct jobs narrow = jobs_of_width(p, gpu, NARROW_JOB), wide = jobs_of_width(p, gpu, WIDE_JOB);
    return wide.rounds * WIDE_JOB < narrow.rounds * NARROW_JOB ? wide : narrow;
}

static bool suits(const struct product *p, enum dtype dtype, const struct gpu_limits *gpu)
{
    if (dtype_size(dtype) != 2 || gpu->architecture != 90 || !p->biased || p->batch > 1 ||
        p->a.transposed || (p->n | p->k) % 8 || p->k > MOST_DEPTH || MAX(p->m, p->n) > MOST_SIDE)
        return false;
    struct jobs jobs = choose_jobs(p, gpu);
    double results = (double)(p->m * p->n), k = (double)p->k;
    return jobs.count <= INT32_MAX && (double)(jobs.rounds * jobs.columns) * k * STEP_NS <
                                          results * (k * OPERATION_NS + PASS_NS) + FIXED_NS;
}

static uint64_t jobs_of_tile(const struct product *p, const struct gpu_limits *gpu)
{
    double round_ns = choose_jobs(p, gpu).columns * (double)(p->k + STORING_DEPTH) * STEP_NS;
    return (uint64_t)(TILE_NS / round_ns) * gpu->multiprocessors;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct product p = product_of(build->routine);
    struct jobs jobs = choose_jobs(&p, build->gpu);
    build->tile_count = howmany(jobs.count, jobs_of_tile(&p, build->gpu));
    snprintf(build->description, sizeof build->description, "matmul: with its bias, columns=%u",
             jobs.columns);
    return routine_add_kernel(build, "matmul_biased", BIASED_SHARED_BYTES, failure,
                              "#include \"kernels/common/types.cuh\"\n"
                              "using Element = %s;\n"
                              "constexpr bool B_IS_DEEP = %d, RECTIFIED = %d;\n"
                              "constexpr uint32 COLUMNS = %u;\n"
                              "#include \"kernels/routines/matmul_biased.cuh\"\n",
                              dtype_name(build->routine->arrays->dtype), p.b.transposed != 0,
                              p.rectified != 0, jobs.columns);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct product p = product_of(run->build->routine);
    struct jobs jobs = choose_jobs(&p, run->build->gpu);
    uint64_t each = jobs_of_tile(&p, run->build->gpu);
    struct biased_call call = {
        .bias = run->arrays[PRODUCT_BIAS],
        .first_job = (uint32_t)(run->first_tile * each),
        .end_job = (uint32_t)MIN((run->first_tile + run->tile_count) * each, jobs.count),
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .down = jobs.down,
        .across = jobs.across,
    };
    struct routine_matrix a = {run->arrays[PRODUCT_LEFT], p.m, p.k, BIASED_ROWS};
    struct routine_matrix b = {run->arrays[PRODUCT_RIGHT], p.b.transposed ? p.n : p.k,
                               p.b.transposed ? p.k : p.n, BIASED_PANEL};
    struct routine_matrix c = {run->arrays[PRODUCT_BIAS + 1], p.m, p.n, BIASED_WARP_ROWS};
    enum status status = routine_map_matrix(&a, &call.a, failure);
    if (!status)
        status = routine_map_matrix(&b, &call.b, failure);
    if (!status)
        status = routine_map_matrix(&c, &call.c, failure);
    uint64_t blocks = MIN(call.end_job - call.first_job, run->build->gpu->multiprocessors);
    struct routine_grid grid = {
        {(uint32_t)blocks}, BIASED_THREADS, .shared_bytes = BIASED_SHARED_BYTES};
    return status ? status : routine_launch(run, 0, &grid, &call, failure);
}

const struct matmul_kernel matmul_biased = {suits, prepare, queue};
