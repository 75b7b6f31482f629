/* The worker's part in finding the program behind a fault. docs/recovery.md gives the rules. */
#ifndef KILN_WORKER_SUSPECTS_H
#define KILN_WORKER_SUSPECTS_H

#include "daemon/common/board.h"

/* STATUS_DENIED while the program is refused. Otherwise says whether it is to run alone. */
enum status suspect_judge(const struct suspect *suspect, bool *is_on_trial,
                          struct failure *failure);

/*
 * Planning and compiling lie between these two, on any thread, so that a crash there has its
 * suspects too. A build on trial waits for the others, and keeps new ones out.
 */
struct board_build *build_enter(struct board *board, fingerprint program, bool is_trial);
/* For the loop: NULL where build_enter() would wait. */
struct board_build *build_try_enter(struct board *board, fingerprint program);
void build_leave(struct board_build *build);

#endif
