#include "daemon/cuda/workspaces.h"

#include "daemon/common/threads.h"
#include "daemon/cuda/memory.h"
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
    /* The driver's pool takes about 2 ms a GiB to grow. So more than this gets a mapping of its
       own, which is quicker, and the keeper makes it while other calls go on. */
    MAX_UNMAPPED_BYTES = 128 << 20,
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

    _Atomic(struct workspace *) retired; /* those whose mappings are still to be freed */
    pthread_mutex_t returning;
    struct workspace *ordered; /* the keeper's while `is_ordered`; then it has memory, or failed */
    atomic_bool is_ordered;

    pthread_t keeper; /* a thread for what is too slow for the loop */
    bool has_keeper;
    sem_t chores; /* posted after each release or order, and to end the keeper */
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

static void free_list(struct workspace *list)
{
    for (struct workspace *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void workspaces_return(struct backend *backend)
{
    struct workspaces *workspaces = backend->workspaces;
    pthread_mutex_lock(&workspaces->returning);
    struct workspace *retired = atomic_exchange(&workspaces->retired, NULL);
    /* The driver's pool returns memory only in a wait for the stream that freed it. */
    pthread_mutex_lock(&backend->measuring);
    cuStreamSynchronize(backend->workspace_stream);
    pthread_mutex_unlock(&backend->measuring);
    for (const struct workspace *at = retired; at; at = at->next)
        memory_detach(backend, at->mapping);
    free_list(retired);
    pthread_mutex_unlock(&workspaces->returning);
}

static CUresult allocate(struct backend *backend, struct workspace *workspace)
{
    CUdeviceptr address = 0;
    uint64_t bytes = pooled_size(workspace);
    CUresult result = bytes > MAX_UNMAPPED_BYTES
                          ? memory_create(backend, bytes, &workspace->mapping)
                          : cuMemAllocAsync(&address, bytes, backend->workspace_stream);
    if (result)
        return result;
    if (workspace->mapping)
        address = workspace->mapping->address;
    workspace->memory =
        (struct call_memory){.scratch = address, .temporaries = address + workspace->scratch_bytes};
    workspace->is_new = true;
    result = cuMemsetD32Async(address, 0, workspace->scratch_bytes / 4, backend->workspace_stream);
    return result ? result : cuEventRecord(backend->workspaces->made, backend->workspace_stream);
}

static void *do_chores(void *argument)
{
    struct backend *backend = argument;
    struct workspaces *workspaces = backend->workspaces;
    while (!workspaces->is_closing) {
        if (sem_wait(&workspaces->chores) != 0)
            continue;
        bool is_ordered = workspaces->is_ordered;
        if (!device_enter(backend)) {
            workspaces_return(backend);
            if (is_ordered)
                workspaces->ordered->is_new = !allocate(backend, workspaces->ordered);
        }
        if (is_ordered)
            workspaces->is_ordered = false;
    }
    return NULL;
}

enum status workspaces_open(struct backend *backend, uint64_t device_bytes, struct failure *failure)
{
    struct workspaces *workspaces = backend->workspaces = calloc(1, sizeof *workspaces);
    if (!workspaces)
        return fail_no_memory(failure);
    workspaces->max_large_bytes = device_bytes / LARGE_SHARE;
    pthread_mutex_init(&workspaces->returning, NULL);
    sem_init(&workspaces->chores, 0, 0);

    enum status status = driver_status(cuEventCreate(&workspaces->made, CU_EVENT_DISABLE_TIMING),
                                       "prepare for calls", failure);
    if (!status)
        status = thread_start(&workspaces->keeper, "kiln-keeper", do_chores, backend, failure);
    workspaces->has_keeper = !status;
    return status;
}

/* Gives the whole list back to the driver, and empties it. */
static void release_list(struct backend *backend, struct workspace **list)
{
    struct workspaces *workspaces = backend->workspaces;
    if (!*list)
        return;
    for (struct workspace *at; (at = *list);) {
        *list = at->next;
        if (at->mapping) {
            at->next = workspaces->retired;
            while (!atomic_compare_exchange_weak(&workspaces->retired, &at->next, at))
                continue;
        } else {
            if (at->memory.scratch)
                cuMemFreeAsync(at->memory.scratch, backend->workspace_stream);
            free(at);
        }
    }
    sem_post(&workspaces->chores);
}

/* Keeps a large workspace, and as many earlier ones as there is room for. One that is `awaited` is
   about to be taken, so it needs none. */
static void keep_large(struct backend *backend, struct workspace *workspace, bool is_awaited)
{
    struct workspace **link = &backend->workspaces->large;
    workspace->is_stale = false;
    workspace->next = *link;
    *link = workspace;
    if (is_awaited)
        link = &workspace->next;

    uint64_t room = backend->workspaces->max_large_bytes;
    for (int count = 0; *link && count < MAX_LARGE && pooled_size(*link) <= room; count++) {
        room -= pooled_size(*link);
        link = &(*link)->next;
    }
    release_list(backend, link);
}

/* Takes over what the keeper has finished making, if anything. False if that failed. */
static bool collect_order(struct backend *backend, bool is_awaited)
{
    struct workspaces *workspaces = backend->workspaces;
    if (workspaces->is_ordered || !workspaces->ordered)
        return true;
    bool is_made = workspaces->ordered->is_new;
    if (is_made)
        keep_large(backend, workspaces->ordered, is_awaited);
    else
        release_list(backend, &workspaces->ordered);
    workspaces->ordered = NULL;
    return is_made;
}

void workspaces_free(struct backend *backend)
{
    struct workspaces *workspaces = backend->workspaces;
    if (!workspaces)
        return;
    workspaces->is_closing = true;
    sem_post(&workspaces->chores);
    if (workspaces->has_keeper)
        pthread_join(workspaces->keeper, NULL);
    for (int i = 0; i < CLASSES * CLASSES; i++)
        free_list(workspaces->pools[i / CLASSES][i % CLASSES]);
    release_list(backend, &workspaces->ordered);
    release_list(backend, &workspaces->large);
    if (workspaces->retired)
        workspaces_return(backend);
    free(workspaces);
}

void workspaces_age(struct backend *backend)
{
    if (pthread_mutex_trylock(&backend->measuring) != 0)
        return;
    collect_order(backend, false); /* its call may have been cancelled */
    struct workspace **link = &backend->workspaces->large;
    for (; *link && !(*link)->is_stale; link = &(*link)->next)
        (*link)->is_stale = true;
    release_list(backend, link);
    pthread_mutex_unlock(&backend->measuring);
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

static struct workspace **find_kept(struct workspaces *workspaces, const struct workspace *wanted)
{
    struct workspace **link = list_of(workspaces, wanted);
    while (*link && !suits(*link, wanted))
        link = &(*link)->next;
    return link;
}

static struct workspace *take_kept(struct workspaces *workspaces, const struct workspace *wanted)
{
    struct workspace **link = find_kept(workspaces, wanted), *kept = *link;
    if (kept)
        *link = kept->next;
    if (kept && !is_large(kept))
        workspaces->pooled_bytes -= pooled_size(kept);
    return kept;
}

static struct workspace wanted_for(const struct executable *executable)
{
    uint64_t temporaries = executable->plan->temporary_bytes + program_of(executable)->work_bytes;
    return (struct workspace){.scratch_bytes = rounded_size(program_of(executable)->scratch_bytes),
                              .temporary_bytes = rounded_size(temporaries)};
}

/* After any failure it is left to workspace_reserve(), which frees memory or names the cause. */
bool workspace_can_reserve(struct backend *backend, const struct executable *executable)
{
    struct workspaces *workspaces = backend->workspaces;
    if (executable->plan->temporary_bytes + executable->scratch_bytes <= MAX_UNMAPPED_BYTES)
        return true;
    struct workspace wanted = wanted_for(executable);
    if (!collect_order(backend, true) || *find_kept(workspaces, &wanted))
        return true;
    if (workspaces->ordered)
        return false;
    workspaces->ordered = malloc(sizeof wanted);
    if (!workspaces->ordered)
        return true;
    *workspaces->ordered = wanted;
    workspaces->is_ordered = true;
    sem_post(&workspaces->chores);
    return false;
}

enum status workspace_reserve(struct backend *backend, const struct executable *executable,
                              struct workspace **workspace, struct failure *failure)
{
    *workspace = NULL;
    if (!executable->plan->temporary_bytes && !executable->scratch_bytes)
        return STATUS_OK;
    struct workspace wanted = wanted_for(executable);
    *workspace = take_kept(backend->workspaces, &wanted);
    if (*workspace)
        return STATUS_OK;

    struct workspace *made = malloc(sizeof *made);
    if (!made)
        return fail_no_memory(failure);
    *made = wanted;
    CUresult result = allocate(backend, made);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && !made->memory.scratch) {
        /* The call fails otherwise, so here the loop does wait for freed memory to return. */
        release_list(backend, &backend->workspaces->large);
        workspaces_return(backend);
        result = allocate(backend, made);
    }
    if (result)
        release_list(backend, &made);
    else
        *workspace = made;
    return driver_status(result, "make room for the call's partial results", failure);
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
        keep_large(backend, workspace, false);
    } else if (finished && workspaces->pooled_bytes + pooled_size(workspace) <= MAX_POOLED_BYTES) {
        workspace->next = *pool;
        *pool = workspace;
        workspaces->pooled_bytes += pooled_size(workspace);
    } else {
        release_list(backend, &workspace);
    }
}
