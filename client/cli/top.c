/* kiln top: who is using the devices now. */
#include "client/cli/command.h"
#include "client/cli/sample.h"
#include "client/cli/screen.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FIRST_VIEW_MS = 200,
    LINES_OF_FRAME = 8, /* the title, a gap and a heading for each table, and the cursor's */
};

struct view {
    const char *socket;
    double seconds;
    const struct sample_row *rows;
    size_t count;
};

static double mean_queue_us(const struct sample_row *row)
{
    return row->calls ? (double)row->queue_ns * 1e-3 / (double)row->calls : 0;
}

static json_t *identity_object(const kiln_usage_info *usage)
{
    if (usage->scope == KILN_OF_DEVICE)
        return json_pack("{ss}", "device", usage->device);
    if (usage->scope == KILN_OF_USER)
        return json_pack("{ss sI}", "user", usage->user, "uid", (json_int_t)usage->uid);
    return json_pack("{sI ss ss sI ss}", "pid", (json_int_t)usage->pid, "process", usage->process,
                     "user", usage->user, "uid", (json_int_t)usage->uid, "device", usage->device);
}

static json_t *row_object(const struct sample_row *row, double seconds)
{
    const kiln_usage_info *usage = &row->usage;
    json_t *object = identity_object(usage);
    json_t *figures = json_pack(
        "{sf sf sf sf sI sf sf sI sI sI}", "calls_per_second", (double)row->calls / seconds,
        "failed_per_second", (double)row->failed_calls / seconds, "busy",
        (double)row->device_ns * 1e-9 / seconds, "mean_queue_us", mean_queue_us(row), "calls",
        (json_int_t)usage->calls, "device_seconds", (double)usage->device_ns * 1e-9,
        "queue_seconds", (double)usage->queue_ns * 1e-9, "connections",
        (json_int_t)usage->connections, "device_bytes", (json_int_t)usage->device_bytes,
        "host_bytes", (json_int_t)usage->host_bytes);
    if (json_object_update_new(object, figures) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *scope_array(const struct view *view, kiln_scope scope)
{
    json_t *array = json_array();
    for (size_t i = 0; i < view->count; i++) {
        if (view->rows[i].usage.scope == scope)
            append_or_drop(&array, row_object(&view->rows[i], view->seconds));
    }
    return array;
}

static int print_as_json(const struct view *view)
{
    return print_json_line(json_pack("{sf so so so}", "seconds", view->seconds, "devices",
                                     scope_array(view, KILN_OF_DEVICE), "users",
                                     scope_array(view, KILN_OF_USER), "processes",
                                     scope_array(view, KILN_OF_CONNECTION)));
}

/* A process's name comes last, where it cannot push a figure out of sight. */
static json_t *row_cells(const struct sample_row *row, double seconds)
{
    const kiln_usage_info *usage = &row->usage;
    bool is_process = usage->scope == KILN_OF_CONNECTION;
    json_t *cells = json_pack(
        "[ooooosss]",
        is_process ? json_sprintf("%u", usage->pid)
                   : json_string(usage->scope == KILN_OF_USER ? usage->user : usage->device),
        json_sprintf("%.0f", (double)row->calls / seconds),
        json_sprintf("%" PRIu64, row->failed_calls),
        json_sprintf("%.1f%%", (double)row->device_ns * 1e-7 / seconds),
        json_string(row->calls ? format_microseconds(mean_queue_us(row)).text : "-"),
        format_bytes(usage->device_bytes).text, format_bytes(usage->host_bytes).text,
        is_process ? usage->device : format_microseconds((double)usage->device_ns * 1e-3).text);
    append_or_drop(&cells, is_process ? json_string(usage->user)
                                      : json_sprintf("%" PRIu64, usage->connections));
    if (is_process)
        append_or_drop(&cells, json_string(usage->process));
    return cells;
}

static json_t *heading(kiln_scope scope)
{
    static const char *const subjects[] = {
        [KILN_OF_DEVICE] = "DEVICE", [KILN_OF_USER] = "USER", [KILN_OF_CONNECTION] = "PID"};
    bool is_process = scope == KILN_OF_CONNECTION;
    return json_pack("[[ssssssssss*]]", subjects[scope], "CALLS/S", "FAILED", "BUSY", "QUEUED",
                     "ON DEVICE", "ON HOST", is_process ? "DEVICE" : "TIME",
                     is_process ? "USER" : "CLIENTS", is_process ? "PROCESS" : NULL);
}

/* Prints as many rows as `*lines` allows, and takes them from it. */
static int print_scope(const struct view *view, kiln_scope scope, size_t most, size_t *lines)
{
    json_t *table = heading(scope);
    for (size_t i = 0; i < view->count && most && *lines; i++) {
        if (view->rows[i].usage.scope == scope) {
            append_or_drop(&table, row_cells(&view->rows[i], view->seconds));
            most--;
            --*lines;
        }
    }
    (void)putchar('\n');
    return print_table(table);
}

static int print_as_text(const struct view *view, size_t lines)
{
    lines -= MIN(lines, LINES_OF_FRAME);
    print_line("kilnd on %s, over %.1f s", view->socket, view->seconds);
    int status = print_scope(view, KILN_OF_DEVICE, lines, &lines);
    if (status == EXIT_SUCCESS)
        status = print_scope(view, KILN_OF_USER, (lines + 1) / 2, &lines);
    return status == EXIT_SUCCESS ? print_scope(view, KILN_OF_CONNECTION, lines, &lines) : status;
}

enum form {
    AS_JSON,
    AS_TEXT,
    ON_SCREEN
};

static int show_next(kiln_connection *connection, struct sample *sample, enum form form)
{
    uint64_t since_ns = sample->taken_ns;
    int status = sample_take(connection, sample);
    if (status != EXIT_SUCCESS)
        return status;

    struct view view = {.socket = kiln_socket(connection),
                        .seconds = (double)(sample->taken_ns - since_ns) * 1e-9};
    struct sample_row *rows = sample_rank(sample, &view.count);
    if (!rows)
        return failed("out of memory");
    view.rows = rows;
    if (form == AS_JSON)
        status = print_as_json(&view);
    else
        status = print_as_text(&view, form == ON_SCREEN ? screen_begin() : SIZE_MAX);
    if (form == ON_SCREEN && screen_end() != EXIT_SUCCESS)
        status = EXIT_FAILURE;
    free(rows);
    return status;
}

static int watch(kiln_connection *connection, struct sample *sample, int interval_ms)
{
    struct screen screen;
    int status = screen_open(&screen);
    if (status != EXIT_SUCCESS)
        return status;
    for (int ms = MIN(interval_ms, FIRST_VIEW_MS);
         status == EXIT_SUCCESS && screen_wait(&screen, ms); ms = interval_ms)
        status = show_next(connection, sample, ON_SCREEN);
    screen_close(&screen);
    return status;
}

static int parse_interval(const struct invocation *invocation, int *milliseconds)
{
    const char *text = option_value(invocation, "--interval");
    char *end = "";
    double seconds = text ? strtod(text, &end) : 1;
    if (*end || !(seconds >= 0.01 && seconds <= 3600))
        return usage_error(invocation, "--interval takes seconds, from 0.01 to 3600, not '%s'",
                           text);
    *milliseconds = (int)(seconds * 1000);
    return EXIT_SUCCESS;
}

static int show_top(const struct invocation *invocation)
{
    int interval_ms = 0;
    int status = parse_interval(invocation, &interval_ms);
    if (status != EXIT_SUCCESS)
        return status;

    struct sample sample = {0};
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    status = check_status(connection, outcome);
    if (status == EXIT_SUCCESS)
        status = sample_take(connection, &sample);
    if (status == EXIT_SUCCESS && !invocation->json && isatty(STDOUT_FILENO)) {
        status = watch(connection, &sample, interval_ms);
    } else if (status == EXIT_SUCCESS) {
        poll(NULL, 0, interval_ms);
        status = show_next(connection, &sample, invocation->json ? AS_JSON : AS_TEXT);
    }
    sample_free(&sample);
    kiln_close(connection);
    return status;
}

static const struct option_spec top_options[] = {{.name = "--interval", .takes_value = true}, {0}};

const struct command top_command = {
    .name = "top",
    .summary = "show who is using the devices",
    .usage = "[--interval SECONDS] [--json]",
    .help =
        "Shows each device, user and process: calls a second, failed calls, the share of the\n"
        "interval that its calls ran for, their mean time in the queue, and its memory. Other\n"
        "users' processes are shown only to root and the daemon's own user.\n"
        "\n"
        "On a terminal it goes on until q is pressed. Elsewhere, or with --json, it prints one\n"
        "sample.\n"
        "\n"
        "  --interval SECONDS  between samples (default: 1)\n",
    .options = top_options,
    .run = show_top,
};
