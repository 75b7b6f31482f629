// A whole reduction of contiguous operands, in one launch.
#include "kernels/fused/contiguous.cuh"
#include "kernels/fused/totals.cuh"

constexpr uint32 WARPS = THREADS / 32;

#define X(n, R) using Reducer##n = R;
REDUCTIONS(X)
#undef X

DEVICE void take_vector(const Call &call, Totals &totals, Values values, const Vectors &vectors,
                        uint64 position)
{
#define X(n, operand, T) \
    Reducer##n::take_packed<T>(totals.s##n, vectors.o##operand.words, position);
    PACKED_REDUCTIONS(X)
#undef X
#define X(n) Reducer##n::Item items##n[VECTOR];
    UNPACKED_REDUCTIONS(X)
#undef X
#pragma unroll
    for (int item = 0; item < VECTOR; item++) {
        unpack(vectors, item, values);
        per_element(call, values);
#define X(n) items##n[item] = values.i##n;
        UNPACKED_REDUCTIONS(X)
#undef X
    }
#define X(n) Reducer##n::take(totals.s##n, items##n, position);
    UNPACKED_REDUCTIONS(X)
#undef X
}

DEVICE Totals reduce_body(const Call &call, const Values &fixed, uint32 block)
{
    constexpr uint32 stride = THREADS * VECTOR;
    const uint32 tile_width = uint32(call.rows.tile_width);
    const uint64 begin = uint64(block) * tile_width;
    const uint32 count = body_count(call, begin, tile_width);
    Totals totals = no_totals();

    // Inside the loop, positions count from the tile's start, which keeps them to 32 bits.
#pragma unroll 1
    for (uint32 done = 0; done < count; done += STEP) {
        const uint32 first = done + threadIdx.x * VECTOR;
        Vectors vectors[UNROLL];
#pragma unroll
        for (uint32 k = 0; k < UNROLL; k++)
            load_vectors(call, vectors[k], begin + first + k * stride, first + k * stride < count);
        keep_loads_together();
#pragma unroll
        for (uint32 k = 0; k < UNROLL; k++) {
            if (first + k * stride < count)
                take_vector(call, totals, fixed, vectors[k], first + k * stride);
        }
    }
#define X(n, R) R::shift(totals.s##n, origin(call.tiles, tile_width) + begin);
    REDUCTIONS(X)
#undef X
    return totals;
}

// Gives a thread its element of the head or the tail, if it has one. The first tile takes the head,
// in the lower half of its threads; the tile that holds the tail takes that, in the upper half.
DEVICE bool find_edge(const Call &call, uint64 tile, uint64 &position)
{
    const call_tiles &tiles = call.tiles;
    if (threadIdx.x < THREADS / 2) {
        position = threadIdx.x;
        return tile == 0 && position < tiles.head;
    }
    position = body_end(tiles) + (threadIdx.x - THREADS / 2);
    return position < tiles.width &&
           body_end(tiles) - tiles.head - tile * call.rows.tile_width < call.rows.tile_width;
}

DEVICE Totals reduce_aligned(const Call &call, const Values &fixed, uint32 block)
{
    const uint64 tile = call.tiles.first_tile + block;
    // An edge is loaded before the body and used after it, so that the body hides its latency.
    uint64 edge = 0;
    Values edge_values = fixed;
    bool has_edge =
        (call.tiles.head | call.tiles.width % BODY_GRAIN) && find_edge(call, tile, edge);
    if (has_edge)
        load_element(call, edge_values, edge - origin(call.tiles, call.rows.tile_width));

    Totals totals = reduce_body(call, fixed, block);
    if (has_edge) {
        Totals edge_totals = no_totals();
        take_element(call, edge_totals, edge_values, edge);
        totals = merge(totals, edge_totals);
    }
    return totals;
}

DEVICE Totals reduce_elements(const Call &call, const Values &fixed, uint64 tile)
{
    const uint64 begin = tile * call.rows.tile_width;
    const uint64 end = min(begin + call.rows.tile_width, call.tiles.width);
    const uint64 start = origin(call.tiles, call.rows.tile_width);
    Totals totals = no_totals();
#pragma unroll 1
    for (uint64 first = begin + threadIdx.x; first < end; first += BATCH * THREADS) {
        Values values[BATCH];
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            values[k] = fixed;
            if (first + k * THREADS < end)
                load_element(call, values[k], first + k * THREADS - start);
        }
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            if (first + k * THREADS < end)
                take_element(call, totals, values[k], first + k * THREADS);
        }
    }
    return totals;
}

template <int lanes> DEVICE Totals merge_lanes(const Totals &totals)
{
#define X(n, R) merge_warp<R, lanes>(totals.s##n),
    return {REDUCTIONS(X)};
#undef X
}

// From each warp's totals in its lane 0 to the block's in thread 0.
DEVICE Totals merge_warps(Totals totals, Totals (&of_warps)[WARPS])
{
    if (threadIdx.x % 32 == 0)
        of_warps[threadIdx.x / 32] = totals;
    __syncthreads();
    if (threadIdx.x < 32)
        totals = merge_lanes<WARPS>(threadIdx.x < WARPS ? of_warps[threadIdx.x] : no_totals());
    return totals;
}

DEVICE void finish(const launch_header &header, const Call &call, const Totals &totals,
                   Values values)
{
    __syncwarp();
    if (threadIdx.x != 0)
        return;
#define X(n, T) values.o##n = *call.operand<T>(n);
    ROW_INPUTS(X)
#undef X
    finish_row(call, totals, values);
#define X(n, T) *call.operand<T>(n) = values.o##n;
    ROW_OUTPUTS(X)
#undef X
    if (header.report)
        report_arrival(header);
}

template <int calls> DEVICE void reduce_tile(const LaunchOf<calls> &launch)
{
    __shared__ Totals of_warps[WARPS];
    const Call &call = launch.call();
    const uint32 block = block_in_turn(launch.header);
    const uint64 tile = call.tiles.first_tile + block;
    const uint32 tile_count = call.rows.width_tiles;
    Partial *partials = reinterpret_cast<Partial *>(call.rows.partials);

    report_start(launch.header);
    if (calls > 1 && blockIdx.x >= call.tiles.tile_count)
        return;
    uint32 ticket = 0;
    if (threadIdx.x == 0 && tile_count > 1) {
        ticket = draw_ticket(call.rows, 0);
        // Unless the line is in L2, gather() would wait for memory to read this partial back.
        prefetch(partials + tile);
    }

    const Values fixed = load_fixed(call);
    bool aligned = ALGORITHM != ALGORITHM_PLAIN && call.tiles.head != CALL_UNALIGNED;
    Totals totals =
        aligned ? reduce_aligned(call, fixed, block) : reduce_elements(call, fixed, tile);
    totals = merge_warps(merge_lanes<32>(totals), of_warps);

    if (tile_count > 1) {
        // The ticket is read only after hand_over(), so that the store need not wait for it.
        if (threadIdx.x == 0)
            hand_over(partials + tile, totals);
        const bool is_last = ticket == tile_count - 1;
        // One warp gathers a few tiles sooner than the block could.
        const bool few = tile_count <= 32 * GATHERED_AT_ONCE;
        if (few ? !__any_sync(WHOLE_WARP, is_last) : !__syncthreads_or(is_last)) {
            // In a slice of the call, no one tile is known to end last.
            if (threadIdx.x == 0 && launch.header.report && call.tiles.tile_count < tile_count)
                count_arrival(launch.header);
            return;
        }
        totals = merge_lanes<32>(gather(partials, 1, threadIdx.x, few ? 32 : THREADS, tile_count));
        if (!few)
            totals = merge_warps(totals, of_warps);
    }
    finish(launch.header, call, totals, fixed);
}

KERNEL
{
    reduce_tile(launch);
}

#if CALLS > 1
LONE_KERNEL
{
    reduce_tile(launch);
}
#endif
