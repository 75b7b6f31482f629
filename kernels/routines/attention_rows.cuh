// A warp's queries in the tensor cores' fragments, and their online softmax.
//
// The source also defines QUERIES and KEYS (multiples of 16), HEADS, KEY_WIDTH and VALUE_WIDTH
// (whole 16-byte chunks), the GRAIN that those are padded to, the type Total of the sums over all
// keys, and the PITCH of a row in shared memory.
#pragma once
#include "kernels/routines/attention.cuh"
#include "kernels/routines/mma.cuh"

constexpr uint32 padded(uint32 width)
{
    return (width + GRAIN - 1) / GRAIN * GRAIN;
}

// Offsets in shared memory. The output is staged where the queries were.
constexpr uint32 HEAD_BYTES = QUERIES * PITCH;
constexpr uint32 KEYS_AT = HEADS * HEAD_BYTES;
constexpr uint32 VALUES_AT = KEYS_AT + KEYS * PITCH;
constexpr uint32 BITS_AT = VALUES_AT + KEYS * PITCH;

using Score = Mask::Bias;
constexpr float64 LOG2_OF_E = 1.4426950408889634; // scores are exponents of two

DEVICE float32 power_of_two(float32 x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float64 power_of_two(float64 x)
{
    return exp2(x);
}

// 16 queries of one head. A lane has part of two rows, the "halves" of its fragments.
struct Rows {
    Score scores[KEYS / 8][4]; // and then their weights
    Total totals[padded(VALUE_WIDTH) / 8][4];
    Score peak[2];
    Total mass[2]; // of this lane's weights alone

    DEVICE Total whole_mass(uint32 half) const
    {
        Total pair = mass[half] + __shfl_xor_sync(WHOLE_WARP, mass[half], 1);
        return pair + __shfl_xor_sync(WHOLE_WARP, pair, 2);
    }
};

// `query` is the number of the warp's first query.
DEVICE void add_biases(Rows &rows, const Mask &mask, Keys keys, uint32 query)
{
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        const MaskElement *row = mask.row(query + half * 8 + lane / 4);
#pragma unroll
        for (uint32 i = 0; i < KEYS / 4; i++) {
            Score bias = mask.bias(row, keys.first + lane % 4 * 2 + i / 2 * 8 + i % 2);
            Score &score = rows.scores[i / 2][half * 2 + i % 2];
            // Masks often hold the least finite number, which must not overflow here.
            constexpr Score LOWEST = sizeof(Score) == 4 ? -0x1p127 : -0x1p1023;
            Score sum = fma(bias < LOWEST ? LOWEST : bias, Score(LOG2_OF_E), score);
            score = bias == least<Score>() ? bias : sum;
        }
    }
}

DEVICE void scale_and_mask(Rows &rows, Score scale, const Mask &mask, Keys keys, uint32 query,
                           bool causal)
{
#pragma unroll
    for (uint32 i = 0; i < KEYS / 2; i++)
        rows.scores[i / 4][i % 4] *= scale;
    if (MASKED && mask.matters)
        add_biases(rows, mask, keys, query);
    if (keys.seen_by(query, causal) == KEYS)
        return;
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        int32 seen = keys.seen_by(query + half * 8 + lane / 4, causal) - int32(lane % 4 * 2);
#pragma unroll
        for (int32 i = 0; i < KEYS / 4; i++)
            if (i / 2 * 8 + i % 2 >= seen)
                rows.scores[i / 2][half * 2 + i % 2] = least<Score>();
    }
}

DEVICE void soften(Rows &rows)
{
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        Score peak = rows.peak[half];
#pragma unroll
        for (auto &scores : rows.scores)
            peak = fmax(peak, fmax(scores[half * 2], scores[half * 2 + 1]));
        peak = fmax(peak, __shfl_xor_sync(WHOLE_WARP, peak, 1));
        peak = fmax(peak, __shfl_xor_sync(WHOLE_WARP, peak, 2));
        Score base = softmax_base(peak);
        Total decay = power_of_two(rows.peak[half] - base);
        rows.peak[half] = peak;
        Score mass = 0;
#pragma unroll
        for (uint32 i = 0; i < KEYS / 4; i++) {
            Score &score = rows.scores[i / 2][half * 2 + i % 2];
            score = power_of_two(score - base);
            mass += score;
        }
        rows.mass[half] = fma(rows.mass[half], decay, Total(mass));
#pragma unroll
        for (uint32 i = 0; i < padded(VALUE_WIDTH) / 4; i++)
            rows.totals[i / 2][half * 2 + i % 2] *= decay;
    }
}

// The weights of the keys from 16 * k on, as the left side of a product.
DEVICE void pack_weights(uint32 (&a)[4], const Rows &rows, uint32 k)
{
#pragma unroll
    for (uint32 i = 0; i < 4; i++) {
        const Score *pair = &rows.scores[2 * k + i / 2][i % 2 * 2];
        a[i] = pack_pair<Element>(pair[0], pair[1]);
    }
}
