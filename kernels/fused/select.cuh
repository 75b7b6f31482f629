// Stores only at the positions that a mask keeps, with no gaps, in one pass.
//
// A warp works out the mask over its span of the tile, and packs the kept positions into shared
// memory while the tile finds its place in the outputs. Then its lanes take those positions side by
// side, work out their values, and store them. The generated source defines these lists, of
// X(operand, stored type, select_walk):
//   HELD      flat arrays that the mask reads, which are loaded in vectors
//   UNHELD    the mask's other operands
//   CARRIED   those of HELD that the values read too, which go through shared memory
//   LATE      the values' other operands, which are loaded only where a position is kept
//   PACKED    the outputs
// With BY_ROWS, the mask is the same all along the last dimension, as where it picks rows of a
// table. A lane's items are then such rows, and a warp's span has `body_length` positions.
#include "kernels/fused/places.cuh"
#include "kernels/fused/select_chain.cuh"
#include "kernels/fused/vector.cuh"

constexpr uint32 WARPS = THREADS / 32, STEP = 32 * VECTOR, SPAN = STEP * UNROLL;
static_assert(VECTOR * UNROLL <= 32 && STEP < 256, "a bit for each item, and a byte for each step");

#define X(n, T, walk) || true
constexpr bool HAS_LATE = false LATE(X);
#undef X

struct Held {
#define X(n, T, walk) Vector<T> o##n[UNROLL];
    HELD(X)
#undef X
};

// What one warp keeps.
struct Packed {
#define X(n, T, walk) T o##n[SPAN];
    CARRIED(X)
#undef X
    uint16 positions[HAS_LATE ? SPAN : 1]; // from the span's start
};

template <select_walk walk> DEVICE Offset offset_of(const Call &call, int n, Index position)
{
    if constexpr (walk == WALK_STRIDED)
        return Offset(Places{}.moved<0, RANK>(call, position).of[n]);
    else
        return walk == WALK_FLAT ? Offset(position) : 0;
}

#define LOAD_AT(n, T, walk) \
    values.o##n = call.element<T>(n, offset_of<select_walk(walk)>(call, n, position));

// Past the end, the last position stands in, so that nothing has to branch.
DEVICE Index position_of(const Call &call, Index first, int item)
{
    return min(first + item / VECTOR * STEP + item % VECTOR, Index(call.tiles.width - 1));
}

// `first` is the lane's first position.
DEVICE Held load_held(const Call &call, Index first, bool in_vectors)
{
    Held held;
    if (in_vectors) {
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
#define X(n, T, walk) held.o##n[u] = load_vector(call.operand<T>(n) + first + u * STEP, true);
            HELD(X)
#undef X
        }
    } else {
#pragma unroll
        for (int item = 0; item < VECTOR * UNROLL; item++) {
#define X(n, T, walk)                               \
    held.o##n[item / VECTOR].items[item % VECTOR] = \
        call.operand<T>(n)[position_of(call, first, item)];
            HELD(X)
#undef X
        }
    }
    keep_loads_together();
    return held;
}

// The rows that a warp's span meets. Of an empty span, the last row stands in.
struct SpanRows {
    Index first, last;
    Index head, tail; // their positions before and after the span
    bool any;

    SpanRows() = default;

    DEVICE SpanRows(const Call &call, Index start)
    {
        const Index width = Index(call.tiles.width);
        any = start < width;
        first = min(start, width - 1);
        last = min(start + Index(call.body_length), width) - 1;
        head = split_off(call, RANK - 1, first);
        tail = length(call) - 1 - split_off(call, RANK - 1, last);
    }

    static DEVICE Index length(const Call &call)
    {
        return Index(call.dimensions[RANK - 1].size);
    }

    // As the function below. After it, `head` and `tail` count only in rows that are kept.
    DEVICE uint32 find_kept(Evaluator &evaluator)
    {
        const Call &call = evaluator.call;
        uint32 kept = 0;
        bool keeps_last = false;
#pragma unroll
        for (int item = 0; item < UNROLL; item++) {
            const Index row = first + item * 32 + threadIdx.x % 32;
            const Index position = min(row, last) * length(call);
            Values values = evaluator.blank();
            UNHELD(LOAD_AT)
            const bool keeps = per_mask(call, values) && any && row <= last;
            kept |= uint32(keeps) << item;
            keeps_last |= keeps && row == last;
        }
        head = from_lane(kept, 0) & 1 ? head : 0;
        tail = __any_sync(WHOLE_WARP, keeps_last) ? tail : 0;
        return kept;
    }

    // Of the span's kept position number `place`.
    DEVICE Index position(const Call &call, const Packed &packed, uint32 place) const
    {
        Index item = head + place;
        const Index within = split_off(call, RANK - 1, item);
        return (first + packed.positions[HAS_LATE ? item : 0]) * length(call) + within;
    }
};

// A bit for each of the lane's items that the mask keeps.
DEVICE uint32 find_kept(Evaluator &evaluator, const Held &held, Index first, bool is_whole)
{
    const Call &call = evaluator.call;
    uint32 kept = 0;
#pragma unroll
    for (int item = 0; item < VECTOR * UNROLL; item++) {
        const Index position = position_of(call, first, item);
        Values values = evaluator.blank();
#define X(n, T, walk) values.o##n = held.o##n[item / VECTOR].items[item % VECTOR];
        HELD(X)
#undef X
        UNHELD(LOAD_AT)
        kept |= uint32(per_mask(call, values)) << item;
    }
    if (is_whole)
        return kept;
    const int left = int(Offset(call.tiles.width - first));
    const int items = left <= 0 ? 0 : left / STEP * VECTOR + min(left % STEP, uint32(VECTOR));
    return items < 32 ? kept & ((1u << items) - 1) : kept;
}

DEVICE uint32 kept_in_step(uint32 kept, int u)
{
    return kept >> (u * VECTOR) & ((1 << VECTOR) - 1);
}

// The kept items of each step, four steps to a word.
struct Counts {
    uint32 below[(UNROLL + 3) / 4]; // in the lanes before this one
    uint32 all[(UNROLL + 3) / 4];

    DEVICE explicit Counts(uint32 kept)
    {
#pragma unroll
        for (int w = 0; w * 4 < UNROLL; w++) {
            uint32 own = 0;
#pragma unroll
            for (int u = w * 4; u < w * 4 + 4 && u < UNROLL; u++)
                own |= __popc(kept_in_step(kept, u)) << (u % 4 * 8);
            uint32 running = own;
#pragma unroll
            for (uint32 reach = 1; reach < 32; reach *= 2) {
                const uint32 before = from_lane_below(running, reach);
                running += threadIdx.x % 32 >= reach ? before : 0;
            }
            below[w] = running - own;
            all[w] = from_lane(running, 31);
        }
    }

    static DEVICE uint32 of_step(const uint32 *words, int u)
    {
        return words[u / 4] >> (u % 4 * 8) & 0xff;
    }

    DEVICE uint32 total() const
    {
        uint32 sum = 0;
#pragma unroll
        for (const uint32 word : all)
            sum = __dp4a(word, 0x01010101u, sum);
        return sum;
    }
};

DEVICE void pack(Packed &packed, const Held &held, uint32 kept, const Counts &counts)
{
    uint32 before = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        uint32 place = before + Counts::of_step(counts.below, u);
        before += Counts::of_step(counts.all, u);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            if (!(kept >> (u * VECTOR + i) & 1))
                continue;
#define X(n, T, walk) packed.o##n[place] = held.o##n[u].items[i];
            CARRIED(X)
#undef X
            if constexpr (HAS_LATE)
                packed.positions[place] = u * STEP + threadIdx.x % 32 * VECTOR + i;
            place++;
        }
    }
}

// Stores the warp's `count` values from place `before` on. Its span starts at position `start`.
DEVICE void store_packed(Evaluator &evaluator, const Packed &packed, const SpanRows &rows,
                         Index start, Index before, uint32 count)
{
    const Call &call = evaluator.call;
    // The lanes line up with the output's cache lines, so some have no item at first.
#pragma unroll 1
    for (int j = int(threadIdx.x % 32) - int(before % 32); j < int(count); j += 32 * BATCH) {
        Values batch[BATCH];
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const uint32 place = j + 32 * b;
            Values &values = batch[b] = evaluator.blank();
            if (place >= count)
                continue;
#define X(n, T, walk) values.o##n = packed.o##n[place];
            CARRIED(X)
#undef X
            const Index position = BY_ROWS ? rows.position(call, packed, place)
                                           : start + packed.positions[HAS_LATE ? place : 0];
            LATE(LOAD_AT)
        }
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const uint32 place = j + 32 * b;
            if (place >= count)
                continue;
            per_value(call, batch[b]);
#define X(n, T, walk) \
    call.operand<T>(n)[offset_of<select_walk(walk)>(call, n, before + place)] = batch[b].o##n;
            PACKED(X)
#undef X
        }
    }
}

// This warp's part of what the tiles before `tile` have kept.
DEVICE uint64 look_back(const Chain &chain, uint64 tile)
{
    uint64 sum = 0;
#pragma unroll 1
    for (int level = threadIdx.x / 32; level < CHAIN_LEVELS; level += WARPS)
        sum += chain.await(level, tile);
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2)
        sum += from_lane_across(sum, mask);
    return sum;
}

DEVICE void select_tile(const Call &call, const Chain &chain, uint64 tile)
{
    constexpr uint32 LOOKING_WARPS = WARPS < CHAIN_LEVELS ? WARPS : CHAIN_LEVELS;
    __shared__ Packed packed[WARPS];
    __shared__ uint32 kept_by_warps[WARPS];
    __shared__ uint64 kept_earlier[LOOKING_WARPS];
    const call_select &select = chain.select;
    const uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const Index start = (Index(tile) * WARPS + warp) * (BY_ROWS ? Index(call.body_length) : SPAN);
    const Index first = start + lane * VECTOR;
    const bool is_whole = start + SPAN <= call.tiles.width;

    Evaluator evaluator = {call};
    const Held held = load_held(call, first, is_whole && call.tiles.head != CALL_UNALIGNED);
    SpanRows rows = BY_ROWS ? SpanRows(call, start) : SpanRows();
    const uint32 kept =
        BY_ROWS ? rows.find_kept(evaluator) : find_kept(evaluator, held, first, is_whole);
    const Counts counts(kept);
    const uint32 count = BY_ROWS
                             ? uint32(counts.total() * rows.length(call) - rows.head - rows.tail)
                             : counts.total();
    if (lane == 0)
        kept_by_warps[warp] = count;
    __syncthreads();

    uint32 in_tile = 0, in_warps_before = 0;
#pragma unroll
    for (uint32 w = 0; w < WARPS; w++) {
        in_tile += kept_by_warps[w];
        in_warps_before += w < warp ? kept_by_warps[w] : 0;
    }
    if (threadIdx.x < CHAIN_LEVELS)
        chain.publish(threadIdx.x, tile, in_tile);
    pack(packed[warp], held, kept, counts);
    if (warp < LOOKING_WARPS) {
        const uint64 part = look_back(chain, tile);
        if (lane == 0)
            kept_earlier[warp] = part;
    }
    __syncthreads();

    const bool leaves_last = select.chain && threadIdx.x == 0 && chain.leave();
    uint64 earlier = 0;
#pragma unroll
    for (const uint64 part : kept_earlier)
        earlier += part;
    if (tile == select.last_tile && threadIdx.x == THREADS - 1) {
#define X(n, T) *call.operand<T>(n) = (earlier + in_tile) / select.unit;
        ROW_OUTPUTS(X)
#undef X
        if (earlier + in_tile > select.room)
            refuse(call.verdict, LACK_OF_ROOM);
    }
    const uint64 before = earlier + in_warps_before;
    if (before < select.room)
        store_packed(evaluator, packed[warp], rows, start, Index(before),
                     uint32(min(uint64(count), select.room - before)));
    evaluator.finish();
    if (__syncthreads_or(leaves_last))
        chain.clear(THREADS);
}

KERNEL
{
    __shared__ uint64 drawn;
    const Call &call = launch.call();
    const Chain chain = {*reinterpret_cast<const call_select *>(call.parameters + NODE_WORDS)};

    report_start(launch.header);
    if (CALLS == 1 || blockIdx.x < call.tiles.tile_count) {
        if (threadIdx.x == 0)
            drawn = chain.select.chain ? chain.draw_tile() : 0;
        // Some block will soon draw this tile, and should not wait for memory to publish it.
        if (threadIdx.x == THREADS - 1 && chain.select.chain)
            prefetch(chain.links(0) + call.tiles.first_tile + blockIdx.x);
        __syncthreads();
        select_tile(call, chain, drawn);
    }
    report_done(launch.header);
}
