// The counts of a block's digits, by which it narrows a search down.
#pragma once
#include "kernels/routines/ranking.cuh"

constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, LANE_DIGITS = DIGITS / 32;

struct Boundary {
    uint32 digit;
    uint32 below, within; // how many items have a lesser digit, and how many that one
};

// Where the running count reaches `wanted`. Each warp works it out for itself, to save a barrier.
DEVICE Boundary find_boundary(const uint32 *counts, uint32 wanted)
{
    uint32 lane = threadIdx.x % 32, own[LANE_DIGITS], total = 0;
#pragma unroll
    for (int i = 0; i < LANE_DIGITS; i += 4)
        Packet<uint32, 4>::load(counts + lane * LANE_DIGITS + i).store_first(own + i, 4);
#pragma unroll
    for (uint32 count : own)
        total += count;
    uint32 running = total;
#pragma unroll
    for (uint32 step = 1; step < 32; step *= 2)
        if (uint32 below = from_lane_below(running, step); lane >= step)
            running += below;
    int holder = __ffs(__ballot_sync(WHOLE_WARP, running >= wanted)) - 1;
    Boundary boundary = {};
#pragma unroll
    for (int i = LANE_DIGITS - 1; i >= 0; i--) {
        if (running >= wanted)
            boundary = {lane * LANE_DIGITS + i, running - own[i], own[i]};
        running -= own[i];
    }
    return from_lane(boundary, holder);
}

DEVICE void clear_counts(uint32 *counts)
{
    for (uint32 digit = threadIdx.x; digit < DIGITS; digit += blockDim.x)
        counts[digit] = 0;
}
