/* kiln_prepare(), calls with many scalars, and what new sizes leave behind. */
#include "tests/unit/library_fixture.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>

static void preparing_fills_in_only_outputs_that_lack_a_dtype(void **state)
{
    const char *program = "y = x[:t] / 2; total = sum(y)";
    float total = 0;
    double halves[5];
    kiln_arg inputs[] = {counting_view(KILN_ON_HOST, 5), kiln_int("t", 0)};
    (void)state;
    for (int t = 2; t < 8; t += 2) {
        kiln_arg outputs[] = {kiln_value("y", halves, KILN_NO_DTYPE),
                              kiln_value("total", &total, KILN_FLOAT32)};
        inputs[1] = kiln_int("t", t);
        assert_ok(kiln_prepare(fixture.stream, program, inputs, 2, outputs, 2, NULL));
        assert_true(kiln_sized_by_scalars(fixture.stream));
        assert_true(outputs[0].dtype == KILN_FLOAT64 && outputs[1].dtype == KILN_FLOAT32);
        assert_int_equal(outputs[0].shape[0], t < 5 ? t : 5);
        assert_ok(kiln_run(fixture.stream, program, inputs, 2, outputs, 2, NULL));
    }
    assert_true(total == 5 && halves[4] == 2);

    kiln_arg out = kiln_value("out", NULL, KILN_NO_DTYPE);
    assert_ok(kiln_prepare(fixture.stream, "x + t", inputs, 2, &out, 1, NULL));
    assert_false(kiln_sized_by_scalars(fixture.stream));
    assert_refused(kiln_prepare(fixture.stream, "x", inputs, 2, NULL, 0, NULL), KILN_INVALID,
                   "at least one output");
}

/* With the worker stopped, a call that needed a plan would never be submitted. */
static void calls_in_flight_keep_their_own_scalars_and_starts(void **state)
{
    static char names[KILN_MAX_SCALARS][16], program[KILN_MAX_SCALARS * 8 + 32];
    static kiln_arg inputs[KILN_MAX_SCALARS + 1];
    kiln_ticket tickets[KILN_MAX_IN_FLIGHT];
    int64_t sums[KILN_MAX_IN_FLIGHT];
    char *end = stpcpy(program, "sum(x[s0:s0+2])");
    (void)state;
    for (int i = 0; i < KILN_MAX_SCALARS; i++) {
        (void)snprintf(names[i], sizeof names[i], "s%d", i);
        end += sprintf(end, "+%s", names[i]);
    }
    inputs[KILN_MAX_SCALARS] = counting_view(KILN_ON_HOST, 100);
    pid_t worker = (pid_t)device_status().worker_pid;
    for (int call = 0; call < KILN_MAX_IN_FLIGHT; call++) {
        kiln_arg out = kiln_value("out", &sums[call], KILN_INT64);
        for (int i = 0; i < KILN_MAX_SCALARS; i++)
            inputs[i] = kiln_int(names[i], call + i);
        assert_ok(kiln_submit(fixture.stream, program, inputs, KILN_MAX_SCALARS + 1, &out, 1,
                              &tickets[call]));
        if (call == 0)
            signal_worker(worker, SIGSTOP);
    }
    signal_worker(worker, SIGCONT);
    for (int call = 0; call < KILN_MAX_IN_FLIGHT; call++) {
        assert_ok(kiln_wait(fixture.stream, tickets[call], KILN_FOREVER, NULL));
        assert_int_equal(sums[call], 2 * call + 1 + KILN_MAX_SCALARS * call +
                                         KILN_MAX_SCALARS * (KILN_MAX_SCALARS - 1) / 2);
    }
}

static size_t heap_after_sizes(kiln_arg x, int64_t first, int64_t end)
{
    for (x.shape[0] = first; x.shape[0] < end; x.shape[0]++)
        assert_int_equal(sum_of(&x), x.shape[0] * (x.shape[0] - 1) / 2);
    return mallinfo2().uordblks;
}

static void ever_new_sizes_leave_the_library_no_larger(void **state)
{
    kiln_arg x = counting_view(KILN_ON_HOST, 2000);
    (void)state;
    size_t full = heap_after_sizes(x, 1, 400);
    assert_true(heap_after_sizes(x, 400, 2000) <= full + 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        library_test(preparing_fills_in_only_outputs_that_lack_a_dtype),
        library_test(calls_in_flight_keep_their_own_scalars_and_starts),
        library_test(ever_new_sizes_leave_the_library_no_larger),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
