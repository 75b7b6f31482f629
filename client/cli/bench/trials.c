#include "client/cli/bench/trials.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    COMPILE_THREADS = 16,
    AWKWARD = SEARCH_POINTS, /* a further point, for checking alone: misaligned, with a tail */
    AWKWARD_ELEMENTS = 3000017,
};

/* Past this nothing changes, and four of them still fit a card of 12 GiB. */
static const uint64_t LARGEST_ARRAY = (uint64_t)2 << 30;

struct trials {
    kiln_connection *connection;
    struct rig *rig;
    const struct family *family;
    size_t workload_count;
    struct outcome expected[SEARCH_POINTS + 1][FAMILY_WORKLOADS];
    kiln_status last_status;

    /* While compiling */
    const struct candidate *candidates;
    size_t candidate_count;
    atomic_size_t next;
};

uint64_t trials_elements(const struct family *family, size_t point)
{
    uint64_t elements = (uint64_t)1 << (16 + 2 * point);
    return MIN(elements, LARGEST_ARRAY / kiln_dtype_size(family->dtype));
}

static kiln_status load(struct trials *trials, size_t point, size_t index)
{
    const struct family *family = trials->family;
    struct workload workload = workload_named(family->workloads[index], family->dtype);
    workload.ndim = 1;
    workload.shape[0] =
        point == AWKWARD ? AWKWARD_ELEMENTS : (int64_t)trials_elements(family, point);
    workload.shift = point == AWKWARD;
    return rig_load(trials->rig, &workload);
}

static bool is_right(void *context, size_t point, const char *variant)
{
    struct trials *trials = context;
    for (size_t i = 0; i < trials->workload_count; i++) {
        struct outcome outcome;
        if (load(trials, point, i) || rig_check(trials->rig, variant, &outcome) ||
            !outcomes_agree(&trials->expected[point][i], &outcome))
            return false;
    }
    return true;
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
        trials->last_status = load(trials, point, i);
        if (!trials->last_status)
            trials->last_status = rig_time(trials->rig, variant, samples, &one);
        if (trials->last_status)
            return false;
        timing->median_us *= pow(one.median_us, share);
        timing->noise += one.noise * share;
    }
    return true;
}

/* The first of the candidates that has the same text. */
static const struct candidate *first_like(const struct candidate *candidates, size_t index)
{
    const struct candidate *first = candidates;
    while (strcmp(first->text, candidates[index].text) != 0)
        first++;
    return first;
}

/* A failure here shows again when the variant is checked. */
static void *compile_some(void *context)
{
    struct trials *trials = context;
    const char *name, *source;
    kiln_stream *stream;

    if (kiln_stream_open(trials->connection, &stream))
        return NULL;
    for (size_t i; (i = atomic_fetch_add(&trials->next, 1)) < trials->candidate_count;) {
        if (first_like(trials->candidates, i) == &trials->candidates[i])
            rig_explain(trials->rig, stream, trials->candidates[i].text, &name, &source);
    }
    kiln_stream_close(stream);
    return NULL;
}

static void screen(void *context, struct candidate *candidates, size_t count)
{
    struct trials *trials = context;
    trials->candidates = candidates;
    trials->candidate_count = count;

    for (size_t i = 0; i < trials->workload_count && !load(trials, AWKWARD, i); i++) {
        pthread_t threads[COMPILE_THREADS];
        size_t started = 0;
        atomic_store(&trials->next, 0);
        while (started < COMPILE_THREADS &&
               !pthread_create(&threads[started], NULL, compile_some, trials))
            started++;
        while (started)
            pthread_join(threads[--started], NULL);
    }
    for (size_t i = 0; i < count; i++) {
        const struct candidate *first = first_like(candidates, i);
        candidates[i].dropped =
            first < &candidates[i] ? first->dropped : !is_right(trials, AWKWARD, first->text);
    }
}

static kiln_status read_baseline(struct trials *trials, size_t point, struct candidate *baseline)
{
    const char *name, *source;
    kiln_status status = load(trials, point, 0);
    if (!status)
        status = rig_explain(trials->rig, NULL, NULL, &name, &source);
    /* The name is "SKELETON: VARIANT". */
    if (!status)
        (void)snprintf(baseline->text, VARIANT_BYTES, "%s",
                       name + strlen(trials->family->skeleton) + 2);
    return status;
}

kiln_status trials_search(kiln_connection *connection, struct rig *rig, const struct family *family,
                          struct search *search)
{
    struct trials trials = {.connection = connection,
                            .rig = rig,
                            .family = family,
                            .workload_count = family->workloads[1] ? 2 : 1};
    const struct probe probe = {&trials, screen, is_right, time_variant};
    kiln_status status = KILN_OK;

    *search = (struct search){.reduces = strcmp(family->skeleton, "reduce") == 0,
                              .inputs = family->inputs};
    /* The largest first, so that the arrays are made once. */
    for (size_t point = SEARCH_POINTS; !status && point-- > 0;)
        status = read_baseline(&trials, point, &search->baseline[point]);
    for (size_t i = 0; !status && i < (SEARCH_POINTS + 1) * trials.workload_count; i++) {
        size_t point = i / trials.workload_count, index = i % trials.workload_count;
        status = load(&trials, point, index);
        if (!status)
            status = rig_check(rig, "algorithm=plain,threads=256,blocks=64",
                               &trials.expected[point][index]);
    }
    return status || search_run(search, &probe) ? status : trials.last_status;
}
