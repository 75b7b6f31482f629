/*
 * Finds the best variant of one kind of kernel at each of several sizes. It reaches the device only
 * through a probe.
 */
#ifndef KILN_CLI_BENCH_SEARCH_H
#define KILN_CLI_BENCH_SEARCH_H

#include "client/cli/bench/rig.h"

enum {
    SEARCH_POINTS = 7, /* sizes, the smallest first */
    SEARCH_MAX_VARIANTS = 128,
    VARIANT_BYTES = 160,
};

struct candidate {
    char text[VARIANT_BYTES];
    bool dropped; /* it failed, or its result was wrong */
    struct timing timing;
};

struct probe {
    void *context;
    /*
     * Compiles the candidates, and drops those that are wrong on a misaligned array. They are in
     * order of point, with equally many for each.
     */
    void (*screen)(void *context, struct candidate *candidates, size_t count);
    bool (*is_right)(void *context, size_t point, const char *variant);
    bool (*time)(void *context, size_t point, const char *variant, size_t samples,
                 struct timing *timing);
};

/* A variant that was tried at every size, with its speed-ups over the baseline. */
struct scored_variant {
    char text[VARIANT_BYTES];
    double score; /* their mean, with more weight on the larger sizes */
    double min, mean, max;
};

struct search {
    bool reduces;
    bool by_rows;
    bool over_views;
    unsigned inputs;
    struct candidate baseline[SEARCH_POINTS]; /* the caller sets the text */

    struct candidate best[SEARCH_POINTS]; /* the baseline, unless a gain is beyond the noise */
    struct scored_variant ranked[SEARCH_MAX_VARIANTS];
    size_t ranked_count;
    size_t dropped_count;
};

/* False if the baseline itself could not be timed. */
bool search_run(struct search *search, const struct probe *probe);

#endif
