/* Runs the tiles of a phase that reduces. */
#ifndef KILN_CPU_REDUCE_H
#define KILN_CPU_REDUCE_H

#include "daemon/cpu/runner.h"

void reduce_tile(struct runner *runner, uint64_t tile);
/* Reduces these rows, ignoring the program's tiling. A row has at most TILE_MAX_BLOCKS blocks. */
void reduce_whole_rows(struct runner *runner, uint64_t first_row, uint64_t end_row);

#endif
