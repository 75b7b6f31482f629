// Running sums along contiguous rows of any width, in one pass. The array is cut into tiles with no
// regard for rows; an element's offset in its row says how far back its sum reaches.
//
// Each tile publishes the sum of its last row as a link. The last tile of every 32 also publishes
// those 32 as a link of the next level, and so on. What precedes a tile is thus up to 31 links of
// each level, added in an order that depends on the tile's number alone.
#include "kernels/routines/cumsum.cuh"

constexpr int WARPS = THREADS / 32;
constexpr uint32 STEP = 32 * VECTOR, WARP_SPAN = STEP * UNROLL, TILE = WARP_SPAN * WARPS;
constexpr int MAX_LEVELS = 8;
constexpr uint32 DIGIT = (1 << CUMSUM_LEVEL_BITS) - 1;

// Each 32 bits of the sum travel with a flag of their own, so that no fence is needed.
struct Link {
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

    DEVICE Running await() const
    {
        uint64 seen[WORDS];
        uint32 words[WORDS], ready;
        do {
            ready = 1;
#pragma unroll
            for (int i = 0; i < WORDS; i++)
                asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                             : "=l"(seen[i])
                             : "l"(&flagged[i]));
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                words[i] = uint32(seen[i]);
                ready &= uint32(seen[i] >> 32);
            }
        } while (!ready);
        return bit_cast<Running>(words);
    }
};

// `width` is capped at two tiles, so that offsets fit in 32 bits. `first_offset` is adjusted to
// match, so that a row still begins at the same place in this tile.
struct Tile {
    uint64 number;
    uint64 reach; // how many earlier tiles hold some of its first row
    uint32 width, first_offset;

    DEVICE uint32 offset_at(uint32 place) const
    {
        return ONE_ROW ? TILE + 1 + place : (first_offset + place) % width;
    }
};

// A tile's number is drawn once it runs, so every tile that it will wait for is running too.
DEVICE Tile draw_tile(const cumsum_rows &call)
{
    uint64 number =
        call.chain ? atomicAdd(global_array<uint64>(call.chain), 1) : call.first_tile + blockIdx.x;
    if (ONE_ROW)
        return {number, number};
    uint64 offset = number * TILE % call.width;
    Tile tile = {number, (offset + TILE - 1) / TILE, uint32(call.width), uint32(offset)};
    if (call.width > 2 * TILE) {
        tile.width = 2 * TILE;
        tile.first_offset = offset ? 2 * TILE - uint32(min(call.width - offset, TILE + 1ull)) : 0;
    }
    return tile;
}

DEVICE Running sum_of_lanes(Running sum)
{
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2)
        sum = sum + from_lane_across(sum, mask);
    return sum;
}

// Sums the elements of a warp's span that are in the same row as the element just after the span.
// `offset` is that element's offset in its row.
DEVICE Running sum_of_span(const Packet<In, VECTOR> (&loaded)[UNROLL], uint32 offset)
{
    int first = int(WARP_SPAN - offset - threadIdx.x % 32 * VECTOR);
    Running sum = no_sum();
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            if (ONE_ROW || int(u * STEP + i) >= first)
                sum = sum + to_sum(loaded[u].items[i]);
    }
    return sum_of_lanes(sum);
}

// Scans one packet in each lane of a warp. This lane's packet starts at `offset` in its row.
// `carry` comes in as the running sum before the warp's packets, and leaves as the one after them.
DEVICE Packet<Out, VECTOR> scan_step(Packet<In, VECTOR> packet, const Tile &tile, uint32 offset,
                                     Running &carry)
{
    uint32 lane = threadIdx.x % 32, last = offset;
    Running own[VECTOR] = {to_sum(packet.items[0])};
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
    Running before = from_lane_below(total, 1);
    if (lane == 0)
        before = carry;
    carry = from_lane(total, 31);

    Packet<Out, VECTOR> out;
    uint32 continuing = ONE_ROW ? VECTOR : offset ? tile.width - offset : 0;
#pragma unroll
    for (int i = 0; i < VECTOR - 1; i++)
        out.items[i] = from_sum(i < continuing ? before + own[i] : own[i]);
    out.items[VECTOR - 1] = from_sum(total);
    return out;
}

// As sum_of_span(), for the spans of the tile's first `count` warps together.
DEVICE Running sum_of_warps(const Running *totals, uint32 count, uint32 offset)
{
    Running sum = no_sum();
#pragma unroll
    for (uint32 warp = 0; warp < WARPS; warp++)
        if (warp < count && (ONE_ROW || (count - 1 - warp) * WARP_SPAN < offset))
            sum = sum + totals[warp];
    return sum;
}

// At one level, sums the links before the tile's own in its group of 32, going no further back than
// the start of the tile's first row.
DEVICE Running sum_of_links(const Link *links, const Tile &tile, int shift)
{
    uint64 own = tile.number >> shift, link = (own & ~uint64(DIGIT)) + threadIdx.x % 32;
    Running sum = no_sum();
    if (link < own && tile.number - ((link + 1) << shift) < tile.reach)
        sum = links[link].await();
    return sum_of_lanes(sum);
}

// Sums what earlier tiles hold of this tile's first row, with the levels shared among the warps.
// Publishing a link must wait only for lower levels, or the tiles would run one after another. So
// the first warp takes the levels whose group this tile ends, and publishes each as it goes.
DEVICE Running look_back(const cumsum_rows &call, const Tile &tile, const Running *warp_totals)
{
    __shared__ Running parts[MAX_LEVELS];
    Link *links = global_array<Link>(call.chain + 2 * CUMSUM_COUNTER_BYTES);
    uint32 warp = threadIdx.x / 32, end_offset = tile.offset_at(TILE);
    Running total;
    if (threadIdx.x == 0) {
        total = sum_of_warps(warp_totals, WARPS, end_offset);
        links[tile.number].publish(total);
    }
    int levels = 0;
    bool closes = true;
    for (int shift = 0; tile.number >> shift; shift += CUMSUM_LEVEL_BITS, levels++) {
        Link *above = links + (call.tile_count >> shift);
        closes &= (tile.number >> shift & DIGIT) == DIGIT;
        if (warp == (closes ? 0 : levels % WARPS)) {
            Running part = sum_of_links(links, tile, shift);
            if (threadIdx.x % 32 == 0)
                parts[levels] = part;
            if (closes && threadIdx.x == 0) {
                total = end_offset > TILE ? part + total : total;
                above[tile.number >> shift >> CUMSUM_LEVEL_BITS].publish(total);
            }
        }
        links = above;
    }
    __syncthreads();
    Running sum = no_sum();
    for (int level = 0; level < levels; level++)
        sum = parts[level] + sum;
    return sum;
}

// Hides the wait for draw_tile(). This block may draw another tile than the one that it prefetches,
// but some block will soon draw that one.
DEVICE void prefetch_tile(const cumsum_rows &call)
{
    constexpr uint32 LINE = 128 / sizeof(In);
    uint64 first = (call.first_tile + blockIdx.x) * TILE;
#pragma unroll
    for (uint32 place = threadIdx.x * LINE; place < TILE; place += THREADS * LINE)
        if (first + place < call.size)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(call.x + (first + place) * sizeof(In)));
}

// Counts a tile that has done with the links. True for the last.
DEVICE bool leave_chain(const cumsum_rows &call)
{
    uint64 before;
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], 1;"
                 : "=l"(before)
                 : "l"(call.chain + CUMSUM_COUNTER_BYTES)
                 : "memory");
    return before + 1 == call.tile_count;
}

// One warp zeroes the chain, ready for the next call.
DEVICE void clear_chain(const cumsum_rows &call)
{
    __syncwarp();
    for (uint64 i = threadIdx.x; i < call.cleared_bytes / sizeof(uint4); i += 32)
        global_array<uint4>(call.chain)[i] = {};
}

extern "C" __global__
__launch_bounds__(THREADS, RESIDENT) void kiln_cumsum_rows(const __grid_constant__ cumsum_rows call)
{
    __shared__ Tile drawn;
    __shared__ Running warp_totals[WARPS];
    if (call.chain)
        prefetch_tile(call);
    if (threadIdx.x == 0)
        drawn = draw_tile(call);
    __syncthreads();
    const Tile tile = drawn;
    uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    uint32 place = warp * WARP_SPAN + lane * VECTOR;
    uint64 first = tile.number * TILE;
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
    Running warp_total = sum_of_span(loaded, tile.offset_at((warp + 1) * WARP_SPAN));
    if (lane == 0)
        warp_totals[warp] = warp_total;
    __syncthreads();
    Running earlier = call.chain ? look_back(call, tile, warp_totals) : no_sum();
    bool is_last = call.cleared_bytes && threadIdx.x == 0 && leave_chain(call);
    uint32 offset = tile.offset_at(warp * WARP_SPAN);
    Running carry = sum_of_warps(warp_totals, warp, offset);
    if (offset > warp * WARP_SPAN)
        carry = earlier + carry;

    Out *y = global_array<Out>(call.y) + first + place;
    uint32 stride = ONE_ROW ? 0 : STEP % tile.width;
    offset = tile.offset_at(place);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        Packet<Out, VECTOR> out = scan_step(loaded[u], tile, offset, carry);
        offset += stride;
        offset -= offset >= tile.width ? tile.width : 0;
        if (count == TILE)
            out.store(y + u * STEP);
        else
            out.store_first(y + u * STEP, count - int(place + u * STEP));
    }
    if (__any_sync(WHOLE_WARP, is_last))
        clear_chain(call);
}
