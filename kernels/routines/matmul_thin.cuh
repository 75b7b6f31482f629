// A product that is small, or has few rows or few columns, on the tensor cores for float64. Little
// could be shared, so each warp loads its fragments straight from memory, and works alone.
//
// The source defines what matmul_shares.cuh needs, A_IS_DEEP and B_IS_DEEP, and the ROWS and
// COLUMNS of a warp's results. With IN_CHUNKS, k is a multiple of 16 bytes.
#pragma once
#include "kernels/routines/matmul_shares.cuh"

using Real = decltype(widen(Element{}));

constexpr uint32 STEP = 8; // along k, for one instruction
constexpr uint32 LINE_BYTES = (ROWS + COLUMNS) * sizeof(Real);
constexpr uint32 STEPS = LINE_BYTES > 384 ? 1 : LINE_BYTES > 192 ? 2 : 4; // loaded at once

// A product does not care how its steps are numbered, so a lane takes runs of neighbours.
constexpr uint32 RUN = IN_CHUNKS ? 16 / sizeof(Real) : 1;

// Leaves zeros if they do not exist.
template <uint32 COUNT> DEVICE void load_reals(Real *to, const Element *from, bool exist)
{
    using Some = Packet<Element, COUNT>;
    const Some some = exist ? Some{__ldg((const decltype(Some::bits) *)from)} : Some{};
#pragma unroll
    for (uint32 i = 0; i < COUNT; i++)
        to[i] = widen(some.items[i]);
}

// A lane's part of some rows of a, or columns of b. Those past the matrix's end repeat its last.
template <uint32 SIDE, bool DEEP> struct Lines {
    const Element *next[SIDE / 8];
    uint64 pitch;
    Real items[SIDE / 8][2 * STEPS];

    DEVICE Lines(const Element *matrix, uint32 first, uint32 count, uint32 depth, uint32 step)
        : pitch(DEEP ? 1 : count)
    {
#pragma unroll
        for (uint32 i = 0; i < SIDE / 8; i++) {
            const uint64 line = min(first + i * 8 + threadIdx.x % 32 / 4, count - 1);
            next[i] = matrix + line * (DEEP ? depth : 1) + (step + threadIdx.x % 4 * RUN) * pitch;
        }
    }

    // `left` steps exist, and the rest are zeros.
    DEVICE void load(int32 left)
    {
        constexpr uint32 AT_ONCE = DEEP ? RUN : 1;
        left -= threadIdx.x % 4 * RUN;
#pragma unroll
        for (uint32 i = 0; i < SIDE / 8; i++) {
#pragma unroll
            for (int32 k = 0; k < 2 * STEPS; k += AT_ONCE) {
                const int32 run = k / RUN * 4 * RUN;
                load_reals<AT_ONCE>(items[i] + k, next[i] + (run + k % RUN) * pitch, run < left);
            }
            next[i] += STEPS * STEP * pitch;
        }
    }
};

// Two neighbouring sums, of which the second may be past the row's end.
DEVICE void store_pair(const product_sums &sums, uint32 share, uint64 index, uint32 column,
                       const float64 *pair, const Element (&biases)[2])
{
    if (!IN_SHARES && sums.columns % 2 == 0) {
        Packet<Element, 2> both;
#pragma unroll
        for (uint32 i = 0; i < 2; i++)
            both.items[i] = result_of(pair[i], biases[i]);
        both.store((Element *)sums.results + index);
        return;
    }
    store_sum(sums, share, index, pair[0], biases[0]);
    if (column + 1 < sums.columns)
        store_sum(sums, share, index + 1, pair[1], biases[1]);
}

extern "C" __global__ void __launch_bounds__(THIN_THREADS, THIN_RESIDENT)
    matmul_thin(const __grid_constant__ thin_call call)
{
    uint32 job = call.first_job + blockIdx.x * (THIN_THREADS / 32) + threadIdx.x / 32;
    if (job >= call.end_job)
        return;
    const uint32 first_column = job % call.across * COLUMNS;
    const uint32 first_row = (job /= call.across) % call.down * ROWS;
    const uint32 share = (job /= call.down) % call.sums.shares, matrix = job / call.sums.shares;
    const uint32 first = share * call.sums.share_depth;
    Lines<ROWS, A_IS_DEEP> a((const Element *)call.a + matrix * call.a_stride, first_row, call.m,
                             call.k, first);
    Lines<COLUMNS, B_IS_DEEP> b((const Element *)call.b + matrix * call.b_stride, first_column,
                                call.n, call.k, first);

    float64 sums[ROWS / 16][COLUMNS / 8][4] = {};
#pragma unroll 1
    for (int32 left = min(call.sums.share_depth, call.k - first); left > 0; left -= STEPS * STEP) {
        a.load(left);
        b.load(left);
#pragma unroll
        for (int32 k = 0; k < STEPS; k++)
#pragma unroll
            for (uint32 i = 0; i < ROWS / 16; i++)
#pragma unroll
                for (uint32 j = 0; j < COLUMNS / 8; j++)
                    multiply_in_float64(sums[i][j], a.items[2 * i] + 2 * k,
                                        a.items[2 * i + 1] + 2 * k, b.items[j] + 2 * k);
    }

    if constexpr (IN_SHARES)
        admit_next_kernel();
    const uint32 own_column = first_column + threadIdx.x % 4 * 2;
    Element biases[COLUMNS / 8][2];
#pragma unroll
    for (uint32 j = 0; j < COLUMNS / 4; j++)
        biases[j / 2][j % 2] = bias_of(call.sums, own_column + j / 2 * 8 + j % 2);
#pragma unroll
    for (uint32 i = 0; i < ROWS / 8; i++) {
        const uint32 row = first_row + i * 8 + threadIdx.x % 32 / 4;
        const uint64 start = (uint64(matrix) * call.m + row) * call.n;
#pragma unroll
        for (uint32 j = 0; j < COLUMNS / 8; j++) {
            const uint32 column = own_column + j * 8;
            if (row < call.m && column < call.n)
                store_pair(call.sums, share, start + column, column, sums[i / 2][j] + i % 2 * 2,
                           biases[j]);
        }
    }
}
