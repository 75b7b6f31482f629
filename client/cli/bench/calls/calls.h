/* `kiln bench --calls`: whole calls, timed as a client sees them. */
#ifndef KILN_CLI_BENCH_CALLS_H
#define KILN_CLI_BENCH_CALLS_H

#include "client/cli/command.h"

/* Gives an exit status. With no sizes, each case has its usual one. */
int calls_bench(const struct invocation *invocation, const char *const *sizes, size_t size_count);

#endif
