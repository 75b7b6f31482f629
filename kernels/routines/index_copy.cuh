// Copies each row to the place that its index names. Rows of any width are read as one stream.
#include "kernels/common/packet.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/common/abi.h"
#include "kernels/routines/index_copy_abi.h"

using Unit = Carrier<UNIT_BYTES>;

DEVICE void move_block(const index_copy_call &call, const index_copy_part &part, uint32 block)
{
    Unit units[UNROLL];
    uint64 first = part.first + uint64(block) * THREADS * UNROLL + threadIdx.x;
    uint64 rows[UNROLL], columns[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        uint64 at = min(first + u * THREADS, part.end - 1);
        units[u] = global_array<Unit>(part.from)[at];
        uint64 row = (at + __umul64hi(at, part.width.magic)) >> part.width.shift;
        rows[u] = call.index ? uint64(global_array<Index>(call.index)[row]) : row;
        columns[u] = at - row * part.width.size;
    }
    bool strayed = false;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        strayed |= rows[u] >= part.rows && columns[u] == 0;
        if (rows[u] < part.rows && first + u * THREADS < part.end)
            global_array<Unit>(part.to)[rows[u] * part.width.size + columns[u]] = units[u];
    }
    if (strayed)
        refuse(call.verdict, call.first_verdict);
}

extern "C" __global__
__launch_bounds__(THREADS) void kiln_index_copy(const __grid_constant__ index_copy_call call)
{
    // The second part goes first: it is often the narrower, whose scattered writes are slower.
    if (blockIdx.x < call.parts[1].blocks)
        move_block(call, call.parts[1], blockIdx.x);
    else
        move_block(call, call.parts[0], blockIdx.x - call.parts[1].blocks);
}
