/* After a worker dies, decides which programs are suspects and which are refused. */
#ifndef KILN_KILND_BLAME_H
#define KILN_KILND_BLAME_H

#include "daemon/common/board.h"
#include "daemon/kilnd/worker.h"

/* For a worker that has been reaped. Leaves the board ready for the next one. */
void blame_worker_end(struct board *board, const char *device, const struct worker_end *end,
                      uint64_t refuse_seconds);

#endif
