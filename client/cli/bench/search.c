#include "client/cli/bench/search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FINALISTS = 3,
    DUEL_ROUNDS = 3
};

/* Gains below this do not survive from one run to the next. */
static const double LEAST_GAIN = 0.003;

/* Changes to a variant, each as KEY=VALUE,… */
struct search_step {
    size_t count;
    char changes[SEARCH_MAX_VARIANTS][VARIANT_BYTES];
};

/* Flights that give a thread about 1, 2, 4 and 8 vectors of each input. */
static const unsigned flights[] = {16, 48, 128, 256};

static void step_of_maps(struct search_step *step, unsigned inputs)
{
    static const struct {
        const char *name;
        unsigned most_threads, first_flight;
    } algorithms[] = {
        {"registers", 1024, 0}, {"prefetch", 256, 1}, {"async", 256, 0}, {"bulk", 512, 0}};

    for (size_t a = 0; a < sizeof algorithms / sizeof *algorithms; a++) {
        for (unsigned threads = 128; threads <= algorithms[a].most_threads; threads *= 2) {
            for (unsigned f = algorithms[a].first_flight; f < 3; f++)
                (void)snprintf(step->changes[step->count++], VARIANT_BYTES,
                               "algorithm=%s,threads=%u,flight=%u", algorithms[a].name, threads,
                               flights[f] * inputs);
        }
    }
}

static void step_of_reductions(struct search_step *step, unsigned inputs)
{
    for (unsigned threads = 128; threads <= 1024; threads *= 2) {
        for (unsigned f = 0; f < 4; f++) {
            for (unsigned per_multiprocessor = 512; per_multiprocessor <= 8192;
                 per_multiprocessor *= 2) {
                if (per_multiprocessor >= threads)
                    (void)snprintf(step->changes[step->count++], VARIANT_BYTES,
                                   "threads=%u,flight=%u,blocks=%u", threads, flights[f] * inputs,
                                   per_multiprocessor / threads);
            }
        }
    }
}

/* Tries few variants, because each needs a separate kernel for every size. */
static void step_of_rows(struct search_step *step)
{
    for (unsigned threads = 128; threads <= 512; threads *= 2) {
        for (unsigned flight = 128; flight <= 512; flight *= 2)
            (void)snprintf(step->changes[step->count++], VARIANT_BYTES, "threads=%u,flight=%u",
                           threads, flight);
    }
}

static void step_of_views(struct search_step *step)
{
    for (unsigned threads = 128; threads <= 512; threads *= 2) {
        for (unsigned flight = 32; flight <= 256; flight *= 2)
            (void)snprintf(step->changes[step->count++], VARIANT_BYTES,
                           "threads=%u,flight=%u,blocks=%u", threads, flight, 1024 / threads);
    }
}

/* `base`, with the keys that `change` names set as it says. */
static void apply(char text[VARIANT_BYTES], const char *base, const char *change)
{
    size_t used = (size_t)snprintf(text, VARIANT_BYTES, "%s", change);
    for (size_t length; *base && used < VARIANT_BYTES; base += length + (base[length] == ',')) {
        length = strcspn(base, ",");
        if (!memmem(change, strlen(change), base, strcspn(base, "=") + 1))
            used += (size_t)snprintf(text + used, VARIANT_BYTES - used, ",%.*s", (int)length, base);
    }
}

/* Short kernels are noisy but cheap to repeat, so they get more samples. */
static size_t samples_for(const struct search *search, size_t point)
{
    return (size_t)fmax(3, 1500 / (search->baseline[point].timing.median_us + 100));
}

/* Times them in turns, so that drift favours none. `noise` becomes the median's standard error. */
static void duel(const struct search *search, const struct probe *probe, size_t point,
                 struct candidate **rivals, size_t count)
{
    size_t samples = 2 * samples_for(search, point);
    for (size_t i = 0; i < count; i++)
        rivals[i]->timing = (struct timing){0};
    for (size_t turn = 0; turn < DUEL_ROUNDS * count; turn++) {
        struct candidate *rival = rivals[turn % count];
        struct timing timing = {0};
        rival->dropped |= !probe->time(probe->context, point, rival->text, samples, &timing);
        rival->timing.median_us += timing.median_us / DUEL_ROUNDS;
        rival->timing.noise +=
            timing.noise / DUEL_ROUNDS * 1.86 / sqrt((double)samples * DUEL_ROUNDS);
    }
}

static bool beats(const struct candidate *one, const struct candidate *other)
{
    double margin = fmax(2 * hypot(one->timing.noise, other->timing.noise), LEAST_GAIN);
    return !one->dropped && one->timing.median_us * (1 + margin) < other->timing.median_us;
}

static int by_time(const void *one, const void *other)
{
    const struct candidate *a = *(struct candidate *const *)one,
                           *b = *(struct candidate *const *)other;
    if (a->dropped != b->dropped)
        return a->dropped - b->dropped;
    return (a->timing.median_us > b->timing.median_us) -
           (a->timing.median_us < b->timing.median_us);
}

static void challenge(struct search *search, const struct probe *probe, size_t point,
                      struct candidate *candidates, size_t count)
{
    struct candidate *order[SEARCH_MAX_VARIANTS + 1], finalists[FINALISTS];
    struct candidate *best = &search->best[point];
    size_t final_count = 0;

    for (size_t i = 0; i < count; i++) {
        order[i] = &candidates[i];
        if (!order[i]->dropped)
            order[i]->dropped = !probe->time(probe->context, point, order[i]->text,
                                             samples_for(search, point), &order[i]->timing);
    }
    qsort(order, count, sizeof(struct candidate *), by_time);
    for (size_t i = 0; i < count && final_count < FINALISTS && !order[i]->dropped; i++) {
        if (order[i]->timing.median_us > best->timing.median_us)
            break;
        order[i]->dropped = !probe->is_right(probe->context, point, order[i]->text);
        if (!order[i]->dropped)
            finalists[final_count++] = *order[i];
    }
    for (size_t i = 0; i < count; i++)
        search->dropped_count += candidates[i].dropped;

    if (!final_count)
        return;

    for (size_t i = 0; i < final_count; i++)
        order[i] = &finalists[i];
    order[final_count] = best;
    duel(search, probe, point, order, final_count + 1);
    qsort(order, final_count, sizeof(struct candidate *), by_time);
    if (beats(order[0], best))
        *best = *order[0];
}

static int by_score(const void *one, const void *other)
{
    double a = ((const struct scored_variant *)one)->score,
           b = ((const struct scored_variant *)other)->score;
    return (a < b) - (a > b);
}

static void rank(struct search *search, const struct search_step *step,
                 const struct candidate *tried)
{
    for (size_t i = 0; i < step->count; i++) {
        struct scored_variant ranking = {.min = INFINITY};
        double weights = 0;
        bool dropped = false;
        for (size_t point = 0; point < SEARCH_POINTS; point++) {
            const struct candidate *candidate = &tried[point * step->count + i];
            double gain = search->baseline[point].timing.median_us / candidate->timing.median_us;
            dropped |= candidate->dropped;
            weights += (double)(point + 1);
            ranking.score += gain * (double)(point + 1);
            ranking.mean += gain / SEARCH_POINTS;
            ranking.min = fmin(ranking.min, gain);
            ranking.max = fmax(ranking.max, gain);
        }
        ranking.score /= weights;
        memcpy(ranking.text, step->changes[i], VARIANT_BYTES);
        if (!dropped)
            search->ranked[search->ranked_count++] = ranking;
    }
    qsort(search->ranked, search->ranked_count, sizeof *search->ranked, by_score);
}

/* The first step resets the cache hints, so that all sizes can share compiled kernels. */
static void run_step(struct search *search, const struct probe *probe,
                     const struct search_step *step, struct candidate *tried, bool first)
{
    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        char base[VARIANT_BYTES];
        apply(base, search->best[point].text, "vector=16,load=default,store=default");
        for (size_t i = 0; i < step->count; i++) {
            struct candidate *candidate = &tried[point * step->count + i];
            *candidate = (struct candidate){0};
            apply(candidate->text, first && !search->by_rows ? base : search->best[point].text,
                  step->changes[i]);
        }
    }
    probe->screen(probe->context, tried, SEARCH_POINTS * step->count);
    for (size_t point = 0; point < SEARCH_POINTS; point++)
        challenge(search, probe, point, &tried[point * step->count], step->count);
    if (first)
        rank(search, step, tried);
}

static void refine(struct search *search, const struct probe *probe, struct search_step *step,
                   struct candidate *tried)
{
    static const char *const of_maps[][10] = {
        {"load=default", "load=streaming", "load=no_l1", "load=wide"},
        {"store=default", "store=streaming", "store=no_l1"},
        {"vector=8", "vector=4", "threads=64", "threads=128", "threads=256", "threads=512"},
    };
    static const char *const of_reductions[][10] = {
        {"load=default", "load=streaming", "load=no_l1", "load=wide"},
        {"blocks=1", "blocks=2", "blocks=3", "blocks=4", "blocks=6", "blocks=8", "blocks=16",
         "blocks=32", "blocks=64"},
    };
    static const char *const of_rows[][10] = {
        {"load=streaming", "load=no_l1", "load=wide"},
        {"algorithm=prefetch,blocks=2", "load=streaming", "load=no_l1", "store=streaming"},
    };
    for (size_t i = 0; i < (search->by_rows                         ? 1
                            : search->reduces || search->over_views ? 2
                                                                    : 3);
         i++) {
        const char *const *changes = search->by_rows   ? of_rows[!search->reduces]
                                     : search->reduces ? of_reductions[i]
                                                       : of_maps[i];
        for (step->count = 0; changes[step->count]; step->count++)
            (void)snprintf(step->changes[step->count], VARIANT_BYTES, "%s", changes[step->count]);
        run_step(search, probe, step, tried, false);
    }
}

bool search_run(struct search *search, const struct probe *probe)
{
    struct search_step step = {0};
    struct candidate tried[SEARCH_POINTS * SEARCH_MAX_VARIANTS];

    search->ranked_count = search->dropped_count = 0;
    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        struct candidate *baseline = &search->baseline[point];
        if (!probe->time(probe->context, point, baseline->text, 15, &baseline->timing))
            return false;
        search->best[point] = *baseline;
    }
    if (search->by_rows)
        step_of_rows(&step);
    else if (search->over_views)
        step_of_views(&step);
    else
        (search->reduces ? step_of_reductions : step_of_maps)(&step, search->inputs);
    run_step(search, probe, &step, tried, true);
    refine(search, probe, &step, tried);

    /* The best of many noisy times is biased low, so measure its gain again. */
    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        struct candidate *pair[] = {&search->best[point], &search->baseline[point]};
        duel(search, probe, point, pair, 2);
        if (!beats(pair[0], pair[1]))
            *pair[0] = *pair[1];
    }
    return true;
}
