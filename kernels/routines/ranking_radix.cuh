// A radix sort of long rows. One kernel makes the items and counts every digit. The other is a
// pass, which orders the items by one digit, from the least significant on, and keeps equal ones in
// order. Only the first reads the client's array, so a change to that cannot make the counts wrong.
#include "kernels/routines/ranking.cuh"

constexpr uint32 DIGITS = RANKING_DIGITS, PASSES = sizeof(Bits);
constexpr uint32 WARPS = THREADS / 32, TILE = THREADS * ITEMS;
static_assert(THREADS >= DIGITS, "each digit has a thread");

// A link has a word for each digit of a tile. That is 0, then 1 more than the tile's count, and in
// the end this bit with the count in all of the row's tiles so far.
constexpr uint32 SO_FAR = 1u << 31;
constexpr int LOOK = 8; // links that are read at once

DEVICE uint32 digit_of(Item item, uint32 pass)
{
    uint32 byte = INDEX_BITS / 8 + pass, word = item.words[WORDS - 1];
    if constexpr (KEY_BITS == 64)
        word = pass < 4 ? item.words[WORDS - 2] : word;
    return __byte_perm(word, 0, 0x4440 + byte % 4);
}

// `count` items. Those of three words lie as two arrays, so that a warp's accesses have no gaps.
struct Shelf {
    char *memory;
    uint64 count;

    DEVICE Item get(uint64 place) const
    {
        if constexpr (WORDS == 3) {
            uint2 key = reinterpret_cast<uint2 *>(memory)[place];
            return bit_cast<Item>(uint3{indices()[place], key.x, key.y});
        }
        return reinterpret_cast<Item *>(memory)[place];
    }

    DEVICE void put(uint64 place, Item item) const
    {
        if constexpr (WORDS == 3) {
            reinterpret_cast<uint2 *>(memory)[place] = {item.words[1], item.words[2]};
            indices()[place] = item.index();
        } else {
            reinterpret_cast<Item *>(memory)[place] = item;
        }
    }

    DEVICE uint32 *indices() const
    {
        return reinterpret_cast<uint32 *>(memory) + 2 * count;
    }
};

DEVICE Shelf shelf_of(const ranking_step &step, uint32 side)
{
    return {global_array<char>(side ? step.to : step.from), uint64(step.rows) * step.width};
}

DEVICE uint32 *counts_of(const ranking_step &step, uint32 row)
{
    return global_array<uint32>(step.tally + sizeof(ranking_tally)) + row * PASSES * DIGITS;
}

// The passes use two chains in turn, and each clears the other.
DEVICE uint32 *link_of(const ranking_step &step, uint32 chain, uint32 tile)
{
    return counts_of(step, step.rows) + (2 * uint64(tile) + chain) * DIGITS;
}

extern "C" __global__
__launch_bounds__(THREADS) void kiln_ranking_count(const __grid_constant__ ranking_step step)
{
    __shared__ uint32 counts[PASSES * DIGITS];
    for (uint32 i = threadIdx.x; i < PASSES * DIGITS; i += THREADS)
        counts[i] = 0;
    __syncthreads();

    uint32 block = block_number(step), row = block / step.pieces;
    uint32 tiles = (step.width + TILE - 1) / TILE, first = block % step.pieces * step.span;
    for (uint32 tile = first; tile < min(first + step.span, tiles); tile++) {
        uint32 place = tile * TILE + threadIdx.x;
        uint64 at = uint64(row) * step.width + place;
        int left = int(step.width - place);
        Bits bits[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            bits[i] = i * THREADS < left ? global_array<Bits>(step.x)[at + i * THREADS] : 0;
#pragma unroll
        for (int i = 0; i < ITEMS && i * THREADS < left; i++) {
            Item item = Item::of(bits[i], place + i * THREADS);
            shelf_of(step, 0).put(at + i * THREADS, item);
#pragma unroll
            for (uint32 pass = 0; pass < PASSES; pass++)
                atomicAdd(&counts[pass * DIGITS + digit_of(item, pass)], 1);
        }
        if (threadIdx.x < DIGITS)
            link_of(step, 0, row * tiles + tile)[threadIdx.x] = 0;
    }
    __syncthreads();

    for (uint32 i = threadIdx.x; i < PASSES * DIGITS; i += THREADS) {
        if (counts[i] && atomicAdd(counts_of(step, row) + i, counts[i]) + counts[i] == step.width)
            atomicAdd(&global_array<ranking_tally>(step.tally)->even_rows[i / DIGITS], 1);
    }
}

// A bit for each pass that has something to do. Some pass must store the results.
DEVICE uint32 needed_passes(const ranking_step &step)
{
    uint32 lane = threadIdx.x % 32;
    const uint32 *even_rows = global_array<ranking_tally>(step.tally)->even_rows;
    return max(__ballot_sync(WHOLE_WARP, lane < PASSES && even_rows[lane] < step.rows), 1u);
}

// Gives each lane the next place for its digit, in the order of the lanes. An atomic sum would
// promise no order, and votes or the instruction that matches lanes are slower.
DEVICE uint32 take_place(ranking_ranks &ranks, uint32 digit)
{
    uint32 lane = threadIdx.x % 32;
    atomicOr(&ranks.lanes[digit], 1u << lane);
    __syncwarp();
    uint32 peers = ranks.lanes[digit];
    uint32 place = ranks.places[digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) {
        ranks.places[digit] = place + 1;
        ranks.lanes[digit] = 0;
    }
    __syncwarp();
    return place;
}

// The sum of what the threads before this one give. Each digit's thread calls it.
DEVICE uint64 sum_of_lesser_digits(uint64 own)
{
    __shared__ uint64 warp_sums[DIGITS / 32];
    uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    uint64 sum = own;
#pragma unroll
    for (uint32 step = 1; step < 32; step *= 2)
        if (uint64 below = from_lane_below(sum, step); lane >= step)
            sum += below;
    if (lane == 31)
        warp_sums[warp] = sum;
    asm volatile("bar.sync 1, %0;" ::"n"(DIGITS) : "memory");
#pragma unroll
    for (uint32 other = 0; other + 1 < DIGITS / 32; other++)
        sum += other < warp ? warp_sums[other] : 0;
    return sum - own;
}

DEVICE void publish(uint32 *word, uint32 value)
{
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(word), "r"(value));
}

// A digit's count in the row's `tiles` earlier tiles. `word` is the digit's in this tile's link.
DEVICE uint32 look_back(const uint32 *word, int tiles)
{
    for (uint32 sum = 0;;) {
        uint32 seen[LOOK];
#pragma unroll
        for (int i = 0; i < LOOK; i++) {
            seen[i] = SO_FAR;
            if (i < tiles)
                asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];"
                             : "=r"(seen[i])
                             : "l"(word - (i + 1) * 2 * DIGITS));
        }
#pragma unroll
        for (int i = 0; i < LOOK && seen[i]; i++, tiles--, word -= 2 * DIGITS) {
            if (seen[i] & SO_FAR)
                return sum + (seen[i] ^ SO_FAR);
            sum += seen[i] - 1;
        }
    }
}

extern "C" __global__
__launch_bounds__(THREADS,
                  RESIDENT) void kiln_ranking_radix(const __grid_constant__ ranking_step step)
{
    extern __shared__ uint64 memory[];
    auto &ranks = *reinterpret_cast<ranking_ranks(*)[WARPS]>(memory);
    __shared__ uint32 moves[DIGITS]; // from a place in the tray to one in the row
    __shared__ uint32 drawn;
    const uint32 pass = step.span, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    // A tile's number is drawn once it runs, so every tile that it will wait for is running too.
    if (threadIdx.x == 0)
        drawn = atomicAdd(&global_array<ranking_tally>(step.tally)->tickets[pass], 1);
    const uint32 needed = needed_passes(step), side = __popc(needed % (1u << pass)) % 2;
    if (!(needed >> pass & 1))
        return;
#pragma unroll
    for (uint32 digit = lane; digit < DIGITS; digit += 32)
        ranks[warp].places[digit] = ranks[warp].lanes[digit] = 0;
    __syncthreads();

    const Shelf tray = {reinterpret_cast<char *>(ranks + WARPS), TILE};
    const uint32 tile = drawn, row = tile / step.pieces, piece = tile % step.pieces;
    const uint32 count = min(step.width - piece * TILE, TILE), first = warp * 32 * ITEMS + lane;
    const uint64 origin = uint64(row) * step.width;
    Item items[ITEMS];
#pragma unroll
    for (uint32 i = 0; i < ITEMS; i++)
        items[i] = first + i * 32 < count
                       ? shelf_of(step, side).get(origin + (piece * TILE + first) + i * 32)
                       : Item::padding(); // it comes last, and no later tile reads this one's link
    uint32 in_row = threadIdx.x < DIGITS ? counts_of(step, row)[pass * DIGITS + threadIdx.x] : 0;
#pragma unroll
    for (Item item : items)
        atomicAdd(&ranks[warp].places[digit_of(item, pass)], 1);
    __syncthreads();

    uint32 *word = link_of(step, side, tile) + threadIdx.x, in_tile = 0, move = 0;
    if (threadIdx.x < DIGITS) {
        uint32 before[WARPS];
#pragma unroll
        for (uint32 w = 0; w < WARPS; w++) {
            before[w] = in_tile;
            in_tile += ranks[w].places[threadIdx.x];
        }
        publish(word, in_tile + 1);
        link_of(step, !side, tile)[threadIdx.x] = 0;
        uint64 starts = sum_of_lesser_digits(uint64(in_row) << 32 | in_tile);
#pragma unroll
        for (uint32 w = 0; w < WARPS; w++)
            ranks[w].places[threadIdx.x] = uint32(starts) + before[w];
        move = uint32(starts >> 32) - uint32(starts);
    }
    __syncthreads();

#pragma unroll
    for (Item item : items)
        tray.put(take_place(ranks[warp], digit_of(item, pass)), item);
    if (threadIdx.x < DIGITS) {
        uint32 earlier = look_back(word, piece);
        publish(word, SO_FAR | (earlier + in_tile));
        moves[threadIdx.x] = move + earlier;
    }
    __syncthreads();

    auto deliver = [&](auto store) {
#pragma unroll
        for (uint32 i = 0; i < ITEMS; i++) {
            uint32 at = i * THREADS + threadIdx.x;
            Item item = tray.get(at);
            uint32 place = moves[digit_of(item, pass)] + at;
            if (at < count)
                store(place, item);
        }
    };
    if (needed >> pass > 1)
        deliver([&](uint32 place, Item item) { shelf_of(step, !side).put(origin + place, item); });
    else
        deliver([&](uint32 place, Item item) {
            if (place < step.k)
                store_result(step, row, place, item);
        });
}
