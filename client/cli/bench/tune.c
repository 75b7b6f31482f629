#include "client/cli/bench/policy_file.h"
#include "client/cli/bench/scratch.h"
#include "client/cli/bench/trials.h"
#include "client/cli/table.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEFAULT_BUDGET_SECONDS = 270,
    SHOWN_RANKS = 5
};

/* For one element size, a family with `or_more` comes last, as the first rule that fits is used. */
static const struct family kinds[] = {
    {.skeleton = "map", .inputs = 1, .workloads = {"mul"}},
    {.skeleton = "map", .inputs = 2, .workloads = {"triad"}},
    {.skeleton = "map", .inputs = 3, .or_more = true, .workloads = {"nstream"}},
    {.skeleton = "reduce", .inputs = 1, .workloads = {"sum", "argmin"}},
    {.skeleton = "reduce", .inputs = 2, .or_more = true, .workloads = {"distance"}},
};
static const kiln_dtype dtypes[] = {KILN_FLOAT32, KILN_INT16, KILN_INT8, KILN_FLOAT64, KILN_INT128};
/* Their results do not depend on the order of a reduction, so that checksums can judge them. */
#define ALONG ", -1, keepdims=True)"
#define ROWS .skeleton = "rows", .workloads = {"argmax(a, -1)"}
#define ROW_PROGRAM                                                                                \
    .skeleton = "row_program", .workloads = {"e = exp(a - max(a" ALONG "); out = e * min(e" ALONG, \
                                             "r = a + b; out = r * max(r*r" ALONG " * c[0]"}
static const struct family row_families[] = {
    {ROW_PROGRAM, .inputs = 1, .or_more = true, .by_rows = true, .dtype = KILN_FLOAT16},
    {ROW_PROGRAM, .inputs = 1, .or_more = true, .by_rows = true, .dtype = KILN_FLOAT32},
    {ROWS, .inputs = 1, .or_more = true, .by_rows = true, .dtype = KILN_FLOAT16},
    {ROWS, .inputs = 1, .or_more = true, .by_rows = true, .dtype = KILN_FLOAT32},
};
#define VIEW(name, program)                                                                  \
    {                                                                                        \
        .skeleton = (name), .inputs = 1, .or_more = true, .over_views = true, .workloads = { \
            "m = a[:len(a) // 1024 * 1024].reshape(-1, 1024); " program                      \
        }                                                                                    \
    }
static const struct family view_kinds[] = {
    VIEW("strided_map", "m + b[:1024]"),
    VIEW("transpose", "m.T"),
    VIEW("columns", "max(m, axis=0)"),
};
enum {
    VIEW_KINDS = sizeof view_kinds / sizeof *view_kinds,
    VIEW_FAMILIES = VIEW_KINDS * 3, /* of the first three dtypes */
    ROW_FAMILIES = sizeof row_families / sizeof *row_families,
    KINDS = sizeof kinds / sizeof *kinds,
    FAMILIES = ROW_FAMILIES + VIEW_FAMILIES + KINDS * sizeof dtypes / sizeof *dtypes
};

struct tuner {
    const struct invocation *invocation;
    struct policy_file file;
    json_t *report;
    kiln_connection *connection;
    struct bench_rig *rig;
    struct search search;
};

struct family_name {
    char text[32];
};

static struct family family_at(size_t index)
{
    if (index < ROW_FAMILIES)
        return row_families[index];
    index -= ROW_FAMILIES;
    bool is_view = index < VIEW_FAMILIES;
    size_t count = is_view ? VIEW_KINDS : KINDS;
    index -= is_view ? 0 : VIEW_FAMILIES;
    struct family family = (is_view ? view_kinds : kinds)[index % count];
    family.dtype = dtypes[index / count];
    return family;
}

static struct family_name name_of(const struct family *family)
{
    struct family_name name;
    (void)snprintf(name.text, sizeof name.text, "%s/%zu/%u", family->skeleton,
                   kiln_dtype_size(family->dtype), family->inputs);
    return name;
}

static bool names_family(const char *operand, const struct family *family)
{
    struct family_name name = name_of(family);
    size_t length = strlen(operand);
    return strncmp(name.text, operand, length) == 0 &&
           (!name.text[length] || name.text[length] == '/');
}

static int check_operands(const struct invocation *invocation)
{
    for (size_t i = 0; i < invocation->operand_count; i++) {
        bool known = false;
        for (size_t f = 0; f < FAMILIES; f++) {
            struct family family = family_at(f);
            known |= names_family(invocation->operands[i], &family);
        }
        if (!known)
            return usage_error(invocation, "'%s' is no family of kernels", invocation->operands[i]);
    }
    return EXIT_SUCCESS;
}

static bool is_due(const struct tuner *tuner, const struct family *family)
{
    const struct invocation *invocation = tuner->invocation;
    bool wanted = !invocation->operand_count;
    for (size_t i = 0; i < invocation->operand_count; i++)
        wanted |= names_family(invocation->operands[i], family);
    return wanted && (option_value(invocation, "--again") ||
                      !policy_file_has(&tuner->file, name_of(family).text));
}

static double speed_up(const struct search *search, size_t point)
{
    return search->baseline[point].timing.median_us / search->best[point].timing.median_us;
}

static json_t *size_of(const struct family *family, size_t point)
{
    uint64_t elements = trials_elements(family, point);
    uint64_t width = trials_row_bytes(point) / kiln_dtype_size(family->dtype);
    return family->by_rows ? json_sprintf("%" PRIu64 "x%" PRIu64, elements / width, width)
                           : json_sprintf("2^%d", __builtin_ctzll(elements));
}

static int print_search(const struct search *search, const struct family *family)
{
    json_t *ranks = json_pack("[[s, s, s, s, s]]", "SCORE", "MIN", "MEAN", "MAX", "VARIANT");
    json_t *chosen = json_pack("[[s, s, s, s]]", "ELEMENTS", "TIME (us)", "SPEED-UP", "CHOSEN");

    for (size_t i = 0; i < search->ranked_count && i < SHOWN_RANKS; i++) {
        const struct scored_variant *r = &search->ranked[i];
        append_or_drop(&ranks,
                       json_pack("[o, o, o, o, s]", json_sprintf("%.3f", r->score),
                                 json_sprintf("%.3f", r->min), json_sprintf("%.3f", r->mean),
                                 json_sprintf("%.3f", r->max), r->text));
    }
    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        const struct candidate *best = &search->best[point];
        bool changed = strcmp(best->text, search->baseline[point].text) != 0;
        append_or_drop(&chosen, json_pack("[o, o, o, s]", size_of(family, point),
                                          json_sprintf("%.2f", best->timing.median_us),
                                          json_sprintf("%.3f", speed_up(search, point)),
                                          changed ? best->text : "as before"));
    }
    print_line("%s: %zu trials dropped as wrong or failed", name_of(family).text,
               search->dropped_count);
    int status = print_table(ranks) | print_table(chosen);
    print_line("%s", "");
    (void)fflush(stdout);
    return status;
}

static json_t *search_as_json(const struct search *search, const struct family *family)
{
    json_t *ranked = json_array(), *chosen = json_array();
    for (const struct scored_variant *r = search->ranked; r < search->ranked + search->ranked_count;
         r++)
        append_or_drop(&ranked, json_pack("{s:s, s:f, s:f, s:f, s:f}", "variant", r->text, "score",
                                          r->score, "min", r->min, "mean", r->mean, "max", r->max));
    for (size_t point = 0; point < SEARCH_POINTS; point++)
        append_or_drop(&chosen,
                       json_pack("{s:o, s:I, s:s, s:f, s:f}", "size", size_of(family, point),
                                 "elements", (json_int_t)trials_elements(family, point), "variant",
                                 search->best[point].text, "median_us",
                                 search->best[point].timing.median_us, "speed_up",
                                 speed_up(search, point)));
    return json_pack("{s:s, s:I, s:o, s:o}", "family", name_of(family).text, "dropped",
                     (json_int_t)search->dropped_count, "ranked", ranked, "chosen", chosen);
}

static int tune_family(struct tuner *tuner, const struct family *family)
{
    int status = check_status(tuner->connection,
                              trials_search(tuner->connection, tuner->rig, family, &tuner->search));
    if (!status)
        status = policy_file_record(&tuner->file, family, name_of(family).text, tuner->search.best);
    if (!status && tuner->invocation->json)
        append_or_drop(&tuner->report, search_as_json(&tuner->search, family));
    else if (!status)
        status = print_search(&tuner->search, family);
    return status;
}

static int tune_all(struct tuner *tuner, unsigned long budget_seconds)
{
    uint64_t start = clock_ns();
    size_t due = 0, done = 0;
    int status = check_status(tuner->connection, rig_open(tuner->connection, &tuner->rig));

    for (size_t i = 0; i < FAMILIES; i++) {
        struct family family = family_at(i);
        due += is_due(tuner, &family);
    }
    for (size_t i = 0; !status && i < FAMILIES; i++) {
        struct family family = family_at(i);
        uint64_t seconds = (clock_ns() - start) / 1000000000;
        /* Estimate the next family's time as the mean of those done so far. */
        if (!is_due(tuner, &family) || (done && seconds + seconds / done >= budget_seconds))
            continue;
        complain("tuning %s (%zu of %zu, %lu s so far)", name_of(&family).text, ++done, due,
                 seconds);
        status = tune_family(tuner, &family);
    }
    if (status)
        return status;

    if (done < due)
        complain("out of time with %zu families to go; without --again, the same command goes on",
                 due - done);
    else if (!due)
        complain("%s has all of this tuned for this card; --again tunes it afresh",
                 tuner->file.path);
    complain("to use it: kilnd --policy %s", tuner->file.path);
    if (!tuner->invocation->json)
        return EXIT_SUCCESS;
    return print_json_line(json_pack("{s:s, s:O, s:I}", "model",
                                     kiln_device_model(tuner->connection), "families",
                                     tuner->report, "remaining", (json_int_t)(due - done)));
}

static int run(const struct invocation *invocation)
{
    const char *output = option_value(invocation, "--output");
    const char *path = output ? output : "kiln-policy.json";
    struct tuner tuner = {.invocation = invocation, .report = json_array()};
    struct scratch_daemon scratch = {0};
    unsigned long budget = DEFAULT_BUDGET_SECONDS;

    int status = option_number(invocation, "--budget", 1, 86400, &budget);
    if (!status)
        status = check_operands(invocation);
    if (!status)
        status = policy_file_open(&tuner.file, path);
    if (!status) {
        /* The search starts from what the file says. */
        const char *existing = tuner.file.existed ? path : NULL;
        tuner.connection = scratch_daemon_start(&scratch, invocation, existing);
        status = tuner.connection ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (!status && strcmp(kiln_device(tuner.connection), "cpu") == 0)
        status = failed("only GPUs have policies to tune, and the device is the CPU");
    if (!status)
        status = policy_file_choose(&tuner.file, kiln_device_model(tuner.connection));
    if (!status)
        status = tune_all(&tuner, budget);

    rig_close(tuner.rig);
    kiln_close(tuner.connection);
    scratch_daemon_stop(&scratch);
    json_decref(tuner.report);
    policy_file_close(&tuner.file);
    return status;
}

const struct command tune_command = {
    .name = "tune",
    .summary = "search for the fastest kernels on this GPU, and write a policy file",
    .usage = "[FAMILY...] [-o FILE] [--budget SECONDS] [--again]",
    .help =
        "Tries variants in a daemon of its own, drops those whose results are wrong, and keeps a\n"
        "change only where its gain is beyond the noise. The GPU should be otherwise idle.\n"
        "A FAMILY is a skeleton, such as map, transpose, reduce or rows, then perhaps /BYTES of\n"
        "an element and /INPUTS: map/4/2.\n\n"
        "  -o, --output FILE  by default kiln-policy.json; it is saved after each family, and\n"
        "                     a later run goes on from there\n"
        "  --budget SECONDS   start no family that would end later; by default 270\n"
        "  --again            also tune the families that FILE has already\n",
    .options = (const struct option_spec[]){{"--output", "-o", true, false},
                                            {"--budget", NULL, true, false},
                                            {"--again", NULL, false, false},
                                            {0}},
    .max_operands = SIZE_MAX,
    .run = run,
};
