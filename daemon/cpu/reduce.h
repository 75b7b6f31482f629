/* Runs the tiles of a phase that reduces. */
#ifndef KILN_CPU_REDUCE_H
#define KILN_CPU_REDUCE_H

#include "daemon/cpu/runner.h"

void reduce_tile(struct runner *runner, uint64_t tile);

#endif
