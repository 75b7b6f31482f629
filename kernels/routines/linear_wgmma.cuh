// A thread's share of linear attention's product, by Hopper's wgmma. A warp takes 16 columns and
// all rows, so THREADS is 2 * COLUMNS.
//
// wgmma takes one factor from registers, and the other from shared memory with k last. The features
// must be rewritten anyway, so they are the second, and what is computed is the result's transpose.
#pragma once
#include "kernels/routines/linear_stage.cuh"

#define EIGHT(i)                                                                                \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
        "+f"(d[i + 6]), "+f"(d[i + 7])

// Starts d = a b, or d += a b, for 64 by 8 and 8 by 64. `b` counts 16-byte units of shared memory.
DEVICE void start_product(float32 (&d)[32], const uint32 (&a)[4], uint32 b, bool adds)
{
    // The descriptor also has two strides in such units: ROWS along k, and 8 to the next 8 rows.
    const uint64 descriptor = uint64(8) << 32 | (b + (ROWS << 16));
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %37, 0;"
                 "wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, p, 1, 1; }"
                 : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"(uint32(adds))
                 : "memory");
}

// Keeps the compiler from touching d before this point.
DEVICE void pin(float32 (&d)[32])
{
    asm volatile("" : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)::"memory");
}

#undef EIGHT

class Share
{
    static constexpr int BANDS = ROWS / 64;
    static constexpr int OCTETS = DEPTH / 8;
    static constexpr int CREWS = THREADS / 64; // of threads that rewrite the same steps

    // For each 8 steps along k: 16 bytes of even steps for every row, then the same of odd steps.
    using Units = uint4[OCTETS][2][ROWS];

  public:
    struct Memory {
        Units features[2][TF32 ? 1 : 2]; // one is written while the other is read; high and low
        float32 totals[CREWS][ROWS];
    };

  private:
    const uint32 place = threadIdx.x % 4;
    const uint32 column = threadIdx.x / 4 * 2; // and the next
    uint32 turn = 0;
    float32 running[BANDS][32] = {};
    // The tensor cores truncate as they add, so without TF32 they start anew at each stage.
    float32 sums[BANDS][32] = {};
    float32 totals[BANDS] = {};

    DEVICE void rewrite(const Stage &stage, uint32 left, uint32 octet, Units *to)
    {
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            const uint32 row = 64 * band + threadIdx.x % 64;
            Factor x[8];
            float32 part = 0;
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const uint32 step = 8 * octet + i;
                const float32 value =
                    feature(SUMMARISES ? stage.features.items[step][row]
                                       : stage.features.read<4>(row, step - i % 4).items[i % 4]);
                part = fmaf(value, stage.weight(step, left), part);
                x[i] = split_feature(value);
            }
            totals[band] += part;
#pragma unroll
            for (int i = 0; i < 2; i++) {
                to[0][octet][i][row] = {x[i].high, x[i + 2].high, x[i + 4].high, x[i + 6].high};
                if constexpr (!TF32)
                    to[1][octet][i][row] = {x[i].low, x[i + 2].low, x[i + 4].low, x[i + 6].low};
            }
        }
    }

    DEVICE void collect()
    {
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            pin(running[band]);
#pragma unroll
            for (int i = 0; i < 32; i++)
                sums[band][i] = TF32 ? running[band][i] : sums[band][i] + running[band][i];
        }
    }

    DEVICE void start(const uint32 (&a)[OCTETS][4], const Units &b, bool adds)
    {
        const uint32 first = shared_address(b) / 16 % (1 << 14);
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++)
#pragma unroll
            for (int band = 0; band < BANDS; band++)
                start_product(running[band], a[octet], first + 2 * ROWS * octet + 64 * band,
                              adds || octet > 0);
    }

  public:
    DEVICE Share()
    {
#pragma unroll
        for (int band = 0; band < BANDS; band++)
            pin(running[band]);
    }

    DEVICE void add(const Stage &stage, uint32 left, Memory &memory)
    {
        Units *features = memory.features[turn ^= 1];
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet += CREWS)
            rewrite(stage, left, octet + threadIdx.x / 64, features);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        collect();

        uint32 high[OCTETS][4], finite_high[OCTETS][4], low[OCTETS][4];
#pragma unroll
        for (int i = 0; i < 4 * OCTETS; i++) {
            const uint32 step = i / 4 * 8 + 2 * place + i / 2 % 2;
            const Factor x = split_other(stage.other.read<2>(step, column).items[i % 2]);
            high[i / 4][i % 4] = x.high;
            finite_high[i / 4][i % 4] = x.finite_high;
            low[i / 4][i % 4] = x.low;
        }
        __syncthreads();
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        if constexpr (!TF32)
            start(finite_high, features[TF32 ? 0 : 1], false);
        if constexpr (!TF32 && OTHER_HAS_LOW)
            start(low, features[0], true);
        start(high, features[0], true);
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    }

    DEVICE void finish(const Patch &patch, Memory &memory)
    {
#pragma unroll
        for (int band = 0; band < BANDS; band++)
            memory.totals[threadIdx.x / 64][64 * band + threadIdx.x % 64] = totals[band];
        __syncthreads();
        for (uint32 row = threadIdx.x; row < ROWS; row += THREADS) {
            float32 total = memory.totals[0][row];
            for (int crew = 1; crew < CREWS; crew++)
                total += memory.totals[crew][row];
            memory.totals[0][row] = patch.settle(row, total, true);
        }
        __syncthreads();
        collect();
#pragma unroll
        for (int i = 0; i < 16 * BANDS; i++) {
            const uint32 row = i / 2 * 8 + 2 * place + i % 2;
            const float32 *tile = &sums[i / 16][i % 16 / 2 * 4];
            const float32 pair[2] = {tile[i % 2], tile[i % 2 + 2]};
            patch.store(row, column, pair, memory.totals[0][row]);
        }
    }
};
