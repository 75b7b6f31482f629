// Attention's two products in float64, by mma.sync. From sm_90.
#pragma once
#include "kernels/routines/attention_rows.cuh"
#include "kernels/routines/products.cuh"

static_assert(HEADS == 1 && GRAIN == 16);

// As in attention_mma.cuh.
DEVICE uint32 place(uint32 row, uint32 chunk)
{
    return row * PITCH + chunk * 16;
}

DEVICE void publish_copies()
{
    __syncthreads();
}

DEVICE const float64 *elements_at(uint32 address)
{
    return (const float64 *)__cvta_shared_to_generic(address);
}

// A product does not care how its steps are numbered. A lane takes two neighbouring chunks of every
// eight, which avoids bank conflicts.
DEVICE void score(Rows (&heads)[HEADS], uint32 queries, uint32 keys)
{
    using Pair = Packet<float64, 2>;
    const uint32 lane = threadIdx.x % 32, own = place(lane / 4, lane % 4 * 2);
    queries += own + place(threadIdx.x / 32 * 16, 0);
#pragma unroll
    for (uint32 step = 0; step < padded(KEY_WIDTH) / 8; step++) {
        const uint32 chunk = step / 2 * 8 + step % 2;
        const Pair upper = Pair::load(elements_at(queries + place(0, chunk)));
        const Pair lower = Pair::load(elements_at(queries + place(8, chunk)));
#pragma unroll
        for (uint32 k = 0; k < KEYS / 8; k++) {
            const Pair key = Pair::load(elements_at(keys + own + place(k * 8, chunk)));
            multiply_in_float64(heads[0].scores[k], upper.items, lower.items, key.items);
        }
    }
}

// A lane has the weights of two neighbouring keys, so it takes their values.
DEVICE void weigh(Rows (&heads)[HEADS], uint32 values)
{
    Rows &rows = heads[0];
    const uint32 lane = threadIdx.x % 32;
    const float64 *own = elements_at(values + place(lane % 4 * 2, 0)) + lane / 4;
#pragma unroll
    for (uint32 k = 0; k < KEYS / 8; k++)
#pragma unroll
        for (uint32 i = 0; i < (VALUE_WIDTH + 7) / 8; i++) {
            const float64 *first = own + k * PITCH + i * 8, pair[] = {first[0], first[PITCH / 8]};
            multiply_in_float64(rows.totals[i], rows.scores[k], rows.scores[k] + 2, pair);
        }
}
