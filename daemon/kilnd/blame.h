/* What follows from a worker's end: who is suspected of it, and who is refused. */
#ifndef KILN_KILND_BLAME_H
#define KILN_KILND_BLAME_H

#include "daemon/common/board.h"
#include "daemon/kilnd/worker.h"

/* For a worker that has been reaped. Leaves the board ready for the next one. */
void blame_worker_end(struct board *board, const char *device, const struct worker_end *end,
                      uint64_t refuse_seconds);

#endif
