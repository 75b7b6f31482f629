/*
 * A row program as plain phases, one for each sweep over its rows. A tile runs them in turn on a
 * few rows, which the later ones find in the cache. Values of rows pass between them through the
 * call's partial results.
 */
#ifndef KILN_CPU_SWEEPS_H
#define KILN_CPU_SWEEPS_H

#include "daemon/cpu/runner.h"

/* Sets the program's sweeps, tiling, partial bytes and tile cost; program_free() undoes it. */
enum status sweeps_build(struct program *program, const struct loops *loops,
                         struct failure *failure);
void sweeps_free(struct sweeps *sweeps);
void sweeps_run_tile(const struct program *program, const struct tile_args *call, uint64_t tile,
                     void *scratch);

#endif
