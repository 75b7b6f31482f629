// Attention's two products by mma.sync. A fragment of the keys or values serves all HEADS heads.
#pragma once
#include "kernels/routines/attention_rows.cuh"

// The offset of a row's 16-byte chunk in a tile. PITCH is an odd number of chunks, so eight rows
// lie in different banks.
DEVICE uint32 place(uint32 row, uint32 chunk)
{
    return row * PITCH + chunk * 16;
}

DEVICE void publish_copies()
{
    __syncthreads();
}

DEVICE void score(Rows (&heads)[HEADS], uint32 queries, uint32 keys)
{
    uint32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    queries += place(warp * 16 + lane % 16, lane / 16);
    keys += place(lane / 16 * 8 + lane % 8, lane / 8 % 2);
#pragma unroll
    for (uint32 chunk = 0; chunk < padded(KEY_WIDTH) / 8; chunk += 2) {
        uint32 a[HEADS][4], b[4];
#pragma unroll
        for (uint32 h = 0; h < HEADS; h++)
            load_matrices(a[h], queries + place(h * QUERIES, chunk));
#pragma unroll
        for (uint32 k = 0; k < KEYS / 16; k++) {
            load_matrices(b, keys + place(k * 16, chunk));
#pragma unroll
            for (uint32 h = 0; h < HEADS; h++) {
                mma<Element>(heads[h].scores[2 * k], a[h], b[0], b[1]);
                mma<Element>(heads[h].scores[2 * k + 1], a[h], b[2], b[3]);
            }
        }
    }
}

DEVICE void weigh(Rows (&heads)[HEADS], uint32 values)
{
    uint32 lane = threadIdx.x % 32;
    values += place(lane % 16, lane / 16);
#pragma unroll
    for (uint32 k = 0; k < KEYS / 16; k++) {
        uint32 a[HEADS][4], b[4];
#pragma unroll
        for (uint32 h = 0; h < HEADS; h++)
            pack_weights(a[h], heads[h], k);
#pragma unroll
        for (uint32 chunk = 0; chunk < padded(VALUE_WIDTH) / 8; chunk += 2) {
            load_matrices_transposed(b, values + place(k * 16, chunk));
#pragma unroll
            for (uint32 h = 0; h < HEADS; h++) {
                mma<Element>(heads[h].totals[chunk], a[h], b[0], b[1]);
                mma<Element>(heads[h].totals[chunk + 1], a[h], b[2], b[3]);
            }
        }
    }
}
