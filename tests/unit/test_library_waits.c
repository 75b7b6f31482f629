/* Waits for a daemon or a worker that is stopped, which the waiting function ends. */
#include "tests/unit/library_fixture.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_impatient;
static int64_t last_unanswered_us;
static int stops_given;
static pid_t stopped;
static bool hints_come_late;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
bool __real_stream_spin_for_reply(kiln_stream *stream, uint64_t seen);
bool __wrap_stream_spin_for_reply(kiln_stream *stream, uint64_t seen);

bool __wrap_stream_spin_for_reply(kiln_stream *stream, uint64_t seen)
{
    return hints_come_late || __real_stream_spin_for_reply(stream, seen);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int on_waiting(void *context, int64_t unanswered_us)
{
    assert_ptr_equal(context, &fixture);
    last_unanswered_us = unanswered_us;
    stops_given += is_impatient;
    return is_impatient;
}

static kiln_status connect_to(const char *socket, kiln_connection **connection)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = socket;
    options.device = "cpu";
    options.waiting = on_waiting;
    options.waiting_context = &fixture;
    return kiln_connect(&options, connection);
}

static void stop(pid_t process)
{
    if (process == fixture.daemon) {
        assert_int_equal(kill(process, SIGSTOP), 0);
        assert_int_equal(waitpid(process, NULL, WUNTRACED), process);
    } else {
        signal_worker(process, SIGSTOP);
    }
    stopped = process;
    is_impatient = true;
}

static void resume(void)
{
    if (stopped)
        kill(stopped, SIGCONT);
    stopped = 0;
    is_impatient = hints_come_late = false;
}

static int set_up(void **state)
{
    if (open_stream(state))
        return -1;
    kiln_close(fixture.kiln);
    return connect_to(fixture.socket, &fixture.kiln) ||
           kiln_stream_open(fixture.kiln, &fixture.stream);
}

static int tear_down(void **state)
{
    resume();
    return close_stream(state);
}

static void a_stopped_daemon_can_be_left(void **state)
{
    (void)state;
    kiln_connection *second;
    kiln_stream *stream;
    kiln_buffer *buffer;
    kiln_arg x = counting_view(KILN_ON_DEVICE, 4);
    stop(fixture.daemon);
    assert_status(connect_to(fixture.socket, &second), KILN_CANCELLED);
    kiln_close(second);
    assert_true(last_unanswered_us > 0);

    assert_refused(kiln_buffer_create(fixture.kiln, KILN_ON_DEVICE, 1 << 20, &buffer),
                   KILN_CANCELLED, "waiting function");
    assert_status(kiln_stream_open(fixture.kiln, &stream), KILN_CANCELLED);
    assert_status(kiln_remove_named(fixture.kiln, "x"), KILN_CANCELLED);
    kiln_buffer_release(x.buffer);
    assert_status(kiln_trim(fixture.kiln, 0), KILN_CANCELLED);

    resume();
    assert_int_equal(device_status().device_bytes, 0);
    x = counting_view(KILN_ON_DEVICE, 5);
    assert_int_equal(sum_of(&x), 10);
}

static void a_release_ends_without_being_told_to(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_DEVICE, 4), y = counting_view(KILN_ON_DEVICE, 4);
    stop(fixture.daemon);
    is_impatient = false;
    kiln_buffer_release(x.buffer);
    kiln_buffer_release(y.buffer);
    resume();
    assert_int_equal(device_status().device_bytes, 0);
}

static void a_full_backlog_can_be_left(void **state)
{
    (void)state;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/deaf", fixture.folder);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 0), 0);
    is_impatient = true;
    for (int i = 0; i < 3; i++) {
        kiln_connection *connection;
        assert_status(connect_to(address.sun_path, &connection), KILN_CANCELLED);
        kiln_close(connection);
    }
    close(listener);
    unlink(address.sun_path);
}

static void a_stopped_worker_can_be_left(void **state)
{
    (void)state;
    kiln_stream *stream = fixture.stream;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    int64_t sum = 0;
    kiln_arg out = kiln_value("out", &sum, KILN_INT64);
    kiln_ticket ticket;
    assert_ok(kiln_submit(stream, "sum(x)", &x, 1, &out, 1, &ticket));
    assert_ok(kiln_wait(stream, ticket, KILN_FOREVER, NULL));

    stop((pid_t)device_status().worker_pid);
    sum = -1;
    assert_refused(kiln_run(stream, "sum(x)", &x, 1, &out, 1, NULL), KILN_TIMEOUT, "cancelled");
    assert_int_equal(last_unanswered_us, 0);
    assert_status(kiln_run(stream, "max(x)", &x, 1, &out, 1, NULL), KILN_CANCELLED);
    assert_status(kiln_write(stream, x.buffer, 0, "", 1), KILN_CANCELLED);

    int64_t later = 0;
    kiln_arg later_out = kiln_value("out", &later, KILN_INT64);
    assert_ok(kiln_submit(stream, "sum(x)", &x, 1, &later_out, 1, &ticket));
    assert_status(kiln_wait(stream, ticket, KILN_FOREVER, NULL), KILN_TIMEOUT);

    resume();
    assert_ok(kiln_wait(stream, ticket, KILN_FOREVER, NULL));
    assert_true(later == 6 && sum == -1);
    assert_ok(kiln_run(stream, "min(x) + 9", &x, 1, &out, 1, NULL));
    assert_int_equal(sum, 9);
    assert_ok(kiln_run(stream, "max(x)", &x, 1, &out, 1, NULL));
    assert_int_equal(sum, 3);
}

/* A worker that loses its core after a reply marks the ring only during the next request. */
static void a_request_can_be_left_after_a_late_hint_of_a_reply(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    int64_t most;
    kiln_arg out = kiln_value("out", &most, KILN_INT64);
    hints_come_late = true;
    assert_int_equal(sum_of(&x), 6);
    stop((pid_t)device_status().worker_pid);
    assert_status(kiln_run(fixture.stream, "max(x)", &x, 1, &out, 1, NULL), KILN_CANCELLED);
}

/* Such a call is slept through at first, rather than polled for. */
static void a_call_that_is_known_to_be_long_can_be_left(void **state)
{
    (void)state;
    static const char program[] = "count_nonzero(sin(arange(2000000) + 1) != 0)";
    int64_t count = 0;
    kiln_arg out = kiln_value("out", &count, KILN_INT64);
    kiln_ticket ticket;
    assert_ok(kiln_submit(fixture.stream, program, NULL, 0, &out, 1, &ticket));
    assert_ok(kiln_wait(fixture.stream, ticket, KILN_FOREVER, NULL));

    stop((pid_t)device_status().worker_pid);
    count = 0;
    assert_ok(kiln_submit(fixture.stream, program, NULL, 0, &out, 1, &ticket));
    assert_status(kiln_wait(fixture.stream, ticket, 0, NULL), KILN_TIMEOUT);
    assert_status(kiln_wait(fixture.stream, ticket, 300, NULL), KILN_TIMEOUT);
    assert_status(kiln_wait(fixture.stream, ticket, KILN_FOREVER, NULL), KILN_TIMEOUT);
    resume();
    assert_ok(kiln_wait(fixture.stream, ticket, KILN_FOREVER, NULL));
    assert_int_equal(count, 2000000);
}

/* The worker fills the slot when it wakes, though nobody waits for that any more. */
static void an_abandoned_plan_does_not_pass_for_the_one_that_it_replaced(void **state)
{
    (void)state;
    enum {
        SLOTS = 256
    };
    kiln_arg x = counting_view(KILN_ON_HOST, SLOTS + 1);
    int64_t sum;
    kiln_arg out = kiln_value("out", &sum, KILN_INT64);
    for (x.shape[0] = 1; x.shape[0] < SLOTS; x.shape[0]++)
        sum_of(&x);
    kiln_ticket ticket;
    assert_ok(kiln_submit(fixture.stream, "sum(x)", &x, 1, &out, 1, &ticket));
    stop((pid_t)device_status().worker_pid);
    /* With a call in flight, the stream cannot drop all its plans. */
    assert_ok(kiln_submit(fixture.stream, "sum(x)", &x, 1, &out, 1, &ticket));
    x.shape[0]++;
    assert_status(kiln_run(fixture.stream, "sum(x)", &x, 1, &out, 1, NULL), KILN_CANCELLED);
    resume();
    kiln_arg result = {.size = sizeof result};
    assert_ok(kiln_describe(fixture.stream, "x", &x, 1, &result, 1, &(size_t){0}));
    for (int64_t n = 1; n <= SLOTS; n++) {
        x.shape[0] = n;
        assert_int_equal(sum_of(&x), n * (n - 1) / 2);
    }
}

static void a_full_ring_and_a_close_can_be_left(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    kiln_ticket ticket;
    assert_ok(kiln_run(fixture.stream, "x = x + 1", &x, 1, &x, 1, NULL));
    stop((pid_t)device_status().worker_pid);
    for (int i = 0; i < KILN_MAX_IN_FLIGHT; i++)
        assert_ok(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &ticket));
    assert_status(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &ticket), KILN_CANCELLED);
    kiln_stream_close(fixture.stream);
    resume();
    kiln_buffer_release(x.buffer);
    assert_int_equal(device_status().host_bytes, 0);
}

static void a_close_needs_telling_only_once(void **state)
{
    (void)state;
    kiln_connection *connection;
    kiln_stream *streams[3];
    kiln_ticket ticket;
    int64_t one;
    kiln_arg out = kiln_value("out", &one, KILN_INT64);
    assert_ok(connect_to(fixture.socket, &connection));
    for (int i = 0; i < 3; i++) {
        assert_ok(kiln_stream_open(connection, &streams[i]));
        assert_ok(kiln_submit(streams[i], "1", NULL, 0, &out, 1, &ticket));
    }
    stop((pid_t)device_status().worker_pid);
    for (int i = 0; i < 3; i++)
        assert_ok(kiln_submit(streams[i], "1", NULL, 0, &out, 1, &ticket));
    stops_given = 0;
    kiln_close(connection);
    assert_int_equal(stops_given, 1);
}

#define waiting_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        waiting_test(a_stopped_daemon_can_be_left),
        waiting_test(a_release_ends_without_being_told_to),
        waiting_test(a_full_backlog_can_be_left),
        waiting_test(a_stopped_worker_can_be_left),
        waiting_test(a_request_can_be_left_after_a_late_hint_of_a_reply),
        waiting_test(a_call_that_is_known_to_be_long_can_be_left),
        waiting_test(an_abandoned_plan_does_not_pass_for_the_one_that_it_replaced),
        waiting_test(a_full_ring_and_a_close_can_be_left),
        waiting_test(a_close_needs_telling_only_once),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
