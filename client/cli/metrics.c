/* kiln metrics: the daemon's figures in Prometheus's text format. */
#include "client/cli/command.h"
#include "client/cli/json.h"

#include <stdio.h>

/*
 * The families are gathered as the JSON that --json prints, since the text format wants each one's
 * samples together. It is NULL once memory has run out.
 */
struct metrics {
    json_t *families;
};

struct metric_family {
    const char *name;
    const char *type;
    const char *help;
};

static void add_suffixed(struct metrics *metrics, const struct metric_family *family,
                         const char *suffix, json_t *labels, json_t *value)
{
    if (!json_object_get(metrics->families, family->name))
        json_object_set_new(
            metrics->families, family->name,
            json_pack("{ss ss s[]}", "type", family->type, "help", family->help, "samples"));
    json_t *samples = json_object_get(json_object_get(metrics->families, family->name), "samples");
    json_t *sample =
        json_pack("{ss+ sO so}", "name", family->name, suffix, "labels", labels, "value", value);
    if (json_array_append_new(samples, sample) != 0) {
        json_decref(metrics->families);
        metrics->families = NULL;
    }
}

/* Takes `value`, but not `labels`. */
static void add(struct metrics *metrics, struct metric_family family, json_t *labels, json_t *value)
{
    add_suffixed(metrics, &family, "", labels, value);
}

static json_t *whole(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *seconds(uint64_t ns)
{
    return json_real((double)ns * 1e-9);
}

static void add_device(struct metrics *metrics, const kiln_device_info *device)
{
    json_t *labels = json_pack("{so}", "device", json_printable(device->name));
    json_t *identity =
        json_pack("{so so so}", "device", json_printable(device->name), "model",
                  json_printable(device->model), "uuid", json_printable(device->uuid));
    add(metrics, (struct metric_family){"kiln_device_info", "gauge", "What the device is."},
        identity, whole(1));
    add(metrics, (struct metric_family){"kiln_device_up", "gauge", "1 while the device is ready."},
        labels, whole(strcmp(device->state, "ready") == 0));
    add(metrics,
        (struct metric_family){"kiln_device_restarts_total", "counter",
                               "Workers that were replaced."},
        labels, whole(device->restarts));
    add(metrics,
        (struct metric_family){"kiln_device_memory_bytes", "gauge", "All the device's memory."},
        labels, whole(device->memory_bytes));
    json_decref(identity);
    json_decref(labels);
}

static void add_daemon(void *context, const kiln_daemon_info *daemon)
{
    json_t *none = json_object();
    json_t *version = json_pack("{so}", "version", json_printable(daemon->version));
    add(context, (struct metric_family){"kiln_build_info", "gauge", "The daemon's version."},
        version, whole(1));
    add(context,
        (struct metric_family){"kiln_uptime_seconds", "gauge", "Since the daemon started."}, none,
        whole(daemon->uptime_seconds));
    json_decref(version);
    json_decref(none);
    for (size_t i = 0; i < daemon->device_count; i++)
        add_device(context, daemon->devices[i]);
}

static void add_waits(struct metrics *metrics, const kiln_usage_info *usage, json_t *labels)
{
    static const struct metric_family waits = {"kiln_device_queue_seconds", "histogram",
                                               "How long calls waited for the device."};
    static const char *const bounds[KILN_WAIT_CLASSES] = {"1e-05", "0.0001", "0.001", "0.01",
                                                          "0.1",   "1",      "+Inf"};
    uint64_t calls = 0;
    for (size_t i = 0; i < KILN_WAIT_CLASSES; i++) {
        json_t *bucket =
            json_pack("{so ss}", "device", json_printable(usage->device), "le", bounds[i]);
        calls += usage->calls_by_wait[i];
        add_suffixed(metrics, &waits, "_bucket", bucket, whole(calls));
        json_decref(bucket);
    }
    add_suffixed(metrics, &waits, "_sum", labels, seconds(usage->queue_ns));
    add_suffixed(metrics, &waits, "_count", labels, whole(calls));
}

/* Adds the metrics that both devices and users have, with `scope` in their names. */
static void add_shared(struct metrics *metrics, const char *scope, const kiln_usage_info *usage,
                       json_t *labels)
{
    const struct {
        struct metric_family family;
        json_t *value;
    } rows[] = {
        {{"calls_total", "counter", "Calls that have ended."}, whole(usage->calls)},
        {{"failed_calls_total", "counter", "Calls that failed."}, whole(usage->failed_calls)},
        {{"busy_seconds_total", "counter", "Device time used."}, seconds(usage->device_ns)},
        {{"connections", "gauge", "Open connections."}, whole(usage->connections)},
        {{"named_arrays", "gauge", "Named arrays."}, whole(usage->named_arrays)},
        {{"resident_bytes", "gauge", "In device buffers."}, whole(usage->device_bytes)},
        {{"host_bytes", "gauge", "In host buffers."}, whole(usage->host_bytes)},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        char name[64];
        struct metric_family family = rows[i].family;
        (void)snprintf(name, sizeof name, "kiln_%s_%s", scope, family.name);
        family.name = name;
        add(metrics, family, labels, rows[i].value);
    }
}

/* Processes come and go, and a series for each would swamp the server. */
static void add_usage(void *context, const kiln_usage_info *usage)
{
    json_t *labels = NULL;
    if (usage->scope == KILN_OF_DEVICE) {
        labels = json_pack("{so}", "device", json_printable(usage->device));
        add_shared(context, "device", usage, labels);
        add_waits(context, usage, labels);
    } else if (usage->scope == KILN_OF_USER) {
        labels = json_pack("{so so}", "user", json_printable(usage->user), "uid",
                           json_sprintf("%u", usage->uid));
        add_shared(context, "user", usage, labels);
        add(context,
            (struct metric_family){"kiln_user_queue_seconds_total", "counter",
                                   "How long calls waited for a device."},
            labels, seconds(usage->queue_ns));
    }
    json_decref(labels);
}

/* The values are printable already, so they hold no new line. */
static void print_labels(json_t *labels)
{
    const char *name;
    const json_t *value;
    char before = '{';
    json_object_foreach (labels, name, value) {
        (void)printf("%c%s=\"", before, name);
        for (const char *c = json_string_value(value); *c; c++)
            (void)printf("%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        (void)putchar('"');
        before = ',';
    }
    if (json_object_size(labels))
        (void)putchar('}');
}

static void print_family(const char *name, const json_t *family)
{
    const json_t *samples = json_object_get(family, "samples");
    (void)printf("# HELP %s %s\n# TYPE %s %s\n", name, text_of(family, "help"), name,
                 text_of(family, "type"));
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i);
        const json_t *value = json_object_get(sample, "value");
        (void)fputs(text_of(sample, "name"), stdout);
        print_labels(json_object_get(sample, "labels"));
        if (json_is_integer(value))
            (void)printf(" %" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
        else
            (void)printf(" %.9f\n", json_real_value(value));
    }
}

static int print_families(json_t *families, bool as_json)
{
    const char *name;
    const json_t *family;
    if (as_json || !families)
        return print_json_line(json_incref(families));
    json_object_foreach (families, name, family)
        print_family(name, family);
    return EXIT_SUCCESS;
}

static int show_metrics(const struct invocation *invocation)
{
    struct metrics metrics = {json_object()};
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    if (outcome == KILN_OK)
        outcome = kiln_daemon_status(connection, add_daemon, &metrics);
    if (outcome == KILN_OK)
        outcome = kiln_list_usage(connection, add_usage, &metrics);
    int status = check_status(connection, outcome);
    kiln_close(connection);
    if (status == EXIT_SUCCESS)
        status = print_families(metrics.families, invocation->json);
    json_decref(metrics.families);
    return status;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print the daemon's figures for Prometheus",
    .usage = "[--json]",
    .help = "Prints the state, calls, device time, queue time and memory of each device and user,\n"
            "in Prometheus's text format. Fails where no daemon listens, and starts none.\n",
    .run = show_metrics,
};
