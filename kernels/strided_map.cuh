// A transform of operands with any strides.
#include "strided.cuh"

KERNEL
{
    const Call &call = launch.call();
    const uint64 first = (call.tiles.first_tile + blockIdx.x) * (THREADS * BATCH) + threadIdx.x;
    const uint64 end = blockIdx.x < call.tiles.tile_count ? call.tiles.width : 0;
    Values batch[BATCH];
    Offsets batch_offsets[BATCH];

    report_start(launch.header);
#pragma unroll
    for (uint32 k = 0; k < BATCH; k++) {
        Values &values = batch[k];
        const Offsets &offsets = batch_offsets[k] = advance<0, RANK>(call, {}, first + k * THREADS);
        if (first + k * THREADS < end) {
            INPUTS(LOAD_STRIDED)
        }
    }
#pragma unroll
    for (uint32 k = 0; k < BATCH; k++) {
        Values &values = batch[k];
        const Offsets &offsets = batch_offsets[k];
        if (first + k * THREADS < end) {
            per_element(call, values);
            OUTPUTS(STORE_STRIDED)
        }
    }
    report_done(launch.header);
}
