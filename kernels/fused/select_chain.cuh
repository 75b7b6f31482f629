// How the tiles of a selection learn how many positions were kept before their own.
//
// A link of level L adds up a group of 32^L tiles, each of which adds its count to it. What
// precedes a tile is then up to 31 links of each level, and none of those waits for another.
#pragma once
#include "kernels/common/global.cuh"
#include "kernels/common/shuffles.cuh"

#include "kernels/fused/select_abi.h"

struct Chain {
    // A link has the sum below this bit, and above it the number of tiles that have added theirs.
    static constexpr int ARRIVAL_BIT = 40;
    static constexpr uint32 DIGIT = (1 << CHAIN_LEVEL_BITS) - 1;

    const call_select &select;

    DEVICE uint64 *words() const
    {
        return global_array<uint64>(select.chain);
    }

    // A tile's number is drawn once it runs, so every tile that it will wait for is running too.
    DEVICE uint64 draw_tile() const
    {
        return atomicAdd(words() + CHAIN_TICKETS, 1);
    }

    DEVICE uint64 *links(int level) const
    {
        uint64 *first = words() + CHAIN_LINKS;
#pragma unroll
        for (int below = 0; below < CHAIN_LEVELS; below++)
            first += below < level ? select.last_tile >> (below * CHAIN_LEVEL_BITS) : 0;
        return first;
    }

    // Only links that some tile awaits are added to, so none changes once all tiles have left.
    DEVICE void publish(int level, uint64 tile, uint32 kept) const
    {
        const int shift = level * CHAIN_LEVEL_BITS;
        const uint64 own = tile >> shift;
        if (own < select.last_tile >> shift &&
            (level == CHAIN_LEVELS - 1 || (own & DIGIT) != DIGIT))
            asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(links(level) + own),
                         "l"(1ull << ARRIVAL_BIT | kept)
                         : "memory");
    }

    // The whole warp calls it, and each lane gets a share of what the level has before the tile.
    DEVICE uint64 await(int level, uint64 tile) const
    {
        const int shift = level * CHAIN_LEVEL_BITS;
        const uint64 own = tile >> shift, *all = links(level);
        uint64 link = level == CHAIN_LEVELS - 1 ? 0 : own & ~uint64(DIGIT), sum = 0, seen;
#pragma unroll 1
        for (link += threadIdx.x % 32; link < own; link += 32) {
            do
                asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                             : "=l"(seen)
                             : "l"(all + link)
                             : "memory");
            while (seen >> ARRIVAL_BIT != 1u << shift);
            sum += seen & ((1ull << ARRIVAL_BIT) - 1);
        }
        return sum;
    }

    // Counts a tile that has done with the links. True for the last.
    DEVICE bool leave() const
    {
        return atomicAdd(words() + CHAIN_LEAVERS, 1) == select.last_tile;
    }

    // The block that left last calls it, ready for the next call.
    DEVICE void clear(uint32 threads) const
    {
        for (uint64 *word = words() + threadIdx.x; word < links(CHAIN_LEVELS); word += threads)
            *word = 0;
    }
};
