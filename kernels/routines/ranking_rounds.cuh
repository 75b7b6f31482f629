// The first few items of short rows. A row lies in the registers of `span` lanes, at least k of
// them, and each of k rounds draws the first item that is left.
#include "kernels/routines/ranking.cuh"

#if GATES
DEVICE Value value_of(Item item)
{
    return widen(bit_cast<Element>(item.bits()));
}
#endif

extern "C" __global__ __launch_bounds__(RANKING_ROUNDS_THREADS) void kiln_ranking_rounds(
    const __grid_constant__ ranking_step step)
{
    uint32 thread = block_number(step) * RANKING_ROUNDS_THREADS + threadIdx.x;
    uint32 row = thread >> (31 - __clz(step.span)), lane = thread & (step.span - 1);
    uint32 width = row < step.rows ? step.width : 0;
    const Bits *x = global_array<Bits>(step.x) + uint64(row) * step.width;

    Packet<Bits, VECTOR> loaded[ITEMS / VECTOR] = {};
#pragma unroll
    for (uint32 p = 0; p < ITEMS / VECTOR; p++)
        if (uint32 place = (p * step.span + lane) * VECTOR; place < width)
            loaded[p] = loaded->load(x + place);
    Item items[ITEMS];
#pragma unroll
    for (uint32 i = 0; i < ITEMS; i++) {
        uint32 place = (i / VECTOR * step.span + lane) * VECTOR;
        items[i] = place < width
                       ? Item::of(loaded[i / VECTOR].items[i % VECTOR], place + i % VECTOR)
                       : Item::padding();
    }

    Item won = Item::padding();
    for (uint32 round = 0;;) {
        Item first = items[0];
#pragma unroll
        for (int i = 1; i < ITEMS; i++)
            first = first_of(first, items[i]);
        for (uint32 mask = 1; mask < step.span; mask *= 2)
            first = first_of(first, from_lane_across(first, mask));
        if (lane == round)
            won = first;
        if (++round == step.k)
            break;
#pragma unroll
        for (Item &item : items)
            if (item.words[0] == first.words[0]) // this word has the index, so it is unique
                item = Item::padding();
    }

#if GATES
    Value greatest = value_of(from_lane(won, threadIdx.x % 32 - lane));
    Value weight = lane < step.k ? exp(value_of(won) - greatest) : 0, total = weight;
    for (uint32 mask = 1; mask < step.span; mask *= 2)
        total += from_lane_across(total, mask);
    if (width && lane < step.k) {
        if (step.values)
            global_array<Element>(step.values)[row * step.k + lane] =
                narrow<Element>(weight / total);
        if (step.indices)
            global_array<int32>(step.indices)[row * step.k + lane] = won.index();
    }
#else
    if (width && lane < step.k)
        store_item(step, row, lane, won);
#endif
}
