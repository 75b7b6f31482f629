// A transform of contiguous operands: a block for each tile, and one more for the head and tail,
// so that no block waits for memory twice.
#include "contiguous.cuh"

DEVICE void store_element(const Call &call, const Values &values, uint64 position)
{
#define X(n, T) call.operand<T>(n)[position] = values.o##n;
    OUTPUTS(X)
#undef X
}

// For the head and tail, and for operands that are not aligned with each other.
DEVICE void map_elements(const Call &call, const Values &fixed, uint64 begin, uint32 count)
{
#pragma unroll 1
    for (uint32 first = threadIdx.x; first < count; first += BATCH * THREADS) {
        Values values[BATCH];
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            values[k] = fixed;
            if (first + k * THREADS < count)
                load_element(call, values[k], begin + first + k * THREADS);
        }
#pragma unroll
        for (uint32 k = 0; k < BATCH; k++) {
            if (first + k * THREADS < count) {
                per_element(call, values[k]);
                store_element(call, values[k], begin + first + k * THREADS);
            }
        }
    }
}

DEVICE void map_vector(const Call &call, Values values, Vectors &vectors, uint64 position)
{
#pragma unroll
    for (int item = 0; item < VECTOR; item++) {
        unpack(vectors, item, values);
        per_element(call, values);
#define X(n, T) vectors.o##n.items[item] = values.o##n;
        OUTPUTS(X)
#undef X
    }
#define X(n, T) store_vector(call.operand<T>(n) + position, vectors.o##n);
    OUTPUTS(X)
#undef X
}

#if ALGORITHM == ALGORITHM_REGISTERS

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin, uint32 count)
{
    Vectors vectors[UNROLL];
    uint32 first = threadIdx.x * VECTOR;
    constexpr uint32 stride = THREADS * VECTOR;
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++)
        load_vectors(call, vectors[k], begin + first + k * stride, first + k * stride < count);
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++) {
        if (first + k * stride < count)
            map_vector(call, fixed, vectors[k], begin + first + k * stride);
    }
}

#elif ALGORITHM == ALGORITHM_PREFETCH

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin, uint32 count)
{
#define X(n, T)                                                                                   \
    for (uint32 i = threadIdx.x * (128 / sizeof(T)); i < count; i += THREADS * (128 / sizeof(T))) \
        asm volatile("prefetch.global.L2 [%0];" ::"l"(call.operand<T>(n) + begin + i));
    INPUTS(X)
#undef X
#pragma unroll 1
    for (uint32 i = threadIdx.x * VECTOR; i < count; i += THREADS * VECTOR) {
        Vectors vectors;
        load_vectors(call, vectors, begin + i, true);
        map_vector(call, fixed, vectors, begin + i);
    }
}

#elif ALGORITHM != ALGORITHM_PLAIN
#include "staging.cuh"

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin, uint32 count)
{
    __shared__ Stage stage;
    fill_stage(call, stage, begin, count);
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++) {
        uint32 index = threadIdx.x + k * THREADS;
        if (index * VECTOR < count) {
            Vectors vectors;
#define X(n, T) vectors.o##n = load_staged(stage.o##n + index * VECTOR);
            INPUTS(X)
#undef X
            map_vector(call, fixed, vectors, begin + index * VECTOR);
        }
    }
}

#endif

// The head goes with the first tile, and the tail with the one in which it starts. That need not be
// the last, whose window may then not hold it.
DEVICE void map_edges(const Call &call, Values values)
{
    const call_tiles &tiles = call.tiles;
    uint32 head = tiles.first_tile == 0 ? tiles.head : 0;
    uint64 tail_tile = (body_end(tiles) - tiles.head) / STEP;
    bool has_tail = tail_tile - tiles.first_tile < tiles.tile_count;
    uint32 tail = has_tail ? uint32(tiles.width - body_end(tiles)) : 0;
#pragma unroll 1
    for (uint32 i = threadIdx.x; i < head + tail; i += THREADS) {
        uint64 position = i < head ? i : body_end(tiles) + (i - head);
        load_element(call, values, position);
        per_element(call, values);
        store_element(call, values, position);
    }
}

KERNEL
{
    const Call &call = launch.call();
    const call_tiles &tiles = call.tiles;
    const Values fixed = load_fixed(call);

    report_start(launch.header);
#if ALGORITHM != ALGORITHM_PLAIN
    if (uint32 count = body_count(call.body, STEP); __builtin_expect(count != 0, 1)) {
        map_body(call, fixed, call.body.start + uint64(blockIdx.x) * STEP, count);
        return report_done(launch.header);
    }
#endif
    if (ALGORITHM != ALGORITHM_PLAIN && tiles.head != CALL_UNALIGNED) {
        if (blockIdx.x == tiles.tile_count)
            map_edges(call, fixed);
    } else if (blockIdx.x < tiles.tile_count) {
        uint64 begin = (tiles.first_tile + blockIdx.x) * STEP;
        map_elements(call, fixed, begin, uint32(min(tiles.width - begin, uint64(STEP))));
    }
    report_done(launch.header);
}
