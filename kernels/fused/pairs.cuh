// A reduction for every pair of rows of two arrays, as in sum((a[:, None] - b)**2, axis=-1). The
// last three dimensions are y, x and the positions, and no input moves along both y and x. A tile
// is a patch of the pairs. Its inputs pass through shared memory, CHUNK positions at a time, and a
// thread keeps the totals of OWN_Y by OWN_X pairs, which lie LANES apart. The generated source
// defines PAIRED (X(operand, type, does it move along x, are its nearest elements along a row)).
#include "kernels/fused/places.cuh"
#include "kernels/fused/totals.cuh"

constexpr int DIM_Y = RANK - 3, DIM_X = RANK - 2, ALONG = RANK - 1;
static_assert(THREADS == LANES * LANES && CHUNK == LANES, "a thread loads one element of each own");

// One input's elements of a chunk.
template <int n, class T, bool along_x, bool along_row> struct Stage {
    static constexpr int own = along_x ? OWN_X : OWN_Y, side = along_x ? DIM_X : DIM_Y;

    struct alignas(own * sizeof(T) < 16 ? own * sizeof(T) : 16) Own {
        T items[own];
    };
    using Shared = Own[CHUNK][LANES + 1]; // the gap keeps a line's stores in different banks

    Own loaded;

    static DEVICE uint32 position()
    {
        return along_row ? threadIdx.x % LANES : threadIdx.x / LANES;
    }

    static DEVICE uint32 lane()
    {
        return along_row ? threadIdx.x / LANES : threadIdx.x % LANES;
    }

    // Past the end of a side or a row, its last element stands in.
    DEVICE void load(const Call &call, const Places &plane, Index y, Index x, Index first)
    {
        const Places places =
            plane.moved(call, ALONG, min(first + position(), Index(call.tiles.width - 1)));
#pragma unroll
        for (int i = 0; i < own; i++) {
            const Index at =
                min((along_x ? x : y) + lane() + i * LANES, Index(call.dimensions[side].size - 1));
            loaded.items[i] = call.element<T>(n, Offset(places.moved(call, side, at).of[n]));
        }
    }

    DEVICE void put(Shared &shared) const
    {
        shared[position()][lane()] = loaded;
    }

    static DEVICE Own get(const Shared &shared, uint32 position)
    {
        return shared[position][along_x ? threadIdx.x % LANES : threadIdx.x / LANES];
    }
};

#define X(n, T, along_x, along_row)                   \
    using Stage##n = Stage<n, T, along_x, along_row>; \
    __shared__ Stage##n::Shared shared##n;
PAIRED(X)
#undef X

// Merging a chunk at a time keeps long sums of floats accurate.
template <bool whole>
DEVICE void take_chunk(const Call &call, Totals (&totals)[OWN_Y * OWN_X], Index first)
{
    const uint32 count = whole ? CHUNK : uint32(Index(call.tiles.width) - first);
    Totals of_chunk[OWN_Y * OWN_X];
#pragma unroll
    for (Totals &own : of_chunk)
        own = no_totals();
#pragma unroll(whole ? UNROLL : 1)
    for (uint32 k = 0; k < count; k++) {
#define X(n, ...) const auto own##n = Stage##n::get(shared##n, k);
        PAIRED(X)
#undef X
#pragma unroll
        for (int i = 0; i < OWN_Y * OWN_X; i++) {
            Values values;
#define X(n, T, along_x, ...) values.o##n = own##n.items[along_x ? i % OWN_X : i / OWN_X];
            PAIRED(X)
#undef X
            take_element(call, of_chunk[i], values, first + k);
        }
    }
#pragma unroll
    for (int i = 0; i < OWN_Y * OWN_X; i++)
        totals[i] = merge(totals[i], of_chunk[i]);
}

DEVICE void reduce_patch(const Call &call, Index tile)
{
    const Index height = Index(call.dimensions[DIM_Y].size);
    const Index length = Index(call.dimensions[DIM_X].size);
    const Index across = (length - 1) / (LANES * OWN_X) + 1,
                down = (height - 1) / (LANES * OWN_Y) + 1;
    const Index x = tile % across * (LANES * OWN_X), y = tile / across % down * (LANES * OWN_Y);
    const Places plane = Places{}.moved<0, DIM_Y>(call, tile / across / down);

    Totals totals[OWN_Y * OWN_X];
#pragma unroll
    for (Totals &own : totals)
        own = no_totals();
#define X(n, ...)      \
    Stage##n stage##n; \
    stage##n.load(call, plane, y, x, 0);
    PAIRED(X)
#undef X
#pragma unroll 1
    for (Index first = 0; first < Index(call.tiles.width); first += CHUNK) {
        __syncthreads();
#define X(n, ...)                                \
    stage##n.put(shared##n);                     \
    if (first + CHUNK < Index(call.tiles.width)) \
        stage##n.load(call, plane, y, x, first + CHUNK);
        PAIRED(X)
#undef X
        __syncthreads();
        if (first + CHUNK <= Index(call.tiles.width))
            take_chunk<true>(call, totals, first);
        else
            take_chunk<false>(call, totals, first);
    }

#pragma unroll
    for (int i = 0; i < OWN_Y * OWN_X; i++) {
        const Index own_y = y + threadIdx.x / LANES + i / OWN_X * LANES;
        const Index own_x = x + threadIdx.x % LANES + i % OWN_X * LANES;
        if (own_y >= height || own_x >= length)
            continue;
        const Places places = plane.moved(call, DIM_Y, own_y).moved(call, DIM_X, own_x);
        Values values;
        ROW_INPUTS(LOAD_ELEMENT)
        finish_row(call, totals[i], values);
        ROW_OUTPUTS(STORE_ELEMENT)
    }
}

KERNEL
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (blockIdx.x < call.tiles.tile_count)
        reduce_patch(call, Index(call.tiles.first_tile + blockIdx.x));
    report_done(launch.header);
}
