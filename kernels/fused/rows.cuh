// Reductions along rows, and the row programs that go on to use them.
//
// LANES threads share a row. Its body is cut into aligned vectors, which the lanes take in turn,
// UNROLL at a time. The few elements before and after the body are its edges, of which a lane takes
// up to EDGES. With HELD, those UNROLL are all of a lane's vectors: they are loaded once, and stay
// in registers through the sweeps. Otherwise each sweep loops over the row and loads it again.
// Where rows are short, a thread works on DEPTH of them, to have enough loads in flight.
//
// Beside the lists of call.cuh, the generated source defines:
//   ELEMENT_LOADS (X(operand, type, access, a bit for each sweep that uses it, is it held))
//   ELEMENT_STORES (X(operand, type, access))
//   ROW_STEPS (X(operand, its stride from row to row)), for those whose stride is a usual one
//   REDUCTIONS_BY_ROUND (X(node, reducer, round))
//   PAIRED_EXTREMES (X(node, reducer, round, operand, type)), for extremes of 16-bit floats
//   struct RowNodes, and row_nodes<round>(), which fills it
//   struct KeptNodes, the values that one sweep leaves to later ones, and element_nodes<sweep>()
#include "kernels/fused/rows_access.cuh"
#include "kernels/fused/rows_lanes.cuh"
#include "kernels/fused/rows_offsets.cuh"

constexpr bool FLAT = RANK - ROW_RANK == 1;
constexpr uint32 ROWS_SIDE_BY_SIDE = THREADS / BLOCK_LANES;
constexpr int BEFORE_SWEEPS = -1;

struct Item {
#define X(n, T, access, ...) Packed<access, T> o##n;
    ELEMENT_LOADS(X)
#undef X
    KeptNodes kept[VECTOR];
};

struct Edge {
    Values values;
    KeptNodes kept;
};

// What a thread has of a row, or of a tile's part of one.
struct Share {
    bool is_aligned; // all vectors are aligned, so there are no edges; a compile-time constant
    bool is_row;
    Offsets offsets; // of the row
    uint64 begin;
    uint32 length, head, vectors;
    Values values;
    RowNodes nodes;
    Item items[UNROLL];
    Edge edges[EDGES ? EDGES : 1];
};

DEVICE uint32 lane()
{
    return LANES < THREADS ? threadIdx.x % LANES : blockIdx.x % CLUSTER * THREADS + threadIdx.x;
}

DEVICE Offsets offsets_of_row(const Call &call, uint64 row)
{
    Offsets offsets = advance<0, ROW_RANK>(call, {}, row);
#define X(n, step) offsets.of[n] = row * (step);
    ROW_STEPS(X)
#undef X
    return offsets;
}

DEVICE Offsets offsets_at(const Call &call, const Share &share, uint32 position)
{
    Offsets offsets = advance<ROW_RANK, RANK>(call, share.offsets, share.begin + position);
#define X(n, T, access, ...)           \
    if (FLAT && is_contiguous(access)) \
        offsets.of[n] = share.offsets.of[n] + int64(share.begin + position);
    ELEMENT_LOADS(X)
    ELEMENT_STORES(X)
#undef X
    return offsets;
}

// Where one of the row's vectors lies.
struct Place {
    uint32 index;
    Cursor of[OPERANDS];
};

DEVICE Place place_of(const Call &call, const Share &share, uint32 index)
{
    const Offsets offsets = offsets_at(call, share, share.head + index * VECTOR);
    Place place = {index};
#define X(n, T, access, ...) \
    place.of[n] =            \
        cursor_at<access, T>(call, n, offsets.of[n], share.is_aligned || (EDGES && n == LEAD));
    ELEMENT_LOADS(X)
    ELEMENT_STORES(X)
#undef X
    return place;
}

// The place of a lane's item k, from that of its first.
DEVICE Place place_of_item(const Call &call, const Share &share, Place place, uint32 k)
{
    place.index += k * LANES;
#define X(n, T, access, ...) place.of[n] = moved<access, T>(place.of[n], k * LANES * VECTOR);
    ELEMENT_LOADS(X)
    ELEMENT_STORES(X)
#undef X
    return FLAT ? place : place_of(call, share, place.index);
}

// The position of this lane's edge number `e`; at least share.length if it has no such edge.
DEVICE uint32 edge_position(const Share &share, uint32 e)
{
    const uint32 index = lane() + e * LANES;
    return index < share.head ? index : index + share.vectors * VECTOR;
}

// Whether an operand is loaded at this point. A held one is loaded before the sweeps, and any other
// in each sweep that uses it.
constexpr bool is_due(int sweep, uint32 sweeps, bool held)
{
    return sweep == BEFORE_SWEEPS ? held : !held && (sweeps >> sweep & 1);
}

// For the items [from, to).
#define EACH_ITEM(step, n)                                                   \
    _Pragma("unroll") for (uint32 k = from; k < to; k++)                     \
    {                                                                        \
        const Place place = place_of_item(call, share, first, k);            \
        step(share.items[k].o##n, place.of[n], place.index < share.vectors); \
    }

template <int sweep>
DEVICE void start_loads(const Call &call, Share &share, const Place &first, uint32 from, uint32 to)
{
#define X(n, T, access, sweeps, held)          \
    if constexpr (is_due(sweep, sweeps, held)) \
    EACH_ITEM(start_load, n)
    ELEMENT_LOADS(X)
#undef X
}

template <int sweep>
DEVICE void finish_loads(const Call &call, Share &share, const Place &first, uint32 from, uint32 to)
{
#define X(n, T, access, sweeps, held)                                  \
    if (is_due(sweep, sweeps, held) && (!FLAT || first.of[n].skipped)) \
    EACH_ITEM(finish_load, n)
    ELEMENT_LOADS(X)
#undef X
}

template <int sweep>
DEVICE void load_items(const Call &call, Share &share, const Place &first, uint32 from, uint32 to)
{
    start_loads<sweep>(call, share, first, from, to);
    if (!HELD)
        keep_loads_together();
    finish_loads<sweep>(call, share, first, from, to);
}

DEVICE void place_share(const Call &call, Share &share, bool is_aligned, uint64 row, uint64 begin,
                        uint64 end)
{
    share.is_aligned = is_aligned;
    share.is_row = DEPTH * ROWS_SIDE_BY_SIDE == 1 || row < call.rows.rows;
    share.offsets = offsets_of_row(call, row);
    share.begin = begin;
    share.length = share.is_row ? uint32(end - begin) : 0;
    share.head = 0;
    if (EDGES && !is_aligned) {
        const uint64 first = call.addresses[LEAD] / LEAD_BYTES + share.offsets.of[LEAD] + begin;
        share.head = min(uint32(-first % VECTOR), share.length);
    }
    share.vectors = (share.length - share.head) / VECTOR;
}

DEVICE void load_share(const Call &call, Share &share)
{
    const Place first = place_of(call, share, lane());
    start_loads<BEFORE_SWEEPS>(call, share, first, 0, UNROLL);
    if (share.is_row) {
        const Offsets &offsets = share.offsets;
        Values &values = share.values;
        ROW_INPUTS(LOAD_STRIDED)
    }
#pragma unroll
    for (int e = 0; e < EDGES && !share.is_aligned; e++) {
        const Offsets offsets = offsets_at(call, share, edge_position(share, e));
        Values &values = share.edges[e].values;
        if (edge_position(share, e) < share.length) {
            INPUTS(LOAD_STRIDED)
        }
    }
    keep_loads_together();
    finish_loads<BEFORE_SWEEPS>(call, share, first, 0, UNROLL);
}

constexpr bool is_paired(int node)
{
#define X(n, ...) node == n ||
    return PAIRED_EXTREMES(X) false;
#undef X
}

template <int sweep, int count>
DEVICE void take(Totals &totals, const Values (&values)[count], uint64 position)
{
#define X(n, R, round)                                                               \
    if constexpr (round == sweep + 1 && (count == 1 || !is_paired(n))) {             \
        R::Item items[count];                                                        \
        _Pragma("unroll") for (int i = 0; i < count; i++) items[i] = values[i].i##n; \
        R::take(totals.s##n, items, position);                                       \
    }
    REDUCTIONS_BY_ROUND(X)
#undef X
}

// If a quick division turns out doubtful, this returns before it reduces or stores anything, and
// the caller repeats it with full divisions.
template <int sweep>
DEVICE void sweep_item(const Call &call, const Share &share, Item &item, const Place &place,
                       Totals &totals, Division &division)
{
    Values values[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
#define X(n, T, access, sweeps, held)  \
    if constexpr (sweeps >> sweep & 1) \
        values[i].o##n = element_of(item.o##n, place.of[n], i);
        ELEMENT_LOADS(X)
#undef X
        element_nodes<sweep>(call, share.nodes, item.kept[i], values[i], division);
    }
    if (division.is_doubtful)
        return;
    take<sweep>(totals, values, share.head + place.index * VECTOR);
#define X(n, R, round, operand, T)    \
    if constexpr (round == sweep + 1) \
        R::take_pairs<T>(totals.s##n, item.o##operand.words);
    PAIRED_EXTREMES(X)
#undef X

#define X(n, T, access)                                                                      \
    if constexpr (sweep == ROUNDS) {                                                         \
        Vector<T> vector;                                                                    \
        _Pragma("unroll") for (int i = 0; i < VECTOR; i++) vector.items[i] = values[i].o##n; \
        store_items<access>(vector, place.of[n]);                                            \
    }
    ELEMENT_STORES(X)
#undef X
}

template <int sweep> DEVICE Totals sweep_items(const Call &call, Share &share, uint32 index)
{
    const Place first = place_of(call, share, index);
    Totals totals = no_totals();
    if (!HELD)
        load_items<sweep>(call, share, first, 0, UNROLL);
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++) {
        const Place place = place_of_item(call, share, first, k);
        if (place.index < share.vectors) {
            if (HELD)
                load_items<sweep>(call, share, first, k, k + 1);
            Division quick = {true}, full = {false};
            sweep_item<sweep>(call, share, share.items[k], place, totals, quick);
            if (quick.is_doubtful)
                sweep_item<sweep>(call, share, share.items[k], place, totals, full);
        }
    }
    return totals;
}

template <int sweep> DEVICE void sweep_edges(const Call &call, Share &share, Totals &totals)
{
#pragma unroll
    for (int e = 0; e < EDGES && !share.is_aligned; e++) {
        const uint32 position = edge_position(share, e);
        if (position >= share.length)
            break;
        Values &values = share.edges[e].values;
        Division full = {false};
        element_nodes<sweep>(call, share.nodes, share.edges[e].kept, values, full);
        // An edge may lie before the lane's vectors. take() needs rising positions; merge() does
        // not.
        Totals own = no_totals();
        take<sweep, 1>(own, {values}, position);
        totals = merge(totals, own);
        if constexpr (sweep == ROUNDS) {
            const Offsets offsets = offsets_at(call, share, position);
            OUTPUTS(STORE_STRIDED)
        }
    }
}

template <int sweep> DEVICE Totals sweep_share(const Call &call, Share &share)
{
    Totals totals = no_totals();
    if constexpr (HELD) {
        totals = sweep_items<sweep>(call, share, lane());
    } else {
        // Merging a batch at a time keeps long sums of floats accurate.
#pragma unroll 1
        for (uint32 first = lane(); __any_sync(WHOLE_WARP, first < share.vectors);
             first += UNROLL * LANES)
            totals = merge(totals, sweep_items<sweep>(call, share, first));
    }
    sweep_edges<sweep>(call, share, totals);
    return totals;
}

template <int round> DEVICE void finish_round(const Call &call, Share &share, const Totals &totals)
{
#define X(n, R, own_round)            \
    if constexpr (own_round == round) \
        share.values.r##n = R::result(totals.s##n);
    REDUCTIONS_BY_ROUND(X)
#undef X
    if (share.is_row)
        row_nodes<round>(call, share.nodes, share.values);
}

DEVICE void store_row(const Call &call, const Share &share)
{
    const Offsets &offsets = share.offsets;
    const Values &values = share.values;
    if (lane() == 0 && share.is_row) {
        ROW_OUTPUTS(STORE_STRIDED)
    }
}

template <int round> DEVICE void run_from(const Call &call, Share &share, const Totals &before)
{
    finish_round<round>(call, share, before);
    Totals totals = sweep_share<round>(call, share);
    if constexpr (round < ROUNDS) {
        merge_lanes<round + 1>(totals);
        run_from<round + 1>(call, share, totals);
    } else {
        store_row(call, share);
    }
}

template <class T> DEVICE void prefetch_lines(const T *row, uint32 width)
{
    constexpr uint32 line = 128 / sizeof(T);
#pragma unroll 1
    for (uint32 at = lane() * line; at < width; at += LANES * line)
        prefetch(row + at);
}

// Asks L2 for a row that a later block will take, so that memory stays busy while this computes.
DEVICE void prefetch_row(const Call &call, uint64 row)
{
    const Offsets offsets = offsets_of_row(call, row);
#define X(n, T, access, ...)                                \
    if (FLAT && access == STREAMED && row < call.rows.rows) \
        prefetch_lines(call.operand<T>(n) + offsets.of[n], uint32(call.tiles.width));
    ELEMENT_LOADS(X)
#undef X
}

// In the first blocks the weights are not yet in L2, and each item's would be a wait of its own.
DEVICE void prefetch_weights(const Call &call, const Share &share)
{
    const Place first = place_of(call, share, lane());
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++) {
        const Place place = place_of_item(call, share, first, k);
#define X(n, T, access, sweeps, held)                                     \
    if (HELD && !held && access == REUSED && place.index < share.vectors) \
        prefetch(place.of[n].pointer<T>());
        ELEMENT_LOADS(X)
#undef X
    }
}

DEVICE void run_rows(const Call &call, uint64 tile, bool is_aligned)
{
    Share shares[DEPTH];
    open_mail();
#pragma unroll
    for (uint32 d = 0; d < DEPTH; d++) {
        const uint64 row = (tile * DEPTH + d) * ROWS_SIDE_BY_SIDE +
                           (ROWS_SIDE_BY_SIDE > 1 ? threadIdx.x / BLOCK_LANES : 0);
        place_share(call, shares[d], is_aligned, row, 0, call.tiles.width);
        load_share(call, shares[d]);
        if (AHEAD && blockIdx.x / CLUSTER + AHEAD < call.tiles.tile_count)
            prefetch_row(call, row + AHEAD * DEPTH * ROWS_SIDE_BY_SIDE);
    }
    if (blockIdx.x < MULTIPROCESSORS)
        prefetch_weights(call, shares[0]);
#pragma unroll
    for (Share &share : shares)
        run_from<0>(call, share, no_totals());
}

// A plain reduction's row may take several tiles; see totals.cuh.
DEVICE void run_part_of_row(const Call &call, uint64 tile, bool is_aligned)
{
    __shared__ uint32 ticket;
    const call_rows &rows = call.rows;
    const bool is_split = rows.width_tiles > 1;
    const uint64 row = is_split ? tile / rows.width_tiles : tile;
    const uint64 part = tile - row * rows.width_tiles, begin = part * rows.tile_width;
    if (threadIdx.x == 0 && is_split)
        ticket = draw_ticket(rows, row);

    Share share;
    place_share(call, share, is_aligned, row, begin,
                min(begin + rows.tile_width, call.tiles.width));
    load_share(call, share);
    finish_round<0>(call, share, no_totals());
    Totals totals = sweep_share<0>(call, share);
    merge_lanes<1>(totals);

    if (is_split) {
#define X(n, R) R::shift(totals.s##n, begin);
        REDUCTIONS(X)
#undef X
        Partial *partials = reinterpret_cast<Partial *>(rows.partials) + row * rows.width_tiles;
        if (threadIdx.x == 0)
            hand_over(partials + part, totals);
        if (ticket != rows.width_tiles - 1)
            return;
        __syncwarp();
        totals = gather(partials, 1, threadIdx.x, THREADS, rows.width_tiles);
        merge_lanes<1, 1>(totals);
    }
    if (threadIdx.x == 0) {
        finish_round<1>(call, share, totals);
        store_row(call, share);
    }
}

DEVICE void run_tile(const Launch &launch, bool is_aligned)
{
    const Call &call = launch.call();
    const uint32 tile = blockIdx.x / CLUSTER;
    report_start(launch.header);
    if (CALLS == 1 || tile < call.tiles.tile_count) {
        if constexpr (SPLITS)
            run_part_of_row(call, call.tiles.first_tile + tile, is_aligned);
        else
            run_rows(call, call.tiles.first_tile + tile, is_aligned);
    }
    report_done(launch.header);
}

#if RESIDENT
#define BOUNDED __launch_bounds__(THREADS, RESIDENT)
#else
#define BOUNDED __launch_bounds__(THREADS)
#endif
#if CLUSTER > 1
#define CLUSTERED __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTERED
#endif

extern "C" __global__ CLUSTERED BOUNDED void kiln_kernel(const __grid_constant__ Launch launch)
{
    run_tile(launch, false);
}

// For calls whose arrays all start at aligned addresses. It needs fewer registers, and gives the
// same bits.
#if ALIGNS
extern "C" __global__ CLUSTERED BOUNDED void kiln_aligned(const __grid_constant__ Launch launch)
{
    run_tile(launch, true);
}
#endif
