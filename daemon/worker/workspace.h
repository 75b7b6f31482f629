/* An executable's workspace, taken from the backend and charged to a user. */
#ifndef KILN_WORKER_WORKSPACE_H
#define KILN_WORKER_WORKSPACE_H

#include "daemon/worker/backend.h"
#include "daemon/worker/tenant.h"

/* A small workspace is free, so that a user whose quota is full can still run a reduction. */
static inline uint64_t workspace_charge(const struct executable *executable)
{
    uint64_t bytes = executable->plan->temporary_bytes + executable->scratch_bytes;
    return bytes > 256 << 10 ? bytes : 0;
}

/* After a success the caller gives `*workspace` back, even if it is NULL. A caller that
   `can_retry` may get STATUS_TIMEOUT, where it would otherwise have had to wait. */
static inline enum status workspace_take(const struct backend_table *table, struct backend *backend,
                                         struct tenant *tenant, const struct executable *executable,
                                         bool can_retry, struct workspace **workspace,
                                         struct failure *failure)
{
    uint64_t charge = workspace_charge(executable);
    if (charge && tenant_take_workspace(tenant, charge, failure))
        return failure->status;
    enum status status;
    if (can_retry && table->can_reserve && !table->can_reserve(backend, executable))
        status = fail(failure, STATUS_TIMEOUT, "the workspace is not ready");
    else
        status = table->reserve(backend, executable, workspace, failure);
    if (status && charge)
        tenant_refund_workspace(tenant, charge);
    return status;
}

/* `finished` is false if some tiles never ran. */
static inline void workspace_give_back(const struct backend_table *table, struct backend *backend,
                                       struct tenant *tenant, const struct executable *executable,
                                       struct workspace *workspace, bool finished)
{
    uint64_t charge = workspace_charge(executable);
    if (charge)
        tenant_refund_workspace(tenant, charge);
    if (workspace)
        table->unreserve(backend, workspace, finished);
}

#endif
