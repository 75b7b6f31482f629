// A product that is small, or has few rows or few columns, on the tensor cores for float64. Little
// could be shared, so each warp loads its fragments straight from memory, and works alone.
//
// The source defines Element, A_IS_DEEP, B_IS_DEEP, BIASED and RECTIFIED; the ROWS and COLUMNS of a
// warp's results; and IN_SHARES, if several warps each take a part of the same sums.
#pragma once
#include "kernels/common/shuffles.cuh"
#include "kernels/routines/products.cuh"

constexpr uint32 STEP = 8; // along k, for one instruction
constexpr uint32 LINE_BYTES = (ROWS + COLUMNS) * sizeof(Element);
constexpr uint32 STEPS = LINE_BYTES > 384 ? 1 : LINE_BYTES > 192 ? 2 : 4; // loaded at once

// A lane's part of some rows of a, or columns of b. Those past the matrix's end repeat its last.
template <uint32 SIDE, bool DEEP> struct Lines {
    const Element *next[SIDE / 8];
    uint64 pitch;
    Element items[STEPS][SIDE / 8][2];

    DEVICE Lines(const Element *matrix, uint32 first, uint32 count, uint32 depth, uint32 step)
        : pitch(DEEP ? 1 : count)
    {
#pragma unroll
        for (uint32 i = 0; i < SIDE / 8; i++) {
            const uint64 line = min(first + i * 8 + threadIdx.x % 32 / 4, count - 1);
            next[i] = matrix + line * (DEEP ? depth : 1) + (step + threadIdx.x % 4) * pitch;
        }
    }

    // `left` steps exist, and the rest are zeros.
    DEVICE void load(int32 left)
    {
        left -= threadIdx.x % 4;
#pragma unroll
        for (uint32 i = 0; i < SIDE / 8; i++) {
#pragma unroll
            for (int32 k = 0; k < 2 * STEPS; k++)
                items[k / 2][i][k % 2] = 4 * k < left ? __ldg(next[i] + 4 * k * pitch) : 0;
            next[i] += STEPS * STEP * pitch;
        }
    }
};

DEVICE void store_result(const thin_call &call, uint64 index, uint32 column, float64 sum)
{
    Element result = Element(sum);
    if constexpr (BIASED)
        result = with_bias<RECTIFIED>(result, ((const Element *)call.bias)[column]);
    ((Element *)call.c)[index] = result;
}

extern "C" __global__ void __launch_bounds__(THIN_THREADS, THIN_RESIDENT)
    matmul_thin(const __grid_constant__ thin_call call)
{
    uint32 job = call.first_job + blockIdx.x * (THIN_THREADS / 32) + threadIdx.x / 32;
    if (job >= call.end_job)
        return;
    const uint32 first_column = job % call.across * COLUMNS;
    const uint32 first_row = (job /= call.across) % call.down * ROWS;
    const uint32 share = (job /= call.down) % call.shares, matrix = job / call.shares;
    const uint32 first = share * call.share_depth;
    Lines<ROWS, A_IS_DEEP> a((const Element *)call.a + matrix * call.a_stride, first_row, call.m,
                             call.k, first);
    Lines<COLUMNS, B_IS_DEEP> b((const Element *)call.b + matrix * call.b_stride, first_column,
                                call.n, call.k, first);

    float64 sums[ROWS / 16][COLUMNS / 8][4] = {};
#pragma unroll 1
    for (int32 left = min(call.share_depth, call.k - first); left > 0; left -= STEPS * STEP) {
        a.load(left);
        b.load(left);
#pragma unroll
        for (int32 k = 0; k < STEPS; k++)
#pragma unroll
            for (uint32 i = 0; i < ROWS / 16; i++)
#pragma unroll
                for (uint32 j = 0; j < COLUMNS / 8; j++)
                    multiply_in_float64(sums[i][j], a.items[k][2 * i], a.items[k][2 * i + 1],
                                        b.items[k][j]);
    }

#pragma unroll
    for (uint32 i = 0; i < ROWS / 8; i++) {
        const uint32 row = first_row + i * 8 + threadIdx.x % 32 / 4;
        const uint64 start = (uint64(matrix) * call.m + row) * call.n;
#pragma unroll
        for (uint32 j = 0; j < COLUMNS / 4; j++) {
            const uint32 column = first_column + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2;
            const float64 sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
            if (row >= call.m || column >= call.n)
                continue;
            if constexpr (IN_SHARES)
                ((float64 *)call.partials)[(start + column) * call.shares + share] = sum;
            else
                store_result(call, start + column, column, sum);
        }
    }
}

// `merge_lanes` neighbouring threads take the shares of one result in turn.
extern "C" __global__ void __launch_bounds__(THIN_THREADS)
    matmul_thin_merge(const __grid_constant__ thin_call call)
{
    const uint32 lanes = call.merge_lanes, lane = threadIdx.x % lanes;
    const uint64 index = (uint64(blockIdx.x) * THIN_THREADS + threadIdx.x) >> __ffs(lanes) - 1;
    const uint32 shares = index < call.results ? call.shares : 0;
    float64 sum = 0;
#pragma unroll 16
    for (uint32 share = lane; share < shares; share += lanes)
        sum += ((const float64 *)call.partials)[index * shares + share];
    for (uint32 distance = 1; distance < lanes; distance *= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    if (shares && lane == 0)
        store_result(call, index, index % call.n, sum);
}
