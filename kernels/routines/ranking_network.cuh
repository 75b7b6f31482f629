// A bitonic network over a block, whose threads each hold ITEMS consecutive items.
#pragma once
#include "kernels/routines/ranking.cuh"

using Items = Item[ITEMS];

// The block's items in shared memory, padded so that neither way of walking them has conflicts.
struct Tray {
    static DEVICE uint32 &word(int w, uint32 thread, uint32 i)
    {
        extern __shared__ uint32 tray[];
        return tray[(w * ITEMS + i) * (blockDim.x + 32 / ITEMS) + thread];
    }

    static DEVICE void put(uint32 thread, uint32 i, Item item)
    {
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            word(w, thread, i) = item.words[w];
    }

    static DEVICE Item get(uint32 thread, uint32 i)
    {
        Item item;
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            item.words[w] = word(w, thread, i);
        return item;
    }

    static DEVICE void fill(const Items &items)
    {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            put(threadIdx.x, i, items[i]);
        __syncthreads();
    }
};

// Orders each item with the one whose place differs by `mask`.
template <int mask> DEVICE void order_within_thread(Items &items)
{
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        if (i < (i ^ mask)) {
            Item a = items[i], b = items[i ^ mask];
            items[i] = b < a ? b : a;
            items[i ^ mask] = b < a ? a : b;
        }
    }
}

template <int distance> DEVICE void merge_within_thread(Items &items)
{
    if constexpr (distance > 0) {
        order_within_thread<distance>(items);
        merge_within_thread<distance / 2>(items);
    }
}

template <int run> DEVICE void sort_within_thread(Items &items)
{
    if constexpr (run > 1) {
        sort_within_thread<run / 2>(items);
        order_within_thread<run - 1>(items);
        merge_within_thread<run / 4>(items);
    }
}

// Likewise with the thread whose number differs by `mask`, whose items may be taken in reverse.
template <bool reversed> DEVICE void order_across_threads(Items &items, uint32 mask)
{
    bool is_first = threadIdx.x < (threadIdx.x ^ mask);
    auto keep = [=](Item &own, Item other) { own = (other < own) == is_first ? other : own; };
    if (mask >= 32) {
        Tray::fill(items);
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            keep(items[i], Tray::get(threadIdx.x ^ mask, reversed ? ITEMS - 1 - i : i));
        return;
    }
#pragma unroll
    for (int i = 0; i < ITEMS / 2; i++) {
        Item &low = items[i], &high = items[ITEMS - 1 - i];
        Item other_low = from_lane_across(low, mask), other_high = from_lane_across(high, mask);
        keep(low, reversed ? other_high : other_low);
        keep(high, reversed ? other_low : other_high);
    }
}

// Sorts what each group of `threads` holds, if that rises and then falls or is a rotation of such.
DEVICE void merge_bitonic(Items &items, uint32 threads)
{
#pragma unroll 1
    for (uint32 mask = threads / 2; mask; mask /= 2)
        order_across_threads<false>(items, mask);
    merge_within_thread<ITEMS / 2>(items);
}
