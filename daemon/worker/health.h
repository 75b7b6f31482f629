/* Shows kilnd that the loop turns, and ends a worker whose device is stuck or lost. */
#ifndef KILN_WORKER_HEALTH_H
#define KILN_WORKER_HEALTH_H

#include "proto/failure.h"

struct worker;

/* Starts worker->pulse, which does not keep the loop alive. */
void health_start(struct worker *worker);
/*
 * Exits if the device is lost. After STATUS_DEVICE from outside a launch, this lets the next worker
 * serve the request, in place of failing it for another user's fault.
 */
void health_check_device(const struct worker *worker);
/* Tells kilnd why, and exits with no cleanup: other threads may be stuck in the driver. */
_Noreturn void health_give_up(const struct worker *worker, const struct failure *failure);

#endif
