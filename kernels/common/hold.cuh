// Blocks a stream until the worker has queued the launches that it is about to time. It has a
// timeout, since the driver may wait for the device before it lets the worker queue anything.
#include "kernels/common/completion.cuh"

extern "C" __global__ void kiln_kernel(const volatile uint32 *released, uint64 patience_ns)
{
    const uint64 start = clock_ns();
    uint64 now;
    do
        now = clock_ns();
    while (!*released && now - start < patience_ns);
}
