#include "client/cli/bench/calls/calls.h"
#include "client/cli/bench/results.h"
#include "client/cli/bench/rig.h"
#include "client/cli/bench/scratch.h"
#include "client/cli/formats/number.h"
#include "client/cli/table.h"

#include <stdio.h>

enum {
    DEFAULT_SAMPLES = 31,
    MAX_SHIFT = 4096,
    MAX_LIST = 64
};

struct words {
    char *text; /* a copy, which the items point into */
    size_t count;
    const char *items[MAX_LIST];
};

struct bench {
    const struct invocation *invocation;
    struct words dtypes, sizes;
    unsigned long shift, samples;
    const char *variant;
    kiln_connection *connection;
    struct bench_rig *rig;
    json_t *cases;
};

static int split(const struct invocation *invocation, const char *option, struct words *words)
{
    const char *list = option_value(invocation, option);
    if (!list)
        return EXIT_SUCCESS;
    char *rest = words->text = strdup(list);
    if (!rest)
        return failed("out of memory");
    while (rest && words->count < MAX_LIST)
        words->items[words->count++] = strsep(&rest, ",");
    return rest ? usage_error(invocation, "%s takes at most %d values", option, MAX_LIST) : 0;
}

static int read_options(struct bench *bench)
{
    const struct invocation *invocation = bench->invocation;
    struct workload workload;

    bench->variant = option_value(invocation, "--variant");
    bench->samples = DEFAULT_SAMPLES;
    int status = split(invocation, "--dtype", &bench->dtypes);
    if (!status)
        status = split(invocation, "--size", &bench->sizes);
    if (!status)
        status = option_number(invocation, "--shift", 0, MAX_SHIFT, &bench->shift);
    if (!status)
        status = option_number(invocation, "--samples", 1, RIG_MAX_SAMPLES, &bench->samples);

    for (size_t i = 0; !status && i < bench->dtypes.count; i++) {
        if (!kiln_dtype_from_name(bench->dtypes.items[i]))
            status = usage_error(invocation, "'%s' is not a dtype", bench->dtypes.items[i]);
    }
    for (size_t i = 0; !status && i < bench->sizes.count; i++) {
        if (!workload_parse_size(&workload, bench->sizes.items[i]))
            status = usage_error(invocation,
                                 "'%s' is not a size such as 2^20, 1000 or 64x4096, from 1 to 2^40",
                                 bench->sizes.items[i]);
    }
    return status;
}

static json_t *results_of(const struct workload_result *outcome)
{
    json_t *results = json_array();
    for (size_t i = 0; i < outcome->count; i++)
        append_or_drop(&results,
                       json_string(format_element(outcome->results[i].dtype,
                                                  &outcome->results[i].value, NOTATION_PYTHON)
                                       .text));
    return results;
}

static kiln_status run_workload(struct bench *bench, const struct workload *workload)
{
    const char *variant, *source;
    struct timing timing, copy;
    struct workload_result outcome;

    kiln_status status = rig_load(bench->rig, workload);
    if (!status)
        status = rig_explain(bench->rig, bench->variant, &variant, &source);
    if (status || option_value(bench->invocation, "--source")) {
        if (!status)
            (void)printf("// %s\n%s", variant, source);
        return status;
    }

    status = rig_time_copy(bench->rig, bench->samples, &copy);
    if (!status)
        status = rig_time(bench->rig, bench->variant, bench->samples, &timing);
    if (!status)
        status = rig_check(bench->rig, bench->variant, &outcome);
    if (status)
        return status;

    double copied = 2.0 * (double)(workload_elements(workload) * kiln_dtype_size(workload->dtype));
    append_or_drop(
        &bench->cases,
        json_pack(
            "{s:o, s:s, s:s, s:I, s:f, s:f, s:I, s:f, s:f, s:s, s:o}", "name",
            json_printable(workload->name), "dtype", kiln_dtype_name(workload->dtype), "size",
            workload_format_size(workload).text, "shift", (json_int_t)workload->shift, "median_us",
            timing.median_us, "noise", timing.noise, "bytes", (json_int_t)outcome.bytes, "gb_per_s",
            (double)outcome.bytes / timing.median_us / 1e3, "copy_gb_per_s",
            copied / copy.median_us / 1e3, "variant", variant, "results", results_of(&outcome)));
    return KILN_OK;
}

static kiln_status run_dtype(struct bench *bench, kiln_dtype dtype)
{
    static const char *const usual[] = {"mul", "add", "triad", "nstream", "sum", "distance"};
    const struct invocation *invocation = bench->invocation;
    const char *const *names = invocation->operand_count ? invocation->operands : usual;
    size_t count =
        invocation->operand_count ? invocation->operand_count : sizeof usual / sizeof *usual;
    kiln_status status = KILN_OK;

    for (size_t i = 0; !status && i < count * bench->sizes.count; i++) {
        struct workload workload = workload_named(names[i / bench->sizes.count], dtype);
        workload.shift = (uint32_t)bench->shift;
        workload_parse_size(&workload, bench->sizes.items[i % bench->sizes.count]);
        show_progress("%s %s %s", workload.name, kiln_dtype_name(dtype),
                      workload_format_size(&workload).text);
        status = run_workload(bench, &workload);
    }
    show_progress("%s", "");
    return status;
}

static int run_all(struct bench *bench)
{
    kiln_connection *connection = bench->connection;
    if (!bench->dtypes.count)
        bench->dtypes = (struct words){NULL, 2, {"float32", "int8"}};
    if (!bench->sizes.count)
        bench->sizes = (struct words){
            NULL, 1, {strcmp(kiln_device(connection), "cpu") != 0 ? "2^28" : "2^24"}};

    bench->cases = json_array();
    kiln_status status = rig_open(connection, &bench->rig);
    for (size_t i = 0; !status && i < bench->dtypes.count; i++)
        status = run_dtype(bench, kiln_dtype_from_name(bench->dtypes.items[i]));
    if (status || option_value(bench->invocation, "--source"))
        return check_status(connection, status);
    if (!bench->cases)
        return failed("out of memory");

    if (bench->invocation->json)
        return print_json_line(json_pack("{s:i, s:s, s:s, s:s, s:O}", "kiln_bench", BENCH_FORMAT,
                                         "version", kiln_version(), "device",
                                         kiln_device(connection), "model",
                                         kiln_device_model(connection), "cases", bench->cases));
    print_line("%s (%s): medians of %lu runs with cold caches", kiln_device(connection),
               kiln_device_model(connection), bench->samples);
    return results_print(bench->cases);
}

/* Each kind of benchmark has options that mean nothing to the other. */
static int refuse_foreign_options(const struct invocation *invocation)
{
    static const char *const of_calls[] = {"--processes", "--ms", NULL};
    static const char *const of_kernels[] = {"--dtype",  "--shift",  "--samples", "--variant",
                                             "--policy", "--source", "--compare", NULL};
    bool calls = option_value(invocation, "--calls");
    for (const char *const *name = calls ? of_kernels : of_calls; *name; name++) {
        if (option_value(invocation, *name))
            return usage_error(invocation, "%s %s --calls", *name,
                               calls ? "does not go with" : "needs");
    }
    return EXIT_SUCCESS;
}

static int run(const struct invocation *invocation)
{
    if (refuse_foreign_options(invocation))
        return EXIT_USAGE;
    if (option_value(invocation, "--compare")) {
        if (invocation->operand_count != 2)
            return usage_error(invocation, "--compare takes two files");
        return results_compare(invocation->operands[0], invocation->operands[1], invocation->json);
    }

    struct bench bench = {.invocation = invocation};
    struct scratch_daemon scratch = {0};
    const char *policy = option_value(invocation, "--policy");
    int status = read_options(&bench);
    if (!status && option_value(invocation, "--calls")) {
        status = calls_bench(invocation, bench.sizes.items, bench.sizes.count);
    } else if (!status) {
        bench.connection = policy || bench.variant
                               ? scratch_daemon_start(&scratch, invocation, policy)
                               : connect_to_device(invocation, NULL);
        status = bench.connection ? run_all(&bench) : EXIT_FAILURE;
    }
    json_decref(bench.cases);
    rig_close(bench.rig);
    kiln_close(bench.connection);
    scratch_daemon_stop(&scratch);
    free(bench.sizes.text);
    free(bench.dtypes.text);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "time kernels or whole calls, or compare two runs",
    .usage = "[--calls] [CASE...] [OPTION...] | --compare A.json B.json",
    .help =
        "Times each CASE alone on the device, with cold caches, beside the device's own copy.\n"
        "A CASE is mul, add, triad, nstream, sum, min, argmin, minmaxsum, distance or cumsum,\n"
        "or any program over the random arrays a, b and c and the scalar s.\n\n"
        "  --dtype LIST    by default float32,int8\n"
        "  --size LIST     such as 2^20,1000003,4096x3037; by default 2^28, or 2^24 on the CPU\n"
        "  --shift N       move every array N elements off its alignment\n"
        "  --samples N     runs of each case; by default 31\n"
        "  --variant TEXT  override the policy, as in algorithm=bulk,threads=128\n"
        "  --policy FILE   use a policy file; this and --variant run in a daemon of their own\n"
        "  --source        print the generated source and time nothing\n"
        "  --compare       compare two files that --json wrote: is B the SAME as A, FAST or "
        "SLOW?\n\n"
        "With --calls, times whole calls on float32 as a client sees them, and checks results:\n"
        "  sum, triad      one process waits for each call on device arrays\n"
        "  paced*          triad, once a millisecond\n"
        "  phases, chain   100 small dependent steps, as one program and as calls on a stream\n"
        "  crowd           many processes wait for calls; mixed: each has a program of its own;\n"
        "                  pipelined: each keeps 16 calls in flight\n"
        "  flood*          four processes wait for large calls, beside one that makes small ones\n"
        "  memory          the device's memory in use with that many clients\n"
        "  start, file*    whole 'kiln reduce sum' commands, on a list and on a 4 GiB .npy file\n"
        "  new-programs*   how much longer than a warm call each of 50 new programs first takes\n"
        "  new-size, new-size-long    a program of 2 or 80 operations, on a new length each time\n"
        "  new-start       x[k:k + n], with a new k each time\n"
        "  host-sum, host-scale, host-maths*    on host buffers of 1 GiB\n"
        "  idle            the daemon's processor time with 100 idle connections\n"
        "  idle-gpu*       how busy the GPU is, once small calls have stopped\n"
        "  bystander       sum, while another client compiles, pins and allocates; or only one\n"
        "                  of them: beside-compiles*, beside-pinning*, beside-allocating*\n"
        "  beside-new-sizes*    the same, while the other calls with ever-new lengths\n"
        "Those with * run only when named. Besides --size:\n"
        "  --processes N   in a crowd; by default 12\n"
        "  --ms N          how long each case is timed; by default 500\n",
    .options = (const struct option_spec[]){{"--dtype", NULL, true, false},
                                            {"--size", NULL, true, false},
                                            {"--shift", NULL, true, false},
                                            {"--samples", NULL, true, false},
                                            {"--variant", NULL, true, false},
                                            {"--policy", NULL, true, false},
                                            {"--source", NULL, false, false},
                                            {"--compare", NULL, false, false},
                                            {"--calls", NULL, false, false},
                                            {"--processes", NULL, true, false},
                                            {"--ms", NULL, true, false},
                                            {0}},
    .max_operands = SIZE_MAX,
    .run = run,
};
