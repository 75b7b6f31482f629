/* For backends: estimates of a phase's cost that suit any device. */
#ifndef KILN_WORKER_ESTIMATES_H
#define KILN_WORKER_ESTIMATES_H

#include "daemon/worker/backend.h"

/* The device does `operations_per_byte` of a routine's operations in the time of moving a byte. */
struct phase_cost estimate_cost(const struct phase *phase, double operations_per_byte);

#endif
