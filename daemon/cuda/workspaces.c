#include "daemon/cuda/workspaces.h"

#include "daemon/common/threads.h"
#include "daemon/cuda/program.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/param.h>

/* Size class c holds SMALLEST << 2c bytes. A workspace beyond the last class is "large", and is
   kept only while calls keep using it. */
enum {
    SMALLEST = 4096,
    CLASSES = 6,
    UNPOOLED = CLASSES,
    MAX_POOLED_BYTES = 32 << 20,
    MAX_LARGE = 16,
    /* Idle large workspaces take at most 1/LARGE_SHARE of the device. No quota counts them, so they
       must fit in the memory that the quotas leave over. */
    LARGE_SHARE = 32,
};

struct workspaces {
    struct workspace *pools[CLASSES][CLASSES];
    uint64_t pooled_bytes;
    struct workspace *large; /* the latest first */
    uint64_t max_large_bytes;
    CUevent made; /* follows the latest allocation and its zeroing */

    pthread_t returner;
    bool has_returner;
    sem_t freed; /* posted after each release, and to end the returner */
    atomic_bool is_closing;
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
    return workspace->scratch_bytes + workspace->temporary_bytes;
}

static bool is_large(const struct workspace *workspace)
{
    return class_of(MAX(workspace->scratch_bytes, workspace->temporary_bytes)) == UNPOOLED;
}

static struct workspace **list_of(struct workspaces *workspaces, const struct workspace *workspace)
{
    if (is_large(workspace))
        return &workspaces->large;
    return &workspaces
                ->pools[class_of(workspace->scratch_bytes)][class_of(workspace->temporary_bytes)];
}

static uint64_t rounded_size(uint64_t bytes)
{
    return class_of(bytes) == UNPOOLED ? roundup(bytes, class_bytes(0))
                                       : class_bytes(class_of(bytes));
}

/* The driver returns freed memory to the device only in a wait for the stream that freed it. */
static void *return_freed_memory(void *argument)
{
    struct backend *backend = argument;
    struct workspaces *workspaces = backend->workspaces;
    while (!workspaces->is_closing) {
        if (sem_wait(&workspaces->freed) != 0 || device_enter(backend))
            continue;
        pthread_mutex_lock(&backend->measuring);
        cuStreamSynchronize(backend->workspace_stream);
        pthread_mutex_unlock(&backend->measuring);
    }
    return NULL;
}

enum status workspaces_open(struct backend *backend, uint64_t device_bytes, struct failure *failure)
{
    struct workspaces *workspaces = backend->workspaces = calloc(1, sizeof *workspaces);
    if (!workspaces)
        return fail_no_memory(failure);
    workspaces->max_large_bytes = device_bytes / LARGE_SHARE;
    sem_init(&workspaces->freed, 0, 0);

    enum status status = driver_status(cuEventCreate(&workspaces->made, CU_EVENT_DISABLE_TIMING),
                                       "prepare for calls", failure);
    if (!status)
        status = thread_start(&workspaces->returner, "kiln-returner", return_freed_memory, backend,
                              failure);
    workspaces->has_returner = !status;
    return status;
}

static void free_list(struct workspace *list)
{
    for (struct workspace *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void workspaces_free(struct workspaces *workspaces)
{
    if (!workspaces)
        return;
    workspaces->is_closing = true;
    sem_post(&workspaces->freed);
    if (workspaces->has_returner)
        pthread_join(workspaces->returner, NULL);
    for (int i = 0; i < CLASSES * CLASSES; i++)
        free_list(workspaces->pools[i / CLASSES][i % CLASSES]);
    free_list(workspaces->large);
    free(workspaces);
}

/* Gives the whole list back to the driver, and empties it. */
static void release_list(struct backend *backend, struct workspace **list)
{
    if (!*list)
        return;
    for (const struct workspace *at = *list; at; at = at->next)
        cuMemFreeAsync(at->memory.scratch, backend->workspace_stream);
    sem_post(&backend->workspaces->freed);
    free_list(*list);
    *list = NULL;
}

void workspaces_age(struct backend *backend)
{
    if (pthread_mutex_trylock(&backend->measuring) != 0)
        return;
    struct workspace **link = &backend->workspaces->large;
    for (; *link && !(*link)->is_stale; link = &(*link)->next)
        (*link)->is_stale = true;
    release_list(backend, link);
    pthread_mutex_unlock(&backend->measuring);
}

static CUresult allocate(struct backend *backend, struct workspace *workspace)
{
    CUdeviceptr address;
    CUresult result = cuMemAllocAsync(&address, pooled_size(workspace), backend->workspace_stream);
    if (result)
        return result;
    workspace->memory =
        (struct call_memory){.scratch = address, .temporaries = address + workspace->scratch_bytes};
    result = cuMemsetD32Async(address, 0, workspace->scratch_bytes / 4, backend->workspace_stream);
    if (!result)
        result = cuEventRecord(backend->workspaces->made, backend->workspace_stream);
    workspace->is_new = true;
    if (result)
        cuMemFreeAsync(address, backend->workspace_stream);
    return result;
}

CUresult workspace_await(const struct backend *backend, struct workspace *workspace,
                         CUstream stream)
{
    if (!workspace || !workspace->is_new)
        return CUDA_SUCCESS;
    workspace->is_new = false;
    return cuStreamWaitEvent(stream, backend->workspaces->made, CU_EVENT_WAIT_DEFAULT);
}

/* Whether a kept workspace may be reused. A much larger one would let the call hold far more than
   it is charged for. */
static bool suits(const struct workspace *kept, const struct workspace *wanted)
{
    return kept->scratch_bytes >= wanted->scratch_bytes &&
           kept->temporary_bytes >= wanted->temporary_bytes &&
           pooled_size(kept) <= pooled_size(wanted) + pooled_size(wanted) / 4;
}

static struct workspace *take_kept(struct workspaces *workspaces, const struct workspace *wanted)
{
    struct workspace **link = list_of(workspaces, wanted);
    while (*link && !suits(*link, wanted))
        link = &(*link)->next;
    struct workspace *kept = *link;
    if (kept)
        *link = kept->next;
    if (kept && !is_large(kept))
        workspaces->pooled_bytes -= pooled_size(kept);
    return kept;
}

enum status workspace_reserve(struct backend *backend, const struct executable *executable,
                              struct workspace **workspace, struct failure *failure)
{
    uint64_t scratch = program_of(executable)->scratch_bytes;
    uint64_t temporaries = executable->plan->temporary_bytes + program_of(executable)->work_bytes;
    struct workspace wanted = {.scratch_bytes = rounded_size(scratch),
                               .temporary_bytes = rounded_size(temporaries)};

    *workspace = scratch || temporaries ? take_kept(backend->workspaces, &wanted) : NULL;
    if (*workspace || (!scratch && !temporaries))
        return STATUS_OK;

    struct workspace *made = malloc(sizeof *made);
    if (!made)
        return fail_no_memory(failure);
    *made = wanted;
    CUresult result = allocate(backend, made);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        /* The call fails otherwise, so here the loop does wait for freed memory to return. */
        release_list(backend, &backend->workspaces->large);
        cuStreamSynchronize(backend->workspace_stream);
        result = allocate(backend, made);
    }
    if (result)
        free(made);
    else
        *workspace = made;
    return driver_status(result, "make room for the call's partial results", failure);
}

static void keep_large(struct backend *backend, struct workspace *workspace)
{
    struct workspace **link = &backend->workspaces->large;
    workspace->is_stale = false;
    workspace->next = *link;
    *link = workspace;

    uint64_t room = backend->workspaces->max_large_bytes;
    for (int count = 0; *link && count < MAX_LARGE && pooled_size(*link) <= room; count++) {
        room -= pooled_size(*link);
        link = &(*link)->next;
    }
    release_list(backend, link);
}

void workspace_unreserve(struct backend *backend, struct workspace *workspace, bool finished)
{
    struct workspaces *workspaces = backend->workspaces;
    if (!workspace)
        return;

    /* Only a call that ran to its end leaves its scratch zeroed. */
    struct workspace **pool = list_of(workspaces, workspace);
    workspace->next = NULL;
    if (finished && is_large(workspace)) {
        keep_large(backend, workspace);
    } else if (finished && workspaces->pooled_bytes + pooled_size(workspace) <= MAX_POOLED_BYTES) {
        workspace->next = *pool;
        *pool = workspace;
        workspaces->pooled_bytes += pooled_size(workspace);
    } else {
        release_list(backend, &workspace);
    }
}
