// A transform of contiguous operands, with a block for each tile. The head and tail get one more
// block, since a block that did them after its tile would wait for memory twice.
#include "kernels/fused/contiguous.cuh"
#include "kernels/fused/window.cuh"

DEVICE void store_element(const Call &call, const Values &values, int64 index)
{
#define X(n, T) call.operand<T>(n)[index] = values.o##n;
    OUTPUTS(X)
#undef X
}

#if IN_WORDS

// The low bits of a sum or a product depend only on the low bits of its arguments. So a narrow
// integer is shifted to the bottom of its word without masking off its neighbours, and only the low
// bits of each result are kept.
DEVICE void compute_vector(const Call &call, const Values &fixed, Vectors &vectors)
{
    constexpr int per_word = 4 / IN_WORDS;
#pragma unroll
    for (int w = 0; w < VECTOR / per_word; w++) {
        Words items[per_word];
#pragma unroll
        for (int i = 0; i < per_word; i++) {
#define X(n, T) items[i].o##n = fixed.o##n;
            FIXED_INPUTS(X)
#undef X
#define X(n, T) items[i].o##n = vectors.o##n.words[w] >> (8 * IN_WORDS * i);
            INPUTS(X)
#undef X
            in_words(call, items[i]);
        }
#if IN_WORDS == 1
#define X(n, T)                                                                          \
    vectors.o##n.words[w] = __byte_perm(__byte_perm(items[0].o##n, items[1].o##n, 0x40), \
                                        __byte_perm(items[2].o##n, items[3].o##n, 0x40), 0x5410);
#else
#define X(n, T) vectors.o##n.words[w] = __byte_perm(items[0].o##n, items[1].o##n, 0x5410);
#endif
        OUTPUTS(X)
#undef X
    }
}

#else

DEVICE void compute_vector(const Call &call, Values values, Vectors &vectors)
{
#pragma unroll
    for (int item = 0; item < VECTOR; item++) {
        unpack(vectors, item, values);
        per_element(call, values);
#define X(n, T) vectors.o##n.items[item] = values.o##n;
        OUTPUTS(X)
#undef X
    }
}

#endif

DEVICE void map_vector(const Call &call, const Values &fixed, Vectors &vectors, uint64 index)
{
    compute_vector(call, fixed, vectors);
#define X(n, T) store_vector(call.operand<T>(n) + index, vectors.o##n);
    OUTPUTS(X)
#undef X
}

#if ALGORITHM == ALGORITHM_REGISTERS

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin)
{
    constexpr uint32 stride = THREADS * VECTOR;
    const uint64 first = begin + threadIdx.x * VECTOR;
    Vectors vectors[UNROLL];
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++)
        load_vectors(call, vectors[k], first + k * stride, first + k * stride < call.body_length);
    keep_loads_together();
#pragma unroll
    for (uint32 k = 0; k < UNROLL; k++) {
        if (first + k * stride < call.body_length)
            map_vector(call, fixed, vectors[k], first + k * stride);
    }
}

#elif ALGORITHM == ALGORITHM_PREFETCH

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin)
{
    const uint32 count = body_count(call, begin, STEP);
#define X(n, T)                                                                                   \
    for (uint32 i = threadIdx.x * (128 / sizeof(T)); i < count; i += THREADS * (128 / sizeof(T))) \
        prefetch(call.operand<T>(n) + begin + i);
    INPUTS(X)
#undef X
#pragma unroll 1
    for (uint32 i = threadIdx.x * VECTOR; i < count; i += THREADS * VECTOR) {
        Vectors vectors;
        load_vectors(call, vectors, begin + i, true);
        map_vector(call, fixed, vectors, begin + i);
    }
}

#elif ALGORITHM == ALGORITHM_PLAIN

DEVICE void map_elements(const Call &call, Values values, uint64 begin, uint32 count)
{
#pragma unroll 1
    for (uint32 i = threadIdx.x; i < count; i += THREADS) {
        load_element(call, values, begin + i);
        per_element(call, values);
        store_element(call, values, begin + i);
    }
}

#else
#include "kernels/fused/async_copy.cuh"

DEVICE void map_body(const Call &call, const Values &fixed, uint64 begin)
{
    __shared__ Stage stage;
    const uint32 count = body_count(call, begin, STEP);
    if (count == 0)
        return;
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

// The launch that has the first tile does the head. The one that has the tile in which the tail
// starts does the tail. That may not be the last tile: where arrays are fed through windows, the
// last tile's window may start after the tail does.
DEVICE void map_edges(const Call &call, Values values)
{
    const call_tiles &tiles = call.tiles;
    uint32 head = tiles.first_tile == 0 ? tiles.head : 0;
    uint64 tail_tile = (body_end(tiles) - tiles.head) / STEP;
    bool has_tail = tail_tile - tiles.first_tile < tiles.tile_count;
    uint32 tail = has_tail ? uint32(tiles.width - body_end(tiles)) : 0;
#pragma unroll 1
    for (uint32 i = threadIdx.x; i < head + tail; i += THREADS) {
        int64 index = (i < head ? i : body_end(tiles) + (i - head)) - origin(tiles, STEP);
        load_element(call, values, index);
        per_element(call, values);
        store_element(call, values, index);
    }
}

template <class T> DEVICE Vector<T> settled(Window<T, VECTOR, 0, false> &window)
{
    Vector<T> vector;
    window.settle();
    memcpy(vector.words, window.words, sizeof vector.words);
    return vector;
}

#define X(n, T) +1
constexpr int OUTPUT_COUNT = 0 OUTPUTS(X);
#undef X

// The head aligns one output, and not always the others.
template <class T> DEVICE void store_anywhere(T *at, const Vector<T> &vector)
{
    if (OUTPUT_COUNT == 1 || uint32(uint64(at)) % vector.bytes == 0)
        return store_vector(at, vector);
#pragma unroll
    for (int item = 0; item < VECTOR; item++)
        at[item] = vector.items[item];
}

// The body of a call whose operands are not aligned with each other, as in x[1:] - x[:-1]. It takes
// one vector at a time, so that this rare path does not raise the kernel's register count.
DEVICE void map_shifted(const Call &call, const Values &fixed, uint64 begin)
{
    const int64 left = body_end(call.tiles) - origin(call.tiles, STEP) - begin;
    const uint32 count = uint32(max(min(left, int64(STEP)), int64(0)));
#pragma unroll 1
    for (uint32 k = 0; k < UNROLL; k++) {
        const uint32 i = (threadIdx.x + k * THREADS) * VECTOR;
        if (i >= count)
            return;
#define X(n, T)                       \
    Window<T, VECTOR, 0, false> w##n; \
    w##n.load<false>(call.operand<T>(n) + begin + i, 0, VECTOR, true);
        INPUTS(X)
#undef X
        Vectors vectors;
#define X(n, T) vectors.o##n = settled(w##n);
        INPUTS(X)
#undef X
        compute_vector(call, fixed, vectors);
#define X(n, T) store_anywhere(call.operand<T>(n) + begin + i, vectors.o##n);
        OUTPUTS(X)
#undef X
    }
}

template <int calls> DEVICE void map_tile(const LaunchOf<calls> &launch)
{
    const Call &call = launch.call();
    const call_tiles &tiles = call.tiles;
    const uint32 tile = block_in_turn(launch.header);
    const uint64 begin = uint64(tile) * STEP;
    const Values fixed = load_fixed(call);
    // Reported last, so that it does not delay the first loads.
    const uint64 started = blockIdx.x == 0 ? clock_ns() : 0;

#if ALGORITHM == ALGORITHM_PLAIN
    if (tile < tiles.tile_count) {
        uint64 left = tiles.width - tiles.first_tile * STEP - begin;
        map_elements(call, fixed, begin, uint32(min(left, uint64(STEP))));
    }
#else
    // Called even where there is no aligned body, so that no branch comes before its loads.
    map_body(call, fixed, begin);
    // The kernel's own exit lies beyond the rare paths, and would miss the instruction cache.
    if (begin < call.body_length && !launch.header.reporters)
        asm volatile("exit;");
    if (begin < call.body_length) {
        if (blockIdx.x && !block_reports(launch.header))
            asm volatile("exit;");
    } else if (tile == tiles.tile_count) {
        map_edges(call, fixed);
    } else if (tile < tiles.tile_count) {
        map_shifted(call, fixed, begin);
    }
#endif
    report_done(launch.header);
    if (reports_start(launch.header))
        report_start(launch.header, started);
}

KERNEL
{
    map_tile(launch);
}

#if CALLS > 1
LONE_KERNEL
{
    map_tile(launch);
}
#endif
