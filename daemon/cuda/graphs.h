/*
 * Launches a kernel that is in frequent use as a graph of one node, which the driver has largely
 * prepared beforehand. That saves a small call a fifth of its time.
 */
#ifndef KILN_CUDA_GRAPHS_H
#define KILN_CUDA_GRAPHS_H

#include "daemon/cuda/device.h"

enum {
    GRAPHS_PER_LANE = 3 /* as many as a lane has launches, so none waits for its own last run */
};

struct graph {
    CUgraph source;
    CUgraphNode node;
    CUgraphExec ready; /* NULL until it is made */
};

/* Of one kernel. Starts zeroed. */
struct graphs {
    struct {
        uint64_t launches;
        struct graph graphs[GRAPHS_PER_LANE];
    } lanes[LANES];
};

/* On the loop's thread. */
CUresult graphs_launch(struct graphs *graphs, const CUDA_KERNEL_NODE_PARAMS *kernel, uint32_t lane,
                       CUstream stream);
/* Before the kernel is unloaded. */
void graphs_destroy(struct graphs *graphs);

static inline CUresult launch_plainly(const CUDA_KERNEL_NODE_PARAMS *kernel, CUstream stream)
{
    return cuLaunchKernel(kernel->func, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
                          kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ,
                          kernel->sharedMemBytes, stream, kernel->kernelParams, kernel->extra);
}

#endif
