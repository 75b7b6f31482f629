/* A worker's command line, and its life from opening the device to closing it. */
#include "daemon/common/log.h"
#include "daemon/common/number.h"
#include "daemon/worker/findings.h"
#include "daemon/worker/health.h"
#include "daemon/worker/worker.h"
#include "proto/convert.h"

#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KILND_SOCKET = 3,
    DEFAULT_SPIN_US = 200,
    EXIT_USAGE = 2,
};

struct worker_options {
    bool list;
    bool examine;
    bool has_board;
    const char *uuid; /* with `list`, there may be several */
    uint64_t threads;
    uint64_t spin_us;
    uint64_t slice_bytes; /* 0: the backend's own */
    const char *cache_dir;
    const char *policy_file;
};

static enum status parse_option(int letter, struct worker_options *options, struct failure *failure)
{
    switch (letter) {
    case 'l':
        options->list = true;
        return STATUS_OK;
    case 'e':
        options->examine = true;
        return STATUS_OK;
    case 'B':
        options->has_board = true;
        return STATUS_OK;
    case 'c':
        options->cache_dir = optarg;
        return STATUS_OK;
    case 'p':
        options->policy_file = optarg;
        return STATUS_OK;
    case 'u':
        options->uuid = optarg;
        return STATUS_OK;
    case 't':
        return number_parse("--threads", optarg, 0, UINT32_MAX, &options->threads, failure);
    case 's':
        return number_parse("--spin-us", optarg, 0, UINT32_MAX, &options->spin_us, failure);
    case 'b':
        return number_parse_size("--slice-bytes", optarg, 0, UINT64_MAX, &options->slice_bytes,
                                 failure);
    default:
        return fail(failure, STATUS_INVALID, "the worker was given an option that it lacks");
    }
}

static enum status parse_options(int argc, char **argv, struct worker_options *options,
                                 struct failure *failure)
{
    static const struct option known[] = {
        {"list", no_argument, NULL, 'l'},
        {"examine", no_argument, NULL, 'e'},
        {"board", no_argument, NULL, 'B'},
        {"cache-dir", required_argument, NULL, 'c'},
        {"policy", required_argument, NULL, 'p'},
        {"uuid", required_argument, NULL, 'u'},
        {"threads", required_argument, NULL, 't'},
        {"spin-us", required_argument, NULL, 's'},
        {"slice-bytes", required_argument, NULL, 'b'},
        {0},
    };
    *options = (struct worker_options){.spin_us = DEFAULT_SPIN_US};
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (parse_option(letter, options, failure))
            return failure->status;
    }
    if (optind < argc)
        return fail(failure, STATUS_INVALID, "unexpected argument '%s'", argv[optind]);
    return STATUS_OK;
}

static enum status list_devices(const struct backend_table *table, const char *named,
                                struct failure *failure)
{
    struct device_info devices[BACKEND_MAX_DEVICES];
    Wire__Device messages[BACKEND_MAX_DEVICES];
    Wire__Device *pointers[BACKEND_MAX_DEVICES];
    uint32_t count = 0;
    enum status status = table->list(named, devices, &count, failure);
    if (status)
        return status;

    Wire__Devices body = WIRE__DEVICES__INIT;
    body.devices = pointers;
    for (uint32_t i = 0; i < count; i++) {
        messages[i] = DEVICE_TO_WIRE(&devices[i]);
        pointers[body.n_devices++] = &messages[i];
    }
    Wire__Report report = WIRE__REPORT__INIT;
    report.kind_case = WIRE__REPORT__KIND_DEVICES;
    report.devices = &body;
    int error = frame_send(KILND_SOCKET, &report.base, NULL, 0);
    if (error)
        return fail(failure, STATUS_SYSTEM, "cannot report to kilnd: %s", strerror(-error));
    return STATUS_OK;
}

static void wake(void *context)
{
    uv_async_send(&((struct worker *)context)->wake);
}

static enum status serve_device(struct worker *worker, struct failure *failure)
{
    worker->scheduler = scheduler_create(worker->table, worker->backend, &worker->traits);
    if (!worker->scheduler)
        return fail_no_memory(failure);
    scheduler_use_board(worker->scheduler, worker->board);
    worker->tenants = (struct tenants){.board = worker->board,
                                       .memory_bytes = worker->traits.device.memory_bytes};
    int error = worker_open_orders(worker, KILND_SOCKET);
    if (error) {
        scheduler_destroy(worker->scheduler);
        return fail(failure, STATUS_SYSTEM, "cannot listen to kilnd: %s", uv_strerror(error));
    }
    if (worker->table->tiers)
        worker->table->tiers->start(worker->backend);
    report_ready(worker);
    health_start(worker);
    ahead_start(worker);
    worker_serve(worker);
    uv_timer_stop(&worker->ahead.timer);
    uv_timer_stop(&worker->sweep);
    uv_timer_stop(&worker->pulse);

    if (worker->table->tiers)
        worker->table->tiers->stop(worker->backend);

    /* Compiles that nobody waits for may still be running. */
    uv_unref((uv_handle_t *)&worker->wake);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    plan_cache_free(&worker->plans);
    call_pool_free(&worker->call_pool);
    map_free(&worker->mappings);
    map_free(&worker->locks);
    tenants_free(&worker->tenants);
    scheduler_destroy(worker->scheduler);
    return STATUS_OK;
}

static enum status open_and_serve(struct worker *worker, const struct worker_options *options,
                                  struct failure *failure)
{
    struct backend_config config = {
        .uuid = options->uuid,
        .cache_dir = options->cache_dir,
        .policy_file = options->policy_file,
        .cache_bytes = worker->board->settings.cache_bytes,
        .threads = (uint32_t)options->threads,
        .wake = wake,
        .context = worker,
    };
    enum status status = worker->table->open(&config, &worker->backend, &worker->traits, failure);
    if (status)
        return status;
    if (options->slice_bytes) {
        worker->traits.slice_bytes = worker->traits.host_slice_bytes = options->slice_bytes;
        worker->traits.lone_flight_ns = 0;
    }
    status = tasks_open(&worker->tasks, &worker->loop, failure);
    if (!status) {
        status = serve_device(worker, failure);
        tasks_close(&worker->tasks);
    }
    worker->table->close(worker->backend);
    return status;
}

static enum status run_loop(const struct backend_table *table, const struct worker_options *options,
                            struct board *board, struct failure *failure)
{
    struct worker worker = {.table = table, .board = board, .spin_ns = options->spin_us * 1000};
    list_init(&worker.polled);
    list_init(&worker.timed);
    plan_cache_init(&worker.plans);

    int error = uv_loop_init(&worker.loop);
    if (error)
        return fail(failure, STATUS_SYSTEM, "cannot start the loop: %s", uv_strerror(error));
    enum status status = STATUS_OK;
    error = uv_async_init(&worker.loop, &worker.wake, NULL);
    if (error) {
        status = fail(failure, STATUS_SYSTEM, "cannot start the loop: %s", uv_strerror(error));
    } else {
        uv_timer_init(&worker.loop, &worker.nap);
        uv_timer_init(&worker.loop, &worker.pulse);
        uv_timer_init(&worker.loop, &worker.sweep);
        uv_timer_init(&worker.loop, &worker.ahead.timer);
        status = open_and_serve(&worker, options, failure);
        uv_close((uv_handle_t *)&worker.ahead.timer, NULL);
        uv_close((uv_handle_t *)&worker.sweep, NULL);
        uv_close((uv_handle_t *)&worker.pulse, NULL);
        uv_close((uv_handle_t *)&worker.nap, NULL);
        uv_close((uv_handle_t *)&worker.wake, NULL);
        uv_run(&worker.loop, UV_RUN_DEFAULT);
    }
    uv_loop_close(&worker.loop);
    return status;
}

/* Given no board, the worker keeps the default limits, and nobody learns of its faults. */
static enum status run_worker(const struct backend_table *table,
                              const struct worker_options *options, struct failure *failure)
{
    struct board_settings defaults;
    struct board *board;
    int fd = BOARD_FD;
    board_settings_init(&defaults);
    enum status status = options->has_board ? board_map(fd, &board, failure)
                                            : board_create(&defaults, &board, &fd, failure);
    if (status)
        return status;
    close(fd);
    status = run_loop(table, options, board, failure);
    board_unmap(board);
    return status;
}

int worker_main(const struct backend_table *table, int argc, char **argv)
{
    struct worker_options options;
    struct failure failure;
    struct stat socket;
    enum status status = parse_options(argc, argv, &options, &failure);
    if (!status && options.examine) {
        alarm(WORKER_START_SECONDS);
        return options.list ? examine_list(table) : examine_device(table, options.uuid);
    }
    if (fstat(KILND_SOCKET, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
        log_line("this program is started by kilnd, and does nothing on its own");
        return EXIT_USAGE;
    }
    /* A terminal's interrupt also reaches kilnd, which decides when its workers stop. */
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    if (!status)
        status = options.list ? list_devices(table, options.uuid, &failure)
                              : run_worker(table, &options, &failure);
    if (status) {
        report_last_words(KILND_SOCKET, &failure);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
