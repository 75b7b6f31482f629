#include "daemon/kilnd/worker.h"

#include "daemon/common/log.h"
#include "proto/convert.h"
#include "proto/workers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_DEADLINE_MS = 3000,
};

struct worker_process {
    struct worker_setup setup;
    uv_process_t process;
    uv_timer_t deadline;
    struct channel channel;
    uint32_t open_handles;
    bool is_dismissed;
    uint64_t pulse; /* as last seen */
    uint32_t missed_pulses;

    struct list orders;
    uint64_t last_serial;
    struct failure last_words;
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct worker_process *worker = handle->data;
    if (--worker->open_handles == 0)
        free(worker);
}

static void on_channel_closed(struct channel *channel)
{
    on_handle_closed((uv_handle_t *)&channel->poll);
}

static void close_handles(struct worker_process *worker)
{
    channel_close(&worker->channel);
    uv_close((uv_handle_t *)&worker->deadline, on_handle_closed);
    uv_close((uv_handle_t *)&worker->process, on_handle_closed);
}

static void on_grace_over(uv_timer_t *timer)
{
    struct worker_process *worker = timer->data;
    uv_process_kill(&worker->process, SIGKILL);
}

/* SIGTERM ends a worker at once, but for one under MPS, which first has its GPU work ended. */
static void terminate(struct worker_process *worker)
{
    uv_process_kill(&worker->process, SIGTERM);
    uv_process_kill(&worker->process, SIGCONT);
    uv_timer_start(&worker->deadline, on_grace_over, EXIT_DEADLINE_MS, 0);
}

static void on_deadline(uv_timer_t *timer)
{
    struct worker_process *worker = timer->data;
    if (!worker->is_dismissed)
        failure_set(&worker->last_words, STATUS_DEVICE, "the worker did not start within %d s",
                    WORKER_START_SECONDS);
    terminate(worker);
}

/* Counts checks instead of elapsed time, so that a suspended machine does not look like a hang. */
static void on_pulse_due(uv_timer_t *timer)
{
    struct worker_process *worker = timer->data;
    const struct board *board = worker->setup.board;
    uint64_t pulse = board->pulse;
    worker->missed_pulses = pulse == worker->pulse ? worker->missed_pulses + 1 : 0;
    worker->pulse = pulse;
    if (worker->missed_pulses != BOARD_PULSES + 1)
        return;
    failure_set(&worker->last_words, STATUS_DEVICE,
                "the worker was stuck for %" PRIu64 " s (kilnd --hang-seconds)",
                board->settings.hang_seconds);
    terminate(worker);
}

static void watch_pulse(struct worker_process *worker)
{
    const struct board *board = worker->setup.board;
    uint64_t period_ms = board ? board->settings.hang_seconds * 1000 / BOARD_PULSES : 0;
    if (period_ms)
        uv_timer_start(&worker->deadline, on_pulse_due, period_ms, period_ms);
    else
        uv_timer_stop(&worker->deadline);
}

void worker_dismiss(struct worker_process *worker)
{
    if (worker->is_dismissed)
        return;
    worker->is_dismissed = true;
    channel_close(&worker->channel);
    uv_timer_start(&worker->deadline, on_deadline, EXIT_DEADLINE_MS, 0);
}

static void on_hangup(struct channel *channel)
{
    worker_dismiss(container_of(channel, struct worker_process, channel));
}

/* Some order will now never be answered, so the worker has to go. */
static void on_bad_frame(struct channel *channel, const struct failure *failure)
{
    struct worker_process *worker = container_of(channel, struct worker_process, channel);
    failure_set(&worker->last_words, STATUS_PROTOCOL, "a report of the worker was lost: %s",
                failure->message);
    worker_dismiss(worker);
}

static void on_frame(struct channel *channel, struct frame *frame)
{
    struct worker_process *worker = container_of(channel, struct worker_process, channel);
    const Wire__Report *report = (const Wire__Report *)frame->message;

    if (!report->serial && report->kind_case == WIRE__REPORT__KIND_FAILURE) {
        failure_from_wire(report->failure, &worker->last_words);
        worker_dismiss(worker);
        return;
    }
    if (!report->serial) {
        watch_pulse(worker);
        worker->setup.on_notice(worker->setup.owner, report);
        return;
    }
    list_for_each (link, &worker->orders) {
        struct order *order = container_of(link, struct order, link);
        if (order->serial == report->serial) {
            list_remove(link);
            order->on_report(order, frame);
            return;
        }
    }
    log_warning("worker %d answered an order that it was not given", worker_pid(worker));
}

static const struct channel_class worker_channel = {
    .incoming = &wire__report__descriptor,
    .on_frame = on_frame,
    .on_bad_frame = on_bad_frame,
    .on_hangup = on_hangup,
    .on_closed = on_channel_closed,
};

static enum end_cause cause_of(const struct worker_process *worker, int64_t exit_status, int signal)
{
    if (worker->last_words.status)
        return worker->last_words.status == STATUS_DEVICE ? END_FAULT : END_BLAMELESS;
    bool is_own_doing = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                        signal == SIGFPE || signal == SIGABRT || signal == SIGTRAP;
    return is_own_doing || exit_status ? END_CRASH : END_BLAMELESS;
}

static void on_reaped(uv_process_t *process, int64_t exit_status, int signal)
{
    struct worker_process *worker = process->data;
    channel_drain(&worker->channel);

    struct failure *reason = &worker->last_words;
    struct worker_end end = {.cause = cause_of(worker, exit_status, signal),
                             .exit_status = exit_status,
                             .reason = reason->message,
                             .is_clean = !exit_status && !signal,
                             .last_words = reason->status};
    if (!end.last_words && signal)
        failure_set(reason, STATUS_DEVICE, "the worker was ended by signal %d (%s)", signal,
                    strsignal(signal));
    else if (!end.last_words)
        failure_set(reason, STATUS_DEVICE, "the worker exited with status %" PRId64, exit_status);

    close_handles(worker);
    worker->setup.on_end(worker->setup.owner, &end);
    for (struct list *link; (link = list_pop(&worker->orders));) {
        struct order *order = container_of(link, struct order, link);
        order->on_report(order, NULL);
    }
}

static int spawn(uv_loop_t *loop, struct worker_process *worker, char *path, int socket)
{
    char *arguments[WORKER_MAX_ARGUMENTS + 2] = {path};
    memcpy((void *)(arguments + 1), (const void *)worker->setup.arguments,
           sizeof worker->setup.arguments);

    uv_stdio_container_t inherited[] = {
        {.flags = UV_IGNORE},
        {.flags = UV_INHERIT_FD, .data.fd = worker->setup.log_fd},
        {.flags = UV_INHERIT_FD, .data.fd = worker->setup.log_fd},
        {.flags = UV_INHERIT_FD, .data.fd = socket},
        [BOARD_FD] = {.flags = worker->setup.board ? UV_INHERIT_FD : UV_IGNORE,
                      .data.fd = worker->setup.board_fd},
    };
    /* Detached, so that Ctrl-C reaches kilnd alone, which then ends its workers in order. */
    uv_process_options_t options = {.exit_cb = on_reaped,
                                    .file = path,
                                    .args = arguments,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = sizeof inherited / sizeof *inherited,
                                    .stdio = inherited};
    return uv_spawn(loop, &worker->process, &options);
}

/* Once this succeeds, close_handles() frees the worker. `*far_end` is the caller's. */
static enum status open_handles(uv_loop_t *loop, struct worker_process *worker, int *far_end,
                                struct failure *failure)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot make the worker's socket: %m");
    int error = channel_open(&worker->channel, loop, ends[0], &worker_channel);
    if (error) {
        close(ends[0]);
        close(ends[1]);
        return fail(failure, STATUS_SYSTEM, "cannot watch the worker: %s", uv_strerror(error));
    }
    uv_timer_init(loop, &worker->deadline);
    worker->channel.poll.data = worker->deadline.data = worker->process.data = worker;
    worker->open_handles = 3;
    *far_end = ends[1];
    return STATUS_OK;
}

enum status worker_start(uv_loop_t *loop, const struct worker_setup *setup,
                         struct worker_process **started, struct failure *failure)
{
    char path[PATH_MAX];
    int far_end;
    enum status status = worker_find(setup->backend, path, failure);
    if (status)
        return status;

    struct worker_process *worker = calloc(1, sizeof *worker);
    if (!worker)
        return fail_no_memory(failure);
    worker->setup = *setup;
    list_init(&worker->orders);
    status = open_handles(loop, worker, &far_end, failure);
    if (status) {
        free(worker);
        return status;
    }

    int error = spawn(loop, worker, path, far_end);
    close(far_end);
    if (error) {
        close_handles(worker);
        status = error == UV_ENOENT ? STATUS_NOT_FOUND : STATUS_SYSTEM;
        return fail(failure, status, "cannot start %s: %s", path, uv_strerror(error));
    }
    uv_timer_start(&worker->deadline, on_deadline, WORKER_START_SECONDS * UINT64_C(1000), 0);
    *started = worker;
    return STATUS_OK;
}

int worker_pid(const struct worker_process *worker)
{
    return worker->process.pid;
}

const char *worker_trouble(const struct worker_process *worker)
{
    if (worker->last_words.status)
        return worker->last_words.message;
    return worker->is_dismissed ? "the worker is ending" : NULL;
}

enum status worker_order(struct worker_process *worker, struct order *order, Wire__Order *message,
                         const int *fds, uint32_t fd_count, struct failure *failure)
{
    message->serial = order->serial = ++worker->last_serial;
    int error = channel_send(&worker->channel, &message->base, fds, fd_count);
    if (error && error != -EPIPE)
        return fail(failure, STATUS_SYSTEM, "cannot reach the worker: %s", strerror(-error));
    list_append(&worker->orders, &order->link);
    return STATUS_OK;
}
