/* Calls on buffers: results, tickets, refusals and struct sizes. */
#include "tests/unit/library_fixture.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The linker sends the library's allocations here. */
static _Atomic size_t allocations;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    allocations++;
    return __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    allocations++;
    return __real_calloc(count, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void scalars_of_every_kind_arrive(void **state)
{
    (void)state;
    double result[2];
    kiln_arg inputs[] = {kiln_bool("b", 7), kiln_int("i", -3), kiln_float("f", 0.5),
                         kiln_complex("c", 1, 2)};
    kiln_arg out = kiln_value(NULL, result, KILN_COMPLEX128);
    assert_ok(kiln_transform(fixture.stream, "b + i*f + c", inputs, 4, &out, NULL));
    assert_true(result[0] == 0.5 && result[1] == 2);
}

static void warm_calls_allocate_nothing(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 100);
    kiln_timings timings = KILN_TIMINGS_INIT;
    kiln_ticket ticket;
    size_t cold = allocations;
    size_t warm = 0;
    for (int i = 0; i < 200; i++) {
        kiln_arg inputs[] = {x, kiln_int("step", i)};
        assert_ok(kiln_transform(fixture.stream, "x = x + step", inputs, 2, &x, NULL));
        assert_ok(kiln_submit(fixture.stream, "x = x - step", inputs, 2, &x, 1, &ticket));
        assert_ok(kiln_wait(fixture.stream, ticket, KILN_FOREVER, &timings));
        assert_int_equal(sum_of(&x), 4950);
        warm = i ? warm : allocations;
    }
    assert_true(warm > cold);
    assert_int_equal(allocations, warm);
    assert_true(timings.bytes >= 400 && timings.compile_us == 0);
    assert_true(timings.total_us >= timings.kernel_us && timings.kernel_us > 0);
}

static void plans_are_told_apart_and_evicted(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 600);
    for (int round = 0; round < 2; round++) {
        for (int64_t n = 1; n <= 150; n++) {
            x.shape[0] = n;
            x.strides[0] = 4;
            assert_int_equal(sum_of(&x), n * (n - 1) / 2);
            x.strides[0] = 8;
            assert_int_equal(sum_of(&x), n * (n - 1));
        }
    }
}

static void results_are_kept_past_a_full_ring(void **state)
{
    (void)state;
    enum {
        CALLS = 5 * KILN_MAX_IN_FLIGHT
    };
    kiln_arg good = counting_view(KILN_ON_HOST, 4);
    kiln_arg outside = good;
    outside.offset = 400;
    int64_t sums[CALLS] = {0};
    kiln_ticket tickets[CALLS];
    for (int64_t i = 0; i < CALLS; i++) {
        kiln_arg inputs[] = {i % 7 ? good : outside, kiln_value("i", &i, KILN_INT64)};
        kiln_arg out = kiln_value(NULL, &sums[i], KILN_INT64);
        assert_ok(kiln_submit(fixture.stream, "sum(x) + i", inputs, 2, &out, 1, &tickets[i]));
    }
    for (int i = CALLS; i-- > 0;) {
        assert_int_equal(sums[i], 0);
        kiln_status status = kiln_wait(fixture.stream, tickets[i], KILN_FOREVER, NULL);
        assert_status(status, i % 7 ? KILN_OK : KILN_INVALID);
        assert_int_equal(sums[i], i % 7 ? 6 + i : 0);
        if (status)
            assert_contains(kiln_error(fixture.kiln), "'x'");
        assert_refused(kiln_wait(fixture.stream, tickets[i], 0, NULL), KILN_INVALID, "already");
    }
    assert_status(kiln_wait(fixture.stream, 0, 0, NULL), KILN_INVALID);
    assert_status(kiln_wait(fixture.stream, tickets[CALLS - 1] + 1, 0, NULL), KILN_INVALID);
}

static void unwaited_results_have_a_limit(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_HOST, 1);
    kiln_ticket first, ticket;
    assert_ok(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &first));
    for (int i = 1; i < KILN_MAX_UNWAITED; i++)
        assert_ok(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &ticket));
    assert_refused(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &ticket), KILN_LIMIT,
                   "65536");
    assert_int_equal(sum_of(&x), KILN_MAX_UNWAITED);
    assert_ok(kiln_wait(fixture.stream, first, 0, NULL));
    assert_ok(kiln_submit(fixture.stream, "x = x + 1", &x, 1, &x, 1, &ticket));
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    kiln_stream *stream = fixture.stream;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    kiln_arg bad = x;
    kiln_ticket ticket;
    char bytes[16];

    assert_status(kiln_run(NULL, "x", &x, 1, &x, 1, NULL), KILN_INVALID);
    assert_status(kiln_stream_open(NULL, &stream), KILN_INVALID);
    assert_null(stream);
    assert_int_equal(kiln_stream_fd(NULL), -1);
    assert_contains(kiln_error(NULL), "NULL");
    stream = fixture.stream;
    assert_refused(kiln_run(stream, NULL, &x, 1, &x, 1, NULL), KILN_INVALID, "program is NULL");
    assert_refused(kiln_run(stream, "x", NULL, 1, &x, 1, NULL), KILN_INVALID, "NULL");
    assert_refused(kiln_run(stream, "x", &x, 1, NULL, 0, NULL), KILN_INVALID, "one output");
    assert_refused(kiln_run(stream, "x", &x, 600, &x, 1, NULL), KILN_LIMIT, "40");
    assert_refused(kiln_run(stream, "x", &x, 1, &x, 1, &(kiln_timings){0}), KILN_INVALID, "size");
    assert_refused(kiln_read(stream, x.buffer, 8, bytes, UINT64_MAX), KILN_INVALID, "outside");
    bad.ndim = 9;
    assert_refused(kiln_run(stream, "x", &bad, 1, &x, 1, NULL), KILN_LIMIT, "9 dimensions");
    bad = kiln_vector("x", NULL, KILN_INT32, 4);
    assert_refused(kiln_run(stream, "x", &bad, 1, &x, 1, NULL), KILN_INVALID, "no buffer");
    bad = kiln_memory("x", bytes, KILN_INT8, 2, (int64_t[]){INT64_MAX, 4});
    assert_refused(kiln_run(stream, "x", &bad, 1, &x, 1, NULL), KILN_LIMIT, "too large");
    bad = kiln_memory("x", bytes, KILN_INT8, 1, (int64_t[]){sizeof bytes});
    bad.flags = 4 | KILN_STRIDED;
    assert_refused(kiln_submit(stream, "x", &bad, 1, &x, 1, &ticket), KILN_INVALID, "flags 0x4");
    bad = kiln_int("out", 1);
    assert_refused(kiln_run(stream, "x", &x, 1, &bad, 1, NULL), KILN_INVALID, "scalar");

    kiln_connection *other = connect_again();
    bad = x;
    assert_ok(kiln_buffer_create(other, KILN_ON_HOST, 16, &bad.buffer));
    assert_refused(kiln_run(stream, "x", &bad, 1, &x, 1, NULL), KILN_INVALID, "another connection");
    assert_refused(kiln_write(stream, bad.buffer, 0, "", 1), KILN_INVALID, "another connection");
    assert_string_equal(kiln_error(other), "");
    kiln_close(other);
    assert_int_equal(sum_of(&x), 6);
}

static void a_reduction_takes_one_expression(void **state)
{
    (void)state;
    kiln_stream *stream = fixture.stream;
    kiln_arg x = counting_view(KILN_ON_HOST, 4);
    int64_t sum = 0;
    kiln_arg out = kiln_value("total", &sum, KILN_INT64);
    char as_transform[512];

    assert_ok(kiln_reduce(stream, "sum", "maximum(x, 2) # :-)", &x, 1, &out, NULL));
    assert_int_equal(sum, 9);
    kiln_arg namesake = kiln_int("sum", 4);
    assert_ok(kiln_reduce(stream, "sum", NULL, &namesake, 1, &out, NULL));
    assert_int_equal(sum, 4);
    assert_refused(kiln_reduce(stream, "1 + sum", "x", &x, 1, &out, NULL), KILN_INVALID, "name");
    assert_refused(kiln_reduce(stream, "summ", "x", &x, 1, &out, NULL), KILN_PROGRAM, "summ");
    assert_status(kiln_reduce(stream, "sum", "x) + sum(x", &x, 1, &out, NULL), KILN_PROGRAM);
    assert_refused(kiln_reduce(stream, "sum", NULL, NULL, 0, &out, NULL), KILN_INVALID, "needs");

    assert_status(kiln_transform(stream, "x + y", &x, 1, &x, NULL), KILN_PROGRAM);
    snprintf(as_transform, sizeof as_transform, "%s", kiln_error(fixture.kiln));
    assert_refused(kiln_reduce(stream, "sum", "x + y", &x, 1, &out, NULL), KILN_PROGRAM,
                   as_transform);
}

static void results_are_described(void **state)
{
    (void)state;
    const char *program = "rows = sum(x, axis=1); half = x / 2";
    kiln_arg x = kiln_array("x", NULL, KILN_INT32, 2, (int64_t[]){3, 5});
    kiln_arg results[2] = {{.size = sizeof *results}};
    size_t count = 0;

    assert_refused(kiln_describe(fixture.stream, program, &x, 1, results, 1, &count), KILN_LIMIT,
                   "2");
    assert_ok(kiln_describe(fixture.stream, program, &x, 1, results, 2, &count));
    assert_int_equal(count, 2);
    assert_string_equal(results[0].name, "rows");
    assert_true(results[0].dtype == KILN_INT64 && results[0].ndim == 1);

    results[0].name = results[1].name;
    count = 1;
    assert_ok(kiln_describe(fixture.stream, program, &x, 1, results, 2, &count));
    assert_string_equal(results[0].name, "half");
    assert_true(results[0].dtype == KILN_FLOAT64 && results[0].strides[0] == 40);
}

static void calls_are_measured_and_explained(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_DEVICE, 4096);
    kiln_arg out = counting_view(KILN_ON_DEVICE, 4096);
    double samples[2] = {0};
    const char *variant = NULL;
    const char *source = NULL;
    out.name = "out";
    assert_ok(kiln_explain(fixture.stream, "x*0", &x, 1, &out, 1, &variant, &source));
    assert_true(variant && source);
    assert_ok(kiln_measure(fixture.stream, "x*0", &x, 1, &out, 1, samples, 2));
    assert_true(samples[0] > 0 && samples[1] > 0);
    assert_int_equal(sum_of(&out), 0);
    assert_ok(kiln_measure(fixture.stream, NULL, &x, 1, &out, 1, samples, 1));
    assert_int_equal(sum_of(&out), sum_of(&x));
}

/* Each struct ends where its allocation does, so that the sanitizer sees a step past it. */
static void *resized(const void *structs, size_t count, size_t size, size_t new_size)
{
    char *copy = malloc(count * new_size);
    memset(copy, 0x5a, count * new_size);
    for (size_t i = 0; i < count; i++) {
        memcpy(copy + i * new_size, (const char *)structs + i * size,
               size < new_size ? size : new_size);
        memcpy(copy + i * new_size, &new_size, sizeof new_size);
    }
    return copy;
}

static void older_and_newer_structs_work(void **state)
{
    (void)state;
    const size_t arg_sizes[] = {offsetof(kiln_arg, data), sizeof(kiln_arg) + 24,
                                offsetof(kiln_arg, flags)};
    const size_t timing_sizes[] = {offsetof(kiln_timings, bytes), sizeof(kiln_timings) + 8,
                                   sizeof(kiln_timings)};
    const size_t option_sizes[] = {offsetof(kiln_options, daemon), sizeof(kiln_options) + 8,
                                   offsetof(kiln_options, waiting)};
    kiln_options all_options = KILN_OPTIONS_INIT;
    all_options.socket = fixture.socket;
    all_options.device = "cpu";

    for (int i = 0; i < 3; i++) {
        kiln_arg views[] = {counting_view(KILN_ON_HOST, 4), counting_view(KILN_ON_HOST, 4)};
        views[1].name = "y";
        kiln_arg *args = resized(views, 2, sizeof *views, arg_sizes[i]);
        kiln_timings *timings = resized(&(kiln_timings){0}, 1, sizeof *timings, timing_sizes[i]);
        assert_ok(kiln_run(fixture.stream, "x = x * y", args, 2, args, 1, timings));
        assert_int_equal(sum_of(&views[0]), 14);
        assert_true(timings->size == timing_sizes[i] && timings->total_us > 0);
        assert_true(i != 1 || *(const char *)(timings + 1) == 0x5a);

        size_t count = 0;
        assert_ok(kiln_describe(fixture.stream, "a = x; b = y/2", views, 2, args, 2, &count));
        const kiln_arg *second = (const void *)((const char *)args + arg_sizes[i]);
        assert_true(second->size == arg_sizes[i] && second->dtype == KILN_FLOAT64);
        args->size = 0;
        assert_refused(kiln_run(fixture.stream, "x", args, 1, views, 1, NULL), KILN_INVALID,
                       "size");

        kiln_connection *connection;
        kiln_options *options = resized(&all_options, 1, sizeof *options, option_sizes[i]);
        assert_ok(kiln_connect(options, &connection));
        assert_string_equal(kiln_device(connection), "cpu");
        kiln_close(connection);
        free(options);
        free(timings);
        free(args);
    }
}

static void memfds_are_attached(void **state)
{
    (void)state;
    kiln_arg x = kiln_vector("x", NULL, KILN_UINT8, 3);
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_int_equal(write(fd, "\1\2\3", 3), 3);
    assert_refused(kiln_buffer_attach(fixture.kiln, -1, &x.buffer), KILN_INVALID, "descriptor");
    assert_refused(kiln_buffer_attach(fixture.kiln, fd, &x.buffer), KILN_INVALID, "F_SEAL_SHRINK");

    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL), 0);
    assert_ok(kiln_buffer_attach(fixture.kiln, fd, &x.buffer));
    close(fd);
    assert_int_equal(sum_of(&x), 6);
    assert_memory_equal(kiln_buffer_data(x.buffer), "\1\2\3", 3);
    assert_refused(kiln_write(fixture.stream, x.buffer, 0, "", 1), KILN_DENIED, "read-only");
}

static void empty_buffers_work(void **state)
{
    (void)state;
    for (kiln_place place = KILN_ON_HOST; place <= KILN_ON_DEVICE; place++) {
        kiln_arg x = counting_view(place, 0);
        assert_int_equal(kiln_buffer_size(x.buffer), 0);
        assert_int_equal(sum_of(&x), 0);
    }
    kiln_arg nothing = kiln_memory("x", NULL, KILN_INT32, 1, (int64_t[]){0});
    assert_int_equal(sum_of(&nothing), 0);
}

static void add_length(void *total, const kiln_named_info *array)
{
    *(int64_t *)total += array->shape[0];
}

static void named_arrays_outlive_their_buffers(void **state)
{
    (void)state;
    kiln_arg x = counting_view(KILN_ON_DEVICE, 10);
    kiln_arg opened = {.size = sizeof opened, .name = "y"};
    int64_t listed = 0;
    x.offset = 8;
    x.shape[0] = 3;
    assert_ok(kiln_publish(fixture.kiln, &x, NULL));
    kiln_buffer_release(x.buffer);
    assert_ok(kiln_list_named(fixture.kiln, add_length, &listed));
    assert_int_equal(listed, 3);

    assert_ok(kiln_open_named(fixture.kiln, "x", &opened));
    assert_ok(kiln_remove_named(fixture.kiln, "x"));
    assert_string_equal(opened.name, "y");
    assert_int_equal(sum_of(&opened), 2 + 3 + 4);
    assert_status(kiln_open_named(fixture.kiln, "x", &opened), KILN_NOT_FOUND);
}

static void close_the_stream(void *context, const kiln_operator_info *info)
{
    assert_string_equal(info->name, "softmax");
    kiln_stream_close(context);
}

static void a_listing_outlives_its_stream(void **state)
{
    (void)state;
    kiln_stream *stream = NULL;
    assert_ok(kiln_stream_open(fixture.kiln, &stream));
    assert_ok(kiln_list_operators(stream, "softmax", close_the_stream, stream));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        library_test(scalars_of_every_kind_arrive),
        library_test(warm_calls_allocate_nothing),
        library_test(plans_are_told_apart_and_evicted),
        library_test(results_are_kept_past_a_full_ring),
        library_test(unwaited_results_have_a_limit),
        library_test(bad_arguments_are_refused),
        library_test(a_reduction_takes_one_expression),
        library_test(results_are_described),
        library_test(calls_are_measured_and_explained),
        library_test(older_and_newer_structs_work),
        library_test(memfds_are_attached),
        library_test(empty_buffers_work),
        library_test(named_arrays_outlive_their_buffers),
        library_test(a_listing_outlives_its_stream),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
