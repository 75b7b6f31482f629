#include "daemon/worker/executables.h"

#include "daemon/worker/worker.h"
#include "proto/clock.h"

void executable_discard(const struct worker *worker, struct executable *executable)
{
    for (struct executable *storing; executable; executable = storing) {
        storing = executable->storing;
        worker->table->discard(worker->backend, executable);
    }
}

/* Discards the owner and gives NULL, if there is no `storing`. */
static struct executable *pair(const struct worker *worker, struct executable *owner,
                               struct executable *storing)
{
    if (!storing) {
        executable_discard(worker, owner);
        return NULL;
    }
    storing->recomputing = owner;
    owner->storing = storing;
    owner->compile_ns += storing->compile_ns;
    return owner;
}

static struct executable *recall(const struct worker *worker, const struct plan *plan,
                                 struct executable_order order)
{
    struct executable *executable = worker->table->recall(worker->backend, plan, order.variant);
    if (!executable || !executable->is_provisional || !order.is_final)
        return executable;
    executable_discard(worker, executable);
    return NULL;
}

struct executable *executable_recall(const struct worker *worker, struct executable_order order)
{
    struct executable *executable =
        worker->table->recall ? recall(worker, order.plan, order) : NULL;
    return executable && order.storing
               ? pair(worker, executable, recall(worker, order.storing, order))
               : executable;
}

/* Replaces a provisional executable by a final one, or after a failure by NULL. */
static enum status finalise(const struct worker *worker, struct executable **executable,
                            struct failure *failure)
{
    const struct tier_table *tiers = worker->table->tiers;
    struct executable *provisional = *executable;
    uint64_t start_ns = clock_ns();
    enum status status = STATUS_OK;
    for (uint32_t i = 0; !status && i < provisional->plan->phase_count; i++) {
        if (provisional->kernels[i].pending)
            status = tiers->load(worker->backend, provisional, i, true, failure);
    }
    *executable = status ? NULL : tiers->renew(worker->backend, provisional);
    if (*executable)
        (*executable)->compile_ns = provisional->compile_ns + clock_ns() - start_ns;
    else if (!status)
        status = fail_no_memory(failure);
    executable_discard(worker, provisional);
    return status;
}

static enum status compile(const struct worker *worker, const struct plan *plan,
                           struct executable_order order, struct executable **executable,
                           struct failure *failure)
{
    enum status status =
        worker->table->compile(worker->backend, plan, order.variant, executable, failure);
    if (!status && order.is_final && (*executable)->is_provisional)
        status = finalise(worker, executable, failure);
    return status;
}

enum status executable_compile(const struct worker *worker, struct executable_order order,
                               struct executable **executable, struct failure *failure)
{
    struct executable *storing;
    enum status status = compile(worker, order.plan, order, executable, failure);
    if (status || !order.storing)
        return status;
    /* Calls get the same results without it, so only a lost device is a failure. */
    status = compile(worker, order.storing, order, &storing, failure);
    if (!status)
        pair(worker, *executable, storing);
    return status == STATUS_DEVICE ? status : STATUS_OK;
}

static bool is_out_of_date(const struct executable *executable)
{
    for (; executable; executable = executable->storing) {
        for (uint32_t i = 0; executable->is_provisional && i < executable->plan->phase_count; i++) {
            if (executable->kernels[i].pending && executable->kernels[i].pending->is_loaded)
                return true;
        }
    }
    return false;
}

struct executable *executable_renew(const struct worker *worker,
                                    const struct executable *executable)
{
    if (!is_out_of_date(executable))
        return NULL;
    const struct tier_table *tiers = worker->table->tiers;
    struct executable *renewed = tiers->renew(worker->backend, executable);
    return renewed && executable->storing
               ? pair(worker, renewed, tiers->renew(worker->backend, executable->storing))
               : renewed;
}
