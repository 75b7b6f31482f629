/* Benchmark results, as the JSON that `kiln bench --json` prints. These give an exit status. */
#ifndef KILN_CLI_BENCH_RESULTS_H
#define KILN_CLI_BENCH_RESULTS_H

#include <jansson.h>
#include <stdbool.h>

enum {
    BENCH_FORMAT = 1
};

int results_print(json_t *cases);
int results_compare(const char *before_path, const char *after_path, bool as_json);

#endif
