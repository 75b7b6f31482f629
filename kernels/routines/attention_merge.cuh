// Where the keys were shared out, each share has left a partial row for each query: its totals, and
// then its peak and its mass. This kernel merges them in a fixed order.
#pragma once

constexpr uint32 PARTIAL_WORDS = VALUE_WIDTH + ATTENTION_PARTIAL_EXTRA;

// `row` counts the queries of the whole batch.
DEVICE float32 *partial_row(const attention_call &call, uint64 row, uint32 share)
{
    return (float32 *)call.partials + (row * call.shares + share) * PARTIAL_WORDS;
}

// `row` is the first of the warp's `count`.
DEVICE void store_partials(const Rows &rows, const attention_call &call, uint64 row, int32 count)
{
    const uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        const float32 mass = rows.whole_mass(half);
        const int32 own = half * 8 + lane / 4;
        if (own >= count)
            continue;
        float32 *to = partial_row(call, row + own, blockIdx.z);
#pragma unroll
        for (uint32 i = 0; i < padded(VALUE_WIDTH) / 8; i++) {
            const Total *pair = &rows.totals[i][half * 2];
            if (i * 8 + lane % 4 * 2 < VALUE_WIDTH)
                ((float2 *)to)[i * 4 + lane % 4] = {float32(pair[0]), float32(pair[1])};
        }
        if (lane % 4 == 0)
            *(float2 *)(to + VALUE_WIDTH) = {rows.peak[half], mass};
    }
}

// `merge_lanes` neighbouring threads have four columns of a row, and take its shares in turn.
extern "C" __global__ void __launch_bounds__(ATTENTION_MERGE_THREADS)
    attention_merge(const __grid_constant__ attention_call call)
{
    const attention_sizes &sizes = call.sizes;
    const uint32 lanes = call.merge_lanes, lane = threadIdx.x % lanes;
    const uint32 team = (blockIdx.x * ATTENTION_MERGE_THREADS + threadIdx.x) / lanes;
    const uint32 row = team / (VALUE_WIDTH / 4), column = team % (VALUE_WIDTH / 4) * 4;
    const uint32 shares = row < sizes.key_heads * sizes.group * sizes.queries ? call.shares : 0;

    float32 peak = least<float32>();
#pragma unroll 4
    for (uint32 share = lane; share < shares; share += lanes)
        peak = fmaxf(peak, partial_row(call, row, share)[VALUE_WIDTH]);
    for (uint32 distance = 1; distance < lanes; distance *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, distance));

    Total sums[5] = {}; // the last is the mass
#pragma unroll 4
    for (uint32 share = lane; share < shares; share += lanes) {
        const float32 *partial = partial_row(call, row, share);
        const auto totals = Packet<float32, 4>::load(partial + column);
        const Total weight = power_of_two(partial[VALUE_WIDTH] - softmax_base(peak));
#pragma unroll
        for (uint32 i = 0; i < 5; i++)
            sums[i] += weight * (i < 4 ? totals.items[i] : partial[VALUE_WIDTH + 1]);
    }
    for (uint32 distance = 1; distance < lanes; distance *= 2)
#pragma unroll
        for (Total &sum : sums)
            sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);

    if (lane || !shares)
        return;
    const uint32 head = row / sizes.queries, heads = sizes.heads;
    const Matrix to(call.output, sizes.output, head / heads, head % heads, VALUE_WIDTH);
    const Total factor = softmax_factor(sums[4]);
    Packet<Element, 4> result;
#pragma unroll
    for (uint32 i = 0; i < 4; i++)
        result.items[i] = narrow<Element>(float32(sums[i] * factor));
    result.store(to.row(row % sizes.queries) + column);
}
