/* What can be timed: a program over the arrays a, b and c and the scalar s, at one size. */
#ifndef KILN_CLI_BENCH_WORKLOAD_H
#define KILN_CLI_BENCH_WORKLOAD_H

#include "client/kiln.h"

#include <stdbool.h>

struct workload {
    const char *name;
    const char *program;
    bool in_place;    /* the result replaces a */
    bool keeps_dtype; /* results have the inputs' dtype, as in CUB's benchmarks */
    kiln_dtype dtype;
    uint32_t ndim;
    int64_t shape[KILN_MAX_DIMS];
    uint32_t shift; /* elements by which every array is moved off its alignment */
};

/* A built-in case by its name; any other text is taken as a program. `name` is kept. */
struct workload workload_named(const char *name, kiln_dtype dtype);
/* Takes "2^20", "1000" or "4096x3037". False if it is none of these, or above 2^40 in all. */
bool workload_parse_size(struct workload *workload, const char *text);
uint64_t workload_elements(const struct workload *workload);

struct size_text {
    char text[KILN_MAX_DIMS * 16];
};
struct size_text workload_format_size(const struct workload *workload);

#endif
