/* Results and timings, for people and as JSON. */
#ifndef KILN_CLI_PRINT_H
#define KILN_CLI_PRINT_H

#include "client/cli/output.h"

/* These two give an exit status. */
int print_results(const struct output *outputs, size_t count);
int print_results_as_json(const struct output *outputs, size_t count, const char *device,
                          const kiln_timings *timings);

/* One line on standard error. */
void print_timings(const char *device, const kiln_timings *timings);

#endif
