#include "daemon/kilnd/device.h"

#include "daemon/common/log.h"
#include "daemon/kilnd/blame.h"
#include "proto/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    STARTS_BEFORE_FAILING = 3,
    STEADY_MS = 1000, /* a worker that served this long is replaced at once */
    FIRST_BACK_OFF_MS = 10,
    MOST_DOUBLINGS = 5, /* a GPU's worker takes 0.7 s more to start, and clients are waiting */
};

static void start_worker(struct device *device);

static void set_state(struct device *device, enum device_state state)
{
    device->state = state;
    device->watcher->on_change(device->watcher);
}

static void on_back_off_over(uv_timer_t *timer)
{
    start_worker(container_of(timer, struct device, back_off));
}

static void restart(struct device *device)
{
    uint32_t doublings = device->early_ends < MOST_DOUBLINGS ? device->early_ends : MOST_DOUBLINGS;
    uint64_t delay_ms = device->early_ends ? (uint64_t)FIRST_BACK_OFF_MS << doublings : 0;
    set_state(device, device->generation ? DEVICE_RESTARTING : DEVICE_STARTING);
    uv_timer_start(&device->back_off, on_back_off_over, delay_ms, 0);
}

enum status device_explain(const struct device *device, struct failure *failure)
{
    return fail(failure, STATUS_DEVICE, "%s %s: %s", device->name,
                device->is_unfit ? "cannot be used" : "has failed", device->trouble.message);
}

static void note_lost_worker(struct device *device, const char *reason)
{
    bool was_ready = device->state == DEVICE_READY;
    bool was_steady = was_ready && uv_now(device->back_off.loop) - device->ready_at_ms >= STEADY_MS;
    device->early_ends = was_steady ? 0 : device->early_ends + 1;
    device->failed_starts = was_ready ? 0 : device->failed_starts + 1;
    failure_set(&device->trouble, STATUS_DEVICE, "%s", reason);

    if (device->failed_starts < STARTS_BEFORE_FAILING && !device->is_unfit) {
        log_warning("%s: %s; starting another", device->name, reason);
        restart(device);
        return;
    }
    struct failure failure;
    device->failed_at_ns = clock_ns();
    device_explain(device, &failure);
    log_error("%s", failure.message);
    set_state(device, DEVICE_FAILED);
    waiters_wake(&device->waiters, &failure);
}

static void on_worker_end(void *owner, const struct worker_end *end)
{
    struct device *device = owner;
    device->worker = NULL;
    device->is_unfit = device->state != DEVICE_READY && end->last_words == STATUS_NOT_FOUND;
    blame_worker_end(device->board, device->name, end, device->options->refuse_seconds);
    if (device->state != DEVICE_STOPPED)
        note_lost_worker(device, end->reason);
    else if (!end->is_clean)
        log_warning("%s: %s", device->name, end->reason);
}

static void copy_text(char *to, size_t capacity, const char *from)
{
    (void)snprintf(to, capacity, "%s", from);
    text_make_printable(to);
}

static void describe(struct device *device, const Wire__Device *identity)
{
    copy_text(device->model, sizeof device->model, identity->model);
    copy_text(device->uuid, sizeof device->uuid, identity->uuid);
    device->memory_bytes = identity->memory_bytes;
}

static void on_worker_notice(void *owner, const Wire__Report *report)
{
    struct device *device = owner;
    if (report->kind_case != WIRE__REPORT__KIND_READY || device->state == DEVICE_READY)
        return;

    describe(device, report->ready);
    set_state(device, DEVICE_READY);
    device->trouble = (struct failure){0};
    device->is_unfit = false;
    device->failed_at_ns = 0;
    device->generation++;
    device->ready_at_ms = uv_now(device->back_off.loop);
    log_line("%s: ready (%s), worker %d", device->name, device->model, worker_pid(device->worker));
    waiters_wake(&device->waiters, NULL);
}

static const char **add_argument(const char **next, const char *option, const char *value)
{
    if (value) {
        *next++ = option;
        *next++ = value;
    }
    return next;
}

static void start_worker(struct device *device)
{
    const struct options *options = device->options;
    struct failure failure;
    if (!device->board &&
        board_create(&options->limits, &device->board, &device->board_fd, &failure)) {
        note_lost_worker(device, failure.message);
        return;
    }

    struct worker_setup setup = {.backend = device->is_gpu ? "cuda" : "cpu",
                                 .log_fd = STDERR_FILENO,
                                 .board = device->board,
                                 .board_fd = device->board_fd,
                                 .owner = device,
                                 .on_notice = on_worker_notice,
                                 .on_end = on_worker_end};

    /* The driver renumbers the cards when one goes. */
    const char **next =
        add_argument(setup.arguments, "--uuid", device->is_gpu ? device->uuid : NULL);
    next = add_argument(next, "--cache-dir", device->cache_dir);
    next = add_argument(next, "--policy", device->is_gpu ? options->policy : NULL);
    next = add_argument(next, "--threads", device->is_gpu ? NULL : options->threads);
    next = add_argument(next, "--spin-us", options->spin_us);
    next = add_argument(next, "--slice-bytes", options->slice_bytes);
    *next = "--board";

    if (worker_start(device->back_off.loop, &setup, &device->worker, &failure))
        note_lost_worker(device, failure.message);
}

void device_start(struct device *device, uv_loop_t *loop, const Wire__Device *identity,
                  const struct options *options, const char *cache_dir,
                  struct device_watcher *watcher)
{
    *device = (struct device){.is_gpu = strcmp(identity->name, "cpu") != 0,
                              .state = DEVICE_STARTING,
                              .options = options,
                              .cache_dir = cache_dir,
                              .watcher = watcher};
    copy_text(device->name, sizeof device->name, identity->name);
    describe(device, identity);
    list_init(&device->waiters);
    uv_timer_init(loop, &device->back_off);
    start_worker(device);
}

void device_init_absent(struct device *device, const char *lasting_name)
{
    *device = (struct device){.is_absent = true};
    copy_text(device->name, sizeof device->name, lasting_name);
}

void device_stop(struct device *device)
{
    device->state = DEVICE_STOPPED;
    uv_close((uv_handle_t *)&device->back_off, NULL);
    if (device->worker)
        worker_dismiss(device->worker);
}

void device_free(struct device *device)
{
    if (device->board)
        close(device->board_fd);
    board_unmap(device->board);
}

void device_wait(struct device *device, struct waiter *waiter)
{
    list_append(&device->waiters, &waiter->link);
    if (device->state == DEVICE_FAILED)
        restart(device);
}

const char *device_state_name(enum device_state state)
{
    static const char *const names[] = {[DEVICE_STARTING] = "starting",
                                        [DEVICE_READY] = "ready",
                                        [DEVICE_RESTARTING] = "restarting",
                                        [DEVICE_FAILED] = "failed",
                                        [DEVICE_STOPPED] = "stopped"};
    return names[state];
}
