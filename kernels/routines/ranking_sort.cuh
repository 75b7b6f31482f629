// Sorts runs of `span` items: several short rows for a block, or a piece of a long one.
#include "kernels/routines/ranking_network.cuh"

extern "C" __global__ __launch_bounds__(RANKING_SORT_THREADS) void kiln_ranking_sort(
    const __grid_constant__ ranking_step step)
{
    uint32 shift = 31 - __clz(step.span), threads = step.span / ITEMS;
    uint32 first_row = block_number(step) / step.pieces * (blockDim.x * ITEMS >> shift);
    uint32 start = block_number(step) % step.pieces * step.span;
    uint32 count = min(step.from_length - start, step.span);
    uint32 own_row = first_row + (threadIdx.x * ITEMS >> shift);

    Items items;
    load_items(items, step, own_row, start, own_row < step.rows ? count : 0,
               threadIdx.x & (threads - 1), threads);
    sort_within_thread<ITEMS>(items);
#pragma unroll 1
    for (uint32 group = 2; group <= threads; group *= 2) {
        order_across_threads<true>(items, group - 1);
        merge_bitonic(items, group / 2);
    }

    Tray::fill(items);
#pragma unroll 4
    for (uint32 i = 0; i < ITEMS; i++) {
        uint32 at = i * blockDim.x + threadIdx.x;
        uint32 row = first_row + (at >> shift), place = at & (step.span - 1);
        if (row < step.rows && place < min(count, step.k))
            store_item(step, row, start + place, Tray::get(at / ITEMS, at % ITEMS));
    }
}
