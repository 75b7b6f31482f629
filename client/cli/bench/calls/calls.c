#include "client/cli/bench/calls/calls.h"

#include "client/cli/bench/calls/trial.h"
#include "client/cli/bench/workload.h"
#include "client/cli/table.h"

enum {
    FORMAT = 1,
    DEFAULT_PROCESSES = 12,
    MAX_PROCESSES = 256,
    DEFAULT_MILLISECONDS = 500,
    /* Short enough that a float32 counter of the calls stays exact. */
    MAX_MILLISECONDS = 10000
};

struct call_case {
    const char *name;
    int (*run)(struct trial *trial);
    const char *size; /* NULL where it has no arrays to size */
    bool usual;       /* runs when no case is named */
};

static const struct call_case cases[] = {
    {"sum", case_sum, "2^16", true},
    {"triad", case_triad, "2^16", true},
    {"paced", case_paced, "2^16", false},
    {"phases", case_phases, "2^12", true},
    {"chain", case_chain, "2^12", true},
    {"new-programs", case_new_programs, NULL, false},
    {"new-size", case_new_size, "4000", true},
    {"new-size-long", case_new_size_long, "4000", true},
    {"new-start", case_new_start, "4000", true},
    {"crowd", case_crowd, "2^16", true},
    {"mixed", case_mixed, "2^16", true},
    {"flood", case_flood, "2^26", false},
    {"pipelined", case_pipelined, "2^16", true},
    {"memory", case_memory, "2^16", true},
    {"start", case_start, NULL, true},
    {"host-sum", case_host_sum, "2^28", true},
    {"host-scale", case_host_scale, "2^28", true},
    {"host-maths", case_host_maths, "2^28", false},
    {"file", case_file, "2^30", false},
    {"idle", case_idle, "2^8", true},
    {"idle-gpu", case_idle_gpu, "2^16", false},
    {"bystander", case_bystander, "2^16", true},
    {"beside-compiles", case_beside_compiles, "2^16", false},
    {"beside-pinning", case_beside_pinning, "2^16", false},
    {"beside-allocating", case_beside_allocating, "2^16", false},
    {"beside-new-sizes", case_beside_new_sizes, "2^16", false},
    {0},
};

static const struct {
    const char *key, *heading;
    double share;
} percentiles[] = {{"p50_us", "p50 (us)", 0.5},
                   {"p90_us", "p90", 0.9},
                   {"p99_us", "p99", 0.99},
                   {"p999_us", "p99.9", 0.999},
                   {"max_us", "MAX", 1}};

#define PERCENTILE_COUNT (sizeof percentiles / sizeof *percentiles)

struct session {
    const struct invocation *invocation;
    const char *const *sizes;
    size_t size_count;
    unsigned long processes, milliseconds;
    kiln_connection *connection;
    json_t *results;
};

static const struct call_case *find_case(const char *name)
{
    const struct call_case *found = cases;
    while (found->name && strcmp(found->name, name) != 0)
        found++;
    return found->name ? found : NULL;
}

static bool set_number(json_t *object, const char *key, double number)
{
    return json_object_set_new(object, key, json_real(number)) == 0;
}

static json_t *result_of(const char *name, const char *size, const struct trial *trial)
{
    const struct histogram *times = &trial->times;
    json_t *result = json_pack("{s:s, s:s*, s:I, s:O*}", "name", name, "size", size, "calls",
                               (json_int_t)times->count, "programs", trial->programs);
    bool whole = !trial->figure_name || set_number(result, trial->figure_name, trial->figure);
    if (times->count) {
        whole &= set_number(result, "calls_per_s",
                            (double)times->count * 1e9 / (double)trial->elapsed_ns);
        for (size_t i = 0; i < PERCENTILE_COUNT; i++)
            whole &= set_number(result, percentiles[i].key,
                                histogram_quantile(times, percentiles[i].share));
    }
    if (trial->bytes)
        whole &= set_number(result, "gb_per_s",
                            (double)trial->bytes / histogram_quantile(times, 0.5) / 1e3);
    if (whole)
        return result;
    json_decref(result);
    return NULL;
}

/* Each trial has a connection of its own, and closing that frees its buffers. */
static int run_trial(struct session *session, const struct call_case *chosen, const char *size)
{
    static struct trial trial;
    struct workload shape = {0};
    trial = (struct trial){.duration_ns = session->milliseconds * 1000000,
                           .processes = (uint32_t)session->processes};
    if (size && workload_parse_size(&shape, size))
        trial.length = (int64_t)workload_elements(&shape);

    show_progress("%s %s", chosen->name, size ? size : "");
    int status =
        trial_connect(&trial, kiln_socket(session->connection), kiln_device(session->connection));
    if (!status)
        status = chosen->run(&trial);
    if (!status)
        append_or_drop(&session->results, result_of(chosen->name, size, &trial));
    json_decref(trial.programs);
    kiln_close(trial.connection);
    show_progress("%s", "");
    return status;
}

static int run_case(struct session *session, const struct call_case *chosen)
{
    if (!chosen->size || !session->size_count)
        return run_trial(session, chosen, chosen->size);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; !status && i < session->size_count; i++)
        status = run_trial(session, chosen, session->sizes[i]);
    return status;
}

static json_t *cell(const json_t *result, const char *key, int decimals)
{
    const json_t *number = json_object_get(result, key);
    return number ? json_sprintf("%.*f", decimals, json_number_value(number)) : json_string("-");
}

static json_t *remark(const json_t *result)
{
    static const struct {
        const char *key, *unit;
        int decimals;
    } figures[] = {{"gb_per_s", " GB/s", 1},
                   {"memory_mib", " MiB", 0},
                   {"added_us", " us over a repeated call", 1},
                   {"step_us", " us a step", 2},
                   {"core_percent", "% of a core", 3},
                   {"gpu_percent", "% of the GPU's time", 0},
                   {"rounds_beside", " rounds beside it", 0}};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++) {
        const json_t *number = json_object_get(result, figures[i].key);
        if (number)
            return json_sprintf("%.*f%s", figures[i].decimals, json_number_value(number),
                                figures[i].unit);
    }
    return json_string("");
}

static int print_results(const struct session *session)
{
    const char *device = kiln_device(session->connection);
    const char *model = kiln_device_model(session->connection);
    if (session->invocation->json)
        return print_json_line(json_pack(
            "{s:i, s:s, s:s, s:s, s:i, s:i, s:O}", "kiln_bench_calls", FORMAT, "version",
            kiln_version(), "device", device, "model", model, "processes", (int)session->processes,
            "milliseconds", (int)session->milliseconds, "cases", session->results));

    json_t *rows = json_array(), *row = json_pack("[s, s, s]", "CASE", "SIZE", "CALLS/s");
    for (size_t p = 0; p < PERCENTILE_COUNT; p++)
        append_or_drop(&row, json_string(percentiles[p].heading));
    append_or_drop(&row, json_string("ALSO"));
    append_or_drop(&rows, row);
    for (size_t i = 0; i < json_array_size(session->results); i++) {
        const json_t *result = json_array_get(session->results, i);
        const char *size = json_string_value(json_object_get(result, "size"));
        row = json_pack("[O, s, o]", json_object_get(result, "name"), size ? size : "-",
                        cell(result, "calls_per_s", 0));
        for (size_t p = 0; p < PERCENTILE_COUNT; p++)
            append_or_drop(&row, cell(result, percentiles[p].key, 1));
        append_or_drop(&row, remark(result));
        append_or_drop(&rows, row);
    }
    print_line("%s (%s): %lu ms of each case; a crowd is %lu processes", device, model,
               session->milliseconds, session->processes);
    return print_table(rows);
}

static int read_options(struct session *session)
{
    const struct invocation *invocation = session->invocation;
    for (size_t i = 0; i < invocation->operand_count; i++) {
        if (!find_case(invocation->operands[i]))
            return usage_error(invocation, "--calls has no case '%s'", invocation->operands[i]);
    }
    int status = option_number(invocation, "--processes", 1, MAX_PROCESSES, &session->processes);
    return status ? status
                  : option_number(invocation, "--ms", 1, MAX_MILLISECONDS, &session->milliseconds);
}

int calls_bench(const struct invocation *invocation, const char *const *sizes, size_t size_count)
{
    struct session session = {invocation,           sizes, size_count, DEFAULT_PROCESSES,
                              DEFAULT_MILLISECONDS, NULL,  NULL};
    int status = read_options(&session);
    if (status)
        return status;
    session.connection = connect_to_device(invocation, NULL);
    if (!session.connection)
        return EXIT_FAILURE;

    session.results = json_array();
    for (size_t i = 0; !status && i < invocation->operand_count; i++)
        status = run_case(&session, find_case(invocation->operands[i]));
    for (size_t i = 0; !status && !invocation->operand_count && cases[i].name; i++)
        status = cases[i].usual ? run_case(&session, &cases[i]) : EXIT_SUCCESS;
    if (!status)
        status = session.results ? print_results(&session) : failed("out of memory");
    json_decref(session.results);
    kiln_close(session.connection);
    return status;
}
