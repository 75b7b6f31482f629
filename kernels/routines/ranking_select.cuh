// Radix selection: a block holds a piece of a row in registers and passes on its first k items, in
// any order. No two items are equal, so counting digit after digit always comes to exactly k.
#include "kernels/routines/ranking_digits.cuh"

// Of the thread's items in the mask `open`, those that are among the block's first `wanted`.
DEVICE uint32 choose_items(const Item (&items)[ITEMS], uint32 open, uint32 wanted, uint32 width)
{
    // Three sets of counts take turns, which saves a barrier: one is being filled, one is being
    // cleared, and one may still be read by a slow warp.
    __shared__ alignas(16) uint32 counts[3][DIGITS];
    uint32 chosen = 0, turn = 0;
    clear_counts(counts[0]);
    __syncthreads();
#pragma unroll
    for (int w = WORDS - 1; w >= 0; w--) {
        int bits = w == 0 && INDEX_BITS == 32 ? 32 - __clz(width - 1) : min(ITEM_BITS - 32 * w, 32);
#pragma unroll 1
        for (; bits > 0; bits -= DIGIT_BITS) {
            int shift = max(bits - DIGIT_BITS, 0);
            uint32 *counted = counts[turn];
            turn = turn == 2 ? 0 : turn + 1;
            clear_counts(counts[turn]);
            if (open) {
#pragma unroll
                for (int i = 0; i < ITEMS; i++)
                    if (open >> i & 1)
                        atomicAdd(&counted[items[i].words[w] >> shift & (DIGITS - 1)], 1);
            }
            __syncthreads();
            Boundary boundary = find_boundary(counted, wanted);
            if (open) {
                uint32 less = 0, equal = 0;
#pragma unroll
                for (int i = 0; i < ITEMS; i++) {
                    uint32 digit = items[i].words[w] >> shift & (DIGITS - 1);
                    if (digit < boundary.digit)
                        less |= 1u << i;
                    if (digit == boundary.digit)
                        equal |= 1u << i;
                }
                chosen |= open & less;
                open &= equal;
            }
            wanted -= boundary.below;
            if (boundary.within == wanted)
                return chosen | open;
        }
    }
    return chosen;
}

extern "C" __global__ __launch_bounds__(RANKING_SELECT_THREADS) void kiln_ranking_select(
    const __grid_constant__ ranking_step step)
{
    __shared__ uint32 filled;
    uint32 row = block_number(step) / step.pieces, piece = block_number(step) % step.pieces;
    uint32 start = piece * blockDim.x * ITEMS;
    uint32 count = min(step.from_length - start, blockDim.x * ITEMS);
    Item items[ITEMS];
    load_items(items, step, row, start, count, threadIdx.x, blockDim.x);
    if (threadIdx.x == 0)
        filled = 0;

    uint32 held = (count + blockDim.x - 1 - threadIdx.x) / blockDim.x;
    uint32 chosen = choose_items(items, (1u << held) - 1, min(step.k, count), step.width);
    if (!chosen)
        return;
    Item *to = global_array<Item>(step.to) + uint64(row) * step.to_length + piece * step.k +
               atomicAdd(&filled, __popc(chosen));
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        if (chosen >> i & 1)
            *to++ = items[i];
}
