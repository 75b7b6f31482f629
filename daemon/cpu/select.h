/* The tiles of SKELETON_SELECT. */
#ifndef KILN_CPU_SELECT_H
#define KILN_CPU_SELECT_H

#include "daemon/cpu/runner.h"

/* Of a runner's scratch memory, beside its registers; 0 for another skeleton. */
size_t select_bytes(const struct program *program);
/* Runs the next tile that no thread has taken. */
void select_tile(struct runner *runner);

#endif
