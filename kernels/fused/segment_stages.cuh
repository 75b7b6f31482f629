// How the tiles of segments.cuh follow each other through its stages.
//
// A block draws a ticket, which is its tile in place of its index. It waits only for lower tickets,
// which are all running or done, in this launch or an earlier one. So there is no deadlock.
#pragma once
#include "kernels/fused/segments_abi.h"

constexpr int DEPTH_SHIFT = 56; // of the bits in the survey's counter
// A long wait goes on without acquiring, which would keep emptying the other blocks' L1 cache.
constexpr uint32 QUICK_POLLS = 8;

DEVICE const call_segments &segments_of(const Call &call)
{
    const uint64 *end = call.parameters + PARAMETER_WORDS - OPERANDS * CALL_INDEX_WORDS;
    return reinterpret_cast<const call_segments *>(end)[-1];
}

// The levels that a segment of this length takes totals from.
template <class Length> DEVICE uint32 depth_of(const call_segments &segments, Length length)
{
    uint32 depth = 0;
    for (uint32 most = segments.longest_direct; length > most; most = SEGMENT_LONGEST_TOP) {
        length >>= SEGMENT_FAN_LOG2;
        depth++;
    }
    return depth;
}

// How many levels the call makes. It is set by Turn::await().
__shared__ uint32 levels_made;

// Every thread of the block calls each function.
struct Turn {
    const call_segments &segments;
    segment_counters *counters;
    uint32 stage = 1;
    uint32 tile;           // counted within the stage
    uint32 released = ~0u; // in thread 0, after a wait: how many tiles' waits ended before

    DEVICE explicit Turn(const Call &call)
        : segments(segments_of(call)), counters(global_array<segment_counters>(call.rows.tickets))
    {
        __shared__ uint32 ticket;
        tile = uint32(call.tiles.first_tile) + blockIdx.x;
        if (segments.levels == 0)
            return;
        if (threadIdx.x == 0)
            ticket = atomicAdd(&counters->tickets, 1);
        __syncthreads();
        for (stage = 0; ticket >= segments.stages[stage].end_tile;)
            stage++;
        tile = ticket - first_tile(stage);
    }

    DEVICE uint32 first_tile(uint32 of_stage) const
    {
        return of_stage ? segments.stages[of_stage - 1].end_tile : 0;
    }

    DEVICE uint32 passes() const
    {
        return segments.stages[stage].passes;
    }

    // In one warp, where each lane reads a stage's counter. Gives whether the wait is over.
    template <bool acquires> DEVICE bool poll(uint32 &depth) const
    {
        const uint32 own = min(threadIdx.x, segments.levels);
        const uint64 *at = counters->finished + own;
        uint64 counter;
        if constexpr (acquires)
            asm volatile("ld.acquire.gpu.global.u64 %0, [%1];"
                         : "=l"(counter)
                         : "l"(at)
                         : "memory");
        else
            asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(counter) : "l"(at));
        const uint32 tiles = segments.stages[own].end_tile - first_tile(own);
        const uint32 finished = __ballot_sync(WHOLE_WARP, uint32(counter) == tiles);
        depth = 31 - __clz(from_lane(uint32(counter >> DEPTH_SHIFT), 0) | 1 << segments.eager);
        const bool is_idle = depth < stage && stage <= segments.levels;
        return (finished & 1) && (is_idle || (finished >> min(depth, stage - 1) & 1));
    }

    // Waits for the survey, and then for the levels below this stage that some segment needs. Gives
    // whether one needs this stage's own level.
    DEVICE bool await()
    {
        uint32 depth = 0;
        for (uint32 polls = 1; threadIdx.x < 32 && !poll<true>(depth); polls++) {
            while (polls >= QUICK_POLLS && !poll<false>(depth))
                __nanosleep(200);
        }
        if (threadIdx.x == 0)
            levels_made = depth;
        __syncthreads();
        if (threadIdx.x == 0)
            released = atomicAdd(&counters->released, 1);
        return levels_made >= stage;
    }

    // `depths` has a bit for each depth that the thread has seen.
    DEVICE void end_survey(uint32 depths) const
    {
        __shared__ uint32 all;
        if (threadIdx.x == 0)
            all = 0;
        __syncthreads();
        if (depths > 1)
            atomicOr(&all, depths);
        __syncthreads();
        if (threadIdx.x != 0)
            return;
        // These need no fence between them, as they are to one address.
        if (all)
            atomicOr(counters->finished, uint64(all) << DEPTH_SHIFT);
        atomicAdd(counters->finished, 1);
    }

    DEVICE void end_level() const
    {
        __syncthreads();
        if (threadIdx.x == 0)
            asm volatile("red.release.gpu.global.add.u64 [%0], 1;" ::"l"(counters->finished + stage)
                         : "memory");
    }

    // Once the last wait is over, nothing uses the counters any more.
    DEVICE void end() const
    {
        const uint32 tiles = segments.stages[segments.levels + 1].end_tile;
        if (released != tiles - first_tile(1 + segments.eager) - 1)
            return;
        counters->tickets = counters->released = 0;
#pragma unroll
        for (uint64 &finished : counters->finished)
            finished = 0;
    }
};
