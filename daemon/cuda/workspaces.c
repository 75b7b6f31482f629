#include "daemon/cuda/workspaces.h"

#include "daemon/cuda/program.h"

#include <stdlib.h>
#include <sys/param.h>

/* Class c holds SMALLEST << 2c bytes. What is larger goes back to the driver after each call. */
enum {
    SMALLEST = 4096,
    CLASSES = 6,
    UNPOOLED = CLASSES,
    MAX_POOLED_BYTES = 32 << 20
};

struct workspaces {
    struct workspace *pools[CLASSES][CLASSES];
    uint64_t pooled_bytes;
};

static uint64_t class_bytes(uint32_t class)
{
    return (uint64_t)SMALLEST << 2 * class;
}

static uint32_t class_of(uint64_t bytes)
{
    uint32_t class = 0;
    while (class < UNPOOLED && class_bytes(class) < bytes)
        class += 1;
    return class;
}

static uint64_t pooled_size(const struct workspace *workspace)
{
    return class_bytes(workspace->scratch_class) + class_bytes(workspace->temporary_class);
}

enum status workspaces_open(struct backend *backend, struct failure *failure)
{
    backend->workspaces = calloc(1, sizeof *backend->workspaces);
    return backend->workspaces ? STATUS_OK : fail_no_memory(failure);
}

void workspaces_free(struct workspaces *workspaces)
{
    for (int i = 0; workspaces && i < CLASSES * CLASSES; i++) {
        for (struct workspace *next, *at = workspaces->pools[i / CLASSES][i % CLASSES]; at;
             at = next) {
            next = at->next;
            free(at);
        }
    }
    free(workspaces);
}

static CUresult allocate(struct backend *backend, struct workspace *workspace, uint64_t scratch,
                         uint64_t temporaries)
{
    CUdeviceptr address;
    scratch = workspace->scratch_class == UNPOOLED ? roundup(scratch, class_bytes(0))
                                                   : class_bytes(workspace->scratch_class);
    if (workspace->temporary_class != UNPOOLED)
        temporaries = class_bytes(workspace->temporary_class);

    CUresult result = cuMemAllocAsync(&address, scratch + temporaries, backend->workspace_stream);
    if (result)
        return result;
    workspace->memory = (struct call_memory){.scratch = address, .temporaries = address + scratch};
    result = cuMemsetD32Async(address, 0, scratch / 4, backend->workspace_stream);
    if (!result) {
        do
            result = cuStreamQuery(backend->workspace_stream);
        while (result == CUDA_ERROR_NOT_READY);
    }
    if (result)
        cuMemFreeAsync(address, backend->workspace_stream);
    return result;
}

enum status workspace_reserve(struct backend *backend, const struct executable *executable,
                              struct workspace **workspace, struct failure *failure)
{
    uint64_t scratch = program_of(executable)->scratch_bytes;
    uint64_t temporaries = executable->plan->temporary_bytes + program_of(executable)->work_bytes;
    struct workspace wanted = {.scratch_class = class_of(scratch),
                               .temporary_class = class_of(temporaries)};

    *workspace = NULL;
    if (!scratch && !temporaries)
        return STATUS_OK;
    if (wanted.scratch_class != UNPOOLED && wanted.temporary_class != UNPOOLED) {
        struct workspace **pool =
            &backend->workspaces->pools[wanted.scratch_class][wanted.temporary_class];
        if (*pool) {
            *workspace = *pool;
            *pool = (*pool)->next;
            backend->workspaces->pooled_bytes -= pooled_size(&wanted);
            return STATUS_OK;
        }
    }

    struct workspace *made = malloc(sizeof *made);
    if (!made)
        return fail_no_memory(failure);
    *made = wanted;
    enum status status = driver_status(allocate(backend, made, scratch, temporaries),
                                       "make room for the call's partial results", failure);
    if (status)
        free(made);
    else
        *workspace = made;
    return status;
}

void workspace_unreserve(struct backend *backend, struct workspace *workspace, bool finished)
{
    struct workspaces *workspaces = backend->workspaces;
    if (!workspace)
        return;

    /* Only a call that ran to its end leaves its scratch zeroed. */
    if (finished && workspace->scratch_class != UNPOOLED &&
        workspace->temporary_class != UNPOOLED &&
        workspaces->pooled_bytes + pooled_size(workspace) <= MAX_POOLED_BYTES) {
        struct workspace **pool =
            &workspaces->pools[workspace->scratch_class][workspace->temporary_class];
        workspace->next = *pool;
        *pool = workspace;
        workspaces->pooled_bytes += pooled_size(workspace);
        return;
    }
    cuMemFreeAsync(workspace->memory.scratch, backend->workspace_stream);
    /* The driver gives memory back when it sees that the stream is idle. */
    cuStreamSynchronize(backend->workspace_stream);
    free(workspace);
}
