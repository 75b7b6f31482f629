#include "tests/unit/library_fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 120
};

struct fixture fixture;

void check_status(kiln_status status, kiln_status expected, const char *file, int line)
{
    if (status == expected)
        return;
    print_error("%s instead of %s: %s\n", kiln_status_name(status), kiln_status_name(expected),
                kiln_error(fixture.kiln));
    _fail(file, line);
}

void check_words(const char *text, const char *words, const char *file, int line)
{
    if (strstr(text, words))
        return;
    print_error("\"%s\" lacks \"%s\"\n", text, words);
    _fail(file, line);
}

static kiln_status try_to_connect(kiln_connection **connection)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = fixture.socket;
    options.device = "cpu";
    return kiln_connect(&options, connection);
}

kiln_connection *connect_again(void)
{
    kiln_connection *connection;
    assert_ok(try_to_connect(&connection));
    return connection;
}

static void find_kilnd(void)
{
    char self[sizeof fixture.kilnd / 2] = "";
    const char *bin = getenv("KILN_BIN");
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    snprintf(fixture.kilnd, sizeof fixture.kilnd, bin ? "%s/kilnd" : "%s/../../bin/kilnd",
             bin ? bin : dirname(self));
}

int start_daemon(void **state)
{
    (void)state;
    find_kilnd();
    snprintf(fixture.folder, sizeof fixture.folder, "/tmp/kiln-test-XXXXXX");
    assert_non_null(mkdtemp(fixture.folder));
    snprintf(fixture.socket, sizeof fixture.socket, "%s/test.sock", fixture.folder);
    setenv("XDG_RUNTIME_DIR", fixture.folder, 1);
    setenv("XDG_CACHE_HOME", fixture.folder, 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("KILN_SOCKET");
    unsetenv("KILN_DEVICE");

    fixture.daemon = fork();
    if (fixture.daemon == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(fixture.kilnd, "kilnd", "--socket", fixture.socket, "--device", "cpu", NULL);
        _exit(EXIT_FAILURE);
    }
    kiln_status status = KILN_NO_DAEMON;
    while (status == KILN_NO_DAEMON && waitpid(fixture.daemon, NULL, WNOHANG) == 0) {
        kiln_connection *connection;
        poll(NULL, 0, 2);
        status = try_to_connect(&connection);
        kiln_close(connection);
    }
    assert_ok(status);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info;
    (void)type;
    (void)walk;
    return remove(path);
}

int stop_daemon(void **state)
{
    (void)state;
    int outcome = -1;
    if (fixture.daemon > 0 && kill(fixture.daemon, SIGTERM) == 0)
        waitpid(fixture.daemon, &outcome, 0);
    return nftw(fixture.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) || outcome;
}

static int count_descriptors(int *inheritable)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    *inheritable = 0;
    for (const struct dirent *entry; (entry = readdir(folder)); count++)
        *inheritable += fcntl((int)strtol(entry->d_name, NULL, 10), F_GETFD) == 0;
    closedir(folder);
    return count;
}

int open_stream(void **state)
{
    (void)state;
    alarm(PATIENCE_SECONDS);
    fixture.descriptors = count_descriptors(&fixture.inheritable);
    fixture.kiln = connect_again();
    assert_ok(kiln_stream_open(fixture.kiln, &fixture.stream));
    return 0;
}

int close_stream(void **state)
{
    (void)state;
    int inheritable;
    count_descriptors(&inheritable);
    kiln_close(fixture.kiln);
    fixture.kiln = NULL;
    assert_int_equal(inheritable, fixture.inheritable);
    assert_int_equal(count_descriptors(&inheritable), fixture.descriptors);
    return 0;
}

kiln_arg counting_view(kiln_place place, int64_t length)
{
    uint64_t bytes = (uint64_t)length * sizeof(int32_t);
    int32_t *values = test_malloc(bytes);
    kiln_buffer *buffer;
    for (int32_t i = 0; i < length; i++)
        values[i] = i;
    assert_ok(kiln_buffer_create(fixture.kiln, place, bytes, &buffer));
    assert_ok(kiln_write(fixture.stream, buffer, 0, values, bytes));
    test_free(values);
    return kiln_vector("x", buffer, KILN_INT32, length);
}

int64_t sum_of(const kiln_arg *x)
{
    int64_t sum = -1;
    kiln_arg out = kiln_value(NULL, &sum, KILN_INT64);
    assert_ok(kiln_reduce(fixture.stream, "sum", NULL, x, 1, &out, NULL));
    return sum;
}

static void note_device(void *device, const kiln_daemon_info *daemon)
{
    *(kiln_device_info *)device = *daemon->devices[0];
}

kiln_device_info device_status(void)
{
    kiln_device_info device = {0};
    assert_ok(kiln_daemon_status(fixture.kiln, note_device, &device));
    return device;
}

static char process_state(pid_t pid)
{
    char text[128] = "";
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    assert_non_null(file);
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    const char *name_end = strrchr(text, ')');
    return name_end ? name_end[2] : '?';
}

void signal_worker(pid_t worker, int signal)
{
    assert_true(worker > 0);
    assert_int_equal(kill(worker, signal), 0);
    while ((signal == SIGKILL && kill(worker, 0) == 0) ||
           (signal == SIGSTOP && process_state(worker) != 'T'))
        poll(NULL, 0, 1);
    /* A stream looks for a dead worker only after an idle millisecond. Dying can take less. */
    if (signal == SIGKILL)
        poll(NULL, 0, 2);
}
