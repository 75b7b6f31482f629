// A product of 16-bit floats and its bias, on sm_90. cuBLASLt can add a bias only to a sum that it
// has not rounded.
//
// The source defines Element, B_IS_DEEP, RECTIFIED, and the COLUMNS of a job's results: 128 or 192.
// A block takes one job after another. One thread has the copy engine fill a ring of stages, and
// runs ahead into the next job while the eight warps that multiply store their results.
#pragma once
#include "kernels/routines/products.cuh"
#include "kernels/routines/wgmma.cuh"

constexpr uint32 ROWS = BIASED_ROWS, PANEL = BIASED_PANEL, PANELS = COLUMNS / PANEL;
constexpr uint32 WARPS = ROWS / BIASED_WARP_ROWS;
constexpr uint32 A_BYTES = ROWS * PANEL_ROW_BYTES, STAGE_BYTES = A_BYTES + PANELS * PANEL_BYTES;
constexpr uint32 OUTBOX_BYTES = BIASED_WARP_ROWS * PANEL_ROW_BYTES; // each warp has two

// Offsets in shared memory.
constexpr uint32 STAGES_AT = 2 * WARPS * OUTBOX_BYTES,
                 BARRIERS_AT = BIASED_SHARED_BYTES / 1024 * 1024;
constexpr uint32 STAGES = (BARRIERS_AT - STAGES_AT) / STAGE_BYTES;
static_assert(BARRIERS_AT + 16 * STAGES <= BIASED_SHARED_BYTES);

// A place in the ring. Each stage has two barriers, which count its bytes and its readers.
struct Turn {
    uint32 shared, stage = 0, parity = 0;

    DEVICE uint32 tile() const
    {
        return shared + STAGES_AT + stage * STAGE_BYTES;
    }

    DEVICE uint32 filled() const
    {
        return shared + BARRIERS_AT + stage * 16;
    }

    DEVICE uint32 emptied() const
    {
        return filled() + 8;
    }

    DEVICE void advance()
    {
        stage = stage + 1 == STAGES ? 0 : stage + 1;
        parity ^= stage == 0;
    }
};

DEVICE void await_barrier(uint32 barrier, uint32 parity)
{
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
                 "@!p bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// Says that this warp has read the stage.
DEVICE void release(uint32 emptied)
{
    if (threadIdx.x % 32 == 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(emptied) : "memory");
}

// What lies past the matrix's ends becomes zeros.
DEVICE void fetch(uint32 to, const matrix_map &map, uint32 row, uint32 column, uint32 barrier)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
                 "l"(&map), "r"(column), "r"(row), "r"(barrier)
                 : "memory");
}

// The first of the job's results.
DEVICE BlockPlace corner_of(const biased_call &call, uint32 job)
{
    BlockPlace corner(job, call.down, call.across);
    corner.row *= ROWS;
    corner.column *= COLUMNS;
    return corner;
}

DEVICE void fetch_job(const biased_call &call, BlockPlace corner, Turn &turn)
{
    for (uint32 k = 0; k < call.k; k += PANEL, turn.advance()) {
        await_barrier(turn.emptied(), turn.parity ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(turn.filled()),
                     "r"(STAGE_BYTES)
                     : "memory");
        fetch(turn.tile(), call.a, corner.row, k, turn.filled());
#pragma unroll
        for (uint32 i = 0; i < PANELS; i++) {
            const uint32 column = corner.column + i * PANEL;
            fetch(turn.tile() + A_BYTES + i * PANEL_BYTES, call.b, B_IS_DEEP ? column : k,
                  B_IS_DEEP ? k : column, turn.filled());
        }
    }
}

using Sums = float32[COLUMNS / 8][4];

#define FOUR(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define SUMS(i)                                                                            \
    FOUR(i), FOUR(i + 1), FOUR(i + 2), FOUR(i + 3), FOUR(i + 4), FOUR(i + 5), FOUR(i + 6), \
        FOUR(i + 7)
#define FIRST_64                                                                       \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "           \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NEXT_32                                                                        \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define WGMMA_OF(type, n, sums, a_and_b, adding, transposed, ...)                         \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " adding ", 0;"                          \
                 "wgmma.mma_async.sync.aligned.m64n" n "k16.f32." type "." type " {" sums \
                 "}, " a_and_b ", p, 1, 1, 0, " transposed "; }"                          \
                 : __VA_ARGS__                                                            \
                 : "l"(a), "l"(b), "r"(adds), "n"(int(!B_IS_DEEP)))
#define WGMMA(...)                           \
    if constexpr (is_same<Element, float16>) \
        WGMMA_OF("f16", __VA_ARGS__);        \
    else                                     \
        WGMMA_OF("bf16", __VA_ARGS__)

// Starts c += a b, or c = a b.
template <uint32 N> DEVICE void start_product(float32 (&c)[N][4], uint64 a, uint64 b, uint32 adds)
{
    if constexpr (N == 16) {
        WGMMA("128", FIRST_64, "%64, %65", "%66", "%67", SUMS(0), SUMS(8));
    } else {
        WGMMA("192", FIRST_64 ", " NEXT_32, "%96, %97", "%98", "%99", SUMS(0), SUMS(8), SUMS(16));
    }
}

// Each stage is let go when the products of the next have started.
DEVICE void multiply(Sums &sums, uint32 depth, Turn &turn)
{
    constexpr uint64 NEXT_PANEL = PANEL_BYTES / 16 << 16;
    const uint32 half = from_lane(threadIdx.x / 128, 0) * PANEL_BYTES;
    uint32 before = 0;
    pin(sums);
#pragma unroll 1
    for (uint32 k = 0; k < depth; k += PANEL, turn.advance()) {
        const uint32 tile = turn.tile();
        await_barrier(turn.filled(), turn.parity);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (uint32 step = 0; step < PANEL; step += 16)
            start_product(sums, matrix_at(tile + half, step * 2),
                          matrix_at(tile, A_BYTES + step * (B_IS_DEEP ? 2 : PANEL_ROW_BYTES)) |
                              NEXT_PANEL,
                          k + step);
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::
                         : "memory");
        if (k)
            release(before);
        before = turn.emptied();
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
    release(before);
}

// Two neighbours. The sum of two 16-bit floats rounds as it would by way of float32.
DEVICE uint32 with_biases(const float32 *sums, uint32 biases)
{
    uint32 pair = pack_pair<Element>(sums[0], sums[1]);
    if constexpr (is_same<Element, float16>)
        asm("add.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(biases));
    else
        asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(biases));
    if constexpr (RECTIFIED && is_same<Element, float16>)
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
    else if constexpr (RECTIFIED)
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
    return pair;
}

// The warp's rows of one panel. Each lane has two of its biases.
DEVICE void store_panel(const float32 (*sums)[4], uint32 biases, uint32 outbox,
                        const matrix_map &map, uint32 row, uint32 column)
{
    const uint32 lane = threadIdx.x % 32;
    if (lane == 0)
        asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
    __syncwarp();
#pragma unroll
    for (uint32 i = 0; i < PANEL / 8; i += 2) {
        const uint32 left = from_lane(biases, i * 4 + lane % 4),
                     right = from_lane(biases, i * 4 + 4 + lane % 4);
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         outbox + place(lane % 16, i + lane / 16)),
                     "r"(with_biases(sums[i], left)), "r"(with_biases(sums[i] + 2, left)),
                     "r"(with_biases(sums[i + 1], right)), "r"(with_biases(sums[i + 1] + 2, right))
                     : "memory");
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
    if (lane == 0)
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                     "cp.async.bulk.commit_group;" ::"l"(&map),
                     "r"(column), "r"(row), "r"(outbox)
                     : "memory");
}

DEVICE void compute_job(const biased_call &call, BlockPlace corner, Turn &turn, uint32 &stores)
{
    const uint32 warp = threadIdx.x / 32;
    uint32 biases[PANELS];
#pragma unroll
    for (uint32 i = 0; i < PANELS; i++) {
        const uint32 column = corner.column + i * PANEL + threadIdx.x % 32 * 2;
        biases[i] = column < call.n ? ((const uint32 *)call.bias)[column / 2] : 0;
    }
    Sums sums;
    multiply(sums, call.k, turn);
#pragma unroll
    for (uint32 i = 0; i < PANELS; i++)
        store_panel(sums + i * PANEL / 8, biases[i],
                    turn.shared + (2 * warp + stores++ % 2) * OUTBOX_BYTES, call.c,
                    corner.row + warp * BIASED_WARP_ROWS, corner.column + i * PANEL);
}

extern "C" __global__ void __launch_bounds__(BIASED_THREADS, 1)
    matmul_biased(const __grid_constant__ biased_call call)
{
    extern __shared__ __align__(1024) uint8 memory[];
    Turn turn = {shared_address(memory)};
    if (threadIdx.x < STAGES) {
        const Turn own = {turn.shared, threadIdx.x};
        asm volatile(
            "mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2;"
            "fence.mbarrier_init.release.cluster;" ::"r"(own.filled()),
            "r"(own.emptied()), "r"(WARPS)
            : "memory");
    }
    __syncthreads();

    const uint32 first = call.first_job + blockIdx.x;
    if (from_lane(threadIdx.x / 32, 0) < WARPS) {
        uint32 stores = 0;
        for (uint32 job = first; job < call.end_job; job += gridDim.x)
            compute_job(call, corner_of(call, job), turn, stores);
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    } else if (threadIdx.x % 32 == 0) {
        for (uint32 job = first; job < call.end_job; job += gridDim.x)
            fetch_job(call, corner_of(call, job), turn);
    }
}
