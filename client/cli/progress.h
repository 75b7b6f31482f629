/* How far long work has come, on a terminal's standard error. There is one task at a time. */
#ifndef KILN_CLI_PROGRESS_H
#define KILN_CLI_PROGRESS_H

#include <stdint.h>

/* For a task that is shown only once its first bytes have come. */
#define PROGRESS_UNKNOWN UINT64_MAX

/* Short work shows nothing. `doing` outlives the task. With a total of 0, only time is shown. */
void progress_begin(const char *doing, uint64_t total_bytes);
void progress_add(uint64_t bytes);
/* Clears the line. Harmless where no task has begun. */
void progress_end(void);

#endif
