/*
 * How users share a device. Root runs it against a daemon whose socket other users can reach:
 *
 *   KILN_SOCKET=PATH bench/fairness [LOG2_ELEMENTS [SECONDS]]
 *
 * Each process is a client under a uid of its own choosing, and waits for each of its calls.
 */
#include "proto/clock.h"

#include <kiln.h>

#include <grp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FIRST_UID = 61001,
    MAX_PROCESSES = 9,
    MAX_SAMPLES = 1 << 21,
    SMALL_ELEMENTS = 1 << 16,
};

struct bench_user {
    uint32_t processes;
    int64_t elements;
    const char *program;
};

struct record {
    uint64_t calls;
    double device_us;
    float latencies_us[MAX_SAMPLES];
};

/* Shared by all the processes of one scene. */
struct scene {
    atomic_uint ready;
    _Atomic uint64_t start_ns; /* 0 until all are ready */
    uint64_t length_ns;
    struct record records[MAX_PROCESSES];
};

static void require(kiln_connection *connection, kiln_status status)
{
    if (status) {
        (void)fprintf(stderr, "fairness: %s\n", kiln_error(connection));
        _exit(EXIT_FAILURE);
    }
}

static kiln_arg new_vector(kiln_connection *connection, const char *name, int64_t elements)
{
    kiln_buffer *buffer;
    require(connection,
            kiln_buffer_create(connection, KILN_ON_DEVICE, 4 * (uint64_t)elements, &buffer));
    return kiln_vector(name, buffer, KILN_FLOAT32, elements);
}

static void run_client(const struct bench_user *user, struct scene *scene, struct record *record)
{
    kiln_connection *connection;
    kiln_stream *stream;
    kiln_status status = kiln_connect(NULL, &connection);
    require(connection, status);
    require(connection, kiln_stream_open(connection, &stream));
    kiln_arg x = new_vector(connection, "x", user->elements);
    kiln_arg out = new_vector(connection, "out", strstr(user->program, "sum") ? 1 : user->elements);
    out.ndim = !strstr(user->program, "sum");
    kiln_arg filled = x;
    filled.name = "out";
    require(connection, kiln_transform(stream, "x + 1.5", &x, 1, &filled, NULL));
    require(connection, kiln_transform(stream, user->program, &x, 1, &out, NULL));
    require(connection, kiln_finish_compiling(stream, KILN_FOREVER));
    scene->ready++;

    for (;;) {
        kiln_timings timings = KILN_TIMINGS_INIT;
        uint64_t before_ns = clock_ns();
        require(connection, kiln_transform(stream, user->program, &x, 1, &out, &timings));
        uint64_t after_ns = clock_ns(), start_ns = scene->start_ns;
        if (!start_ns || after_ns < start_ns)
            continue;
        if (after_ns > start_ns + scene->length_ns)
            break;
        record->latencies_us[record->calls++ % MAX_SAMPLES] = (float)(after_ns - before_ns) / 1000;
        record->device_us += timings.kernel_us;
    }
    kiln_close(connection);
}

static pid_t start_client(uid_t uid, const struct bench_user *user, struct scene *scene,
                          struct record *record)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    if (setgroups(0, NULL) != 0 || setgid(uid) != 0 || setuid(uid) != 0) {
        perror("fairness: cannot become another user");
        _exit(EXIT_FAILURE);
    }
    run_client(user, scene, record);
    _exit(EXIT_SUCCESS);
}

/* A client that fails ends the scene at once. */
static bool play(struct scene *scene, const struct bench_user users[2])
{
    uint32_t count = 0;
    bool is_sound = true;
    for (uint32_t u = 0; u < 2; u++) {
        for (uint32_t i = 0; is_sound && i < users[u].processes; i++)
            is_sound = start_client(FIRST_UID + u, &users[u], scene, &scene->records[count++]) > 0;
    }
    while (is_sound && scene->ready < count) {
        usleep(1000);
        is_sound = waitpid(-1, NULL, WNOHANG) == 0;
    }
    scene->start_ns = is_sound ? clock_ns() + 100000000 : 1;
    for (int status; wait(&status) > 0;)
        is_sound &= status == 0;
    return is_sound;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void report(struct scene *scene, const struct bench_user users[2])
{
    double device_us[2] = {0}, calls[2] = {0}, seconds = (double)scene->length_ns * 1e-9;
    uint32_t count = users[0].processes + users[1].processes;
    for (uint32_t i = 0; i < count; i++) {
        device_us[i >= users[0].processes] += scene->records[i].device_us;
        calls[i >= users[0].processes] += (double)scene->records[i].calls;
    }
    for (int u = 0; u < 2; u++) {
        if (users[u].processes)
            printf("  %u x %-9s of %10lld: %9.1f calls/s, %5.1f%% of device time\n",
                   users[u].processes, users[u].program, (long long)users[u].elements,
                   calls[u] / seconds, 100 * device_us[u] / (device_us[0] + device_us[1]));
    }

    struct record *last = &scene->records[count - 1];
    size_t samples = last->calls < MAX_SAMPLES ? last->calls : MAX_SAMPLES;
    float *us = last->latencies_us;
    qsort(us, samples, sizeof *us, compare_floats);
    if (samples)
        printf("  the last one's calls: median %.0f us, p99 %.0f us, p99.9 %.0f us, most %.0f us\n",
               us[samples / 2], us[samples * 99 / 100], us[samples * 999 / 1000], us[samples - 1]);
}

static bool show(const char *title, struct bench_user first, struct bench_user second,
                 double seconds)
{
    const struct bench_user users[2] = {first, second};
    struct scene *scene =
        mmap(NULL, sizeof *scene, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (scene == MAP_FAILED) {
        perror("fairness");
        return false;
    }
    scene->length_ns = (uint64_t)(seconds * 1e9);
    printf("%s\n", title);
    (void)fflush(stdout);
    bool is_sound = play(scene, users);
    if (is_sound)
        report(scene, users);
    munmap(scene, sizeof *scene);
    return is_sound;
}

int main(int argc, char **argv)
{
    long log2_elements = argc > 1 ? strtol(argv[1], NULL, 10) : 28;
    double seconds = argc > 2 ? strtod(argv[2], NULL) : 2;
    if (argc > 3 || log2_elements < 1 || log2_elements > 40 || !(seconds > 0 && seconds < 1e6)) {
        (void)fputs("usage: fairness [LOG2_ELEMENTS [SECONDS]]\n", stderr);
        return 2;
    }
    int64_t elements = INT64_C(1) << log2_elements;
    struct bench_user nobody = {0}, crowd = {8, elements, "x * 3"}, loner = {1, elements, "x * 3"};
    struct bench_user small = {1, SMALL_ELEMENTS, "x * 3"},
                      small_sum = {1, SMALL_ELEMENTS, "sum(x)"};
    struct bench_user summer = {1, elements, "sum(x)"};

    return !(show("small calls alone", nobody, small, seconds / 4) &&
             show("small transforms beside a flood", crowd, small, seconds) &&
             show("small sums beside a flood", crowd, small_sum, seconds) &&
             show("two floods", crowd, loner, seconds) &&
             show("two floods of different calls", crowd, summer, seconds));
}
