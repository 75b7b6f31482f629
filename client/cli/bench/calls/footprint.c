/* What idle clients cost: device memory, and time on the processor and the GPU. */
#include "client/cli/bench/calls/trial.h"
#include "proto/clock.h"

#include <stdio.h>
#include <unistd.h>

enum {
    IDLE_CONNECTIONS = 100,
    MAX_DAEMON_PROCESSES = 64
};

struct daemon {
    const char *device;
    char uuid[64];
    pid_t worker; /* of the device */
    size_t count;
    pid_t pids[MAX_DAEMON_PROCESSES]; /* kilnd's, and every worker's */
};

typedef int footprint_fn(struct trial *trial, const struct daemon *daemon);

static void note_daemon(void *context, const kiln_daemon_info *info)
{
    struct daemon *daemon = context;
    daemon->pids[daemon->count++] = (pid_t)info->pid;
    for (size_t i = 0; i < info->device_count && daemon->count < MAX_DAEMON_PROCESSES; i++) {
        const kiln_device_info *device = info->devices[i];
        if (device->worker_pid)
            daemon->pids[daemon->count++] = (pid_t)device->worker_pid;
        if (strcmp(device->name, daemon->device) == 0) {
            daemon->worker = (pid_t)device->worker_pid;
            (void)snprintf(daemon->uuid, sizeof daemon->uuid, "%s", device->uuid);
        }
    }
}

/* A client with a vector on the device, which has made a call. */
static int add_client(const struct trial *trial, kiln_connection **connection)
{
    static struct trial client;
    kiln_arg x;
    client.length = trial->length;
    int status =
        trial_connect(&client, kiln_socket(trial->connection), kiln_device(trial->connection));
    *connection = client.connection;
    if (!status)
        status = trial_vector(&client, NULL, KILN_ON_DEVICE, 0, &x);
    if (status)
        return status;
    return check_status(client.connection, kiln_transform(client.stream, "x + 1", &x, 1, &x, NULL));
}

static int with_clients(struct trial *trial, uint32_t count, footprint_fn *measure)
{
    struct daemon daemon = {.device = kiln_device(trial->connection)};
    kiln_connection **connections = (kiln_connection **)calloc(count, sizeof(kiln_connection *));
    if (!connections)
        return failed("out of memory");

    int status = check_status(trial->connection,
                              kiln_daemon_status(trial->connection, note_daemon, &daemon));
    for (uint32_t i = 0; !status && i < count; i++)
        status = add_client(trial, &connections[i]);
    if (!status)
        status = measure(trial, &daemon);
    for (uint32_t i = 0; i < count; i++)
        kiln_close(connections[i]);
    free((void *)connections);
    return status;
}

static int read_resident_mib(pid_t pid, double *mib)
{
    char path[64], text[128] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/statm", pid);
    FILE *file = fopen(path, "re");
    const char *resident = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    if (file)
        (void)fclose(file);
    if (!resident)
        return failed("cannot read %s", path);
    *mib = strtod(resident, NULL) * getpagesize() / (1 << 20);
    return EXIT_SUCCESS;
}

static int ask_gpu(const struct daemon *daemon, const char *query, double *answer)
{
    const char *argv[] = {"nvidia-smi", "-i", daemon->uuid, query, "--format=csv,noheader", NULL};
    uint64_t printed_ns;
    return read_number_from(argv, answer, &printed_ns);
}

static int measure_memory(struct trial *trial, const struct daemon *daemon)
{
    trial->figure_name = "memory_mib";
    return *daemon->uuid ? ask_gpu(daemon, "--query-gpu=memory.used", &trial->figure)
                         : read_resident_mib(daemon->worker, &trial->figure);
}

int case_memory(struct trial *trial)
{
    return with_clients(trial, trial->processes, measure_memory);
}

static int read_processor_ns(const struct daemon *daemon, uint64_t *ns)
{
    *ns = 0;
    for (size_t i = 0; i < daemon->count; i++) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid(daemon->pids[i], &clock) || clock_gettime(clock, &used))
            return failed("cannot read the processor time of process %d", daemon->pids[i]);
        *ns += (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    }
    return EXIT_SUCCESS;
}

static int measure_idling(struct trial *trial, const struct daemon *daemon)
{
    uint64_t before, after, start = clock_ns();
    if (read_processor_ns(daemon, &before))
        return EXIT_FAILURE;
    usleep((useconds_t)(trial->duration_ns / 1000));
    if (read_processor_ns(daemon, &after))
        return EXIT_FAILURE;
    trial->figure_name = "core_percent";
    trial->figure = 100 * (double)(after - before) / (double)(clock_ns() - start);
    return EXIT_SUCCESS;
}

int case_idle(struct trial *trial)
{
    return with_clients(trial, IDLE_CONNECTIONS, measure_idling);
}

/* The driver gives the share of its last sample, of up to a second, in which any kernel ran. */
static int measure_idling_gpu(struct trial *trial, const struct daemon *daemon)
{
    if (!*daemon->uuid)
        return failed("the case idle-gpu needs a GPU, and the device is %s", daemon->device);
    if (case_triad(trial))
        return EXIT_FAILURE;
    usleep((useconds_t)(trial->duration_ns / 1000));
    trial->times = (struct histogram){0};
    trial->figure_name = "gpu_percent";
    return ask_gpu(daemon, "--query-gpu=utilization.gpu", &trial->figure);
}

int case_idle_gpu(struct trial *trial)
{
    return with_clients(trial, trial->processes, measure_idling_gpu);
}
