#include "daemon/cuda/graphs.h"

/* A kernel that is launched only a few times is not worth a graph. */
enum {
    PLAIN_LAUNCHES = 64
};

static void destroy(struct graph *graph)
{
    if (graph->ready)
        cuGraphExecDestroy(graph->ready);
    if (graph->source)
        cuGraphDestroy(graph->source);
    *graph = (struct graph){0};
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

CUresult graphs_launch(struct graphs *graphs, const CUDA_KERNEL_NODE_PARAMS *kernel, uint32_t lane,
                       CUstream stream)
{
    struct graph *graph = &graphs->of_lanes[lane];
    if (graph->plain_launches < PLAIN_LAUNCHES) {
        graph->plain_launches++;
        return launch_plainly(kernel, stream);
    }

    /* Safe while the graph is in flight: launches that are already queued keep their arguments. */
    CUresult result = graph->ready
                          ? cuGraphExecKernelNodeSetParams(graph->ready, graph->node, kernel)
                          : make(graph, kernel);
    if (!result)
        result = cuGraphLaunch(graph->ready, stream);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    /* A graph takes device memory. Doing without lets a call run even on a full GPU. */
    destroy(graph);
    return launch_plainly(kernel, stream);
}

void graphs_destroy(struct graphs *graphs)
{
    for (int lane = 0; lane < LANES; lane++)
        destroy(&graphs->of_lanes[lane]);
}
