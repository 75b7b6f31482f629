// For a product that is summed in float64. With IN_SHARES, each of its sums is cut into shares,
// which a second kernel merges in a fixed order. The source also defines Element, BIASED and
// RECTIFIED.
#pragma once
#include "kernels/common/dependence.cuh"
#include "kernels/routines/products.cuh"

// Take it before any store, which the load could not pass.
DEVICE Element bias_of(const product_sums &sums, uint32 column)
{
    return BIASED ? ((const Element *)sums.bias)[min(column, sums.columns - 1)] : Element{};
}

DEVICE Element result_of(float64 sum, Element bias)
{
    return BIASED ? with_bias<RECTIFIED>(narrow<Element>(sum), bias) : narrow<Element>(sum);
}

DEVICE void store_sum(const product_sums &sums, uint32 share, uint64 index, float64 sum,
                      Element bias)
{
    if constexpr (IN_SHARES)
        ((float64 *)sums.partials)[share * sums.count + index] = sum;
    else
        ((Element *)sums.results)[index] = result_of(sum, bias);
}

// `merge_lanes` threads take the shares of one result in turn.
extern "C" __global__ void __launch_bounds__(SHARES_MERGE_THREADS)
    matmul_merge(const __grid_constant__ product_sums sums)
{
    __shared__ float64 totals[SHARES_MERGE_THREADS];
    const uint32 lanes = sums.merge_lanes, width = SHARES_MERGE_THREADS / lanes;
    const uint64 index = uint64(blockIdx.x) * width + threadIdx.x % width;
    const uint32 shares = index < sums.count ? sums.shares : 0;
    const Element bias = bias_of(sums, index % sums.columns);
    await_last_kernel();
    float64 sum = 0;
#pragma unroll 8
    for (uint32 share = threadIdx.x / width; share < shares; share += lanes)
        sum += ((const float64 *)sums.partials)[share * sums.count + index];
    for (uint32 half = SHARES_MERGE_THREADS / 2; half >= width; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half)
            totals[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x < half)
            sum += totals[threadIdx.x + half];
    }
    if (shares && threadIdx.x < width)
        ((Element *)sums.results)[index] = result_of(sum, bias);
}
