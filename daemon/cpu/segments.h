/* Cuts and runs a phase of SKELETON_SEGMENTS. */
#ifndef KILN_CPU_SEGMENTS_H
#define KILN_CPU_SEGMENTS_H

#include "daemon/cpu/runner.h"

/* Part of program_shape(). A tile may evaluate about so many elements, or so many results. */
void segments_shape(struct program *program, uint64_t tile_elements, uint64_t tile_results);
/* Runs whichever tile is next. */
void segments_run_tile(struct runner *runner);

#endif
