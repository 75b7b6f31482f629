/* Calls on a busy stream, in a child that its first system call ends. */
#include "tests/unit/library_fixture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    LENGTH = 16,
    WARM_ROUNDS = 200,
    WATCHED_ROUNDS = 20,
    PATIENCE_SECONDS = 120
};

enum child_outcome {
    SILENT,
    BROKEN,
    MADE_SYSTEM_CALL
};

static void leave(enum child_outcome outcome)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): a sanitizer's _exit() does more */
    syscall(SYS_exit_group, outcome);
}

static void on_system_call(int signal)
{
    (void)signal;
    leave(MADE_SYSTEM_CALL);
}

/* Reading the clock needs the kernel on some virtual machines. */
static bool forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* A submitted call, and a blocking one with its result in ordinary memory. */
static bool count_up(kiln_stream *stream, const kiln_arg *x, int64_t round)
{
    int64_t sum = -1;
    kiln_ticket ticket;
    kiln_arg out = kiln_value("out", &sum, KILN_INT64);
    return !kiln_submit(stream, "x = x + 1", x, 1, x, 1, &ticket) &&
           !kiln_wait(stream, ticket, KILN_FOREVER, NULL) &&
           !kiln_reduce(stream, "sum", NULL, x, 1, &out, NULL) && sum == round * LENGTH;
}

static enum child_outcome attempt(void)
{
    kiln_options options = KILN_OPTIONS_INIT;
    kiln_connection *connection;
    kiln_stream *stream;
    kiln_buffer *buffer;
    options.socket = fixture.socket;
    if (signal(SIGSYS, on_system_call) == SIG_ERR || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        kiln_connect(&options, &connection) || kiln_stream_open(connection, &stream) ||
        kiln_buffer_create(connection, KILN_ON_DEVICE, LENGTH * sizeof(int32_t), &buffer))
        return BROKEN;

    kiln_arg x = kiln_vector("x", buffer, KILN_INT32, LENGTH);
    for (int round = 1; round <= WARM_ROUNDS + WATCHED_ROUNDS; round++) {
        if (!count_up(stream, &x, round) || (round == WARM_ROUNDS && !forbid_system_calls()))
            return BROKEN;
    }
    return SILENT;
}

/* Either side rightly sleeps once it has lost its core, so one silent attempt is enough. */
static void warm_calls_make_no_system_call(void **state)
{
    cpu_set_t cores;
    (void)state;
    assert_int_equal(sched_getaffinity(0, sizeof cores, &cores), 0);
    if (CPU_COUNT(&cores) < 2)
        skip();

    int outcome = MADE_SYSTEM_CALL;
    for (time_t end = time(NULL) + PATIENCE_SECONDS;
         outcome == MADE_SYSTEM_CALL && time(NULL) < end;) {
        int status;
        pid_t child = fork();
        if (child == 0)
            leave(attempt());
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFEXITED(status));
        outcome = WEXITSTATUS(status);
    }
    assert_int_equal(outcome, SILENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warm_calls_make_no_system_call),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
