// Copies each row to the place that its index names. Rows of any width are read as one stream.
#include "packet.cuh"
#include "vector.cuh"
#include "verdict.cuh"

#include "index_copy_abi.h"

using Unit = Vector<uint8>;

extern "C" __global__
__launch_bounds__(THREADS) void kiln_index_copy(const __grid_constant__ index_copy_call call)
{
    uint64 first = call.first + uint64(blockIdx.x) * THREADS * UNROLL + threadIdx.x;
    uint8 *from = global_array<uint8>(call.from), *to = global_array<uint8>(call.to);
    Unit units[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        units[u] =
            load_vector(from + (first + u * THREADS) * VECTOR, first + u * THREADS < call.end);

    if (!call.index) {
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (first + u * THREADS < call.end)
                store_vector(to + (first + u * THREADS) * VECTOR, units[u]);
        return;
    }

    Index rows[UNROLL];
    uint64 columns[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        uint64 at = min(first + u * THREADS, call.end - 1);
        rows[u] = global_array<Index>(call.index)[at / call.width];
        columns[u] = at % call.width;
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        if (first + u * THREADS >= call.end)
            break;
        if (uint64(rows[u]) < call.rows)
            store_vector(to + (uint64(rows[u]) * call.width + columns[u]) * VECTOR, units[u]);
        else if (columns[u] == 0)
            refuse(call.verdict, call.first_verdict);
    }
}
