#include "daemon/worker/health.h"

#include "daemon/worker/worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PULSE_MS_WITH_NO_DEADLINE = 4000
};

void health_give_up(const struct worker *worker, const struct failure *failure)
{
    if (worker->table->abandon)
        worker->table->abandon();
    report_last_words(worker->orders.socket, failure);
    _exit(EXIT_FAILURE);
}

void health_check_device(const struct worker *worker)
{
    struct failure failure;
    if (worker->table->check && worker->table->check(worker->backend, &failure))
        health_give_up(worker, &failure);
}

/* Counts pulses and not time, so that a machine which was suspended has no hung worker. */
static void on_pulse(uv_timer_t *timer)
{
    struct worker *worker = container_of(timer, struct worker, pulse);
    uint64_t seconds = worker->board->settings.hang_seconds;
    worker->board->pulse++;
    health_check_device(worker);
    if (worker->table->tidy)
        worker->table->tidy(worker->backend);
    if (scheduler_count_stalls(worker->scheduler) <= BOARD_PULSES || !seconds)
        return;
    struct failure failure;
    failure_set(&failure, STATUS_DEVICE,
                "a launch did not end within %" PRIu64 " s (kilnd --hang-seconds)", seconds);
    health_give_up(worker, &failure);
}

void health_start(struct worker *worker)
{
    uint64_t seconds = worker->board->settings.hang_seconds;
    uint64_t period_ms = seconds ? seconds * 1000 / BOARD_PULSES : PULSE_MS_WITH_NO_DEADLINE;
    uv_timer_start(&worker->pulse, on_pulse, period_ms, period_ms);
    uv_unref((uv_handle_t *)&worker->pulse);
}
