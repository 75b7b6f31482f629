#include "daemon/cuda/graphs.h"

/* Making a graph costs about as much as this many launches save. */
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
    uint64_t turn = graphs->lanes[lane].launches++;
    if (turn < PLAIN_LAUNCHES)
        return launch_plainly(kernel, stream);

    struct graph *graph = &graphs->lanes[lane].graphs[turn % GRAPHS_PER_LANE];
    CUresult result = graph->ready
                          ? cuGraphExecKernelNodeSetParams(graph->ready, graph->node, kernel)
                          : make(graph, kernel);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result ? result : cuGraphLaunch(graph->ready, stream);
    /* A call that needs no memory still runs on a GPU that is full. */
    graphs->lanes[lane].launches = 0;
    return launch_plainly(kernel, stream);
}

void graphs_destroy(struct graphs *graphs)
{
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < GRAPHS_PER_LANE; i++)
            destroy(&graphs->lanes[lane].graphs[i]);
    }
}
