// Copies each row to the place that its index names. Rows of any width are read as one stream.
#include "packet.cuh"
#include "verdict.cuh"

#include "index_copy_abi.h"

using Unit = Carrier<UNIT_BYTES>;

extern "C" __global__
__launch_bounds__(THREADS) void kiln_index_copy(const __grid_constant__ index_copy_call call)
{
    uint64 first = call.first + uint64(blockIdx.x) * THREADS * UNROLL + threadIdx.x;
    Unit units[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        if (first + u * THREADS < call.end)
            units[u] = global_array<Unit>(call.from)[first + u * THREADS];

    if (!call.index) {
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (first + u * THREADS < call.end)
                global_array<Unit>(call.to)[first + u * THREADS] = units[u];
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
            global_array<Unit>(call.to)[uint64(rows[u]) * call.width + columns[u]] = units[u];
        else if (columns[u] == 0)
            refuse(call.verdict, call.first_verdict);
    }
}
