// Merges sorted runs of `span` items in pairs. Only the first k items of a run are read or written.
#include "kernels/routines/ranking_network.cuh"

struct Run {
    const Item *items;
    uint32 length;
};

// How many of the merged run's first `count` come from `a`. A warp tries 32 answers at a time.
DEVICE uint32 share_of_first(Run a, Run b, uint32 count)
{
    uint32 low = count - min(count, b.length), high = min(count, a.length);
    while (low < high) {
        uint32 stride = (high - low + 31) / 32, tried = low + threadIdx.x % 32 * stride;
        bool is_more = tried < high && !(b.items[count - 1 - tried] < a.items[tried]);
        uint32 passed = __popc(__ballot_sync(WHOLE_WARP, is_more));
        high = min(high, low + passed * stride);
        low += passed ? (passed - 1) * stride + 1 : 0;
    }
    return low;
}

extern "C" __global__ __launch_bounds__(RANKING_SORT_THREADS) void kiln_ranking_merge(
    const __grid_constant__ ranking_step step)
{
    __shared__ uint32 shares[2];
    uint32 size = blockDim.x * ITEMS, row = block_number(step) / step.pieces;
    uint32 start = block_number(step) % step.pieces * size, begin = start & (2 * step.span - 1);
    uint32 left = step.from_length - (start - begin), kept = min(step.span, step.k);
    Run a = {global_array<Item>(step.from) + uint64(row) * step.from_length + (start - begin),
             min(left, kept)};
    Run b = {a.items + step.span, min(left - min(left, step.span), kept)};
    uint32 end = min(min(a.length + b.length, step.k), begin + size);
    if (begin >= end)
        return;
    if (threadIdx.x < 64)
        if (uint32 share = share_of_first(a, b, threadIdx.x < 32 ? begin : end);
            threadIdx.x % 32 == 0)
            shares[threadIdx.x / 32] = share;
    __syncthreads();

    // A bitonic sequence: this block's items of `a`, any padding, and then those of `b` backwards.
    uint32 from_a = shares[1] - shares[0], from_b = end - begin - from_a;
    Items items;
#pragma unroll
    for (uint32 i = 0; i < ITEMS; i++) {
        uint32 at = i * blockDim.x + threadIdx.x, back = size - 1 - at;
        const Item *item =
            at < from_a ? a.items + shares[0] + at : b.items + (begin - shares[0]) + back;
        items[i] = at < from_a || back < from_b ? *item : Item::padding();
    }
#pragma unroll
    for (uint32 i = 0; i < ITEMS; i++)
        Tray::put((i * blockDim.x + threadIdx.x) / ITEMS, threadIdx.x % ITEMS, items[i]);
    __syncthreads();
#pragma unroll
    for (uint32 i = 0; i < ITEMS; i++)
        items[i] = Tray::get(threadIdx.x, i);
    merge_bitonic(items, blockDim.x);

    Tray::fill(items);
#pragma unroll 4
    for (uint32 at = threadIdx.x; at < end - begin; at += blockDim.x)
        store_item(step, row, start + at, Tray::get(at / ITEMS, at % ITEMS));
}
