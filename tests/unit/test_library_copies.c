/* Arrays in ordinary memory and streamed ones. */
#include "tests/unit/library_fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROWS = 1201,
    COLUMNS = 499,
    LENGTH = ROWS * COLUMNS, /* enough for several pieces */
    BYTES = LENGTH * sizeof(float)
};

static float source[LENGTH];
static float target[LENGTH];

static void fill(float *values)
{
    uint32_t seed = 1;
    for (int i = 0; i < LENGTH; i++) {
        seed = seed * 1664525 + 1013904223;
        values[i] = (float)seed * 0x1p-31F - 1;
    }
}

static kiln_arg vector_in(const char *name, float *memory, int64_t length)
{
    return kiln_memory(name, memory, KILN_FLOAT32, 1, &length);
}

static kiln_arg filled_view(const char *name)
{
    kiln_buffer *buffer;
    assert_ok(kiln_buffer_create(fixture.kiln, KILN_ON_HOST, BYTES + 16, &buffer));
    fill(kiln_buffer_data(buffer));
    return kiln_vector(name, buffer, KILN_FLOAT32, LENGTH);
}

struct copy_tally {
    int calls;
    int failing_call; /* from 1 */
    int fatal_call;   /* kills the worker */
    uint64_t longest;
    uint64_t written;
};

static int count_call(struct copy_tally *tally, uint64_t count)
{
    tally->longest = count > tally->longest ? count : tally->longest;
    if (++tally->calls == tally->fatal_call)
        signal_worker((pid_t)device_status().worker_pid, SIGKILL);
    return tally->calls == tally->failing_call;
}

static int read_source(void *tally, uint64_t first, uint64_t count, void *data)
{
    assert_true(first + count <= LENGTH);
    memcpy(data, source + first, count * sizeof *source);
    return count_call(tally, count);
}

static int write_target(void *context, uint64_t first, uint64_t count, void *data)
{
    struct copy_tally *tally = context;
    assert_int_equal(first, tally->written);
    memcpy(target + first, data, count * sizeof *target);
    tally->written += count;
    return count_call(tally, count);
}

static void streaming_gives_the_bits_of_a_whole_call(void **state)
{
    (void)state;
    static const char *const programs[] = {
        "exp(x) * x + 1", "sum(x)",  "std(x)",     "x - mean(x)",    "x[1:] - x[:-1]",
        "x[::-1]",        "x.T + 0", "x[5:5] + 1", "sum(x, axis=0)", "sum(x * x, axis=1)",
    };
    const int64_t shape[] = {ROWS, COLUMNS};
    kiln_arg x = kiln_array("x", filled_view("x").buffer, KILN_FLOAT32, 2, shape);
    kiln_buffer *whole = filled_view("out").buffer;
    fill(source);

    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        kiln_arg out = {.size = sizeof out};
        size_t count = 0;
        assert_ok(kiln_describe(fixture.stream, programs[i], &x, 1, &out, 1, &count));
        out.buffer = whole;
        assert_ok(kiln_transform(fixture.stream, programs[i], &x, 1, &out, NULL));
        uint64_t bytes = out.ndim ? (uint64_t)(out.shape[0] * out.strides[0]) : sizeof(float);

        struct copy_tally reads = {0}, writes = {0};
        kiln_arg from[] = {kiln_streamed("x", read_source, &reads, KILN_FLOAT32, 2, shape),
                           kiln_memory("x", source, KILN_FLOAT32, 2, shape)};
        kiln_arg to[] = {
            kiln_streamed("out", write_target, &writes, out.dtype, out.ndim, out.shape),
            kiln_memory("out", target, out.dtype, out.ndim, out.shape)};
        for (int way = 0; way < 2; way++) {
            memset(target, 0xff, sizeof target);
            assert_ok(kiln_transform(fixture.stream, programs[i], &from[way], 1, &to[way], NULL));
            assert_true(memcmp(target, kiln_buffer_data(whole), bytes) == 0);
        }
        assert_int_equal(writes.written * sizeof(float), bytes);
        if (i < 2)
            assert_true(reads.longest < LENGTH / 2);
    }
}

static void memory_is_transformed_in_place(void **state)
{
    (void)state;
    const int64_t lengths[] = {100, LENGTH};
    fill(source);
    for (int i = 0; i < 2; i++) {
        int64_t n = lengths[i];
        kiln_arg x = vector_in(NULL, target, n);
        fill(target);
        assert_ok(kiln_transform(fixture.stream, "2 * x", &x, 1, &x, NULL));
        assert_ok(kiln_transform(fixture.stream, "x[::-1]", &x, 1, &x, NULL));
        assert_ok(kiln_transform(fixture.stream, "x - x[0]", &x, 1, &x, NULL));
        for (int64_t j = 0; j < n; j++)
            assert_true(target[j] == 2 * source[n - 1 - j] - 2 * source[n - 1]);
    }
}

static void other_overlap_is_refused(void **state)
{
    (void)state;
    kiln_arg x = vector_in("x", target, 10);
    kiln_arg shifted = vector_in("out", target + 1, 10);
    kiln_arg twice[] = {vector_in("a", source, 10), vector_in("b", source, 10)};
    kiln_ticket ticket;
    assert_refused(kiln_transform(fixture.stream, "x", &x, 1, &shifted, NULL), KILN_INVALID,
                   "overlap");
    assert_refused(kiln_submit(fixture.stream, "x", &x, 1, &shifted, 1, &ticket), KILN_INVALID,
                   "overlap");
    assert_refused(kiln_run(fixture.stream, "a = x; b = -x", &x, 1, twice, 2, NULL), KILN_INVALID,
                   "overlap");

    kiln_arg view = filled_view("x");
    shifted = vector_in("out", (float *)kiln_buffer_data(view.buffer) + 1, LENGTH);
    assert_refused(kiln_transform(fixture.stream, "x", &view, 1, &shifted, NULL), KILN_INVALID,
                   "overlap");
}

static void any_view_works_beside_large_memory(void **state)
{
    (void)state;
    kiln_arg inputs[] = {filled_view("y"), vector_in("x", source, LENGTH)};
    const float *y = kiln_buffer_data(inputs[0].buffer);
    fill(source);
    assert_ok(kiln_run(fixture.stream, "y = y[::-1] + x", inputs, 2, inputs, 1, NULL));
    for (int i = 0; i < LENGTH; i++)
        assert_true(y[i] == source[LENGTH - 1 - i] + source[i]);

    kiln_arg outputs[] = {inputs[0], vector_in("z", target, LENGTH)};
    outputs[0].offset = sizeof(float);
    assert_ok(kiln_run(fixture.stream, "y = -x; z = 2*x", &inputs[1], 1, outputs, 2, NULL));
    for (int i = 0; i < LENGTH; i++)
        assert_true(y[i + 1] == -source[i] && target[i] == 2 * source[i]);
}

static void a_refused_call_writes_nothing(void **state)
{
    (void)state;
    struct copy_tally writes = {0};
    const int64_t length = LENGTH;
    kiln_arg inputs[] = {vector_in("x", source, LENGTH), filled_view("y")};
    kiln_arg out = kiln_streamed("out", write_target, &writes, KILN_FLOAT32, 1, &length);
    inputs[1].offset = 64;
    assert_refused(kiln_transform(fixture.stream, "x + y", inputs, 2, &out, NULL), KILN_INVALID,
                   "'y'");
    assert_int_equal(writes.calls, 0);
    inputs[1].offset = 0;
    assert_ok(kiln_transform(fixture.stream, "x + y", inputs, 2, &out, NULL));
    assert_int_equal(writes.written, LENGTH);
}

static void a_stream_outlives_a_broken_feed(void **state)
{
    (void)state;
    const int64_t length = LENGTH;
    struct copy_tally reads, writes;
    kiln_arg x = kiln_streamed("x", read_source, &reads, KILN_FLOAT32, 1, &length);
    kiln_arg out = kiln_streamed("out", write_target, &writes, KILN_FLOAT32, 1, &length);
    const struct {
        struct copy_tally reads, writes;
        kiln_status status;
    } cases[] = {
        {{.failing_call = 3}, {0}, KILN_CANCELLED},
        {{0}, {.failing_call = 2}, KILN_CANCELLED},
        {{.fatal_call = 3}, {0}, KILN_WORKER_LOST},
        {{0}, {0}, KILN_OK},
    };
    fill(source);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        reads = cases[i].reads;
        writes = cases[i].writes;
        assert_status(kiln_transform(fixture.stream, "x", &x, 1, &out, NULL), cases[i].status);
    }
    assert_memory_equal((void *)source, (void *)target, BYTES);
}

static int call_back_in(void *status, uint64_t first, uint64_t count, void *data)
{
    (void)first;
    (void)count;
    (void)data;
    *(kiln_status *)status = kiln_force_variant(fixture.stream, NULL);
    return 1;
}

static void a_transfer_function_cannot_use_its_stream(void **state)
{
    (void)state;
    kiln_status inner = KILN_OK;
    kiln_arg x = kiln_streamed("x", call_back_in, &inner, KILN_FLOAT32, 0, NULL);
    kiln_arg out = kiln_value("out", target, KILN_FLOAT32);
    assert_refused(kiln_transform(fixture.stream, "x", &x, 1, &out, NULL), KILN_CANCELLED, "'x'");
    assert_status(inner, KILN_INVALID);
}

static void bytes_go_in_and_out_exactly(void **state)
{
    (void)state;
    const uint64_t sizes[] = {1, 4097, BYTES - 3};
    const unsigned char *read = (const unsigned char *)target;
    fill(source);
    for (kiln_place place = KILN_ON_HOST; place <= KILN_ON_DEVICE; place++) {
        for (int i = 0; i < 3; i++) {
            kiln_buffer *buffer;
            assert_ok(kiln_buffer_create(fixture.kiln, place, sizes[i] + 3, &buffer));
            assert_ok(kiln_write(fixture.stream, buffer, 1, source, sizes[i]));
            memset(target, 0xff, sizeof target);
            assert_ok(kiln_read(fixture.stream, buffer, 0, target, sizes[i] + 3));
            assert_true(read[0] == 0 && read[sizes[i] + 1] == 0 && read[sizes[i] + 2] == 0);
            assert_true(memcmp(read + 1, (const void *)source, sizes[i]) == 0);
            kiln_buffer_release(buffer);
        }
    }
}

static int make_ones(void *context, uint64_t first, uint64_t count, void *data)
{
    (void)context;
    (void)first;
    memset(data, 1, count);
    return 0;
}

static void windows_are_small_and_reused(void **state)
{
    (void)state;
    const int64_t length = 100 << 20;
    kiln_arg x = kiln_streamed("x", make_ones, NULL, KILN_UINT8, 1, &length);
    uint64_t before = device_status().host_bytes;
    assert_int_equal(sum_of(&x), length);
    uint64_t after = device_status().host_bytes;
    assert_true(after > 0 && after <= before + (32 << 20));
    x.shape[0] /= 10;
    assert_int_equal(sum_of(&x), length / 10);
    assert_true(device_status().host_bytes <= after);
}

static float *map_again(int fd)
{
    float *memory = mmap(NULL, BYTES + 16, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

/* Each of the ways to the same memory, as the input, is reversed into each, as the output. */
static void reverse_between(const kiln_arg *ways, int count, float *memory)
{
    for (int i = 0; i < count * count; i++) {
        kiln_arg inputs[] = {ways[i / count], vector_in("y", source, LENGTH)};
        kiln_arg out = ways[i % count];
        inputs[0].name = "x";
        out.name = "out";
        fill(memory);
        assert_ok(kiln_transform(fixture.stream, "x[::-1] + 0*y", inputs, 2, &out, NULL));
        for (int j = 0; j < LENGTH; j++)
            assert_true(memory[j] == source[LENGTH - 1 - j]);
    }
}

static void an_output_may_be_an_input_at_another_address(void **state)
{
    (void)state;
    kiln_arg view = filled_view("x"), attached = view, on_device = view;
    int fd = kiln_buffer_fd(view.buffer);
    float *first = map_again(fd), *second = map_again(fd);
    fill(source);
    assert_ok(kiln_buffer_attach(fixture.kiln, fd, &attached.buffer));
    reverse_between(
        (kiln_arg[]){view, attached, vector_in("x", first, LENGTH), vector_in("x", second, LENGTH)},
        4, first);

    kiln_arg shifted = vector_in("out", second + 1, LENGTH);
    kiln_arg x = vector_in("x", first, LENGTH);
    fill(first);
    assert_ok(kiln_transform(fixture.stream, "x", &x, 1, &shifted, NULL));
    assert_memory_equal((void *)(first + 1), (void *)source, BYTES);
    munmap(first, BYTES + 16);
    munmap(second, BYTES + 16);

    assert_ok(kiln_buffer_create(fixture.kiln, KILN_ON_DEVICE, BYTES + 16, &on_device.buffer));
    assert_ok(kiln_buffer_export(on_device.buffer, &fd));
    float *exported = map_again(fd);
    close(fd);
    reverse_between((kiln_arg[]){on_device, vector_in("x", exported, LENGTH)}, 2, exported);
    munmap(exported, BYTES + 16);
}

static void memory_may_have_strides_and_the_other_byte_order(void **state)
{
    (void)state;
    kiln_arg x = kiln_memory("x", source, KILN_FLOAT32, 2, (int64_t[]){COLUMNS, ROWS});
    kiln_arg out = kiln_memory("out", target + LENGTH - 1, KILN_FLOAT32, 2, x.shape);
    x.strides[0] = sizeof(float);
    x.strides[1] = COLUMNS * sizeof(float);
    out.strides[0] *= -1;
    out.strides[1] *= -1;
    x.flags = KILN_STRIDED;
    out.flags = KILN_STRIDED | KILN_BYTE_SWAPPED;
    fill(source);
    for (int is_submitted = 0; is_submitted < 2; is_submitted++) {
        kiln_ticket ticket;
        memset(target, 0, sizeof target);
        if (is_submitted) {
            assert_ok(kiln_submit(fixture.stream, "x", &x, 1, &out, 1, &ticket));
            assert_ok(kiln_wait(fixture.stream, ticket, KILN_FOREVER, NULL));
        } else {
            assert_ok(kiln_transform(fixture.stream, "x", &x, 1, &out, NULL));
        }
        for (int i = 0; i < LENGTH; i++) {
            uint32_t given, found;
            memcpy(&given, &source[i % ROWS * COLUMNS + i / ROWS], sizeof given);
            memcpy(&found, &target[LENGTH - 1 - i], sizeof found);
            assert_int_equal(found, __builtin_bswap32(given));
        }
    }
}

/* Their sizes make the staging buffer wrap, grow to its limit, and give up unclaimed results. */
static void submitted_calls_copy_any_amount(void **state)
{
    (void)state;
    enum {
        CALLS = 3 * KILN_MAX_IN_FLIGHT
    };
    static const int64_t lengths[] = {1536, 0, 40000, 1, LENGTH, 9000, LENGTH - 1};
    struct {
        kiln_ticket ticket;
        int64_t length;
        float *result;
    } calls[CALLS];
    fill(source);
    for (int i = 0; i < CALLS; i++) {
        calls[i].length = lengths[i % (i < KILN_MAX_IN_FLIGHT ? 4 : 7)];
        calls[i].result = malloc((size_t)calls[i].length * sizeof(float) + 1);
        kiln_arg inputs[] = {vector_in("x", source, calls[i].length), kiln_int("i", i)};
        kiln_arg out = vector_in("out", calls[i].result, calls[i].length);
        assert_ok(kiln_submit(fixture.stream, "x + i", inputs, 2, &out, 1, &calls[i].ticket));
    }
    assert_ok(kiln_trim(fixture.kiln, 0));
    for (int i = CALLS; i-- > 0;) {
        assert_ok(kiln_wait(fixture.stream, calls[i].ticket, KILN_FOREVER, NULL));
        for (int64_t j = 0; j < calls[i].length; j++)
            assert_true(calls[i].result[j] == source[j] + (float)i);
        free(calls[i].result);
    }
    assert_int_equal(device_status().host_bytes, 0);
}

static void only_an_idle_streams_bulk_is_trimmed(void **state)
{
    (void)state;
    const int64_t length = 20 << 20;
    kiln_arg large = kiln_streamed("x", make_ones, NULL, KILN_UINT8, 1, &length);
    kiln_arg small = kiln_memory("x", "\1\2", KILN_UINT8, 1, (int64_t[]){2});
    assert_int_equal(sum_of(&large), length);
    assert_ok(kiln_trim(fixture.kiln, 1000000000));
    assert_true(device_status().host_bytes > 1 << 20);
    assert_ok(kiln_trim(fixture.kiln, 1));
    assert_int_equal(device_status().host_bytes, 0);

    assert_int_equal(sum_of(&small), 3);
    assert_ok(kiln_trim(fixture.kiln, 1));
    assert_true(device_status().host_bytes > 0);
    assert_ok(kiln_trim(fixture.kiln, 0));
    assert_int_equal(device_status().host_bytes, 0);
    assert_int_equal(sum_of(&small), 3);
    assert_refused(kiln_trim(fixture.kiln, -1), KILN_INVALID, "negative");
}

static void *keep_trimming(void *is_over)
{
    while (!atomic_load((atomic_bool *)is_over)) {
        kiln_trim(fixture.kiln, 0);
        usleep(50);
    }
    return NULL;
}

static void another_thread_may_trim_at_any_time(void **state)
{
    (void)state;
    static atomic_bool is_over;
    pthread_t trimmer;
    assert_int_equal(pthread_create(&trimmer, NULL, keep_trimming, &is_over), 0);
    for (int64_t i = 0; i < 300; i++) {
        kiln_stream *stream;
        kiln_ticket ticket;
        int64_t twice = -1;
        kiln_arg x = kiln_value("x", &i, KILN_INT64), out = kiln_value("out", &twice, KILN_INT64);
        assert_ok(kiln_stream_open(fixture.kiln, &stream));
        assert_ok(kiln_submit(stream, "2*x", &x, 1, &out, 1, &ticket));
        assert_int_equal(sum_of(&x), i);
        assert_ok(kiln_wait(stream, ticket, KILN_FOREVER, NULL));
        assert_int_equal(twice, 2 * i);
        kiln_stream_close(stream);
    }
    is_over = true;
    pthread_join(trimmer, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        library_test(streaming_gives_the_bits_of_a_whole_call),
        library_test(memory_is_transformed_in_place),
        library_test(other_overlap_is_refused),
        library_test(any_view_works_beside_large_memory),
        library_test(a_refused_call_writes_nothing),
        library_test(a_stream_outlives_a_broken_feed),
        library_test(a_transfer_function_cannot_use_its_stream),
        library_test(bytes_go_in_and_out_exactly),
        library_test(windows_are_small_and_reused),
        library_test(an_output_may_be_an_input_at_another_address),
        library_test(memory_may_have_strides_and_the_other_byte_order),
        library_test(submitted_calls_copy_any_amount),
        library_test(only_an_idle_streams_bulk_is_trimmed),
        library_test(another_thread_may_trim_at_any_time),
    };
    return cmocka_run_group_tests(tests, start_daemon, stop_daemon);
}
