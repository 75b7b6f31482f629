// Turns a row into unsigned keys for a radix sort; or, given those, back.
#include "kernels/routines/ranking.cuh"

extern "C" __global__ __launch_bounds__(RANKING_RECODE_THREADS) void kiln_ranking_recode(
    const __grid_constant__ ranking_step step)
{
    using Keys = Packet<Bits, VECTOR>;
    constexpr uint32 STRIDE = RANKING_RECODE_THREADS * VECTOR;
    const Bits *from = global_array<Bits>(step.from ? step.from : step.x);
    Bits *to = global_array<Bits>(step.from ? step.values : step.to);
    uint32 first = blockIdx.x * STRIDE * RANKING_RECODE_PACKETS + threadIdx.x * VECTOR;

    Keys packets[RANKING_RECODE_PACKETS];
#pragma unroll
    for (uint32 p = 0, at = first; p < RANKING_RECODE_PACKETS; p++, at += STRIDE)
        if (at < step.width)
            packets[p] = at + VECTOR <= step.width ? Keys::load(from + at)
                                                   : Keys::load_first(from + at, step.width - at);
#pragma unroll
    for (uint32 p = 0, at = first; p < RANKING_RECODE_PACKETS && at < step.width;
         p++, at += STRIDE) {
#pragma unroll
        for (Bits &bits : packets[p].items)
            bits = step.from ? from_key(bits) : to_key(bits);
        if (at + VECTOR <= step.width)
            packets[p].store(to + at);
        else
            packets[p].store_first(to + at, step.width - at);
    }
}
