// A reduction over any axes of operands with any strides. A block takes a few rows, and a power of
// two of its threads, the lanes, share each. Neighbouring threads take neighbouring elements: along
// a row, or with ACROSS_ROWS from one row to the next.
#include "strided.cuh"
#include "totals.cuh"

// Lane 0 of each row gets its totals. Lanes lie `apart` threads from each other.
template <class R>
DEVICE void merge_row(typename R::State &state, void *scratch, uint32 lane, uint32 lanes,
                      uint32 apart)
{
    auto *states = static_cast<typename R::State *>(scratch);
#pragma unroll 1
    for (uint32 half = lanes / 2; half; half /= 2) {
        if (lane >= half && lane < 2 * half)
            states[threadIdx.x] = state;
        __syncthreads();
        if (lane < half)
            state = R::merge(state, states[threadIdx.x + half * apart]);
    }
    __syncthreads();
}

DEVICE void merge_rows(Totals &totals, uint32 lane, uint32 lanes, uint32 apart)
{
    __shared__ union {
#define X(n, R) R::State s##n[THREADS];
        REDUCTIONS(X)
#undef X
    } scratch;
#define X(n, R) merge_row<R>(totals.s##n, &scratch, lane, lanes, apart);
    REDUCTIONS(X)
#undef X
}

DEVICE Totals reduce_lane(const Call &call, const Offsets &row, uint64 first, uint64 end,
                          uint32 lanes)
{
    Totals totals = no_totals();
#pragma unroll 1
    for (; first < end; first += BATCH * lanes) {
        Values batch[BATCH];
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            Values &values = batch[k];
            const Offsets offsets = advance<ROW_RANK, RANK>(call, row, first + k * lanes);
            if (first + k * lanes < end) {
                INPUTS(LOAD_STRIDED)
            }
        }
        // Merging a batch at a time keeps long sums of floats accurate.
        Totals of_batch = no_totals();
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            if (first + k * lanes < end)
                take_element(call, of_batch, batch[k], first + k * lanes);
        }
        totals = merge(totals, of_batch);
    }
    return totals;
}

DEVICE void reduce_tile(const Call &call, uint64 tile)
{
    __shared__ uint32 ticket;
    const call_rows &rows = call.rows;
    const uint32 lanes = 1 << rows.lane_shift, tile_rows = THREADS >> rows.lane_shift;
    const uint32 lane = ACROSS_ROWS ? threadIdx.x / tile_rows : threadIdx.x & (lanes - 1);
    const uint32 row_in_tile =
        ACROSS_ROWS ? threadIdx.x % tile_rows : threadIdx.x >> rows.lane_shift;
    const uint32 apart = ACROSS_ROWS ? tile_rows : 1;

    const uint64 row_tiles = (rows.rows + tile_rows - 1) / tile_rows;
    const uint64 row_tile = ACROSS_ROWS ? tile % row_tiles : tile / rows.width_tiles;
    const uint64 width_tile = ACROSS_ROWS ? tile / row_tiles : tile % rows.width_tiles;
    const uint64 row = row_tile * tile_rows + row_in_tile;
    const bool is_row = row < rows.rows;

    if (threadIdx.x == 0 && rows.width_tiles > 1)
        ticket = draw_ticket(rows, row_tile);
    const Offsets offsets = advance<0, ROW_RANK>(call, {}, row);
    const uint64 begin = width_tile * rows.tile_width;
    const uint64 end = is_row ? min(begin + rows.tile_width, call.tiles.width) : 0;
    Totals totals = reduce_lane(call, offsets, begin + lane, end, lanes);
    merge_rows(totals, lane, lanes, apart);

    if (rows.width_tiles > 1) {
        Partial *partials = reinterpret_cast<Partial *>(rows.partials) +
                            row_tile * rows.width_tiles * tile_rows + row_in_tile;
        if (lane == 0)
            hand_over(partials + width_tile * tile_rows, totals);
        if (ticket != rows.width_tiles - 1)
            return;
        __syncwarp();
        totals = gather(partials, tile_rows, lane, lanes, rows.width_tiles);
        merge_rows(totals, lane, lanes, apart);
    }

    if (lane == 0 && is_row) {
        Values values;
        ROW_INPUTS(LOAD_STRIDED)
        finish_row(call, totals, values);
        ROW_OUTPUTS(STORE_STRIDED)
    }
}

KERNEL
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (blockIdx.x < call.tiles.tile_count)
        reduce_tile(call, call.tiles.first_tile + blockIdx.x);
    report_done(launch.header);
}
