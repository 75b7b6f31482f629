// Linear attention's kernels. The source has included linear_mma.cuh or linear_wgmma.cuh.
#pragma once
#include "kernels/routines/linear_stage.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) kiln_linear_product(linear_call call)
{
    struct Memory {
        Share::Memory share;
        Stage stages[STAGES];
    };
    static_assert(sizeof(Memory) <= SHARED_BYTES);
    extern __shared__ __align__(128) uint4 shared[];
    Memory &memory = *reinterpret_cast<Memory *>(shared);

    const Patch patch(call);
#pragma unroll 1
    for (uint32 i = 0; i < STAGES - 1; i++) {
        if (i * DEPTH < patch.depth)
            patch.fill(memory.stages[i], i * DEPTH);
        commit_copies();
    }
    Share share;
    __builtin_assume(patch.depth > 0);
    uint32 ready = 0, spare = STAGES - 1;
#pragma unroll 1
    for (uint32 k = 0; k < patch.depth; k += DEPTH) {
        await_copies<STAGES - 2>();
        __syncthreads();
        if (k + (STAGES - 1) * DEPTH < patch.depth)
            patch.fill(memory.stages[spare], k + (STAGES - 1) * DEPTH);
        commit_copies();
        share.add(memory.stages[ready], patch.depth - k, memory.share);
        spare = ready;
        ready = ready + 1 < STAGES ? ready + 1 : 0;
    }
    share.finish(patch, memory.share);
}

// Adds the splits up in a fixed order: each warp takes every few, and the first adds the warps'.
extern "C" __global__ void __launch_bounds__(MERGE_THREADS) kiln_linear_merge(merge_call call)
{
    constexpr uint32 WARPS = MERGE_THREADS / MERGE_VECTORS;
    __shared__ float4 parts[WARPS][MERGE_VECTORS];
    const uint32 warp = threadIdx.x / MERGE_VECTORS, lane = threadIdx.x % MERGE_VECTORS;
    const uint64 index = uint64(blockIdx.x) * MERGE_VECTORS + lane;
    const bool inside = index < call.matrices * call.vectors;
    const float4 *first = reinterpret_cast<const float4 *>(call.partials) + index +
                          index / call.vectors * (call.splits - 1) * call.vectors;
    float4 sum = {};
    const auto add = [&](float4 x) { sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w}; };
    for (uint32 split = warp; inside && split < call.splits; split += 8 * WARPS) {
        float4 terms[8];
#pragma unroll
        for (int i = 0; i < 8; i++)
            terms[i] = split + i * WARPS < call.splits ? first[(split + i * WARPS) * call.vectors]
                                                       : float4{};
#pragma unroll
        for (int i = 0; i < 8; i++)
            add(terms[i]);
    }
    parts[warp][lane] = sum;
    __syncthreads();
    if (warp > 0 || !inside)
        return;
    for (uint32 other = 1; other < WARPS; other++)
        add(parts[other][lane]);
    reinterpret_cast<float4 *>(call.sums)[index] = sum;
}
