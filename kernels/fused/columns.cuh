// A reduction in which neighbours in memory belong to different rows, as in sum(x, axis=0). A "row"
// is what reduces to one result: there, a column of x. A thread keeps the totals of one run of
// neighbouring rows. A tile has TILE_RUNS runs. The threads that share a run are its lanes, and
// take the positions in turn. With too few rows to fill a run, as with an image's channels (THIN),
// a thread takes all the rows as its fold, and its runs lie along the positions instead.
#include "kernels/fused/runs.cuh"
#include "kernels/fused/totals.cuh"

constexpr bool THIN = FOLD > 1;
constexpr int OWN_ROWS = THIN ? FOLD : VECTOR, OWN_POSITIONS = THIN ? VECTOR : 1;
constexpr uint32 LANES = THREADS / TILE_RUNS, TILE_ROWS = TILE_RUNS * OWN_ROWS;
// How many totals of each row are merged in shared memory: one from each warp, or later one from
// each thread that gathers other tiles' totals. Both are powers of two.
constexpr uint32 WARP_LAYERS = THREADS / (TILE_RUNS < 32 ? 32 : TILE_RUNS);
constexpr uint32 GATHERERS = THREADS > TILE_ROWS ? THREADS / (TILE_ROWS == 3 ? 4 : TILE_ROWS) : 1;

__shared__ Totals layers[(WARP_LAYERS > GATHERERS ? WARP_LAYERS : GATHERERS) * TILE_ROWS];

template <bool aligned> using ColumnRuns = Runs<aligned, THIN ? RANK - 1 : ROW_RANK - 1>;

template <class R> constexpr bool rounds = false;
template <class T> constexpr bool rounds<Sum<T>> = !is_integer<T>;
template <class T> constexpr bool rounds<Spread<T>> = true;
#define X(n, R) || rounds<R>
constexpr bool SUMS_FLOATS = false REDUCTIONS(X);
#undef X

// These take a whole batch at once, which halves their work. Past its first `some` items come ones.
template <class R> constexpr bool takes_batches = false;
template <class T, class R> constexpr bool takes_batches<ScaledProduct<T, R>> = true;
template <class T> constexpr bool takes_batches<Spread<T>> = true;

template <class R, int count>
DEVICE void take_batch(typename R::State &state, const typename R::Item (&items)[count],
                       uint32 some)
{
    if constexpr (is_same<R, Spread<typename R::Item>>) {
        constexpr uint32 group = SPREAD_GROUP(count);
#pragma unroll
        for (uint32 n = 0; n < count; n += group) {
            const auto own = R::of_first([&](uint32 i) { return items[n + i]; }, group,
                                         min(max(some, n) - n, group));
            state = n ? R::merge(state, own) : own; // SUMS_FLOATS starts each batch afresh
        }
    } else {
        R::take(state, items, 0);
    }
}

// Branches would keep a gather's loads apart. So past the end of whole runs, the last row and
// position stand in, and the program runs everywhere.
#ifdef GATHERS
template <bool aligned> constexpr bool STANDS_IN = aligned && !THIN;
#else
template <bool aligned> constexpr bool STANDS_IN = false;
#endif

// What one lane has in flight. Operands that are the same all down a column are loaded only once.
template <bool aligned> struct Batch {
    static constexpr uint32 count = RUNS_AT_ONCE<aligned>, apart = LANES * OWN_POSITIONS;
    ColumnRuns<aligned> runs[count];
    Span spans[count];

    DEVICE void load(const Call &call, const Places &top, const Span &rows, Index first, Index end)
    {
#pragma unroll
        for (uint32 k = 0; k < count; k++) {
            const Index position = first + k * apart;
            const Places places = top.moved<ROW_RANK, RANK>(
                call, STANDS_IN<aligned> ? min(position, end - 1) : position);
            spans[k] = THIN ? span_of<aligned>(position, 0, end, true) : rows;
            spans[k].any = rows.any && position < end;
#define X(n, T)                        \
    if constexpr (!PATTERNS[n].steady) \
        runs[k].o##n.load(call, places.of[n], STANDS_IN<aligned> ? rows : spans[k]);
            INPUTS(X)
#undef X
        }
        keep_loads_together();
#pragma unroll
        for (uint32 k = 0; k < count; k++) {
#define X(n, T) runs[k].o##n.settle();
            INPUTS(X)
#undef X
        }
    }

    // Merging a batch at a time keeps long sums of floats accurate.
    template <bool whole>
    DEVICE void take(Evaluator &evaluator, Totals &totals, ColumnRuns<aligned> &steady, int row,
                     Index first)
    {
        Totals of_batch = SUMS_FLOATS ? no_totals() : totals;
        uint32 some = 0;
#define X(n, R) R::Item items##n[count * OWN_POSITIONS];
        REDUCTIONS(X)
#undef X
#pragma unroll
        for (uint32 e = 0; e < count * OWN_POSITIONS; e++) {
            const int k = e / OWN_POSITIONS, down = e % OWN_POSITIONS;
            const int fold = THIN ? row : 0, i = THIN ? down : row;
            Values values = evaluator.blank();
#define X(n, T) values.o##n = (PATTERNS[n].steady ? steady : runs[k]).o##n.item(fold, i);
            INPUTS(X)
#undef X
            // Without a branch here, the compiler hoists what depends on steady operands alone.
            const bool exists = whole || (THIN || CHECKS ? spans[k].has(i) : spans[k].any);
            some += exists;
            if (exists || !CHECKS || STANDS_IN<aligned>)
                per_element(evaluator.call, values);
#define X(n, R)                                                \
    if constexpr (takes_batches<R>)                            \
        items##n[e] = exists ? values.i##n : cast<R::Item>(1); \
    else if (exists)                                           \
        R::take<1>(of_batch.s##n, {values.i##n}, first + k * apart + down);
            REDUCTIONS(X)
#undef X
        }
#define X(n, R)                     \
    if constexpr (takes_batches<R>) \
        take_batch<R>(of_batch.s##n, items##n, some);
        REDUCTIONS(X)
#undef X
        totals = SUMS_FLOATS ? merge(totals, of_batch) : of_batch;
    }
};

template <bool aligned>
DEVICE void reduce_lane(const Call &call, Totals (&totals)[OWN_ROWS], Index row, Index begin,
                        Index end)
{
    const Index count = Index(call.rows.rows);
    row = STANDS_IN<aligned> ? min(row, count - VECTOR) : row;
    const Places top = Places{}.moved<0, ROW_RANK>(call, row);
    constexpr bool whole_runs = aligned || THIN;
    const Span rows = span_of<whole_runs>(row, 0, count, row < count);
    ColumnRuns<aligned> steady;
#define X(n, T)                                  \
    if constexpr (PATTERNS[n].steady) {          \
        steady.o##n.load(call, top.of[n], rows); \
        steady.o##n.settle();                    \
    }
    INPUTS(X)
#undef X

    Evaluator evaluator = {call};
    constexpr uint32 step = Batch<aligned>::count * Batch<aligned>::apart;
#pragma unroll 1
    for (; begin < end; begin += step) {
        const Index first = begin + threadIdx.x / TILE_RUNS * OWN_POSITIONS;
        Batch<aligned> batch;
        batch.load(call, top, rows, first, end);
        // For narrow elements, testing each position costs more than a second copy of the program
        // for whole batches. That copy also reduces rows past the end, whose totals are never used.
        if (!CHECKS && !SUMS_FLOATS && VECTOR >= 8 && begin + step <= end) {
#pragma unroll
            for (int r = 0; r < OWN_ROWS; r++)
                batch.template take<true>(evaluator, totals[r], steady, r, first);
        } else {
#pragma unroll
            for (int r = 0; r < OWN_ROWS; r++)
                batch.template take<false>(evaluator, totals[r], steady, r, first);
        }
    }
    evaluator.finish();
}

// Leaves each row's totals in the first layer.
DEVICE void merge_layers(uint32 count)
{
    __syncthreads();
#pragma unroll 1
    for (uint32 half = count / 2 * TILE_ROWS; half >= TILE_ROWS; half /= 2) {
        for (uint32 i = threadIdx.x; i < half; i += THREADS)
            layers[i] = merge(layers[i], layers[i + half]);
        __syncthreads();
    }
}

DEVICE void merge_lanes(Totals (&totals)[OWN_ROWS])
{
    constexpr uint32 layer_threads = THREADS / WARP_LAYERS;
    const uint32 layer = threadIdx.x / layer_threads, run = threadIdx.x % layer_threads;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
#pragma unroll
        for (uint32 distance = 16; distance >= TILE_RUNS; distance /= 2)
            totals[i] = merge(totals[i], from_lane_above(totals[i], distance));
        if (run < TILE_RUNS)
            layers[layer * TILE_ROWS + run * OWN_ROWS + i] = totals[i];
    }
    merge_layers(WARP_LAYERS);
}

// Hands this tile's totals over. The tile with the last ticket then merges all, and returns true.
DEVICE bool merge_tiles(const call_rows &rows, Index row_tile, Index width_tile, uint32 ticket)
{
    Partial *partials = reinterpret_cast<Partial *>(rows.partials) +
                        uint64(row_tile) * rows.width_tiles * TILE_ROWS;
    for (uint32 i = threadIdx.x; i < TILE_ROWS; i += THREADS)
        hand_over(partials + uint64(width_tile) * TILE_ROWS + i, layers[i]);
    if (ticket != rows.width_tiles - 1)
        return false;
    __syncwarp();
#pragma unroll 1
    for (uint32 i = threadIdx.x; i < GATHERERS * TILE_ROWS; i += THREADS)
        layers[i] =
            gather(partials + i % TILE_ROWS, TILE_ROWS, i / TILE_ROWS, GATHERERS, rows.width_tiles);
    merge_layers(GATHERERS);
    return true;
}

DEVICE void reduce_tile(const Call &call, Index tile)
{
    __shared__ uint32 ticket;
    const call_rows &rows = call.rows;
    const Index row_tiles = Index((rows.rows + TILE_ROWS - 1) / TILE_ROWS);
    const Index row_tile = tile % row_tiles, width_tile = tile / row_tiles;
    const Index begin = width_tile * Index(rows.tile_width);
    const Index end = Index(min(begin + rows.tile_width, call.tiles.width));
    const Index row = row_tile * TILE_ROWS + threadIdx.x % TILE_RUNS * OWN_ROWS;

    // The ticket is not read until after the loads, so that none of them waits for the atomic.
    const uint32 drawn = threadIdx.x == 0 && rows.width_tiles > 1 ? draw_ticket(rows, row_tile) : 0;
    Totals totals[OWN_ROWS];
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++)
        totals[i] = no_totals();
    if (HAS_ALIGNED && (!HAS_SHIFTED || call.tiles.head == RUNS_ALIGNED))
        reduce_lane<HAS_ALIGNED>(call, totals, row, begin, end);
    else
        reduce_lane<!HAS_SHIFTED>(call, totals, row, begin, end);
    if (threadIdx.x == 0)
        ticket = drawn;
    merge_lanes(totals);
    if (rows.width_tiles > 1 && !merge_tiles(rows, row_tile, width_tile, ticket))
        return;

#pragma unroll 1
    for (uint32 i = threadIdx.x; i < TILE_ROWS && row_tile * TILE_ROWS + i < rows.rows;
         i += THREADS) {
        const Places places = Places{}.moved<0, ROW_RANK>(call, row_tile * TILE_ROWS + i);
        Evaluator evaluator = {call};
        Values values = evaluator.blank();
        ROW_INPUTS(LOAD_ELEMENT)
        finish_row(call, layers[i], values);
        evaluator.finish();
        ROW_OUTPUTS(STORE_ELEMENT)
    }
}

KERNEL
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (blockIdx.x < call.tiles.tile_count)
        reduce_tile(call, Index(call.tiles.first_tile + blockIdx.x));
    report_done(launch.header);
}
