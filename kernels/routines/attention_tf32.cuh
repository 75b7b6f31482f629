// Attention's two products in float32, by mma.sync. Each factor is the sum of two TF32s, and three
// of their four products give a float32's accuracy.
#pragma once
#include "kernels/routines/attention_rows.cuh"

static_assert(HEADS == 1);

// As in attention_mma.cuh.
DEVICE uint32 place(uint32 row, uint32 chunk)
{
    return row * PITCH + chunk * 16;
}

DEVICE void publish_copies()
{
    __syncthreads();
}

DEVICE uint32 remainder_of(uint32 whole, uint32 high)
{
    return __float_as_uint(__uint_as_float(whole) - __uint_as_float(high));
}

struct LeftFactor {
    uint32 high[4], low[4];

    DEVICE void set(uint32 i, uint32 bits)
    {
        high[i] = round_to_tf32(__uint_as_float(bits));
        low[i] = remainder_of(bits, high[i]);
    }
};

// The tensor cores truncate as they add, so the small products are kept apart from the large one.
struct Sums {
    float32 large[4], small[4];

    // Truncated and not rounded, so that no finite key or value becomes infinite.
    DEVICE void add(const LeftFactor &a, uint32 b0, uint32 b1)
    {
        constexpr uint32 TF32_BITS = 0xffffe000;
        const uint32 high0 = b0 & TF32_BITS, high1 = b1 & TF32_BITS;
        mma<float32>(small, a.low, high0, high1);
        mma<float32>(large, a.high, high0, high1);
        mma<float32>(small, a.high, remainder_of(b0, high0), remainder_of(b1, high1));
    }

    // An infinite factor makes the small products NaN.
    DEVICE float32 total(uint32 i) const
    {
        return fabsf(large[i]) < greatest<float32>() ? large[i] + small[i] : large[i];
    }
};

DEVICE void score(Rows (&heads)[HEADS], uint32 queries, uint32 keys)
{
    uint32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    queries += place(warp * 16 + lane % 16, lane / 16);
    keys += place(lane / 16 * 8 + lane % 8, lane / 8 % 2);
    Sums sums[KEYS / 8] = {};
#pragma unroll
    for (uint32 chunk = 0; chunk < padded(KEY_WIDTH) / 4; chunk += 2) {
        uint32 loaded[4];
        LeftFactor a;
        load_matrices(loaded, queries + place(0, chunk));
#pragma unroll
        for (uint32 i = 0; i < 4; i++)
            a.set(i, loaded[i]);
#pragma unroll
        for (uint32 k = 0; k < KEYS / 16; k++) {
            load_matrices(loaded, keys + place(k * 16, chunk));
            sums[2 * k].add(a, loaded[0], loaded[1]);
            sums[2 * k + 1].add(a, loaded[2], loaded[3]);
        }
    }
#pragma unroll
    for (uint32 i = 0; i < KEYS / 2; i++)
        heads[0].scores[i / 4][i % 4] = sums[i / 4].total(i % 4);
}

// A lane has the weights of two neighbouring keys, where a product expects keys that are four
// apart. So it numbers the values in the same way.
DEVICE void weigh(Rows (&heads)[HEADS], uint32 values)
{
    constexpr uint32 TILES = padded(VALUE_WIDTH) / 8, AT_ONCE = TILES < 4 ? TILES : 4;
    Rows &rows = heads[0];
    const uint32 lane = threadIdx.x % 32;
    const auto own = (const uint32 *)__cvta_shared_to_generic(values) + lane % 4 * 2 * PITCH / 4;
#pragma unroll
    for (uint32 first = 0; first < TILES; first += AT_ONCE) {
        Sums sums[AT_ONCE] = {};
#pragma unroll
        for (uint32 k = 0; k < KEYS / 8; k++) {
            LeftFactor a;
#pragma unroll
            for (uint32 i = 0; i < 4; i++)
                a.set(i, __float_as_uint(rows.scores[k][i % 2 * 2 + i / 2]));
#pragma unroll
            for (uint32 t = 0; t < AT_ONCE && first + t < TILES; t++) {
                const uint32 *value = own + k * 8 * PITCH / 4 + (first + t) * 8 + lane / 4;
                sums[t].add(a, value[0], value[PITCH / 4]);
            }
        }
#pragma unroll
        for (uint32 i = 0; i < AT_ONCE * 4 && first + i / 4 < TILES; i++)
            rows.totals[first + i / 4][i % 4] += sums[i / 4].total(i % 4);
    }
}
