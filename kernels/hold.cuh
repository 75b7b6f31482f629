// Holds a stream until the worker has queued what it is about to time. It gives up by itself, as
// the driver may be waiting for the device before it lets the worker queue anything.
#include "types.cuh"

extern "C" __global__ void kiln_kernel(const volatile uint32 *released, uint64 patience_ns)
{
    uint64 start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (!*released && now - start < patience_ns);
}
