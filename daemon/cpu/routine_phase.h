/* Prepares a routine's phase and runs its tiles. */
#ifndef KILN_CPU_ROUTINE_PHASE_H
#define KILN_CPU_ROUTINE_PHASE_H

#include "daemon/cpu/runner.h"

enum status routine_find(enum routine_kind kind, struct failure *failure);
/* Whether routine_find() has succeeded, and so will not wait for a library again. */
bool routine_is_found(enum routine_kind kind);
/* Fills in the program's cut, tiling, partial bytes and tile cost. */
enum status routine_phase_build(struct program *program, struct failure *failure);
void routine_phase_run(const struct program *program, const struct tile_args *call, uint64_t tile,
                       void *scratch);

#endif
