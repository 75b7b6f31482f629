// The interpreter's selections, whose tiles find their places as those of select.cuh do.
#pragma once
#include "kernels/common/verdict.cuh"
#include "kernels/interpreter/operands.cuh"

#include "kernels/fused/select_chain.cuh"

constexpr uint32 INTERPRETER_WARPS = INTERPRETER_THREADS / 32;

// In the first plane. No member is written again before a barrier has followed its last read.
struct KeptCounts {
    uint32 tile;
    uint32 in_warps[INTERPRETER_WARPS];
    uint32 in_earlier_tiles[CHAIN_LEVELS];
    uint32 leaves_last;
};

DEVICE Chain chain_of(uint32 task)
{
    return {in_shared<call_select>(task + 8 * header_of(task).order)};
}

// Every thread calls it. Gives a cursor over the items that the mask keeps.
OUTLINED Cursor keep(Frame frame, Instruction instruction, Cursor cursor)
{
    const Chain chain = chain_of(frame.task);
    const Value mask(frame, instruction.field(1));
    const uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const uint32 tile = cursor.flags >> CURSOR_TILE_SHIFT;
    volatile KeptCounts &counts = in_shared<KeptCounts>(frame.cells - threadIdx.x * CELL_BYTES);

    uint32 kept = 0;
#pragma unroll 1
    for (uint32 n = 0; n < __popc(cursor.mask); n++)
        kept |= mask.get<uint32>(n) << n;
    uint32 running = __popc(kept);
#pragma unroll
    for (uint32 reach = 1; reach < 32; reach *= 2) {
        const uint32 below = from_lane_below(running, reach);
        running += lane >= reach ? below : 0;
    }
    if (lane == 31)
        counts.in_warps[warp] = running;
    interpreter_barrier();

    uint32 total = 0, before = running - __popc(kept);
#pragma unroll
    for (uint32 w = 0; w < INTERPRETER_WARPS; w++) {
        const uint32 count = counts.in_warps[w];
        total += count;
        before += w < warp ? count : 0;
    }
    if (threadIdx.x < CHAIN_LEVELS)
        chain.publish(threadIdx.x, tile, total);
    if (warp < CHAIN_LEVELS)
        counts.in_earlier_tiles[warp] = warp_sum_word(uint32(chain.await(warp, tile)));
    interpreter_barrier();

#pragma unroll
    for (uint32 level = 0; level < CHAIN_LEVELS; level++) {
        const uint32 count = counts.in_earlier_tiles[level];
        total += count;
        before += count;
    }
    if (threadIdx.x == 0)
        counts.leaves_last = chain.select.chain && chain.leave();
    interpreter_barrier();
    if (counts.leaves_last)
        chain.clear(INTERPRETER_THREADS);

    const bool leads = threadIdx.x == 0 && tile == chain.select.last_tile;
    if (leads) {
        Value(frame, instruction.field(0)).set(0, total / chain.select.unit);
        if (total > chain.select.room)
            refuse(header_of(frame.task).verdict, instruction.field(2));
    }
    // Items that have no room are dropped, so that their checks do not count.
    while (kept && before + __popc(kept) > chain.select.room)
        kept &= ~(1u << 31 >> __clz(kept));
    return {0, cursor.first, cursor.apart, kept, leads ? CURSOR_LEADS : 0, before};
}

DEVICE void put_kept(const Cursor &cursor, Value value, const Operand &operand, uint32 size_bits)
{
    const uint32 rank = header_of(operand.task).rank;
#pragma unroll 1
    for (uint32 mask = cursor.mask, place = cursor.progress; mask; mask &= mask - 1, place++)
        copy<false>(value.offset_of((__ffs(mask) - 1) << size_bits),
                    operand.address() + (operand.offset(0, rank, place) << size_bits), size_bits);
}
