// Running sums down columns. A thread walks a span of rows of VECTOR neighbouring columns.
#include "kernels/routines/cumsum.cuh"

extern "C" __global__ __launch_bounds__(CUMSUM_COLUMN_THREADS) void kiln_cumsum_columns(
    const __grid_constant__ cumsum_columns call)
{
    uint64 thread = call.first_thread + uint64(blockIdx.x) * CUMSUM_COLUMN_THREADS + threadIdx.x;
    if (thread >= call.thread_count)
        return;
    uint64 column = thread % call.columns, span = thread / call.columns % call.spans;
    uint64 outer = thread / call.columns / call.spans, pitch = call.columns * VECTOR;
    uint64 at = (outer * call.length + span * call.span) * pitch + column * VECTOR;
    Running *total = global_array<Running>(call.totals) + thread * VECTOR;

    // The span is summed apart from the carry, as a large carry would round its elements away.
    Running carry[VECTOR], sums[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
        carry[i] = call.y && span ? (total - pitch)[i] : no_sum();
        sums[i] = no_sum();
    }
    for (int left = int(min(call.span, call.length - span * call.span)); left > 0;
         left -= CUMSUM_COLUMN_BATCH) {
        Packet<In, VECTOR> loaded[CUMSUM_COLUMN_BATCH];
#pragma unroll
        for (int row = 0; row < CUMSUM_COLUMN_BATCH; row++)
            if (row < left)
                loaded[row] = loaded->load(global_array<In>(call.x) + at + row * pitch);
#pragma unroll
        for (int row = 0; row < CUMSUM_COLUMN_BATCH; row++, at += pitch) {
            if (row >= left)
                break;
            Packet<Out, VECTOR> out;
#pragma unroll
            for (int i = 0; i < VECTOR; i++) {
                sums[i] = sums[i] + to_sum(loaded[row].items[i]);
                out.items[i] = from_sum(carry[i] + sums[i]);
            }
            if (call.y)
                out.store(global_array<Out>(call.y) + at);
        }
    }
    if (!call.y) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            total[i] = sums[i];
    }
}
