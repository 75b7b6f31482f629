#include "daemon/cuda/routines/matmul_shares.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    MOST_MERGE_LANES = SHARES_MERGE_THREADS / 4, /* neighbouring threads then read a whole sector */
    SHARES_OF_A_LANE = 4,
};

enum status shares_prepare(struct routine_build *build, uint32_t depth, const char *name,
                           const char *constants, uint32_t shared_bytes, struct failure *failure)
{
    struct product p = product_of(build->routine);
    bool in_shares = depth < p.k;
    if (in_shares)
        build->work_bytes = (uint64_t)(p.batch * p.m * p.n * howmany(p.k, depth)) * sizeof(double);
    char source[448];
    snprintf(source, sizeof source,
             "#include \"kernels/common/types.cuh\"\n"
             "using Element = %s;\n"
             "constexpr bool A_IS_DEEP = %d, B_IS_DEEP = %d;\n"
             "constexpr bool IN_SHARES = %d, BIASED = %d, RECTIFIED = %d;\n"
             "%s"
             "#include \"kernels/routines/%s.cuh\"\n",
             dtype_name(build->routine->arrays->dtype), !p.a.transposed, p.b.transposed != 0,
             in_shares, p.biased != 0, p.rectified != 0, constants, name);
    enum status status = routine_add_kernel(build, name, shared_bytes, failure, "%s", source);
    if (!status && in_shares)
        status = routine_add_kernel(build, "matmul_merge", 0, failure, "%s", source);
    return status;
}

struct product_sums shares_sums(const struct routine_run *run, uint32_t depth)
{
    struct product p = product_of(run->build->routine);
    return (struct product_sums){
        .results = run->arrays[run->build->routine->input_count],
        .bias = run->arrays[PRODUCT_BIAS],
        .partials = run->work,
        .count = (uint64_t)(p.batch * p.m * p.n),
        .columns = (uint32_t)p.n,
        .shares = (uint32_t)howmany(p.k, depth),
        .share_depth = depth,
        .merge_lanes = 1,
    };
}

enum status shares_merge(const struct routine_run *run, struct product_sums sums,
                         struct failure *failure)
{
    if (sums.shares == 1 || run->first_tile + run->tile_count < run->build->tile_count)
        return STATUS_OK;
    while (2 * sums.merge_lanes <= MIN(sums.shares / SHARES_OF_A_LANE, MOST_MERGE_LANES))
        sums.merge_lanes *= 2;
    struct routine_grid grid = {
        {(uint32_t)howmany(sums.count * sums.merge_lanes, SHARES_MERGE_THREADS)},
        .threads = SHARES_MERGE_THREADS,
        .follows_closely = true};
    return routine_launch(run, 1, &grid, &sums, failure);
}
