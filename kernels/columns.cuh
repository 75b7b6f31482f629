// A reduction whose nearest elements lie in neighbouring rows. A thread keeps the totals of one run
// of rows. A tile has TILE_RUNS such runs, and the threads that share one, its lanes, take the
// positions in turn.
#include "runs.cuh"
#include "totals.cuh"

constexpr uint32 LANES = THREADS / TILE_RUNS, TILE_ROWS = TILE_RUNS * VECTOR;
// How many totals of each row meet in shared memory: one from each warp, or from each thread that
// gathers other tiles'.
constexpr uint32 WARP_LAYERS = THREADS / (TILE_RUNS < 32 ? 32 : TILE_RUNS);
constexpr uint32 GATHERERS = THREADS > TILE_ROWS ? THREADS / TILE_ROWS : 1;

__shared__ Totals layers[(WARP_LAYERS > GATHERERS ? WARP_LAYERS : GATHERERS) * TILE_ROWS];

template <int n> constexpr bool is_steady = PATTERNS[n].fold_step == 0;

template <bool aligned>
DEVICE void reduce_lane(const Call &call, Totals (&totals)[VECTOR], Index row, Index begin,
                        Index end)
{
    constexpr uint32 at_once = RUNS_AT_ONCE<aligned>;
    const Index rows = Index(call.rows.rows);
    const Places top = Places{}.moved<0, ROW_RANK>(call, row);
    const Span span = span_of<aligned>(row, 0, rows, row < rows);
    Runs<aligned, ROW_RANK - 1> steady;
#define X(n, T)                                  \
    if constexpr (is_steady<n>) {                \
        steady.o##n.load(call, top.of[n], span); \
        steady.o##n.settle();                    \
    }
    INPUTS(X)
#undef X

#pragma unroll 1
    for (; begin < end; begin += at_once * LANES) {
        const Index first = begin + threadIdx.x / TILE_RUNS;
        Runs<aligned, ROW_RANK - 1> runs[at_once];
#pragma unroll
        for (uint32 k = 0; k < at_once; k++) {
            const Places places = top.moved<ROW_RANK, RANK>(call, first + k * LANES);
            const Span part = {span.first, span.end, span.any && first + k * LANES < end};
#define X(n, T)                  \
    if constexpr (!is_steady<n>) \
        runs[k].o##n.load(call, places.of[n], part);
            INPUTS(X)
#undef X
        }
        keep_loads_together();
#pragma unroll
        for (uint32 k = 0; k < at_once; k++) {
#define X(n, T) runs[k].o##n.settle();
            INPUTS(X)
#undef X
        }

        // Merging a batch at a time keeps long sums of floats accurate.
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            Totals of_batch = no_totals();
#pragma unroll
            for (uint32 k = 0; k < at_once; k++) {
                Values values;
#define X(n, T) values.o##n = (is_steady<n> ? steady : runs[k]).o##n.item(0, i);
                INPUTS(X)
#undef X
                if (first + k * LANES < end && (!CHECKS || span.has(i)))
                    take_element(call, of_batch, values, first + k * LANES);
            }
            totals[i] = merge(totals[i], of_batch);
        }
    }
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

DEVICE void merge_lanes(Totals (&totals)[VECTOR])
{
    constexpr uint32 layer_threads = THREADS / WARP_LAYERS;
    const uint32 layer = threadIdx.x / layer_threads, run = threadIdx.x % layer_threads;
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
#pragma unroll
        for (uint32 distance = 16; distance >= TILE_RUNS; distance /= 2)
            totals[i] = merge(totals[i], shuffle_down(totals[i], distance));
        if (run < TILE_RUNS)
            layers[layer * TILE_ROWS + run * VECTOR + i] = totals[i];
    }
    merge_layers(WARP_LAYERS);
}

// False unless this tile is the one to finish its rows, and has merged all tiles' totals.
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
    const Index row = row_tile * TILE_ROWS + threadIdx.x % TILE_RUNS * VECTOR;

    // It is used last, so that no load waits for it.
    const uint32 drawn = threadIdx.x == 0 && rows.width_tiles > 1 ? draw_ticket(rows, row_tile) : 0;
    Totals totals[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; i++)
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
        Values values;
        ROW_INPUTS(LOAD_ELEMENT)
        finish_row(call, layers[i], values);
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
