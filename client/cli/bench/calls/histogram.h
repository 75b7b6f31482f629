/* Durations, counted to within 1%. The peers in bench/ use it too, so it is also C++. */
#ifndef KILN_CLI_BENCH_CALLS_HISTOGRAM_H
#define KILN_CLI_BENCH_CALLS_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 7, /* each doubling is cut into 2^7 steps */
    HISTOGRAM_BINS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS
};

/* Starts zeroed. */
struct histogram {
    uint64_t count;
    uint64_t bins[HISTOGRAM_BINS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    int shift = 63 - __builtin_clzll(ns | 1 << HISTOGRAM_STEP_BITS) - HISTOGRAM_STEP_BITS;
    histogram->bins[((uint64_t)shift << HISTOGRAM_STEP_BITS) + (ns >> shift)]++;
    histogram->count++;
}

static inline void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
        into->bins[bin] += from->bins[bin];
    into->count += from->count;
}

/* In µs: the least duration that `share` of them do not exceed. `share` is above 0. */
static inline double histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t bin = 0;
    for (uint64_t seen = histogram->bins[0]; (double)seen < share * (double)histogram->count;)
        seen += histogram->bins[++bin];
    uint64_t shift = bin >> HISTOGRAM_STEP_BITS ? (bin >> HISTOGRAM_STEP_BITS) - 1 : 0;
    uint64_t low = (bin - (shift << HISTOGRAM_STEP_BITS)) << shift;
    uint64_t half_step = (UINT64_C(1) << shift) >> 1;
    return (double)(low + half_step) * 1e-3;
}

#endif
