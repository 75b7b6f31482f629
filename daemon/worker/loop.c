/* The worker's thread: polls rings and lanes while that pays, and otherwise sleeps in libuv. */
#include "daemon/worker/health.h"
#include "daemon/worker/spin.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"

enum {
    TICK_NS = 64000,       /* between libuv's turns while the thread is polling */
    PREEMPTED_NS = 100000, /* no idle pass takes this long unless the thread lost its core */
    STALLED_NS = 5000000,  /* a device that is silent for this long is polled between naps */
    NAP_MS = 1,
};

struct measurement {
    struct task task;
    struct worker *worker;
    struct call_record *record;
};

struct loop {
    struct worker *worker;
    uint64_t now_ns;
    uint64_t next_tick_ns;
    uint64_t longest_gap_ns; /* between two passes of the present spin */
    struct spin_record spin;
    struct measurement measurement;
};

static void measure(struct task *task)
{
    const struct measurement *measurement = container_of(task, struct measurement, task);
    const struct worker *worker = measurement->worker;
    struct call *call = &measurement->record->call;
    call->failure.status =
        worker->table->measure(worker->backend, &call->job, measurement->record->copy_bytes,
                               &call->kernel_ns, &call->failure);
}

static void after_measure(struct task *task)
{
    scheduler_end_measurement(container_of(task, struct measurement, task)->worker->scheduler,
                              clock_ns());
}

static void start_measurement(struct loop *loop, struct call *call)
{
    loop->measurement = (struct measurement){
        .task = {.kind = TASK_MEASURE, .run = measure, .done = after_measure},
        .worker = loop->worker,
        .record = container_of(call, struct call_record, call),
    };
    task_start(&loop->worker->tasks, &loop->measurement.task);
}

/* False if no stream had results. */
static bool publish_some(struct loop *loop)
{
    struct stream *published[LAUNCH_MAX_PARTS];
    size_t count = 0;
    bool any = false;
    for (struct queue *queue; count < LAUNCH_MAX_PARTS &&
                              (queue = scheduler_take_finished_queue(loop->worker->scheduler));
         any = true) {
        published[count] = container_of(queue, struct stream, queue);
        count += stream_publish(published[count], loop->now_ns);
    }
    for (size_t i = 0; i < count; i++)
        stream_wake_client(published[i]);
    return any;
}

static bool collect_results(struct loop *loop)
{
    struct scheduler *scheduler = loop->worker->scheduler;
    bool busy = scheduler_poll(scheduler, loop->now_ns);
    const struct failure *loss = scheduler_device_failure(scheduler);
    if (loss)
        health_give_up(loop->worker, loss);
    while (publish_some(loop))
        busy = true;
    return busy;
}

/* Clients write their rings on other cores. Prefetching all of them first lets the cache misses
   overlap. */
static bool sweep_rings(struct loop *loop)
{
    bool admitted = false;
    list_for_each (link, &loop->worker->polled)
        stream_prefetch(container_of(link, struct stream, polled_link));
    list_for_each (link, &loop->worker->polled)
        admitted |= stream_admit(container_of(link, struct stream, polled_link), loop->now_ns);
    return admitted;
}

/* Does at once what would otherwise wait for libuv's next turn. True if there was anything. */
static bool serve_requests(struct worker *worker)
{
    bool served = tasks_collect(&worker->tasks);
    list_for_each (link, &worker->polled)
        served |= stream_read_requests(container_of(link, struct stream, polled_link));
    return served;
}

/* One pass over rings and lanes, with no system call unless it has a message. True if anything
   happened. */
static bool make_pass(struct loop *loop)
{
    struct worker *worker = loop->worker;
    worker->pass_ns = loop->now_ns;
    bool busy = serve_requests(worker);
    if (busy) /* or the work would look like a loss of the core */
        loop->now_ns = clock_ns();
    busy |= sweep_rings(loop);

    uint64_t before_ns = loop->now_ns;
    loop->now_ns = clock_ns();
    if (loop->longest_gap_ns < loop->now_ns - before_ns)
        loop->longest_gap_ns = loop->now_ns - before_ns;
    if (scheduler_dispatch(worker->scheduler, loop->now_ns)) {
        busy = true;
        loop->now_ns = clock_ns();
    }
    busy |= collect_results(loop);

    struct call *call = scheduler_take_measurement(worker->scheduler, loop->now_ns);
    if (call)
        start_measurement(loop, call);
    return busy;
}

static void run_libuv(struct loop *loop, uv_run_mode mode)
{
    uv_run(&loop->worker->loop, mode);
    if (loop->worker->stopping)
        connections_drop_all(loop->worker);
    loop->now_ns = clock_ns();
    loop->next_tick_ns = loop->now_ns + TICK_NS;
}

static void park_streams(struct loop *loop, uint64_t quiet_ns)
{
    list_for_each (link, &loop->worker->polled) {
        struct stream *stream = container_of(link, struct stream, polled_link);
        if (loop->now_ns - stream->active_ns >= quiet_ns)
            stream_park(stream);
    }
}

static void tick_if_due(struct loop *loop)
{
    if (loop->now_ns < loop->next_tick_ns)
        return;
    park_streams(loop, loop->worker->spin_ns + TICK_NS);
    run_libuv(loop, UV_RUN_NOWAIT);
}

static bool is_finished(const struct worker *worker)
{
    return worker->stopping && !worker->connection_count;
}

/* Only straight after a pass in which nothing happened: libuv's handlers may leave work behind. */
static void sleep_in_libuv(struct loop *loop)
{
    park_streams(loop, 0);
    if (list_is_empty(&loop->worker->polled) && !is_finished(loop->worker))
        run_libuv(loop, UV_RUN_ONCE);
}

/* Makes passes until one is busy, which gives true, or until `limit_ns` have gone by. */
static bool poll_for(struct loop *loop, uint64_t limit_ns)
{
    uint64_t deadline_ns = loop->now_ns + limit_ns;
    do {
        tick_if_due(loop);
        spin_pause();
        if (make_pass(loop))
            return true;
    } while (loop->now_ns < deadline_ns);
    return false;
}

/* If the timer is already due, libuv runs it and then still blocks. uv_stop() prevents that. */
static void end_nap(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

/* For a backend that cannot wake the thread. Returns once something has happened. */
static void wait_for_device(struct loop *loop)
{
    if (poll_for(loop, STALLED_NS))
        return;
    do {
        uv_timer_start(&loop->worker->nap, end_nap, NAP_MS, 0);
        sleep_in_libuv(loop);
        uv_timer_stop(&loop->worker->nap);
    } while (!make_pass(loop));
}

static bool spin_for_call(struct loop *loop)
{
    const struct worker *worker = loop->worker;
    if (!worker->spin_ns || list_is_empty(&worker->polled) || !spin_is_worth_trying(&loop->spin))
        return false;
    loop->longest_gap_ns = 0;
    bool came = poll_for(loop, worker->spin_ns);
    if (came && loop->longest_gap_ns < PREEMPTED_NS)
        spin_note_hit(&loop->spin);
    else
        spin_note_miss(&loop->spin);
    return came;
}

static void wait_for_work(struct loop *loop)
{
    const struct worker *worker = loop->worker;
    bool launched = scheduler_has_launches(worker->scheduler);
    if (launched && !worker->traits.wakes)
        wait_for_device(loop);
    else if (launched || scheduler_is_measuring(worker->scheduler) || !spin_for_call(loop))
        sleep_in_libuv(loop);
}

void worker_serve(struct worker *worker)
{
    struct loop loop = {.worker = worker, .now_ns = clock_ns()};
    while (!is_finished(worker)) {
        tick_if_due(&loop);
        if (!make_pass(&loop))
            wait_for_work(&loop);
    }
}
