// A product of float32 matrices on the tensor cores for float64, which on an H100 keep closer to
// their peak than the float32 units can. Each term is exact, and each sum is rounded to float32
// once.
//
// The source defines A_IS_DEEP and B_IS_DEEP: whether k runs along that operand's rows in memory.
// Those rows, and the result's, are whole 16-byte chunks. A warp computes 32 by 32 results.
//
// A product does not care how its rows, columns and steps along k are numbered. So lane 4g + t has
// rows and columns 4g to 4g + 3 of the operands, at steps 4t to 4t + 3, and reads whole chunks.
#pragma once
#include "kernels/routines/mma.cuh"

#include "kernels/routines/products_abi.h"

constexpr uint32 SIDE = WIDE_SIDE, THREADS = WIDE_THREADS, STAGES = WIDE_STAGES, DEPTH = 16;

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
            const bool exists =
                line < (DEEP ? sides : steps) && int32(chunk * 4) < (DEEP ? steps : sides);
            copy_async(shared_address(&chunks[place][chunk]), corner + line * pitch + chunk * 4,
                       exists ? 16 : 0);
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

// c += a b, for a lane's two steps of two rows and of one column.
DEVICE void multiply(float64 (&c)[4], const float32 *upper, const float32 *lower, const float32 *b)
{
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(float64(upper[0])), "d"(float64(lower[0])), "d"(float64(upper[1])),
          "d"(float64(lower[1])), "d"(float64(b[0])), "d"(float64(b[1])));
}

// A block's part of the job.
struct Corner {
    const float32 *a, *b;
    float32 *c;
    int32 rows, columns; // from here to the matrix's end

    // Neighbouring blocks go down a band of rows and then across it, so that they share their
    // reads.
    DEVICE Corner(const wide_call &call, uint64 block)
    {
        constexpr uint32 BAND = 16;
        const uint64 each = uint64(call.down) * call.across, matrix = block / each;
        const uint64 band = block % each / (uint64(BAND) * call.across);
        const uint32 within = uint32(block % each - band * BAND * call.across);
        const uint32 height = min(BAND, call.down - uint32(band) * BAND);
        const uint64 row = (band * BAND + within % height) * SIDE;
        const uint64 column = uint64(within / height) * SIDE;
        a = (const float32 *)call.a + matrix * call.a_stride + row * (A_IS_DEEP ? call.k : 1);
        b = (const float32 *)call.b + matrix * call.b_stride + column * (B_IS_DEEP ? call.k : 1);
        c = (float32 *)call.c + (matrix * call.m + row) * call.n + column;
        rows = call.m - row;
        columns = call.n - column;
    }

    // Commits one group of copies even past the end, since waits count groups.
    DEVICE void fetch(Stage &stage, const wide_call &call, uint32 step) const
    {
        if (step < call.k) {
            const int32 left = call.k - step;
            stage.a.fetch(a + uint64(step) * (A_IS_DEEP ? 1 : call.m), A_IS_DEEP ? call.k : call.m,
                          rows, left);
            stage.b.fetch(b + uint64(step) * (B_IS_DEEP ? 1 : call.n), B_IS_DEEP ? call.k : call.n,
                          columns, left);
        }
        commit_copies();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, WIDE_RESIDENT)
    matmul_float32(const __grid_constant__ wide_call call)
{
    extern __shared__ Stage stages[];
    const Corner corner(call, call.first_block + blockIdx.x);
    const uint32 row_span = threadIdx.x / 64, column_span = threadIdx.x / 32 % 2;
#pragma unroll
    for (uint32 i = 0; i < STAGES - 1; i++)
        corner.fetch(stages[i], call, i * DEPTH);

    float64 sums[2][4][4] = {}; // by pair of rows, by column, and as the instruction has them
    for (uint32 now = 0; now * DEPTH < call.k; now++) {
        await_copies<STAGES - 2>();
        __syncthreads();
        corner.fetch(stages[(now + STAGES - 1) % STAGES], call, (now + STAGES - 1) * DEPTH);
        float32 a[4][4], b[4][4];
        stages[now % STAGES].a.read(a, row_span);
        stages[now % STAGES].b.read(b, column_span);
#pragma unroll
        for (uint32 step = 0; step < 4; step += 2)
#pragma unroll
            for (uint32 i = 0; i < 8; i++)
                multiply(sums[i / 4][i % 4], a[i / 4 * 2] + step, a[i / 4 * 2 + 1] + step,
                         b[i % 4] + step);
    }

#pragma unroll
    for (uint32 i = 0; i < 8; i++) {
        const int32 row = row_span * 32 + threadIdx.x % 32 / 4 * 4 + i / 2;
        const int32 column = column_span * 32 + threadIdx.x % 4 * 8 + i % 2 * 4;
        Packet<float32, 4> four;
#pragma unroll
        for (uint32 j = 0; j < 4; j++)
            four.items[j] = float32(sums[i / 4][j][i % 4]);
        if (row < corner.rows && column < corner.columns)
            four.store(corner.c + uint64(row) * call.n + column);
    }
}
