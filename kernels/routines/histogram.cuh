// Each block counts in shared memory, and then adds its counts to the result.
#include "kernels/common/packet.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/routines/histogram_abi.h"

constexpr int VECTOR = 16 / sizeof(Element), UNROLL = sizeof(Element) < 4 ? 2 : 4;
constexpr uint32 NO_BIN = ~0u;
extern __shared__ uint32 counts[];

#if HASHED
// With too many bins for shared memory, bins are hashed to slots. The first bin to reach a slot
// owns it, and others that hash there are counted in global memory. A bin so common that its global
// atomics would contend is very likely to get there first.
constexpr uint32 SLOTS = 1 << HISTOGRAM_SLOT_BITS;

DEVICE void clear_counts(const histogram_call &)
{
    for (uint32 i = threadIdx.x; i < 2 * SLOTS; i += HISTOGRAM_THREADS)
        counts[i] = i < SLOTS ? 0 : NO_BIN;
}

DEVICE void count(const histogram_call &call, uint32 bin)
{
    uint32 slot = bin * 0x9e3779b1 >> (32 - HISTOGRAM_SLOT_BITS);
    uint32 owner = *static_cast<volatile uint32 *>(&counts[SLOTS + slot]);
    if (owner == NO_BIN)
        owner = atomicCAS(&counts[SLOTS + slot], NO_BIN, bin);
    if (owner == NO_BIN || owner == bin)
        atomicAdd(&counts[slot], 1);
    else
        atomicAdd(global_array<uint64>(call.y) + bin, 1);
}

DEVICE void add_counts(const histogram_call &call)
{
    for (uint32 slot = threadIdx.x; slot < SLOTS; slot += HISTOGRAM_THREADS)
        if (counts[slot])
            atomicAdd(global_array<uint64>(call.y) + counts[SLOTS + slot], counts[slot]);
}
#else
DEVICE void clear_counts(const histogram_call &call)
{
    for (uint32 bin = threadIdx.x; bin < call.bins; bin += HISTOGRAM_THREADS)
        counts[bin] = 0;
}

DEVICE void count(const histogram_call &, uint32 bin)
{
    atomicAdd(&counts[bin], 1);
}

DEVICE void add_counts(const histogram_call &call)
{
    for (uint32 bin = threadIdx.x; bin < call.bins; bin += HISTOGRAM_THREADS)
        if (counts[bin])
            atomicAdd(global_array<uint64>(call.y) + bin, counts[bin]);
}
#endif

#if HAS_EDGES
struct Binner {
    using Real = choose<is_float<Edge>, Edge, float64>;
    const Edge *edges;
    Edge first, last;
    Real origin, scale;
    int128 ends[2]; // with HAS_ENDS
    uint32 bins;
    float32 doubt = 1; // no edge's estimate is further than this from its number

    DEVICE Binner(const histogram_call &call)
        : edges(global_array<Edge>(call.edges)), bins(call.bins)
    {
        first = edges[0];
        last = edges[bins];
        origin = Real(first);
        scale = bins / (Real(last) - origin);
        for (int i = 0; HAS_ENDS && i < 2; i++)
            ends[i] = global_array<int128>(call.ends)[i];
        if (call.first_checked < call.end_checked)
            check_edges(call);
        if (!HASHED && call.equal_widths)
            measure_doubt();
    }

    DEVICE void check_edges(const histogram_call &call) const
    {
        bool is_sound = true;
        for (uint32 i = call.first_checked + blockIdx.x * HISTOGRAM_THREADS + threadIdx.x;
             i < call.end_checked; i += gridDim.x * HISTOGRAM_THREADS)
            is_sound &= call.equal_widths ? edges[i] < edges[i + 1] : edges[i] <= edges[i + 1];
        if (call.equal_widths && !(first <= last && isfinite(origin) && isfinite(Real(last)))) {
            if (threadIdx.x == 0)
                refuse(call.verdict, call.first_verdict + 1);
        } else if (!is_sound) {
            refuse(call.verdict, call.first_verdict);
        }
    }

    // Roughly x's bin, with a fraction. It is monotonic, so `doubt` at the edges bounds its error.
    DEVICE float32 estimate(Real x) const
    {
        return float32((x - origin) * scale);
    }

    DEVICE void measure_doubt()
    {
        __shared__ uint32 worst; // as bits, which order as the magnitudes do, with NaN above all
        if (threadIdx.x == 0)
            worst = 0;
        __syncthreads();
        uint32 own = 0;
        for (uint32 i = threadIdx.x; i <= bins; i += HISTOGRAM_THREADS)
            own = max(own, __float_as_uint(estimate(Real(edges[i])) - i) & 0x7fffffff);
        atomicMax(&worst, own);
        __syncthreads();
        doubt = __uint_as_float(worst) + 0x1p-22f;
    }

    static __device__ __noinline__ uint32 search(const Edge *edges, uint32 bins, Edge x)
    {
        uint32 low = 0;
        for (uint32 high = bins; high - low > 1;) {
            uint32 middle = (low + high) / 2;
            (edges[middle] <= x ? low : high) = middle;
        }
        return low;
    }

    // The edges are read only where the estimate is within `doubt` of a whole number.
    DEVICE uint32 bin_of(Element element) const
    {
        Edge x = Edge(widen(element));
        if (!(x >= first && x <= last))
            return NO_BIN;
        if constexpr (HAS_ENDS) {
            if (widen(element) < ends[0] || widen(element) > ends[1])
                return NO_BIN;
        }
        float32 place = estimate(Real(widen(element)));
        uint32 bin = min(__float2uint_rz(place), bins - 1);
        place -= bin;
        if ((place > doubt && place < 1 - doubt) || (edges[bin] <= x && x < edges[bin + 1]))
            return bin;
        return search(edges, bins, x);
    }

    DEVICE void finish(const histogram_call &) const
    {
    }
};
#else
struct Binner {
    uint32 bins;
    bool strayed = false;

    DEVICE Binner(const histogram_call &call) : bins(call.bins)
    {
    }

    DEVICE uint32 bin_of(Element element)
    {
        auto bin = Wrapping<Element>(widen(element));
        strayed |= bin >= bins;
        return bin < bins ? uint32(bin) : NO_BIN;
    }

    DEVICE void finish(const histogram_call &call) const
    {
        if (__syncthreads_or(strayed) && threadIdx.x == 0)
            refuse(call.verdict, call.first_verdict);
    }
};
#endif

extern "C" __global__ __launch_bounds__(HISTOGRAM_THREADS) void kiln_histogram(
    const __grid_constant__ histogram_call call)
{
    Binner binner(call);
    clear_counts(call);
    __syncthreads();
    auto take = [&](Element element) {
        if (uint32 bin = binner.bin_of(element); bin != NO_BIN)
            count(call, bin);
    };

    const Element *x = global_array<Element>(call.x);
    uint64 body = call.size / VECTOR * VECTOR;
    uint64 stride = uint64(gridDim.x) * HISTOGRAM_THREADS * VECTOR;
    for (uint64 at = (uint64(blockIdx.x) * HISTOGRAM_THREADS + threadIdx.x) * VECTOR; at < body;
         at += UNROLL * stride) {
        Packet<Element, VECTOR> loaded[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (at + u * stride < body)
                loaded[u] = loaded->load(x + at + u * stride);
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (at + u * stride < body) {
#pragma unroll
                for (Element element : loaded[u].items)
                    take(element);
            }
    }
    if (blockIdx.x == 0 && body + threadIdx.x < call.size)
        take(x[body + threadIdx.x]);

    __syncthreads();
    add_counts(call);
    binner.finish(call);
}
