/* The library among threads, children, signals, event loops, and daemons that come and go. */
#include "tests/unit/library_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    PATIENCE_MS = 60000
};

/* The linker sends the library's connect() here, which keeps it from the machine's own daemon. */
static int system_socket_error = ENOENT;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_connect(int socket, const struct sockaddr_un *address, socklen_t length);

int __wrap_connect(int socket, const struct sockaddr_un *address, socklen_t length)
{
    if (strncmp(address->sun_path, fixture.folder, strlen(fixture.folder)) == 0)
        return __real_connect(socket, address, length);
    errno = system_socket_error;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static pid_t worker(void)
{
    return (pid_t)device_status().worker_pid;
}

static kiln_ticket increment(kiln_stream *stream, const kiln_arg *x)
{
    kiln_ticket ticket;
    assert_ok(kiln_submit(stream, "x = x + 1", x, 1, x, 1, &ticket));
    return ticket;
}

/* Leaves the stream with a plan for increment(), and the worker stopped. */
static pid_t stall(const kiln_arg *x)
{
    pid_t pid = worker();
    assert_ok(kiln_wait(fixture.stream, increment(fixture.stream, x), KILN_FOREVER, NULL));
    signal_worker(pid, SIGSTOP);
    return pid;
}

static bool readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

struct thread_job {
    pthread_t thread;
    kiln_arg x;
    char name[16];
    bool passed;
};

static void *use_own_stream(void *context)
{
    struct thread_job *job = context;
    kiln_stream *stream;
    int64_t sum;
    kiln_arg out = kiln_value(NULL, &sum, KILN_INT64);
    job->passed = !kiln_stream_open(fixture.kiln, &stream) &&
                  kiln_transform(stream, job->name, &job->x, 1, &out, NULL) == KILN_PROGRAM;
    for (int i = 0; i < 100 && job->passed; i++) {
        kiln_buffer *buffer;
        kiln_arg inputs[] = {job->x, kiln_int("k", i)};
        job->passed = !kiln_buffer_create(fixture.kiln, KILN_ON_HOST, 8, &buffer) &&
                      !kiln_reduce(stream, "sum", "x * k", inputs, 2, &out, NULL) && sum == 45 * i;
        kiln_buffer_release(buffer);
    }
    job->passed = job->passed && strstr(kiln_error(fixture.kiln), job->name);
    kiln_stream_close(stream);
    return NULL;
}

static void threads_share_a_connection(void **state)
{
    (void)state;
    struct thread_job jobs[THREADS];
    kiln_arg x = counting_view(KILN_ON_DEVICE, 10);
    for (int i = 0; i < THREADS; i++) {
        jobs[i].x = x;
        snprintf(jobs[i].name, sizeof jobs[i].name, "oops%d", i);
        assert_int_equal(pthread_create(&jobs[i].thread, NULL, use_own_stream, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(jobs[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_true(jobs[i].passed);
    assert_string_equal(kiln_error(fixture.kiln), "");
}

static bool behave_as_child(kiln_arg x)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = fixture.socket;
    options.device = "cpu";
    kiln_connection *own;
    kiln_stream *stream;
    kiln_buffer *inherited = x.buffer;
    bool passed = kiln_run(fixture.stream, "x = x + 1", &x, 1, &x, 1, NULL) == KILN_FORKED &&
                  kiln_stream_open(fixture.kiln, &stream) == KILN_FORKED &&
                  strstr(kiln_error(fixture.kiln), "fork") && !kiln_connect(&options, &own) &&
                  !kiln_stream_open(own, &stream) &&
                  !kiln_buffer_attach(own, kiln_buffer_fd(inherited), &x.buffer);
    kiln_buffer_release(inherited);
    kiln_stream_close(fixture.stream);
    kiln_close(fixture.kiln);
    return passed && !kiln_run(stream, "x = x * 10", &x, 1, &x, 1, NULL);
}

static void a_child_cannot_use_or_harm_its_parent(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    int outcome;
    assert_int_equal(sum_of(&x), 6);
    pid_t child = fork();
    if (child == 0)
        _exit(!behave_as_child(x));
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    assert_int_equal(sum_of(&x), 60);
}

static void the_descriptor_tells_of_a_call_that_timed_out(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1);
    pid_t pid = stall(&x);
    kiln_ticket ticket = increment(fixture.stream, &x);
    assert_status(kiln_wait(fixture.stream, ticket, 0, NULL), KILN_TIMEOUT);
    int fd = kiln_stream_fd(fixture.stream);
    assert_status(kiln_wait(fixture.stream, ticket, 2000, NULL), KILN_TIMEOUT);
    assert_false(readable(fd, 0));

    signal_worker(pid, SIGCONT);
    assert_true(readable(fd, PATIENCE_MS));
    assert_int_equal(sum_of(&x), 2); /* which reads the doorbell */
    assert_true(readable(fd, 0));
    assert_ok(kiln_wait(fixture.stream, ticket, 0, NULL));
    assert_false(readable(fd, 0));
}

static void an_event_loop_misses_no_wake_up(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1);
    int fd = kiln_stream_fd(fixture.stream);
    for (int i = 0; i < 1000; i++) {
        kiln_ticket tickets[] = {increment(fixture.stream, &x), increment(fixture.stream, &x)};
        for (int j = 0; j < 2; j++) {
            kiln_status status;
            while ((status = kiln_wait(fixture.stream, tickets[j], 0, NULL)) == KILN_TIMEOUT)
                assert_true(readable(fd, PATIENCE_MS));
            assert_ok(status);
        }
    }
    assert_int_equal(sum_of(&x), 2000);
}

static pid_t stalled_worker;
static volatile sig_atomic_t ticks;

static void on_tick(int signal)
{
    (void)signal;
    if (++ticks == 20)
        kill(stalled_worker, SIGCONT);
}

static void signals_interrupt_nothing(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    struct itimerspec each_millisecond = {{0, 1000000}, {0, 1000000}};
    timer_t timer;
    kiln_buffer *buffer;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_tick}, NULL);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);

    for (int way = 0; way < 3; way++) {
        stalled_worker = stall(&x);
        ticks = 0;
        timer_settime(timer, 0, &each_millisecond, NULL);
        if (way == 0)
            assert_ok(kiln_run(fixture.stream, "x = x + 1", &x, 1, &x, 1, NULL));
        else if (way == 1)
            assert_int_equal(sum_of(&x), 3);
        else
            assert_ok(kiln_buffer_create(fixture.kiln, KILN_ON_DEVICE, 8, &buffer));
        timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
        assert_true(ticks >= 20);
    }
    timer_delete(timer);
}

static void a_release_waits_for_every_stream(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1000);
    kiln_stream *other;
    assert_ok(kiln_stream_open(fixture.kiln, &other));
    assert_ok(kiln_wait(other, increment(other, &x), KILN_FOREVER, NULL));
    pid_t pid = stall(&x);
    kiln_ticket tickets[] = {increment(fixture.stream, &x), increment(other, &x)};
    uint64_t held = device_status().host_bytes;

    kiln_buffer_release(x.buffer);
    signal_worker(pid, SIGCONT);
    assert_ok(kiln_wait(fixture.stream, tickets[0], KILN_FOREVER, NULL));
    assert_true(device_status().host_bytes >= 4000);
    assert_ok(kiln_wait(other, tickets[1], KILN_FOREVER, NULL));
    assert_true(device_status().host_bytes <= held - 4000);
}

static void only_calls_in_flight_die_with_a_worker(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1);
    kiln_arg kept = counting_view(KILN_ON_DEVICE, 100);
    int fd = kiln_stream_fd(fixture.stream);
    kiln_ticket finished = increment(fixture.stream, &x);
    pid_t pid = stall(&x);
    kiln_ticket lost[] = {increment(fixture.stream, &x), increment(fixture.stream, &x)};
    assert_status(kiln_wait(fixture.stream, lost[1], 0, NULL), KILN_TIMEOUT);

    kill(pid, SIGKILL);
    assert_true(readable(fd, PATIENCE_MS));
    assert_refused(kiln_wait(fixture.stream, lost[1], 0, NULL), KILN_WORKER_LOST, "undefined");
    assert_int_equal(kill(pid, 0), -1);
    assert_status(kiln_wait(fixture.stream, lost[0], 0, NULL), KILN_WORKER_LOST);
    assert_ok(kiln_wait(fixture.stream, finished, 0, NULL));
    assert_int_equal(sum_of(&kept), 4950);

    pid = stall(&x);
    kiln_ticket ticket = increment(fixture.stream, &x);
    assert_status(kiln_wait(fixture.stream, ticket, 0, NULL), KILN_TIMEOUT);
    assert_int_equal(kiln_stream_fd(fixture.stream), fd);
    assert_false(readable(fd, 0));
    signal_worker(pid, SIGCONT);
    assert_true(readable(fd, PATIENCE_MS));
    assert_int_equal(sum_of(&x), 4);
}

static void a_death_while_idle_costs_no_call(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_DEVICE, 100);
    assert_int_equal(sum_of(&x), 4950);
    signal_worker(worker(), SIGKILL);
    assert_int_equal(sum_of(&x), 4950);

    signal_worker(worker(), SIGKILL);
    kiln_arg newer = counting_view(KILN_ON_HOST, 100);
    assert_int_equal(sum_of(&newer), 4950);
    assert_int_equal(sum_of(&x), 4950);
}

static kiln_status connect_own(const char *daemon, kiln_connection **connection)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.device = "cpu";
    options.daemon = daemon;
    return kiln_connect(&options, connection);
}

static void assert_connect_fails(const char *daemon, kiln_status expected, const char *words)
{
    kiln_connection *connection;
    kiln_stream *stream;
    assert_status(connect_own(daemon, &connection), expected);
    assert_contains(kiln_error(connection), words);
    assert_status(kiln_stream_open(connection, &stream), KILN_DISCONNECTED);
    kiln_close(connection);
}

static const char *in_folder(const char *name)
{
    static char path[sizeof fixture.folder + 32];
    snprintf(path, sizeof path, "%s/%s", fixture.folder, name);
    return path;
}

static void failures_to_connect_name_their_cause(void **state)
{
    (void)state;
    assert_connect_fails(NULL, KILN_NO_DAEMON, "/kiln.sock or /run/kiln/kiln.sock");
    assert_connect_fails(in_folder("missing"), KILN_NO_DAEMON, "No such file");

    int script = open(in_folder("broken"), O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    dprintf(script, "#!/bin/sh\necho starting >&2\necho \"cannot $3 $4\" >&2\n");
    close(script);
    assert_connect_fails(in_folder("broken"), KILN_NO_DAEMON, "cannot --idle-exit 60");

    system_socket_error = EACCES;
    assert_connect_fails(fixture.kilnd, KILN_DENIED, "permission denied");
    system_socket_error = ENOENT;

    setenv("KILN_SOCKET", in_folder("named.sock"), 1);
    assert_connect_fails(fixture.kilnd, KILN_NO_DAEMON, "named.sock");
    unsetenv("KILN_SOCKET");
}

static void *race_to_start(void *unused)
{
    (void)unused;
    kiln_connection *connection;
    connect_own(fixture.kilnd, &connection);
    return connection;
}

static void racers_start_one_detached_daemon(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    void *connections[THREADS];
    int inheritable[2];
    int started = 0;
    assert_int_equal(pipe(inheritable), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race_to_start, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &connections[i]);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(kiln_device(connections[i]), "cpu");
        started += kiln_started_daemon(connections[i]);
    }
    assert_int_equal(started, 1);
    close(inheritable[1]);
    assert_true(readable(inheritable[0], 0));
    close(inheritable[0]);

    kiln_stream *stream;
    kiln_arg x = kiln_value(NULL, &started, KILN_INT32);
    assert_ok(kiln_stream_open(connections[1], &stream));
    assert_ok(kiln_daemon_stop(connections[0]));
    assert_int_equal(access(kiln_socket(connections[0]), F_OK), -1);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
    for (int i = 0; i < 2; i++)
        assert_status(kiln_transform(stream, "x", &x, 1, &x, NULL), KILN_DISCONNECTED);
    for (int i = 0; i < THREADS; i++)
        kiln_close(connections[i]);
}

static void a_daemon_that_is_leaving_is_replaced(void **state)
{
    (void)state;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    pthread_t thread;
    void *connection;
    int lock = open(in_folder("kiln.sock.lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", in_folder("kiln.sock"));
    assert_int_equal(flock(lock, LOCK_EX), 0);
    assert_int_equal(bind(listener, (const struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);

    assert_int_equal(pthread_create(&thread, NULL, race_to_start, NULL), 0);
    assert_true(readable(listener, PATIENCE_MS));
    close(listener);
    poll(NULL, 0, 50);
    close(lock);
    pthread_join(thread, &connection);
    assert_true(kiln_started_daemon(connection));
    assert_ok(kiln_daemon_stop(connection));
    kiln_close(connection);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        library_test(threads_share_a_connection),
        library_test(a_child_cannot_use_or_harm_its_parent),
        library_test(the_descriptor_tells_of_a_call_that_timed_out),
        library_test(an_event_loop_misses_no_wake_up),
        library_test(signals_interrupt_nothing),
        library_test(a_release_waits_for_every_stream),
        library_test(only_calls_in_flight_die_with_a_worker),
        library_test(a_death_while_idle_costs_no_call),
        library_test(failures_to_connect_name_their_cause),
        library_test(racers_start_one_detached_daemon),
        library_test(a_daemon_that_is_leaving_is_replaced),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
