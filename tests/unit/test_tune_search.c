/* The tuner's decisions, against a made-up card. */
#include "client/cli/bench/search.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static const char BASELINE[] = "algorithm=registers,threads=256,vector=16,flight=7,load=default,"
                               "store=default,blocks=5,calls=16";

struct card {
    double noise;
    uint64_t seed;
    const char *faster[2]; /* each of these settings takes a tenth off, from `from_point` on */
    size_t from_point;
    const char *wrong;          /* this one halves the time, and gives wrong results */
    const char *wrong_at_sizes; /* likewise, but not on the awkward array */
    const char *crashes;
};

static bool has(const char *variant, const char *setting)
{
    return setting && strstr(variant, setting);
}

static void screen(void *context, struct candidate *candidates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        candidates[i].dropped = has(candidates[i].text, ((struct card *)context)->wrong);
}

static bool is_right(void *context, size_t point, const char *variant)
{
    (void)point;
    return !has(variant, ((struct card *)context)->wrong_at_sizes);
}

static bool time_variant(void *context, size_t point, const char *variant, size_t samples,
                         struct timing *timing)
{
    struct card *card = context;
    double us = 4 << point;
    for (size_t i = 0; i < 2; i++)
        us *= point >= card->from_point && has(variant, card->faster[i]) ? 0.9 : 1;
    us *= has(variant, card->wrong) || has(variant, card->wrong_at_sizes) ? 0.5 : 1;

    /* The mean of uniform samples, whose quartiles lie `noise` from the middle. */
    double error = 0;
    for (size_t i = 0; i < samples; i++) {
        card->seed = card->seed * 6364136223846793005U + 1442695040888963407U;
        error += ((double)(card->seed >> 11) * 0x1p-53 - 0.5) * 4 * card->noise / (double)samples;
    }
    *timing = (struct timing){us * (1 + error), card->noise};
    return !has(variant, card->crashes);
}

static const struct search *search_on(struct card card, bool reduces)
{
    static struct search search;
    search = (struct search){.reduces = reduces, .inputs = 2};
    for (size_t point = 0; point < SEARCH_POINTS; point++)
        snprintf(search.baseline[point].text, VARIANT_BYTES, "%s", BASELINE);
    assert_true(search_run(&search, &(struct probe){&card, screen, is_right, time_variant}));
    return &search;
}

static void gains_are_found_and_combined_where_they_hold(void **state)
{
    const struct search *search = search_on(
        (struct card){
            .noise = 0.01, .faster = {"algorithm=bulk", "load=streaming"}, .from_point = 3},
        false);
    (void)state;

    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        const char *text = search->best[point].text;
        if (point < 3)
            assert_string_equal(text, BASELINE);
        else
            assert_true(has(text, "algorithm=bulk") && has(text, "load=streaming") &&
                        has(text, "calls=16"));
    }
    const struct scored_variant *first = search->ranked;
    assert_true(has(first->text, "algorithm=bulk"));
    assert_true(first->min < 1.05 && first->min < first->mean && first->mean < first->score &&
                first->max > 1.08);
    for (size_t i = 1; i < search->ranked_count; i++)
        assert_true(search->ranked[i].score <= search->ranked[i - 1].score);
}

static void noise_alone_changes_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++) {
        const struct search *search =
            search_on((struct card){.noise = 0.05, .seed = seed}, seed % 2);
        for (size_t point = 0; point < SEARCH_POINTS; point++)
            assert_string_equal(search->best[point].text, BASELINE);
    }
}

static void wrong_and_failing_variants_are_dropped_however_fast(void **state)
{
    struct card card = {.faster = {"algorithm=async"},
                        .wrong = "algorithm=bulk",
                        .wrong_at_sizes = "threads=1024",
                        .crashes = "algorithm=async"};
    const struct search *search = search_on(card, false);
    (void)state;

    assert_true(search->dropped_count > 0 && search->ranked_count > 0);
    for (size_t point = 0; point < SEARCH_POINTS; point++)
        assert_string_equal(search->best[point].text, BASELINE);
    for (size_t i = 0; i < search->ranked_count; i++) {
        const char *text = search->ranked[i].text;
        assert_false(has(text, card.wrong) || has(text, card.wrong_at_sizes) ||
                     has(text, card.crashes));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gains_are_found_and_combined_where_they_hold),
        cmocka_unit_test(noise_alone_changes_nothing),
        cmocka_unit_test(wrong_and_failing_variants_are_dropped_however_fast),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
