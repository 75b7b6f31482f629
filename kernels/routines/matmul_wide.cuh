// A product of float32 or float64 matrices on the tensor cores for float64, which on an H100 keep
// closer to their peak than the float32 units can. Each sum is rounded to float32 once.
//
// The source defines what matmul_shares.cuh needs, and A_IS_DEEP and B_IS_DEEP: whether k runs
// along that operand's rows in memory. With IN_CHUNKS, those rows are whole 16-byte chunks. A
// multiprocessor holds RESIDENT blocks, and a warp computes 32 by 32 results.
//
// A product does not care how its rows, columns and steps along k are numbered. So a lane has four
// rows and four columns of the operands, at four steps, that are whole chunks.
#pragma once
#include "kernels/routines/matmul_shares.cuh"
#include "kernels/routines/mma.cuh"

constexpr uint32 SIDE = WIDE_SIDE, THREADS = WIDE_THREADS, STAGES = WIDE_STAGES, DEPTH = 16;
constexpr uint32 CHUNK = 16 / sizeof(Element), PLANES = 4 / CHUNK;
using Chunk = Packet<Element, CHUNK>;

// The place in a line of LENGTH elements of number `i` of an owner's four.
template <uint32 LENGTH> DEVICE uint32 owned(uint32 owner, uint32 i)
{
    return i / CHUNK * (LENGTH / PLANES) + owner * CHUNK + i % CHUNK;
}

// As copy_async(), for one element.
DEVICE void copy_element(uint32 to, const Element *from, bool exists)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from),
                 "n"(sizeof(Element)), "r"(exists ? uint32(sizeof(Element)) : 0)
                 : "memory");
}

// DEPTH steps of SIDE rows or columns in shared memory, in an order that avoids bank conflicts.
template <bool DEEP> struct Panel {
    static constexpr uint32 LINES = DEEP ? SIDE : DEPTH, OWNERS = (DEEP ? DEPTH : SIDE) / 4;
    Chunk chunks[PLANES][LINES][OWNERS + (DEEP ? 0 : 2)];

    // What lies past `sides` or `steps` becomes zeros.
    DEVICE void fetch(const Element *corner, uint64 pitch, int32 sides, int32 steps)
    {
#pragma unroll
        for (uint32 i = 0; i < LINES * OWNERS / THREADS * PLANES; i++) {
            const uint32 place = i / PLANES * (THREADS / OWNERS) + threadIdx.x / OWNERS;
            const int32 own = threadIdx.x % OWNERS, skipped = i % PLANES * OWNERS * CHUNK;
            const int32 line = DEEP ? owned<SIDE>(place / 32 * 8 + place % 8, place % 32 / 8)
                                    : owned<DEPTH>(place % 4, place / 4);
            const int32 length = line < (DEEP ? sides : steps) ? (DEEP ? steps : sides) : 0;
            const uint32 to = shared_address(chunks[i % PLANES][place]);
            const Element *from = corner + line * pitch + skipped;
            if constexpr (IN_CHUNKS)
                copy_async(to + own * 16, from + own * CHUNK,
                           skipped + own * int32(CHUNK) < length ? 16 : 0);
#pragma unroll
            for (int32 j = 0; !IN_CHUNKS && j < CHUNK * OWNERS; j += OWNERS)
                copy_element(to + (own + j) * sizeof(Element), from + own + j,
                             skipped + own + j < length);
        }
    }

    // By row or column, and then by step.
    DEVICE void read(Element (&to)[4][4], uint32 span) const
    {
        const uint32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
        for (uint32 i = 0; i < 4; i++)
#pragma unroll
            for (uint32 p = 0; p < PLANES; p++) {
                const Chunk chunk = {(DEEP ? chunks[p][span * 32 + i * 8 + g][t]
                                           : chunks[p][i * 4 + t][span * 8 + g])
                                         .bits};
#pragma unroll
                for (uint32 j = 0; j < CHUNK; j++)
                    (DEEP ? to[i][p * CHUNK + j] : to[p * CHUNK + j][i]) = chunk.items[j];
            }
    }
};

struct Stage {
    Panel<A_IS_DEEP> a;
    Panel<B_IS_DEEP> b;
};
static_assert(sizeof(Stage) <= WIDE_STAGE_ELEMENTS * sizeof(Element));

using Factors = Corner<Element, SIDE, A_IS_DEEP, B_IS_DEEP>;

// Commits one group of copies even past the end, since waits count groups.
DEVICE void fetch(Stage &stage, const Factors &corner, const blocks_call &call, uint32 step,
                  uint32 end)
{
    if (step < end) {
        const int32 left = end - step;
        stage.a.fetch(corner.a + uint64(step) * (A_IS_DEEP ? 1 : call.m),
                      A_IS_DEEP ? call.k : call.m, corner.rows, left);
        stage.b.fetch(corner.b + uint64(step) * (B_IS_DEEP ? 1 : call.n),
                      B_IS_DEEP ? call.k : call.n, corner.columns, left);
    }
    commit_copies();
}

using Sums = float64[2][4][4]; // by pair of rows, by column, and as the instruction has them

// The sums pass through shared memory, so that a warp stores neighbours.
DEVICE void store_sums(const Sums &sums, const Factors &corner, const blocks_call &call, void *room)
{
    using Staged = choose<IN_SHARES, float64, Element>;
    auto &staged = *(Staged(*)[SIDE][SIDE + 1]) room;
    static_assert(sizeof staged <= STAGES * WIDE_STAGE_ELEMENTS * sizeof(Element));
    const uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int32 column = threadIdx.x % SIDE;
    const Element bias = bias_of(call.sums, call.n - corner.columns + column);
    __syncthreads();
#pragma unroll
    for (uint32 i = 0; i < 32; i++)
        staged[owned<SIDE>(warp / 2 * 8 + lane / 4, i / 8)]
              [owned<SIDE>(warp % 2 * 8 + lane % 4 * 2 + i / 4 % 2, i % 4)] =
                  sums[i / 16][i % 4][i / 4 % 4];
    __syncthreads();
    const int32 rows = column < corner.columns ? min(corner.rows, int32(SIDE)) : 0;
#pragma unroll 8
    for (int32 row = threadIdx.x / SIDE; row < rows; row += THREADS / SIDE)
        store_sum(call.sums, blockIdx.y, corner.result + uint64(row) * call.n + column,
                  staged[row][column], bias);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    matmul_wide(const __grid_constant__ blocks_call call)
{
    extern __shared__ Stage stages[];
    const Factors corner(call);
    const uint32 row_span = threadIdx.x / 64, column_span = threadIdx.x / 32 % 2;
    const uint32 first = IN_SHARES ? blockIdx.y * call.sums.share_depth : 0;
    const uint32 end = IN_SHARES ? min(first + call.sums.share_depth, call.k) : call.k;
#pragma unroll
    for (uint32 i = 0; i < STAGES - 1; i++)
        fetch(stages[i], corner, call, first + i * DEPTH, end);

    Sums sums = {};
    for (uint32 now = 0; first + now * DEPTH < end; now++) {
        await_copies<STAGES - 2>();
        __syncthreads();
        fetch(stages[(now + STAGES - 1) % STAGES], corner, call, first + (now + STAGES - 1) * DEPTH,
              end);
        Element a[4][4], b[4][4];
        stages[now % STAGES].a.read(a, row_span);
        stages[now % STAGES].b.read(b, column_span);
#pragma unroll
        for (uint32 step = 0; step < 4; step += 2)
#pragma unroll
            for (uint32 i = 0; i < 8; i++)
                multiply_in_float64(sums[i / 4][i % 4], a[i / 4 * 2] + step,
                                    a[i / 4 * 2 + 1] + step, b[i % 4] + step);
    }
    if constexpr (IN_SHARES)
        admit_next_kernel();
    store_sums(sums, corner, call, stages);
}
