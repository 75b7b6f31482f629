/*
 * Launches a kernel that is in frequent use as a graph of one node, which the driver has largely
 * prepared beforehand. That saves a small call a quarter of its time.
 */
#ifndef KILN_CUDA_GRAPHS_H
#define KILN_CUDA_GRAPHS_H

#include "daemon/cuda/device.h"

enum {
    GRAPH_KEPT_BYTES = 512
};

struct graph {
    CUgraph source;
    CUgraphNode node;
    CUgraphExec ready; /* NULL until it is made */
    /* What `ready` would launch now, if kept_bytes is not 0. */
    uint32_t blocks_x, blocks_y, shared_bytes;
    size_t kept_bytes;
    unsigned char argument[GRAPH_KEPT_BYTES];
};

/* One kernel's graphs. Launches of one graph cannot overlap, so each lane has its own. It has two,
   for a loop that swaps its buffers or its direction at each step. Starts zeroed. */
struct graphs {
    struct lane_graphs {
        uint32_t plain_launches;
        bool latest; /* the index of the one that was launched last */
        struct graph pair[2];
    } of_lanes[LANES];
};

/* On the loop's thread. The kernel has one argument, and reads no more than `bytes` of it. */
CUresult graph_launch(struct lane_graphs *graphs, const CUDA_KERNEL_NODE_PARAMS *kernel,
                      size_t bytes, CUstream stream);
/* Before the kernel is unloaded. */
void graphs_destroy(struct graphs *graphs);

static inline CUresult launch_plainly(const CUDA_KERNEL_NODE_PARAMS *kernel, CUstream stream)
{
    return cuLaunchKernel(kernel->func, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
                          kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ,
                          kernel->sharedMemBytes, stream, kernel->kernelParams, kernel->extra);
}

#endif
