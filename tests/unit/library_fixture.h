/* A real daemon with a CPU worker, in a temporary folder, for the tests of the library. */
#ifndef KILN_TESTS_LIBRARY_FIXTURE_H
#define KILN_TESTS_LIBRARY_FIXTURE_H

#include <kiln.h>

#include <setjmp.h>
#include <stdarg.h>
#include <sys/types.h>

#include <cmocka.h>

struct fixture {
    char folder[32];
    char socket[64];
    char kilnd[4096];
    pid_t daemon;
    int descriptors; /* open before the test */
    int inheritable; /* of those */
    kiln_connection *kiln;
    kiln_stream *stream;
};

extern struct fixture fixture;

/* For a group: $KILN_BIN/kilnd, or else the one in the test's own tree. */
int start_daemon(void **state);
int stop_daemon(void **state);
/* For each test: a connection and a stream. A test fails if it leaks a descriptor. */
int open_stream(void **state);
int close_stream(void **state);
#define library_test(name) cmocka_unit_test_setup_teardown(name, open_stream, close_stream)

#define assert_status(call, expected) check_status((call), (expected), __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, KILN_OK)
#define assert_refused(call, expected, words) \
    (assert_status(call, expected),           \
     check_words(kiln_error(fixture.kiln), words, __FILE__, __LINE__))
#define assert_contains(text, words) check_words(text, words, __FILE__, __LINE__)
void check_status(kiln_status status, kiln_status expected, const char *file, int line);
void check_words(const char *text, const char *words, const char *file, int line);

kiln_connection *connect_again(void);
/* "x", a vector of the int32 values 0, 1, 2 and so on. */
kiln_arg counting_view(kiln_place place, int64_t length);
int64_t sum_of(const kiln_arg *x);

kiln_device_info device_status(void); /* only its numbers */
/* With SIGKILL or SIGSTOP, returns once that has taken effect, and streams can tell. */
void signal_worker(pid_t worker, int signal);

#endif
