// A transform of operands with any strides. The runs are numbered in C order. In the call's table,
// the size of their dimension is counted in runs, `body_length` is that dimension's length in
// elements, and `width` is the number of runs in all.
#include "kernels/fused/runs_map.cuh"

template <bool aligned> DEVICE void map_block(const Call &call)
{
    constexpr uint32 at_once = RUNS_AT_ONCE<aligned>;
    const Index first =
        Index(call.tiles.first_tile + blockIdx.x) * (THREADS * at_once) + threadIdx.x;
    Slot<aligned> slots[at_once];

#pragma unroll
    for (uint32 k = 0; k < at_once; k++) {
        Index index = first + k * THREADS;
        const bool wanted = index < Index(call.tiles.width);
        const Index start = (ALONG ? split_off(call, ALONG, index) : index) * VECTOR;
        const Places row = Places{}.moved<0, ALONG>(call, index);
        const uint32 skew = skew_of<aligned>(call, row);
        slots[k].places = row.moved(call, ALONG, start - skew);
        slots[k].span = span_of<aligned>(start, skew, Index(call.body_length), wanted);
        slots[k].load(call);
    }
    keep_loads_together();
#ifdef GATHERS // every gather is on its way before a store waits for one
#pragma unroll
    for (uint32 k = 0; k < at_once; k++)
        if (slots[k].span.any)
            slots[k].compute(call, [](Values &, int) {});
#pragma unroll
    for (uint32 k = 0; k < at_once; k++)
        if (slots[k].span.any)
            slots[k].store(call);
#else
#pragma unroll
    for (uint32 k = 0; k < at_once; k++)
        slots[k].finish(call, [](Values &, int) {});
#endif
}
