#include "client/cli/bench/trials.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    COMPILE_THREADS = 16,
    AWKWARD_ELEMENTS = 3000017, /* only for checking results: not a whole number of vectors */
    ROWS_BYTES = 64 << 20,
};

/* Larger arrays behave the same, and four of this size fit a card of 12 GiB. */
static const uint64_t LARGEST_ARRAY = (uint64_t)2 << 30;
static const uint64_t LARGEST_VIEW = (uint64_t)256 << 20; /* which keeps a whole search short */

struct trials {
    kiln_connection *connection;
    struct bench_rig *rig;
    const struct family *family;
    size_t workload_count;
    /* The middle index is 1 for the awkward workload. */
    struct workload_result expected[SEARCH_POINTS][2][FAMILY_WORKLOADS];
    kiln_status last_status;

    /* While compiling */
    const struct candidate *candidates;
    size_t candidate_count;
    atomic_size_t next;
};

uint64_t trials_elements(const struct family *family, size_t point)
{
    if (family->by_rows)
        return point ? ROWS_BYTES / kiln_dtype_size(family->dtype) : (uint64_t)1 << 16;
    uint64_t elements = (uint64_t)1 << (16 + 2 * point);
    return MIN(elements, (family->over_views ? LARGEST_VIEW : LARGEST_ARRAY) /
                             kiln_dtype_size(family->dtype));
}

uint64_t trials_row_bytes(size_t point)
{
    return point ? (uint64_t)64 << 2 * point : 4096;
}

/* An `awkward` workload is misaligned, but uses the same kernels as the point's usual one. */
static struct workload workload_at(const struct family *family, size_t point, bool awkward,
                                   size_t index)
{
    struct workload workload = workload_named(family->workloads[index], family->dtype);
    int64_t elements = (int64_t)trials_elements(family, point);
    workload.shift = awkward;
    workload.ndim = family->by_rows ? 2 : 1;
    if (family->by_rows) {
        workload.shape[1] = (int64_t)(trials_row_bytes(point) / kiln_dtype_size(family->dtype));
        workload.shape[0] = elements / workload.shape[1];
    } else {
        workload.shape[0] = awkward && !family->over_views ? AWKWARD_ELEMENTS : elements;
    }
    return workload;
}

static kiln_status load(struct trials *trials, size_t point, bool awkward, size_t index)
{
    struct workload workload = workload_at(trials->family, point, awkward, index);
    return rig_load(trials->rig, &workload);
}

static bool agrees(struct trials *trials, size_t point, bool awkward, const char *variant)
{
    for (size_t i = 0; i < trials->workload_count; i++) {
        struct workload_result outcome;
        if (load(trials, point, awkward, i) || rig_check(trials->rig, variant, &outcome) ||
            !outcomes_agree(&trials->expected[point][awkward][i], &outcome))
            return false;
    }
    return true;
}

static bool is_right(void *context, size_t point, const char *variant)
{
    return agrees(context, point, false, variant);
}

/* The geometric mean over the family's workloads. */
static bool time_variant(void *context, size_t point, const char *variant, size_t samples,
                         struct timing *timing)
{
    struct trials *trials = context;
    double share = 1 / (double)trials->workload_count;

    *timing = (struct timing){.median_us = 1};
    for (size_t i = 0; i < trials->workload_count; i++) {
        struct timing one;
        trials->last_status = load(trials, point, false, i);
        if (!trials->last_status)
            trials->last_status = rig_time(trials->rig, variant, samples, &one);
        if (trials->last_status)
            return false;
        timing->median_us *= pow(one.median_us, share);
        timing->noise += one.noise * share;
    }
    return true;
}

static size_t point_of(const struct trials *trials, size_t candidate)
{
    return candidate / (trials->candidate_count / SEARCH_POINTS);
}

/*
 * The first candidate that compiles to the same kernels as this one. For rows and views, the
 * kernels also depend on the size.
 */
static size_t first_like(const struct trials *trials, size_t index)
{
    bool by_point = trials->family->by_rows || trials->family->over_views;
    size_t first = 0;
    while (strcmp(trials->candidates[first].text, trials->candidates[index].text) != 0 ||
           (by_point && point_of(trials, first) != point_of(trials, index)))
        first++;
    return first;
}

/* A failure here shows again when the variant is checked. */
static void *compile_some(void *context)
{
    struct trials *trials = context;
    kiln_stream *stream;

    if (kiln_stream_open(trials->connection, &stream))
        return NULL;
    for (size_t next; (next = atomic_fetch_add(&trials->next, 1)) <
                      trials->candidate_count * trials->workload_count;) {
        size_t i = next / trials->workload_count;
        struct workload workload =
            workload_at(trials->family, point_of(trials, i), true, next % trials->workload_count);
        if (first_like(trials, i) == i)
            rig_compile(trials->rig, stream, &workload, trials->candidates[i].text);
    }
    kiln_stream_close(stream);
    return NULL;
}

static void screen(void *context, struct candidate *candidates, size_t count)
{
    struct trials *trials = context;
    pthread_t threads[COMPILE_THREADS];
    size_t started = 0;

    trials->candidates = candidates;
    trials->candidate_count = count;
    atomic_store(&trials->next, 0);
    while (started < COMPILE_THREADS &&
           !pthread_create(&threads[started], NULL, compile_some, trials))
        started++;
    while (started)
        pthread_join(threads[--started], NULL);

    for (size_t i = 0; i < count; i++) {
        size_t first = first_like(trials, i);
        candidates[i].dropped =
            first < i ? candidates[first].dropped
                      : !agrees(trials, point_of(trials, i), true, candidates[i].text);
    }
}

static kiln_status read_expected(struct trials *trials, size_t point, bool awkward)
{
    kiln_status status = KILN_OK;
    for (size_t i = 0; !status && i < trials->workload_count; i++) {
        status = load(trials, point, awkward, i);
        if (!status)
            status = rig_check(trials->rig, "algorithm=plain,threads=256,blocks=64",
                               &trials->expected[point][awkward][i]);
    }
    return status;
}

static kiln_status read_baseline(struct trials *trials, size_t point, struct candidate *baseline)
{
    const char *name, *source;
    kiln_status status = load(trials, point, false, 0);
    if (!status)
        status = rig_explain(trials->rig, NULL, &name, &source);
    /* The name is "SKELETON: VARIANT". */
    if (!status)
        (void)snprintf(baseline->text, VARIANT_BYTES, "%s",
                       name + strlen(trials->family->skeleton) + 2);
    return status;
}

kiln_status trials_search(kiln_connection *connection, struct bench_rig *rig,
                          const struct family *family, struct search *search)
{
    struct trials trials = {.connection = connection,
                            .rig = rig,
                            .family = family,
                            .workload_count = family->workloads[1] ? 2 : 1};
    const struct probe probe = {&trials, screen, is_right, time_variant};
    kiln_status status = KILN_OK;

    *search = (struct search){.reduces = strcmp(family->skeleton, "reduce") == 0 ||
                                         strcmp(family->skeleton, "rows") == 0 ||
                                         strcmp(family->skeleton, "columns") == 0,
                              .by_rows = family->by_rows,
                              .over_views = family->over_views,
                              .inputs = family->inputs};
    /* The largest first, so that the arrays are made once. */
    for (size_t point = SEARCH_POINTS; !status && point-- > 0;)
        status = read_baseline(&trials, point, &search->baseline[point]);
    for (size_t i = 0; !status && i < (size_t)2 * SEARCH_POINTS; i++)
        status = read_expected(&trials, i / 2, i % 2);
    return status || search_run(search, &probe) ? status : trials.last_status;
}
