// Reductions over segments of rows, in one launch.
//
// LANES threads reduce a short segment from its elements. A long one takes only those at its two
// ends, and the rest from a tree of totals over the row, whose tiles are cut by elements. So a tile
// is short whatever the starts are, and they need not be in order. A survey of the starts comes
// first, and levels of the tree that no segment needs are not made.
//
// The generated source gives STARTS, the operand, and its type Start; ACROSS, where neighbouring
// threads take neighbouring rows; and STEPS, each operand's stride along a row if it is 0 or 1.
#include "kernels/fused/segment_stages.cuh"
#include "kernels/fused/totals.cuh"

using Index = choose<NARROW_INDEX, uint32, uint64>;
constexpr int AXIS = RANK - 1;

// Unlike a whole sum, one over a segment starts from -0.0, which changes no number.
template <class R> DEVICE typename R::State neutral()
{
    using T = typename R::Item;
    if constexpr (is_same<R, Sum<T>> && !is_integer<T>)
        return np::negative(R::start());
    else
        return R::start();
}

DEVICE Totals neutral_totals()
{
#define X(n, R) neutral<R>(),
    return {REDUCTIONS(X)};
#undef X
}

// Takes the last digit off `number`.
DEVICE Index split_off(Index &number, Index radix)
{
    const Index whole = number;
    number /= radix;
    return whole - number * radix;
}

// A row, and one of the `count` things that a stage makes along it. They are numbered with the
// nearest elements fastest, and a level's totals lie in that order.
struct Item {
    Index along;
    Index outer = 0, inner = 0;  // the row
    int64 places[OPERANDS] = {}; // of the row's start

    static DEVICE Index inner_rows(const Call &call)
    {
        return ACROSS ? Index(call.dimensions[AXIS - ACROSS].size) : 1;
    }

    DEVICE Item(const Call &call, Index number, Index count)
    {
        if constexpr (ACROSS) {
            inner = split_off(number, inner_rows(call));
            move(call, AXIS - 1, inner);
        }
        along = number;
        if constexpr (AXIS > ACROSS) {
            along = split_off(number, count);
            outer = number;
#pragma unroll
            for (int d = AXIS - ACROSS - 1; d >= 0; d--)
                move(call, d, d ? split_off(number, Index(call.dimensions[d].size)) : number);
        }
    }

    DEVICE void move(const Call &call, int d, Index steps)
    {
#pragma unroll
        for (int n = 0; n < OPERANDS; n++)
            places[n] += int64(steps) * call.strides[n][d];
    }

    template <int n> DEVICE int64 place(const Call &call, Index position) const
    {
        constexpr int step = STEPS[n];
        return places[n] + int64(position) * (step > 1 ? call.strides[n][AXIS] : step);
    }
};

// One row's totals at one level.
struct Level {
    Totals *start; // of the whole level
    Index entries;

    static DEVICE Level lowest(const Call &call)
    {
        return {global_array<Totals>(call.rows.partials), Index(call.tiles.width) / SEGMENT_FAN};
    }

    DEVICE Level above(const Call &call) const
    {
        return {start + call.rows.rows * entries, entries / SEGMENT_FAN};
    }

    DEVICE Totals &at(const Call &call, const Item &item, Index entry) const
    {
        return start[(item.outer * entries + entry) * Item::inner_rows(call) + item.inner];
    }
};

template <int n, class T, bool hinted>
DEVICE T load_element(const Call &call, const Item &item, Index position)
{
    if constexpr (hinted && !is_same<T, counter> && STEPS[n] == 1) {
        uint32 words[(sizeof(T) + 3) / 4];
        load_words<sizeof(T), true>(words, call.operand<T>(n) + item.place<n>(call, position),
                                    true);
        return bit_cast<T>(words);
    } else {
        return call.element<T>(n, item.place<n>(call, position));
    }
}

// With `hinted`, the elements are unlikely to be read again.
template <bool hinted> DEVICE Values load_values(const Call &call, const Item &item, Index position)
{
    Values values;
#define X(n, T) values.o##n = load_element<n, T, hinted>(call, item, position);
    INPUTS(X)
#undef X
    return values;
}

// Adds the first `wanted` of the `count` positions to `totals`. All of them exist.
template <int count>
DEVICE void take_values(const Call &call, Totals &totals, Values *values, uint32 wanted,
                        GatheredRun &run)
{
#define X(n, R) R::Item items##n[count];
    REDUCTIONS(X)
#undef X
#pragma unroll
    for (int k = 0; k < count; k++) {
        values[k].run = &run;
        per_element(call, values[k]);
#define X(n, R) items##n[k] = k == 0 || k < wanted ? values[k].i##n : R::result(neutral<R>());
        REDUCTIONS(X)
#undef X
    }
#define X(n, R) R::take(totals.s##n, items##n, 0);
    REDUCTIONS(X)
#undef X
}

// Entries of one level: `head` from `first` on, and the rest of `count` after a gap.
struct Pieces {
    Index first, gap;
    uint32 head, count;

    static DEVICE Pieces whole(Index first, uint32 count)
    {
        return {first, 0, count, count};
    }

    // Past the end it gives the last again, so that loads need no branch.
    DEVICE Index operator[](uint32 i) const
    {
        i = min(i, count - 1);
        return first + i + (i < head ? 0 : gap);
    }
};

// What a segment has still to take, at one level.
struct Range {
    Index first, end;

    // Gives all of it at the top level. Otherwise gives its two ends, and moves up a level.
    DEVICE Pieces climb(bool is_top)
    {
        const Range own = *this;
        if (is_top)
            return Pieces::whole(first, uint32(end - first));
        *this = {(first + SEGMENT_FAN - 1) / SEGMENT_FAN, end / SEGMENT_FAN};
        const uint32 head = uint32(first * SEGMENT_FAN - own.first);
        return {own.first, (end - first) * SEGMENT_FAN, head, head + uint32(own.end % SEGMENT_FAN)};
    }
};

DEVICE void take_elements(const Call &call, Totals &totals, const Item &item, const Pieces &pieces,
                          GatheredRun &run)
{
#pragma unroll 1
    for (uint32 done = threadIdx.x % LANES; done < pieces.count; done += BATCH * LANES) {
        Values values[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            values[k] = load_values<false>(call, item, pieces[done + k * LANES]);
        take_values<BATCH>(call, totals, values, (pieces.count - done + LANES - 1) / LANES, run);
    }
}

DEVICE void take_totals(const Call &call, Totals &totals, const Item &item, const Level &level,
                        const Pieces &pieces)
{
#pragma unroll 1
    for (uint32 done = threadIdx.x % LANES; done < pieces.count; done += BATCH * LANES) {
        Totals loaded[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            loaded[k] = level.at(call, item, pieces[done + k * LANES]);
#pragma unroll
        for (int k = 1; k < BATCH; k++) {
            if (done + k * LANES < pieces.count)
                loaded[0] = merge(loaded[0], loaded[k]);
        }
        totals = merge(totals, loaded[0]);
    }
}

// The starts of a segment and of the next, each loaded once. A negative one comes out too large.
struct Bounds {
    Start own, next;
    bool is_last;

    DEVICE Bounds(const Call &call, Index segment)
        : own(gather_element(
              indexed_element<Start>(call, STARTS, call.addresses[STARTS], segment))),
          next(gather_element(
              indexed_element<Start>(call, STARTS, call.addresses[STARTS], segment + 1))),
          is_last(segment + 1 >= Index(segments_of(call).count))
    {
    }

    DEVICE bool is_valid(const Call &call) const
    {
        return uint64(own) < call.tiles.width;
    }

    // Always within the row, and never empty.
    DEVICE Range range(const Call &call) const
    {
        const uint64 width = call.tiles.width;
        const Index first = is_valid(call) ? Index(own) : 0;
        const Index end = Index(is_last ? width : min(uint64(next), width));
        return {first, max(end, first + 1)};
    }
};

DEVICE void survey(const Call &call, const Turn &turn)
{
    const Index last = Index(turn.segments.count) - 1;
    Index segment =
        Index(turn.tile) * turn.passes() * (SEGMENT_SURVEYED_AT_ONCE * THREADS) + threadIdx.x;
    Index longest = 0;
#pragma unroll 1
    for (uint32 pass = 0; pass < turn.passes(); pass++) {
#pragma unroll
        for (int k = 0; k < SEGMENT_SURVEYED_AT_ONCE; k++, segment += THREADS) {
            const Range range = Bounds(call, min(segment, last)).range(call);
            longest = max(longest, range.end - range.first);
        }
    }
    turn.end_survey(1 << depth_of(turn.segments, longest));
}

#if ACROSS
// A thread makes one total.
constexpr uint32 FOLDERS = THREADS, FOLDED_AT_ONCE = 1;

DEVICE void fold(const Call &call, const Item &item, const Level &level, const Level &below,
                 bool of_elements, GatheredRun &run)
{
    const Pieces pieces = Pieces::whole(item.along * SEGMENT_FAN, SEGMENT_FAN);
    Totals totals = neutral_totals();
    if (of_elements)
        take_elements(call, totals, item, pieces, run);
    else
        take_totals(call, totals, item, below, pieces);
    level.at(call, item, item.along) = totals;
}
#else
// A warp makes UNROLL neighbouring totals.
constexpr uint32 FOLDERS = THREADS / 32, FOLDED_AT_ONCE = UNROLL;

// Merges each of the `count` totals over the warp. Lanes trade half of theirs in each step, so the
// lowest lanes end with the first, and the highest with the last.
template <int count, int distance> DEVICE Totals merge_by_trading(Totals *totals)
{
    if constexpr (distance == 0) {
        return totals[0];
    } else {
        const bool is_upper = threadIdx.x & distance;
#pragma unroll
        for (int k = 0; k < (count + 1) / 2; k++) {
            Totals kept = totals[k], sent = totals[k + count / 2];
            if (is_upper) {
                kept = totals[k + count / 2];
                sent = totals[k];
            }
            totals[k] = merge(kept, from_lane_across(sent, distance));
        }
        return merge_by_trading<(count + 1) / 2, distance / 2>(totals);
    }
}

DEVICE void fold(const Call &call, const Item &item, const Level &level, const Level &below,
                 bool of_elements, GatheredRun &run)
{
    static_assert(SEGMENT_FAN == 2 * 32, "a lane takes two entries of each total");
    const uint32 lane = threadIdx.x % 32;
    const Index first = item.along * UNROLL;
    const auto entry = [&](int k) {
        return min(first + k / 2, level.entries - 1) * SEGMENT_FAN + k % 2 * 32 + lane;
    };
    Totals totals[UNROLL];
    if (of_elements) {
        Values values[2 * UNROLL];
#pragma unroll
        for (int k = 0; k < 2 * UNROLL; k++)
            values[k] = load_values<true>(call, item, entry(k));
        keep_loads_together();
#pragma unroll
        for (int k = 0; k < UNROLL; k++) {
            totals[k] = neutral_totals();
            take_values<2>(call, totals[k], values + 2 * k, 2, run);
        }
    } else {
#pragma unroll
        for (int k = 0; k < UNROLL; k++)
            totals[k] =
                merge(below.at(call, item, entry(2 * k)), below.at(call, item, entry(2 * k + 1)));
    }
    const Totals merged = merge_by_trading<UNROLL, 16>(totals);
    const Index own = first + lane / (32 / UNROLL);
    if (lane % (32 / UNROLL) == 0 && own < level.entries)
        level.at(call, item, own) = merged;
}
#endif

DEVICE void make_level(const Call &call, const Turn &turn, GatheredRun &run)
{
    Level level = Level::lowest(call), below = level;
    for (uint32 stage = 1; stage < turn.stage; stage++) {
        below = level;
        level = level.above(call);
    }
    const Index count = (level.entries + FOLDED_AT_ONCE - 1) / FOLDED_AT_ONCE;
    const Index first = Index(turn.tile) * turn.passes() * FOLDERS;
    const Index end = min(first + turn.passes() * FOLDERS, Index(call.rows.rows) * count);
#pragma unroll 1
    for (Index number = first + threadIdx.x / (THREADS / FOLDERS); number < end; number += FOLDERS)
        fold(call, Item(call, number, count), level, below, turn.stage == 1, run);
    turn.end_level();
}

DEVICE void store_results(const Call &call, const Item &item, const Totals &totals, Values &values,
                          GatheredRun &run)
{
    values.run = &run;
    finish_row(call, totals, values);
#define X(n, T) call.operand<T>(n)[item.place<n>(call, item.along)] = values.o##n;
    ROW_OUTPUTS(X)
#undef X
}

DEVICE void reduce_segments(const Call &call, Turn &turn, GatheredRun &run)
{
    constexpr uint32 GROUPS = THREADS / LANES;
    const Index count = Index(turn.segments.count), last = Index(call.rows.rows) * count - 1;
    Index number = Index(turn.tile) * turn.passes() * GROUPS + threadIdx.x / LANES;
    Bounds bounds(call, Item(call, min(number, last), count).along);

#pragma unroll 1
    for (uint32 pass = 0; pass < turn.passes(); pass++, number += GROUPS) {
        const Item item(call, min(number, last), count);
        Range range = number <= last ? bounds.range(call) : Range{};
        run.require(bounds.is_valid(call), turn.segments.verdict);
        bounds = Bounds(call, Item(call, min(number + GROUPS, last), count).along);
        Values values;
#define X(n, T) values.o##n = load_element<n, T, false>(call, item, item.along);
        ROW_INPUTS(X)
#undef X

        uint32 depth = depth_of(turn.segments, range.end - range.first);
        Totals totals = neutral_totals();
        take_elements(call, totals, item, range.climb(depth == 0), run);
        if (pass == 0 && turn.segments.levels)
            turn.await();
        // A segment may have grown since the survey, and unmade totals hold another call's data.
        if (depth && depth > levels_made)
            depth = 0;
#pragma unroll 1
        for (Level level = Level::lowest(call); depth--; level = level.above(call))
            take_totals(call, totals, item, level, range.climb(depth == 0));
#pragma unroll
        for (int distance = LANES / 2; distance; distance /= 2)
            totals = merge(totals, from_lane_across(totals, distance));
        if (number <= last && threadIdx.x % LANES == 0)
            store_results(call, item, totals, values, run);
    }
}

DEVICE void run_tile(const Call &call)
{
    Turn turn(call);
    GatheredRun run;
    if (turn.stage == 0)
        survey(call, turn);
    else if (turn.stage > turn.segments.levels)
        reduce_segments(call, turn, run);
    else if (turn.stage <= turn.segments.eager || turn.await())
        make_level(call, turn, run);
    turn.end();
    run.give_verdict(call);
}

// Unless it is told how many blocks will be resident, the assembler saves registers by putting off
// loads.
extern "C" __global__
__launch_bounds__(THREADS, RESIDENT) void kiln_kernel(const __grid_constant__ Launch launch)
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (CALLS == 1 || blockIdx.x < call.tiles.tile_count)
        run_tile(call);
    report_done(launch.header);
}
