// A block finds a row's two middle elements and its greatest. It reads the row once for each digit
// of the lower middle, until only one element has those digits, and then once more.
#include "kernels/routines/ranking_digits.cuh"

using Key = choose<KEY_BITS == 64, uint64, uint32>;

template <class Visit> DEVICE void each_key(const Bits *row, uint32 width, Visit visit)
{
#pragma unroll 1
    for (uint32 first = threadIdx.x; first < width; first += ITEMS * blockDim.x) {
        Bits bits[ITEMS];
#pragma unroll
        for (uint32 i = 0; i < ITEMS; i++)
            bits[i] = row[min(first + i * blockDim.x, width - 1)];
#pragma unroll
        for (uint32 i = 0; i < ITEMS; i++)
            if (first + i * blockDim.x < width)
                visit(Key(to_key(bits[i])));
    }
}

DEVICE void offer(Key &least, Key own)
{
#pragma unroll
    for (int distance = 16; distance; distance /= 2)
        own = min(own, from_lane_across(own, distance));
    if (threadIdx.x % 32 == 0)
        atomicMin(&least, own);
}

extern "C" __global__ __launch_bounds__(RANKING_SELECT_THREADS) void kiln_ranking_middles(
    const __grid_constant__ ranking_step step)
{
    __shared__ alignas(16) uint32 counts[3][DIGITS]; // they take turns, as in ranking_select.cuh
    __shared__ Key found[3];
    const Bits *row = global_array<Bits>(step.x) + uint64(block_number(step)) * step.width;
    if (threadIdx.x < 3)
        found[threadIdx.x] = ~Key(0);
    clear_counts(counts[0]);
    __syncthreads();

    // The lower middle is number `wanted` of the `within` keys that have the `known` digits.
    Key known = 0, mask = 0;
    uint32 wanted = (step.width + 1) / 2, within = step.width, turn = 0;
#pragma unroll 1
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= 0 && within > 1; shift -= DIGIT_BITS) {
        uint32 *counted = counts[turn];
        turn = turn == 2 ? 0 : turn + 1;
        clear_counts(counts[turn]);
        each_key(row, step.width, [&](Key key) {
            if ((key & mask) == known)
                atomicAdd(&counted[key >> shift & (DIGITS - 1)], 1);
        });
        __syncthreads();
        const Boundary boundary = find_boundary(counted, wanted);
        known |= Key(boundary.digit) << shift;
        mask |= Key(DIGITS - 1) << shift;
        wanted -= boundary.below;
        within = boundary.within;
    }

    const bool are_equal = step.width % 2 || wanted < within;
    Key lower = ~Key(0), upper = ~Key(0), greatest = 0;
    each_key(row, step.width, [&](Key key) {
        lower = key >= known ? min(lower, key) : lower;
        upper = (key & mask) > known ? min(upper, key) : upper;
        greatest = max(greatest, key);
    });
    offer(found[0], lower);
    offer(found[1], are_equal ? lower : upper);
    offer(found[2], ~greatest);
    __syncthreads();
    if (threadIdx.x < 3) {
        const Key key = threadIdx.x == 2 ? ~found[2] : found[threadIdx.x];
        global_array<Bits>(step.values)[3 * uint64(block_number(step)) + threadIdx.x] =
            from_key(Bits(key));
    }
}
