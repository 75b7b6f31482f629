/*
 * Each call's temporaries and zeroed scratch, from pools. On the loop's thread, which waits for
 * the device only when that is out of memory. See backend.h.
 */
#ifndef KILN_CUDA_WORKSPACES_H
#define KILN_CUDA_WORKSPACES_H

#include "daemon/cuda/codegen/table.h"
#include "daemon/cuda/device.h"

struct workspace {
    struct call_memory memory; /* one allocation: the scratch, then the temporaries */
    struct memory *mapping;    /* NULL if that is from the driver's pool */
    uint64_t scratch_bytes;
    uint64_t temporary_bytes;
    bool is_new; /* the device may not have allocated and zeroed it yet */
    bool is_stale;
    struct workspace *next; /* in its pool */
};

/* `verdict` lies in mapped host memory. */
static inline struct call_memory workspace_memory(const struct job *job,
                                                  const volatile uint8_t *verdict)
{
    struct call_memory memory = job->workspace ? job->workspace->memory : (struct call_memory){0};
    memory.verdict = (uintptr_t)verdict;
    return memory;
}

enum status workspaces_open(struct backend *backend, uint64_t device_bytes,
                            struct failure *failure);
/* Before the context is released. */
void workspaces_free(struct backend *backend);
/* Frees the large workspaces that no call has used since this last ran. Does nothing during a
   measurement. */
void workspaces_age(struct backend *backend);
/* Waits until the device has back the memory of every workspace that was freed. From any thread. */
void workspaces_return(struct backend *backend);

bool workspace_can_reserve(struct backend *backend, const struct executable *executable);
enum status workspace_reserve(struct backend *backend, const struct executable *executable,
                              struct workspace **workspace, struct failure *failure);
/*
 * Before each launch that uses the workspace, which may be NULL: orders `stream` after its making.
 * Only the first has to wait, as a call changes lanes only with nothing in flight. From any thread.
 */
CUresult workspace_await(const struct backend *backend, struct workspace *workspace,
                         CUstream stream);
void workspace_unreserve(struct backend *backend, struct workspace *workspace, bool finished);

#endif
