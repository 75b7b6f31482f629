/* The search's probe on a real device. A few workloads represent each family of kernels. */
#ifndef KILN_CLI_BENCH_TRIALS_H
#define KILN_CLI_BENCH_TRIALS_H

#include "client/cli/bench/search.h"

enum {
    FAMILY_WORKLOADS = 2
};

/* The kernels that share a policy rule's conditions, apart from size. */
struct family {
    const char *skeleton;
    unsigned inputs;
    bool or_more;                            /* its rules serve any greater number of inputs too */
    bool by_rows;                            /* its points differ in the width of their rows */
    bool over_views;                         /* its skeleton has one algorithm */
    const char *workloads[FAMILY_WORKLOADS]; /* the second may be NULL */
    kiln_dtype dtype;
};

/*
 * The number of elements at a point of the search: 2^16, then four times more at each. In a family
 * with `by_rows`, all points after the first have one large size, and the rows grow instead.
 */
uint64_t trials_elements(const struct family *family, size_t point);
uint64_t trials_row_bytes(size_t point);

/* Sets the search up for the family, and runs it. After a failure, kiln_error() says why. */
kiln_status trials_search(kiln_connection *connection, struct bench_rig *rig,
                          const struct family *family, struct search *search);

#endif
