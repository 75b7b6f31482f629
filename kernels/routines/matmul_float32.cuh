// A product of float32 matrices on the tensor cores for float64, which on an H100 keep closer to
// their peak than the float32 units can. Each term is exact, and each sum is rounded to float32
// once.
//
// The source defines A_IS_DEEP and B_IS_DEEP: whether k runs along that operand's rows in memory.
// With IN_CHUNKS, those rows and the result's are whole 16-byte chunks. It also defines BIASED and
// RECTIFIED. A warp computes 32 by 32 results.
//
// A product does not care how its rows, columns and steps along k are numbered. So lane 4g + t has
// rows and columns 4g to 4g + 3 of the operands, at steps 4t to 4t + 3, and reads whole chunks.
#pragma once
#include "kernels/routines/mma.cuh"
#include "kernels/routines/products.cuh"

constexpr uint32 SIDE = WIDE_SIDE, THREADS = WIDE_THREADS, STAGES = WIDE_STAGES, DEPTH = 16;

// As copy_async(), for one float32.
DEVICE void copy_word(uint32 to, const float32 *from, bool exists)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
                 "r"(exists ? 4 : 0)
                 : "memory");
}

// DEPTH steps of SIDE rows or columns in shared memory, in an order that avoids bank conflicts.
template <bool DEEP> struct Panel {
    using Four = Packet<float32, 4>;
    static constexpr uint32 LINES = DEEP ? SIDE : DEPTH, CHUNKS = (DEEP ? DEPTH : SIDE) / 4;
    Four chunks[LINES][CHUNKS + (DEEP ? 0 : 2)];

    // What lies past `sides` or `steps` becomes zeros.
    DEVICE void fetch(const float32 *corner, uint64 pitch, int32 sides, int32 steps)
    {
#pragma unroll
        for (uint32 first = 0; first < LINES; first += THREADS / CHUNKS) {
            const uint32 place = first + threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
            const int32 line =
                DEEP ? place / 32 * 32 + place % 8 * 4 + place % 32 / 8 : place % 4 * 4 + place / 4;
            const int32 length = line < (DEEP ? sides : steps) ? (DEEP ? steps : sides) : 0;
            const uint32 to = shared_address(chunks[place]);
            const float32 *from = corner + line * pitch;
            if constexpr (IN_CHUNKS)
                copy_async(to + chunk * 16, from + chunk * 4, int32(chunk * 4) < length ? 16 : 0);
#pragma unroll
            for (int32 i = 0; !IN_CHUNKS && i < 4 * CHUNKS; i += CHUNKS)
                copy_word(to + (chunk + i) * 4, from + chunk + i, int32(chunk) + i < length);
        }
    }

    // By row or column, and then by step.
    DEVICE void read(float32 (&to)[4][4], uint32 span) const
    {
        const uint32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
        for (uint32 i = 0; i < 4; i++) {
            const Four four = {
                (DEEP ? chunks[span * 32 + i * 8 + g][t] : chunks[i * 4 + t][span * 8 + g]).bits};
#pragma unroll
            for (uint32 j = 0; j < 4; j++)
                (DEEP ? to[i][j] : to[j][i]) = four.items[j];
        }
    }
};

struct Stage {
    Panel<A_IS_DEEP> a;
    Panel<B_IS_DEEP> b;
};
static_assert(sizeof(Stage) <= WIDE_STAGE_BYTES);

using Factors = Corner<float32, SIDE, A_IS_DEEP, B_IS_DEEP>;

// Commits one group of copies even past the end, since waits count groups.
DEVICE void fetch(Stage &stage, const Factors &corner, const blocks_call &call, uint32 step)
{
    if (step < call.k) {
        const int32 left = call.k - step;
        stage.a.fetch(corner.a + uint64(step) * (A_IS_DEEP ? 1 : call.m),
                      A_IS_DEEP ? call.k : call.m, corner.rows, left);
        stage.b.fetch(corner.b + uint64(step) * (B_IS_DEEP ? 1 : call.n),
                      B_IS_DEEP ? call.k : call.n, corner.columns, left);
    }
    commit_copies();
}

extern "C" __global__ void __launch_bounds__(THREADS, WIDE_RESIDENT)
    matmul_float32(const __grid_constant__ blocks_call call)
{
    extern __shared__ Stage stages[];
    const Factors corner(call);
    const uint32 row_span = threadIdx.x / 64, column_span = threadIdx.x / 32 % 2;
#pragma unroll
    for (uint32 i = 0; i < STAGES - 1; i++)
        fetch(stages[i], corner, call, i * DEPTH);

    float64 sums[2][4][4] = {}; // by pair of rows, by column, and as the instruction has them
    for (uint32 now = 0; now * DEPTH < call.k; now++) {
        await_copies<STAGES - 2>();
        __syncthreads();
        fetch(stages[(now + STAGES - 1) % STAGES], corner, call, (now + STAGES - 1) * DEPTH);
        float32 a[4][4], b[4][4];
        stages[now % STAGES].a.read(a, row_span);
        stages[now % STAGES].b.read(b, column_span);
#pragma unroll
        for (uint32 step = 0; step < 4; step += 2)
#pragma unroll
            for (uint32 i = 0; i < 8; i++)
                multiply_in_float64(sums[i / 4][i % 4], a[i / 4 * 2] + step,
                                    a[i / 4 * 2 + 1] + step, b[i % 4] + step);
    }

#pragma unroll
    for (uint32 i = 0; i < 8; i++) {
        const int32 row = row_span * 32 + threadIdx.x % 32 / 4 * 4 + i / 2;
        const int32 column = column_span * 32 + threadIdx.x % 4 * 8 + i % 2 * 4;
        Packet<float32, 4> four;
#pragma unroll
        for (uint32 j = 0; j < 4; j++)
            four.items[j] = float32(sums[i / 4][j][i % 4]);
#pragma unroll
        for (int32 j = 0; BIASED && j < 4; j++)
            if (column + j < corner.columns)
                four.items[j] = with_bias<RECTIFIED>(four.items[j], corner.bias[column + j]);
        float32 *to = corner.c + uint64(row) * call.n + column;
        if (row < corner.rows && !IN_CHUNKS)
            four.store_first(to, corner.columns - column);
        else if (row < corner.rows && column < corner.columns)
            four.store(to);
    }
}
