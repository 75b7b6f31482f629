// Running sums along contiguous rows of any width, in one pass. The array is cut into tiles with no
// regard for rows; an element's offset in its row says how far back its sum reaches.
//
// Each tile publishes the sum of its last row as a link. The last tile of each group of
// 2^LEVEL_BITS also publishes the group's sum as a link of the next level, and so on. What precedes
// a tile is thus part of a group at each level, added in an order that depends on the tile's number
// alone. Blocks start in order, so every tile that one waits for is running or done.
#include "kernels/routines/cumsum.cuh"

constexpr int WARPS = THREADS / 32;
constexpr uint32 STEP = 32 * VECTOR, WARP_SPAN = STEP * UNROLL, TILE = WARP_SPAN * WARPS;
constexpr int MAX_LEVELS = 8;
constexpr uint32 DIGIT = (1 << LEVEL_BITS) - 1;

// Each 32 bits of the sum travel with a flag of their own, so that no fence is needed.
struct alignas(sizeof(Running) % 8 ? 8 : 16) Link {
    static constexpr int WORDS = sizeof(Running) / 4;
    uint64 flagged[WORDS];

    DEVICE void publish(Running sum)
    {
        uint32 words[WORDS];
        memcpy(words, &sum, sizeof sum);
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(&flagged[i]),
                         "l"(1ull << 32 | words[i]));
    }

    // False if it is not published yet.
    DEVICE bool read(Running &sum) const
    {
        uint64 seen[WORDS];
#pragma unroll
        for (int i = 0; i < WORDS; i += alignof(Link) / 8) {
            if constexpr (alignof(Link) == 16)
                asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                             : "=l"(seen[i]), "=l"(seen[(i + 1) % WORDS])
                             : "l"(&flagged[i]));
            else
                asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                             : "=l"(seen[i])
                             : "l"(&flagged[i]));
        }
        uint32 words[WORDS], ready = 1;
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            words[i] = uint32(seen[i]);
            ready &= uint32(seen[i] >> 32);
        }
        sum = bit_cast<Running>(words);
        return ready;
    }
};

// `width` is capped at two tiles, so that offsets fit in 32 bits. `first_offset` is adjusted to
// match, so that a row still begins at the same place in this tile.
struct Tile {
    uint32 number;
    uint32 reach; // how many earlier tiles hold some of its first row
    uint32 width, first_offset;

    DEVICE uint32 offset_at(uint32 place) const
    {
        return ONE_ROW ? TILE + 1 + place : (first_offset + place) % width;
    }

    // How many elements, from one at `offset` on, belong to a row that began before it.
    DEVICE uint32 continuing(uint32 offset) const
    {
        return ONE_ROW ? TILE : offset ? width - offset : 0;
    }
};

DEVICE Tile find_tile(const cumsum_rows &call)
{
    uint32 number = call.first_tile + blockIdx.x;
    if (ONE_ROW)
        return {number, number};
    uint64 offset = uint64(number) * TILE % call.width;
    Tile tile = {number, uint32((offset + TILE - 1) / TILE), uint32(call.width), uint32(offset)};
    if (call.width > 2 * TILE) {
        tile.width = 2 * TILE;
        tile.first_offset = offset ? 2 * TILE - uint32(min(call.width - offset, TILE + 1ull)) : 0;
    }
    return tile;
}

template <int LANES> DEVICE Running sum_of_lanes(Running sum)
{
#pragma unroll
    for (int mask = 1; mask < LANES; mask *= 2)
        sum = sum + from_lane_across(sum, mask);
    return sum;
}

// The running sums of a packet that ends with `total`, from those within it.
template <class T> DEVICE void sum_backwards(T (&own)[VECTOR], T total)
{
#pragma unroll
    for (int i = 0; i < VECTOR; i++)
        own[i] = total - (own[VECTOR - 1] - own[i]);
}

// Scans one packet in each lane of a warp. This lane's packet starts at `offset` in its row.
// `carry` comes in as the running sum before the warp's packets, and leaves as the one after them.
DEVICE void scan_step(Running (&own)[VECTOR], Packet<In, VECTOR> packet, const Tile &tile,
                      uint32 offset, Running &carry)
{
    uint32 lane = threadIdx.x % 32, last = offset;
    own[0] = to_sum(packet.items[0]);
#pragma unroll
    for (int i = 1; i < VECTOR; i++) {
        last = last + 1 == tile.width ? 0 : last + 1;
        own[i] = ONE_ROW || last ? own[i - 1] + to_sum(packet.items[i]) : to_sum(packet.items[i]);
    }
    Running total = own[VECTOR - 1];
#pragma unroll
    for (uint32 step = 1; step < 32; step *= 2) {
        Running below = from_lane_below(total, step);
        if (lane >= step && (ONE_ROW || last >= step * VECTOR))
            total = below + total;
    }
    if (ONE_ROW || last >= (lane + 1) * VECTOR)
        total = carry + total;
    Running earlier = carry;
    carry = from_lane(total, 31);
    // The compiler puts off these additions, and would spill `before` meanwhile.
    if constexpr (ONE_ROW && is_same<Running, uint64>)
        return sum_backwards(own, total);

    Running before = from_lane_below(total, 1);
    if (lane == 0)
        before = earlier;
#pragma unroll
    for (int i = 0; i < VECTOR - 1; i++)
        if (i < tile.continuing(offset))
            own[i] = before + own[i];
    own[VECTOR - 1] = total;
}

// Sums what the tile's first `count` warps hold of the row of the element just after them.
// `offset` is that element's offset in its row. Whole warps call it.
DEVICE Running sum_of_warps(const Running *totals, uint32 count, uint32 offset)
{
    uint32 warp = threadIdx.x % WARPS;
    bool counts = warp < count && (ONE_ROW || (count - 1 - warp) * WARP_SPAN < offset);
    return sum_of_lanes<WARPS>(counts ? totals[warp] : no_sum());
}

// At one level, sums the links before the tile's own in its group, going no further back than the
// start of the tile's first row.
DEVICE Running sum_of_links(const Link *links, const Tile &tile, int shift)
{
    constexpr int EACH = (DIGIT + 1) / 32;
    uint32 own = tile.number >> shift, first = (own & ~DIGIT) + threadIdx.x % 32;
    Running sums[EACH];
    bool is_due[EACH];
#pragma unroll
    for (uint32 i = 0, link = first; i < EACH; i++, link += 32) {
        sums[i] = no_sum();
        is_due[i] = link < own && tile.number - ((link + 1) << shift) < tile.reach;
    }
    for (bool waits = true; __any_sync(WHOLE_WARP, waits);) {
        waits = false;
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            if (is_due[i])
                is_due[i] = !links[first + 32 * i].read(sums[i]);
            waits |= is_due[i];
        }
    }
#pragma unroll
    for (int i = 1; i < EACH; i++)
        sums[0] = sums[0] + sums[i];
    return sum_of_lanes<32>(sums[0]);
}

// Sums what earlier tiles hold of this tile's first row, with the levels shared among the warps.
// Publishing a link must wait only for lower levels, or the tiles would run one after another. So
// the first warp takes the levels whose group this tile ends, and publishes each as it goes.
DEVICE Running look_back(const cumsum_rows &call, const Tile &tile, const Running *warp_totals)
{
    __shared__ Running parts[MAX_LEVELS];
    Link *links = global_array<Link>(call.chain + CUMSUM_COUNTER_BYTES);
    uint32 warp = threadIdx.x / 32, end_offset = tile.offset_at(TILE);
    Running total;
    if (warp == 0)
        total = sum_of_warps(warp_totals, WARPS, end_offset);
    if (threadIdx.x == 0)
        links[tile.number].publish(total);
    int levels = 0;
    bool closes = true;
    for (int shift = 0; shift < 32 && tile.number >> shift; shift += LEVEL_BITS, levels++) {
        Link *above = links + (call.tile_count >> shift);
        closes &= (tile.number >> shift & DIGIT) == DIGIT;
        if (warp == (closes ? 0 : (levels + 1) % WARPS)) {
            Running part = sum_of_links(links, tile, shift);
            if (threadIdx.x % 32 == 0)
                parts[levels] = part;
            if (closes && threadIdx.x == 0) {
                total = end_offset > TILE ? part + total : total;
                above[tile.number >> shift >> LEVEL_BITS].publish(total);
            }
        }
        links = above;
    }
    // No link may arrive after the chain is cleared. Here the fence hides behind the others' wait.
    if (call.cleared_bytes && threadIdx.x == 0)
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
    __syncthreads();
    Running sum = no_sum();
    for (int level = 0; level < levels; level++)
        sum = parts[level] + sum;
    return sum;
}

// Brings into L2 what the tile will soon wait for, and a later tile's elements. A block's registers
// alone hold too few loads to keep the memory busy while it waits.
DEVICE void prefetch_for(const cumsum_rows &call, const Tile &tile)
{
    constexpr uint32 LINE = 128 / sizeof(In);
    if (threadIdx.x < 2)
        prefetch(global_array<char>(call.chain) +
                 threadIdx.x * (CUMSUM_COUNTER_BYTES + tile.number * sizeof(Link)));
    if (!call.tiles_ahead)
        return;
    uint64 first = (tile.number + call.tiles_ahead) * TILE;
#pragma unroll
    for (uint32 place = threadIdx.x * LINE; place < TILE; place += THREADS * LINE)
        if (first + place < call.size)
            prefetch(global_array<In>(call.x) + first + place);
}

// One warp zeroes the chain, ready for the next call.
DEVICE void clear_chain(const cumsum_rows &call)
{
    for (uint64 i = threadIdx.x; i < call.cleared_bytes / sizeof(uint4); i += 32)
        global_array<uint4>(call.chain)[i] = {};
}

extern "C" __global__
__launch_bounds__(THREADS, RESIDENT) void kiln_cumsum_rows(const __grid_constant__ cumsum_rows call)
{
    __shared__ Running warp_totals[WARPS];
    const Tile tile = find_tile(call);
    uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    uint32 place = warp * WARP_SPAN + lane * VECTOR;
    uint64 first = uint64(tile.number) * TILE;
    int count = int(min(call.size - first, uint64(TILE)));

    const In *x = global_array<In>(call.x) + first + place;
    Packet<In, VECTOR> loaded[UNROLL];
    if (count == TILE) {
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            loaded[u] = loaded->load(x + u * STEP);
    } else {
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            loaded[u] = loaded->load_first(x + u * STEP, count - int(place + u * STEP));
    }
    if (call.chain)
        prefetch_for(call, tile);

    Running sums[UNROLL][VECTOR], warp_total = no_sum();
    uint32 stride = ONE_ROW ? 0 : STEP % tile.width, offset = tile.offset_at(place);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        scan_step(sums[u], loaded[u], tile, offset, warp_total);
        offset += stride;
        offset -= offset >= tile.width ? tile.width : 0;
    }
    if (lane == 0)
        warp_totals[warp] = warp_total;
    __syncthreads();

    Running earlier = call.chain ? look_back(call, tile, warp_totals) : no_sum();
    uint32 ended = 0; // tiles that have done with the links
    if (call.cleared_bytes && threadIdx.x == 0)
        ended = atomicAdd(global_array<uint32>(call.chain), 1) + 1;
    offset = tile.offset_at(warp * WARP_SPAN);
    Running carry = sum_of_warps(warp_totals, warp, offset);
    if (offset > warp * WARP_SPAN)
        carry = earlier + carry;

    Out *y = global_array<Out>(call.y) + first + place;
    int continuing = int(tile.continuing(offset) - lane * VECTOR);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        Packet<Out, VECTOR> out;
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            out.items[i] = from_sum(ONE_ROW || int(u * STEP + i) < continuing ? carry + sums[u][i]
                                                                              : sums[u][i]);
        if (count == TILE)
            out.store(y + u * STEP);
        else
            out.store_first(y + u * STEP, count - int(place + u * STEP));
    }
    if (__any_sync(WHOLE_WARP, ended == call.tile_count))
        clear_chain(call);
}
