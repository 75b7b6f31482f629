#include "tests/faulty/faults.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct backend_table *real;

static enum fault fault_of(const struct plan *plan)
{
    static const char *const names[] = {
        [FAULT_TRAP] = "trap",   [FAULT_WILD] = "wild",   [FAULT_HANG] = "hang",
        [FAULT_STALL] = "stall", [FAULT_CRASH] = "crash", [FAULT_SLOW] = "slow"};
    for (enum fault fault = FAULT_TRAP; plan->input_count && fault <= FAULT_SLOW; fault++) {
        if (strcmp(plan->arguments[0].name, names[fault]) == 0)
            return fault;
    }
    return FAULT_NONE;
}

static enum fault fault_in(const struct launch *launch)
{
    enum fault fault = FAULT_NONE;
    for (uint32_t i = 0; !fault && i < launch->part_count; i++)
        fault = fault_of(launch->parts[i].job->executable->plan);
    return fault;
}

static void wait_for_ever(void)
{
    for (;;)
        pause();
}

static enum status compile(struct backend *backend, const struct plan *plan, const char *variant,
                           struct executable **executable, struct failure *failure)
{
    enum fault fault = fault_of(plan);
    if (fault == FAULT_CRASH)
        abort();
    if (fault == FAULT_SLOW)
        wait_for_ever();
    if (fault && fault_prepare(backend, failure))
        return failure->status;
    return real->compile(backend, plan, variant, executable, failure);
}

static struct executable *recall(struct backend *backend, const struct plan *plan,
                                 const char *variant)
{
    return fault_of(plan) ? NULL : real->recall(backend, plan, variant);
}

static enum status launch(struct backend *backend, struct launch *launch, struct failure *failure)
{
    enum fault fault = fault_in(launch);
    if (fault == FAULT_STALL)
        wait_for_ever();
    for (uint32_t i = 0; i < launch->part_count; i++) {
        struct job *job = (struct job *)launch->parts[i].job;
        if (fault_of(job->executable->plan) == FAULT_WILD)
            job->addresses[0] = 0;
    }
    if (fault && fault != FAULT_WILD)
        fault_start(backend, fault, launch->lane);
    return real->launch(backend, launch, failure);
}

static enum status poll_launch(struct backend *backend, struct launch *launch, bool *ended,
                               struct failure *failure)
{
    *ended = false;
    if (fault_feigns_hangs && fault_in(launch) == FAULT_HANG)
        return STATUS_OK;
    return real->poll(backend, launch, ended, failure);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_worker_main(const struct backend_table *table, int argc, char **argv);
int __wrap_worker_main(const struct backend_table *table, int argc, char **argv);

int __wrap_worker_main(const struct backend_table *table, int argc, char **argv)
{
    struct backend_table faulty = *table;
    real = table;
    faulty.compile = compile;
    faulty.recall = recall;
    faulty.launch = launch;
    faulty.poll = poll_launch;
    prctl(PR_SET_DUMPABLE, 0); /* no core files */
    return __real_worker_main(&faulty, argc, argv);
}
/* NOLINTEND(bugprone-reserved-identifier) */
