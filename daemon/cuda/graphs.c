#include "daemon/cuda/graphs.h"

#include <string.h>

/* Making a graph takes about as long as this many launches of it save. */
enum {
    PLAIN_LAUNCHES = 8
};

static void destroy(struct graph *graph)
{
    if (graph->ready)
        cuGraphExecDestroy(graph->ready);
    if (graph->source)
        cuGraphDestroy(graph->source);
    *graph = (struct graph){0};
}

static void destroy_pair(struct lane_graphs *graphs)
{
    destroy(&graphs->pair[0]);
    destroy(&graphs->pair[1]);
    graphs->plain_launches = 0;
}

static CUresult make(struct graph *graph, const CUDA_KERNEL_NODE_PARAMS *kernel)
{
    CUresult result = cuGraphCreate(&graph->source, 0);
    if (!result)
        result = cuGraphAddKernelNode(&graph->node, graph->source, NULL, 0, kernel);
    if (!result)
        result = cuGraphInstantiate(&graph->ready, graph->source, 0);
    if (result)
        destroy(graph);
    return result;
}

static bool is_set_to(const struct graph *graph, const CUDA_KERNEL_NODE_PARAMS *kernel,
                      size_t bytes)
{
    return graph->kept_bytes == bytes && graph->blocks_x == kernel->gridDimX &&
           graph->blocks_y == kernel->gridDimY && graph->shared_bytes == kernel->sharedMemBytes &&
           memcmp(graph->argument, kernel->kernelParams[0], bytes) == 0;
}

/* Safe while the graph is in flight: launches that are already queued keep their arguments. A loop
   over the same buffers needs no change, which saves each of its calls about 0.6 us. */
static CUresult set_to(struct graph *graph, const CUDA_KERNEL_NODE_PARAMS *kernel, size_t bytes)
{
    if (is_set_to(graph, kernel, bytes))
        return CUDA_SUCCESS;
    CUresult result = graph->ready
                          ? cuGraphExecKernelNodeSetParams(graph->ready, graph->node, kernel)
                          : make(graph, kernel);
    graph->blocks_x = kernel->gridDimX;
    graph->blocks_y = kernel->gridDimY;
    graph->shared_bytes = kernel->sharedMemBytes;
    graph->kept_bytes = !result && bytes <= sizeof graph->argument ? bytes : 0;
    memcpy(graph->argument, kernel->kernelParams[0], graph->kept_bytes);
    return result;
}

CUresult graph_launch(struct lane_graphs *graphs, const CUDA_KERNEL_NODE_PARAMS *kernel,
                      size_t bytes, CUstream stream)
{
    if (graphs->plain_launches < PLAIN_LAUNCHES) {
        graphs->plain_launches++;
        return launch_plainly(kernel, stream);
    }

    if (!is_set_to(&graphs->pair[graphs->latest], kernel, bytes))
        graphs->latest = !graphs->latest;
    struct graph *graph = &graphs->pair[graphs->latest];
    CUresult result = set_to(graph, kernel, bytes);
    if (!result)
        result = cuGraphLaunch(graph->ready, stream);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    /* A graph takes device memory. Doing without lets a call run even on a full GPU. */
    destroy_pair(graphs);
    return launch_plainly(kernel, stream);
}

void graphs_destroy(struct graphs *graphs)
{
    for (int lane = 0; lane < LANES; lane++)
        destroy_pair(&graphs->of_lanes[lane]);
}
