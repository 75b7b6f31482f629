// Where the keys were shared out, each share has left a partial row for each query of a tile's
// jobs: its totals, and then its peak and its mass. This kernel merges them in a fixed order.
//
// Whoever includes this has defined QUERIES, HEADS, the type Partial of a row's numbers, the type
// Total of their sums, the MERGED columns that one thread takes, and weight_of() for a score.
#pragma once
#include "kernels/common/dependence.cuh"

// That a job has room for.
DEVICE uint32 rows_of_head(const attention_call &call)
{
    return min(QUERIES, call.sizes.queries);
}

DEVICE Partial *partial_row(const attention_call &call, uint32 row, uint32 share)
{
    const uint32 words = call.sizes.value_width + ATTENTION_PARTIAL_EXTRA;
    return (Partial *)call.partials + (uint64(row) * call.shares + share) * words;
}

// `merge_lanes` neighbouring threads have the same columns of a row, and take its shares in turn.
extern "C" __global__ void __launch_bounds__(ATTENTION_MERGE_THREADS)
    attention_merge(const __grid_constant__ attention_call call)
{
    const uint32 width = call.sizes.value_width;
    const uint32 lanes = call.merge_lanes, lane = threadIdx.x % lanes;
    const uint32 team = (blockIdx.x * ATTENTION_MERGE_THREADS + threadIdx.x) / lanes;
    const uint32 row = team / (width / MERGED), column = team % (width / MERGED) * MERGED;
    const uint32 head = row / rows_of_head(call), query = row % rows_of_head(call);
    const Job job = find_job<QUERIES, HEADS>(call, call.first_job + head / HEADS);
    const uint32 shares = head / HEADS < call.job_count && query < job.count ? call.shares : 0;

    await_last_kernel();
    Partial peak = least<Partial>();
#pragma unroll 4
    for (uint32 share = lane; share < shares; share += lanes)
        peak = fmax(peak, partial_row(call, row, share)[width]);
    for (uint32 distance = 1; distance < lanes; distance *= 2)
        peak = fmax(peak, __shfl_xor_sync(WHOLE_WARP, peak, distance));

    Total sums[MERGED + 1] = {}; // the last is the mass
#pragma unroll 4
    for (uint32 share = lane; share < shares; share += lanes) {
        const Partial *partial = partial_row(call, row, share);
        const auto totals = Packet<Partial, MERGED>::load(partial + column);
        const Total weight = weight_of(partial[width] - softmax_base(peak));
#pragma unroll
        for (uint32 i = 0; i <= MERGED; i++)
            sums[i] += weight * (i < MERGED ? totals.items[i] : partial[width + 1]);
    }
    for (uint32 distance = 1; distance < lanes; distance *= 2)
#pragma unroll
        for (Total &sum : sums)
            sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);

    if (lane || !shares)
        return;
    const Matrix to(call.output, call.sizes.output, job.member, job.head + head % HEADS, width);
    const Total factor = softmax_factor(sums[MERGED]);
    Packet<Element, MERGED> result;
#pragma unroll
    for (uint32 i = 0; i < MERGED; i++)
        result.items[i] = narrow<Element>(Mask::Bias(sums[i] * factor));
    result.store(to.row(job.first + query) + column);
}
