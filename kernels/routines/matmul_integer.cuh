// A product of integers, which wrap, so that their signs do not matter. The source defines the
// unsigned Element, and IS_LOGICAL for bools. A thread computes 8 rows by 4 columns.
#pragma once
#include "kernels/routines/products.cuh"

using Word = Wrapping<Element>;
using Factors = Corner<Element, INTEGER_SIDE, true, false>;

constexpr uint32 SIDE = INTEGER_SIDE, THREADS = INTEGER_THREADS, ROWS = 8, COLUMNS = 4;
constexpr uint32 PACKED = sizeof(Element) == 1 ? 4 : 1; // steps along k in a word
constexpr uint32 DEPTH = 16, OWN = SIDE * DEPTH / THREADS, GRAIN = 16 / sizeof(Word);

// `left` steps exist, and the rest are zeros.
DEVICE Word load_word(const Element *first, uint64 pitch, int32 left)
{
    Word word = 0;
#pragma unroll
    for (int32 i = 0; i < PACKED; i++) {
        const Element element = i < left ? first[i * pitch] : 0;
        word |= Word(IS_LOGICAL ? element != 0 : element) << 8 * i;
    }
    return word;
}

// A thread's share of the next DEPTH words of each row and column.
struct Fetched {
    Word a[OWN], b[OWN];

    DEVICE void load(const Factors &corner, const blocks_call &call, uint32 first, uint32 end)
    {
        const uint32 a_step = first + threadIdx.x % DEPTH * PACKED;
        const uint32 b_step = first + threadIdx.x / SIDE * OWN * PACKED;
        const int32 row = threadIdx.x / DEPTH, column = threadIdx.x % SIDE;
        const Element *from_a = corner.a + uint64(row) * call.k + a_step;
        const Element *from_b = corner.b + uint64(b_step) * call.n + column;
        const int32 b_left = column < corner.columns ? int32(end - b_step) : 0;
#pragma unroll
        for (int32 i = 0; i < OWN; i++) {
            const bool has_row = row + i * int32(THREADS / DEPTH) < corner.rows;
            a[i] = load_word(from_a, 1, has_row ? int32(end - a_step) : 0);
            b[i] = load_word(from_b, call.n, b_left - i * int32(PACKED));
            from_a += uint64(THREADS / DEPTH) * call.k;
            from_b += uint64(PACKED) * call.n;
        }
    }
};

struct alignas(16) Stage {
    Word a[DEPTH][SIDE + GRAIN], b[DEPTH][SIDE];

    DEVICE void store(const Fetched &fetched)
    {
#pragma unroll
        for (uint32 i = 0; i < OWN; i++) {
            a[threadIdx.x % DEPTH][threadIdx.x / DEPTH + i * (THREADS / DEPTH)] = fetched.a[i];
            b[threadIdx.x / SIDE * OWN + i][threadIdx.x % SIDE] = fetched.b[i];
        }
    }
};

DEVICE uint32 row_of(uint32 i)
{
    return threadIdx.x / 16 * ROWS + i;
}

// Neighbouring threads read neighbouring 16 bytes.
DEVICE uint32 column_of(uint32 j)
{
    return (j / GRAIN * 16 + threadIdx.x % 16) * GRAIN + j % GRAIN;
}

DEVICE void multiply(Word (&sums)[ROWS][COLUMNS], const Stage &stage)
{
#pragma unroll
    for (uint32 k = 0; k < DEPTH; k++)
#pragma unroll
        for (uint32 i = 0; i < ROWS * COLUMNS; i++) {
            const Word a = stage.a[k][row_of(i / COLUMNS)], b = stage.b[k][column_of(i % COLUMNS)];
            Word &sum = sums[i / COLUMNS][i % COLUMNS];
            sum = PACKED > 1 ? __dp4a(uint32(a), uint32(b), uint32(sum)) : sum + a * b;
        }
}

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Word) == 8 ? 3 : 4)
    matmul_integer(const __grid_constant__ blocks_call call)
{
    __shared__ Stage stages[2];
    const Factors corner(call);
    const uint32 end = min(call.k, call.first_step + INTEGER_DEPTH);
    Word sums[ROWS][COLUMNS] = {};
    Fetched fetched;
    fetched.load(corner, call, call.first_step, end);
#pragma unroll 1
    for (uint32 step = call.first_step, turn = 0; step < end; turn ^= 1) {
        stages[turn].store(fetched);
        __syncthreads();
        step += DEPTH * PACKED;
        fetched.load(corner, call, step, end);
        multiply(sums, stages[turn]);
    }

#pragma unroll
    for (uint32 i = 0; i < ROWS * COLUMNS; i++) {
        const int32 row = row_of(i / COLUMNS), column = column_of(i % COLUMNS);
        if (row >= corner.rows || column >= corner.columns)
            continue;
        Element &result =
            ((Element *)call.sums.results)[corner.result + uint64(row) * call.n + column];
        const Word sum = sums[i / COLUMNS][i % COLUMNS] + (call.first_step ? result : 0);
        result = IS_LOGICAL ? sum != 0 : Element(sum);
    }
}
