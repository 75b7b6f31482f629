// A transform in which some inputs, the turned ones, lie nearest along another dimension than the
// outputs do. A block loads a patch of each in runs along y, and reads it back from shared memory
// in runs along x. The call's last two dimensions are y and x, with sizes that count patches; their
// true lengths are `width` and `body_length`.
#include "kernels/fused/runs_map.cuh"

constexpr int ACROSS = RANK - 2;
constexpr uint32 RUNS_X = PATCH_X / VECTOR, RUNS_Y = PATCH_Y / VECTOR;
static_assert(RUNS_X * PATCH_Y == THREADS * UNROLL);

// Threads that write one row's cache line together.
constexpr uint32 LINE_RUNS = VECTOR * sizeof(Lead) < 4 ? 32 : 128 / (VECTOR * sizeof(Lead));
constexpr uint32 LANES_X = LINE_RUNS < RUNS_X ? LINE_RUNS : RUNS_X;

// One turned input's patch in shared memory. Each band holds VECTOR neighbouring values of x, at
// every y. The gap after a band puts the elements that those threads read in different banks.
template <class T, bool turned> struct Patch {
    static constexpr uint32 gap = VECTOR * sizeof(T) < 4 ? 4 / sizeof(T) : VECTOR;
    alignas(16) T bands[RUNS_X][VECTOR * PATCH_Y + gap];

    template <class R> DEVICE void put(uint32 x, uint32 y, R &run)
    {
        constexpr uint32 bytes = VECTOR * sizeof(T);
        void *to = &bands[x / VECTOR][x % VECTOR * PATCH_Y + y];
        to = __builtin_assume_aligned(to, bytes);
        run.settle();
        if constexpr (R::step == 1) {
            memcpy(to, run.windows[0].words, bytes);
        } else {
            Vector<T> vector;
#pragma unroll
            for (int i = 0; i < VECTOR; i++)
                vector.items[i] = run.item(0, i);
            memcpy(to, vector.words, bytes);
        }
    }

    // Item i of the run that starts `skew` values before the band.
    DEVICE void get(uint32 band, uint32 skew, int i, uint32 y, T &value) const
    {
        const T *run = bands[band] + y - skew * PATCH_Y;
        value = (i < skew ? run - gap : run)[i * PATCH_Y];
    }
};

template <class T> struct Patch<T, false> {
    template <class R> DEVICE void put(uint32, uint32, R &)
    {
    }

    DEVICE void get(uint32, uint32, int, uint32, T &) const
    {
    }
};

__shared__ struct {
#define X(n, T) Patch<T, is_turned<n>> o##n;
    INPUTS(X)
#undef X
} patches;

// Where the patch starts. Where rows are not aligned, it starts one run early, overlapping the
// patch before, so that each output row can shift its runs onto aligned addresses.
template <bool aligned> struct Corner {
    static constexpr uint32 overlap = aligned ? 0 : VECTOR;
    Places plane;
    Index x, y;
};

template <bool aligned>
DEVICE void fill(const Call &call, const Corner<aligned> &corner, uint32 first)
{
    constexpr uint32 at_once = RUNS_AT_ONCE<aligned>;
    Runs<aligned, ACROSS> runs[at_once];
#pragma unroll
    for (uint32 k = 0; k < at_once; k++) {
        const uint32 id = first + k * THREADS;
        const Index x = corner.x - corner.overlap + id / RUNS_Y,
                    y = corner.y + id % RUNS_Y * VECTOR;
        const Index height = Index(call.tiles.width);
        const Span span = span_of<aligned>(y, 0, height, x < Index(call.body_length) && y < height);
        const Places places = corner.plane.moved(call, ALONG, x).moved(call, ACROSS, y);
#define X(n, T)                 \
    if constexpr (is_turned<n>) \
        runs[k].o##n.load(call, places.of[n], span);
        INPUTS(X)
#undef X
    }
    keep_loads_together();
#pragma unroll
    for (uint32 k = 0; k < at_once; k++) {
        const uint32 id = first + k * THREADS;
#define X(n, T) patches.o##n.put(id / RUNS_Y, id % RUNS_Y * VECTOR, runs[k].o##n);
        INPUTS(X)
#undef X
    }
}

template <bool aligned>
DEVICE void drain(const Call &call, const Corner<aligned> &corner, uint32 first)
{
    constexpr uint32 at_once = RUNS_AT_ONCE<aligned>;
    Slot<aligned> slots[at_once];
    uint32 bands[at_once], skews[at_once], ys[at_once];
#pragma unroll
    for (uint32 k = 0; k < at_once; k++) {
        const uint32 id = first + k * THREADS;
        const uint32 x = (id % LANES_X + id / (LANES_X * PATCH_Y) * LANES_X) * VECTOR;
        ys[k] = id / LANES_X % PATCH_Y;
        const Index start = corner.x + x, length = Index(call.body_length);
        const Places row = corner.plane.moved(call, ACROSS, corner.y + ys[k]);
        const uint32 skew = skews[k] = skew_of<aligned>(call, row);
        const bool wanted = corner.y + ys[k] < Index(call.tiles.width) &&
                            (aligned ? start < length : x < PATCH_X - corner.overlap);
        bands[k] = (x + corner.overlap) / VECTOR;
        slots[k].places = row.moved(call, ALONG, start - skew);
        slots[k].span = span_of<aligned>(start, skew, length, wanted);
        slots[k].load(call);
    }
    keep_loads_together();
#pragma unroll
    for (uint32 k = 0; k < at_once; k++) {
#define X(n, T) patches.o##n.get(bands[k], skews[k], i, ys[k], values.o##n);
        slots[k].finish(call, [&](Values &values, int i) { INPUTS(X) });
#undef X
    }
}

template <bool aligned> DEVICE void map_block(const Call &call)
{
    Index index = Index(call.tiles.first_tile + blockIdx.x);
    Corner<aligned> corner;
    corner.x = split_off(call, ALONG, index) * (PATCH_X - corner.overlap);
    corner.y = (ACROSS ? split_off(call, ACROSS, index) : index) * PATCH_Y;
    corner.plane = Places{}.moved<0, ACROSS>(call, index);

#pragma unroll 1
    for (uint32 k = 0; k < UNROLL; k += RUNS_AT_ONCE<aligned>)
        fill(call, corner, k * THREADS + threadIdx.x % THREADS);
    __syncthreads();
#pragma unroll 1
    for (uint32 k = 0; k < UNROLL; k += RUNS_AT_ONCE<aligned>)
        drain(call, corner, k * THREADS + threadIdx.x % THREADS);
}
