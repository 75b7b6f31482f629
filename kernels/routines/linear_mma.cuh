// A thread's share of linear attention's product, by mma.sync. A warp takes 32 rows and half of the
// columns, so THREADS is 2 * ROWS.
//
// A product does not care how its rows and columns are numbered, so they are dealt out to let a
// thread read 4 neighbours at once, and 4 threads write 16 neighbours together.
#pragma once
#include "kernels/routines/linear_stage.cuh"

class Share
{
    static constexpr int SPANS = COLUMNS / 64; // of 32 columns
    const uint32 group = threadIdx.x % 32 / 4;
    const uint32 place = threadIdx.x % 4;
    const uint32 offset = group % 2 * 16 + group / 2 * 4; // of the 4 that it reads in a span
    const uint32 warp_column = threadIdx.x / 32 % 2 * (COLUMNS / 2);
    float32 sums[2][4 * SPANS][4] = {};
    float32 totals[4] = {}; // a quarter of each of its rows'

    DEVICE uint32 row(int i) const
    {
        return threadIdx.x / 64 * 32 + (SUMMARISES ? offset + i : group + 8 * i);
    }

    static DEVICE void multiply(float32 (&to)[4], const Factor (&a)[4], Factor b0, Factor b1)
    {
        const uint32 high[4] = {a[0].high, a[1].high, a[2].high, a[3].high};
        const uint32 low[4] = {a[0].low, a[1].low, a[2].low, a[3].low};
        if constexpr (TF32) {
            mma<float32>(to, high, b0.high, b1.high);
        } else {
            // The tensor cores truncate as they add, which a long sum would show.
            float32 part[4] = {};
            if constexpr (FROM_SM_80)
                mma<float32>(part, low, b0.finite_high, b1.finite_high);
            if constexpr (FROM_SM_80 && OTHER_HAS_LOW)
                mma<float32>(part, high, b0.low, b1.low);
            mma<float32>(part, high, b0.high, b1.high);
#pragma unroll
            for (int i = 0; i < 4; i++)
                to[i] += part[i];
        }
    }

    DEVICE void read_features(const Stage &stage, uint32 step, uint32 left, Factor (&a)[2][4],
                              float32 (&parts)[4]) const
    {
#pragma unroll
        for (int later = 0; later < 2; later++) {
            const uint32 own = step + place + 4 * later;
            const float32 weight = stage.weight(own, left);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float32 x = feature(SUMMARISES ? stage.features.read<4>(own, row(0)).items[i]
                                                     : stage.features.items[row(i)][own]);
                parts[i] = fmaf(x, weight, parts[i]);
                a[i / 2][2 * later + i % 2] = split_feature(x);
            }
        }
    }

  public:
    struct Memory {
    };

    DEVICE void add(const Stage &stage, uint32 left, Memory &)
    {
        float32 parts[4] = {};
#pragma unroll
        for (int step = 0; step < DEPTH; step += 8) {
            Factor a[2][4];
            read_features(stage, step, left, a, parts);
#pragma unroll
            for (int span = 0; span < SPANS; span++) {
                const uint32 column = warp_column + 32 * span + offset;
                const auto first = stage.other.read<4>(step + place, column);
                const auto second = stage.other.read<4>(step + place + 4, column);
#pragma unroll
                for (int i = 0; i < 8; i++)
                    multiply(sums[i % 2][4 * span + i / 2], a[i % 2],
                             split_other(first.items[i / 2]), split_other(second.items[i / 2]));
            }
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[i] += parts[i];
    }

    DEVICE void finish(const Patch &patch, Memory &)
    {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float32 pair = totals[i] + __shfl_xor_sync(WHOLE_WARP, totals[i], 1);
            const float32 scale = patch.settle(row(i), pair + __shfl_xor_sync(WHOLE_WARP, pair, 2),
                                               warp_column + place == 0);
#pragma unroll
            for (int run = 0; run < 2 * SPANS; run++) {
                const auto *tiles = &sums[i / 2][run / 2 * 4];
                const int at = i % 2 * 2 + run % 2;
                const float32 four[4] = {tiles[0][at], tiles[1][at], tiles[2][at], tiles[3][at]};
                patch.store(row(i), warp_column + 16 * run + 4 * place, four, scale);
            }
        }
    }
};
