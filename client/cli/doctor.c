/* `kiln doctor`: has this installation's workers examine the machine, and asks the daemon if any.
 */
#include "client/cli/command.h"
#include "client/cli/table.h"
#include "proto/workers.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DAEMON_PATIENCE_SECONDS = 10,
    OUTPUT_BYTES = 1 << 15,
};

struct checkup {
    json_t *findings; /* each an array of a verdict, a subject and a detail */
    json_t *served;   /* an object with a key for the UUID of each GPU that the daemon has ready */
    bool has_failed;
};

/* A worker that is examining something. */
struct examiner {
    const char *backend;
    const char *subject; /* of the findings that name none */
    const char *uuid;    /* or NULL */
    bool lists;
};

/* Every GPU's worker finds the same libraries, so a finding is kept only once. */
__attribute__((format(printf, 4, 5))) static void note(struct checkup *checkup, const char *verdict,
                                                       const char *subject, const char *format, ...)
{
    char detail[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    json_t *row = json_pack("[ooo]", json_printable(verdict), json_printable(subject),
                            json_printable(detail));
    checkup->has_failed |= strcmp(verdict, FINDING_FAILED) == 0;
    for (size_t i = 0; i < json_array_size(checkup->findings); i++) {
        if (json_equal(row, json_array_get(checkup->findings, i))) {
            json_decref(row);
            return;
        }
    }
    append_or_drop(&checkup->findings, row);
}

static void examine_installation(struct checkup *checkup)
{
    char path[PATH_MAX];
    const char *daemon = find_daemon(path);
    if (daemon && access(daemon, X_OK) == 0)
        note(checkup, FINDING_OK, "Kiln", "%s, %s", kiln_version(), daemon);
    else
        note(checkup, FINDING_MISSING, "Kiln", "%s, with no kilnd beside it to start",
             kiln_version());

    struct utsname system = {0};
    uname(&system);
    if (strverscmp(system.release, "5.9") >= 0)
        note(checkup, FINDING_OK, "Linux", "%s", system.release);
    else
        note(checkup, FINDING_WARNING, "Linux",
             "%s may reuse the inode numbers by which kilnd knows memory; use 5.9 or later",
             system.release);
}

static void note_daemon(void *context, const kiln_daemon_info *daemon)
{
    struct checkup *checkup = context;
    bool differs = strcmp(daemon->version, kiln_version()) != 0;
    note(checkup, differs ? FINDING_WARNING : FINDING_OK, "daemon", "kilnd %s, pid %u%s",
         daemon->version, daemon->pid,
         differs ? ", is of another release; restart it to use this one" : "");
    for (size_t i = 0; i < daemon->device_count; i++) {
        const kiln_device_info *device = daemon->devices[i];
        bool is_ready = strcmp(device->state, "ready") == 0;
        const char *verdict = strcmp(device->state, "failed") == 0 ? FINDING_FAILED
                              : *device->detail                    ? FINDING_WARNING
                                                                   : FINDING_OK;
        note(checkup, verdict, "daemon", "%s: %s%s%s", device->name, device->state,
             *device->detail ? ": " : "", device->detail);
        if (is_ready)
            json_object_set_new(checkup->served, device->uuid, json_true());
    }
}

static int is_overdue(void *context, int64_t unanswered_us)
{
    (void)context;
    return unanswered_us > DAEMON_PATIENCE_SECONDS * INT64_C(1000000);
}

static void examine_daemon(struct checkup *checkup, const char *socket)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = socket;
    options.device = "none";
    options.waiting = is_overdue;
    kiln_connection *connection = NULL;
    kiln_status status = kiln_connect(&options, &connection);
    if (status == KILN_OK) {
        note(checkup, FINDING_OK, "daemon", "listens on %s", kiln_socket(connection));
        status = kiln_daemon_status(connection, note_daemon, checkup);
    }
    if (status == KILN_CANCELLED)
        note(checkup, FINDING_FAILED, "daemon",
             "no answer within %d s; it may be starting, restarting or stopped",
             DAEMON_PATIENCE_SECONDS);
    else if (status != KILN_OK)
        note(checkup, status == KILN_NO_DAEMON ? FINDING_MISSING : FINDING_FAILED, "daemon", "%s",
             kiln_error(connection));
    kiln_close(connection);
}

/* Gives 0 or an errno. Both of the program's outputs go to `output`. */
static int run_program(char *const *arguments, int output, int *outcome)
{
    posix_spawn_file_actions_t redirections;
    pid_t child;
    int error = posix_spawn_file_actions_init(&redirections);
    if (error)
        return error;
    for (int fd = STDOUT_FILENO; !error && fd <= STDERR_FILENO; fd++)
        error = posix_spawn_file_actions_adddup2(&redirections, output, fd);
    if (!error)
        error = posix_spawn(&child, arguments[0], &redirections, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&redirections);
    return error || waitpid(child, outcome, 0) == child ? error : errno;
}

/* `text` starts zeroed. STATUS_NOT_FOUND if the worker is not installed. */
static enum status run_examiner(const struct examiner *examiner, char text[OUTPUT_BYTES],
                                int *outcome, struct failure *failure)
{
    char path[PATH_MAX];
    char *last_option = examiner->lists ? "--list" : examiner->uuid ? "--uuid" : NULL;
    char *arguments[] = {path, "--examine", last_option, (char *)examiner->uuid, NULL};
    if (worker_find(examiner->backend, path, failure))
        return failure->status;
    int output = memfd_create("kiln-findings", MFD_CLOEXEC);
    if (output < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make room for a worker's findings: %m");

    int error = run_program(arguments, output, outcome);
    if (!error && pread(output, text, OUTPUT_BYTES - 1, 0) < 0)
        error = errno;
    close(output);
    if (error == ENOENT)
        return fail(failure, STATUS_NOT_FOUND, "its worker is not installed: %s", path);
    return error ? fail(failure, STATUS_SYSTEM, "cannot run %s: %s", path, strerror(error))
                 : STATUS_OK;
}

/* For a worker that ended badly, with no finding to say why. `said` is its other output. */
static enum status explain_end(const struct examiner *examiner, int outcome, const char *said,
                               struct failure *failure)
{
    if (WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGALRM)
        return fail(failure, STATUS_DEVICE,
                    "no answer within %d s; another user's MPS server makes programs wait",
                    WORKER_START_SECONDS);
    if (WIFSIGNALED(outcome))
        return fail(failure, STATUS_DEVICE, "the worker was ended by signal %d (%s)",
                    WTERMSIG(outcome), strsignal(WTERMSIG(outcome)));
    if (examiner->lists && WEXITSTATUS(outcome) == WORKER_EXIT_CANNOT_LOAD)
        return worker_explain_loader(said, failure);
    return fail(failure, STATUS_DEVICE, "the worker exited with status %d: %s",
                WEXITSTATUS(outcome), said);
}

/* NOLINTNEXTLINE(misc-no-recursion): a list leads to each of its devices, and no further */
static void examine(struct checkup *checkup, const struct examiner *examiner)
{
    char text[OUTPUT_BYTES] = {0};
    struct failure failure;
    int outcome = 0;
    enum status status = run_examiner(examiner, text, &outcome, &failure);
    /* The daemon may have the only context that a full or exclusive card has room for. */
    const char *bad = examiner->uuid && json_object_get(checkup->served, examiner->uuid)
                          ? FINDING_WARNING
                          : FINDING_FAILED;
    const char *said = "";
    bool is_explained = false;

    for (char *rest = text, *detail; (detail = strsep(&rest, "\n"));) {
        const char *verdict = strsep(&detail, "\t"), *subject = strsep(&detail, "\t");
        bool is_failure = strcmp(verdict, FINDING_FAILED) == 0;
        is_explained |= is_failure;
        if (!detail)
            said = *said ? said : verdict;
        else if (examiner->lists && strcmp(verdict, FINDING_LISTED) == 0)
            examine(checkup, &(struct examiner){examiner->backend, subject, .uuid = detail});
        else
            note(checkup, is_failure ? bad : verdict, *subject ? subject : examiner->subject, "%s",
                 detail);
    }
    if (!status && outcome && !is_explained)
        status = explain_end(examiner, outcome, said, &failure);
    if (status)
        note(checkup, status == STATUS_NOT_FOUND ? FINDING_MISSING : bad, examiner->subject, "%s",
             failure.message);
}

static int print_as_json(json_t *rows)
{
    json_t *objects = rows ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        append_or_drop(&objects,
                       json_pack("{sO sO sO}", "verdict", json_array_get(row, 0), "subject",
                                 json_array_get(row, 1), "detail", json_array_get(row, 2)));
    }
    json_decref(rows);
    return print_json_line(json_pack("{so}", "findings", objects));
}

static int run_doctor(const struct invocation *invocation)
{
    struct checkup checkup = {.findings = json_array(), .served = json_object()};
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, a worker's exit status is lost */
    examine_installation(&checkup);
    examine_daemon(&checkup, invocation->socket);
    examine(&checkup, &(struct examiner){"cpu", .subject = "cpu"});
    examine(&checkup, &(struct examiner){"cuda", .subject = "CUDA", .lists = true});
    json_decref(checkup.served);

    int status = invocation->json ? print_as_json(checkup.findings) : print_table(checkup.findings);
    return status == EXIT_SUCCESS && checkup.has_failed ? EXIT_FAILURE : status;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "show what was found on this machine, and what is missing",
    .usage = "[--json]",
    .help = "Shows the driver, the libraries, each device and the daemon, and compiles and runs a\n"
            "kernel on each GPU. It needs no daemon, and starts none. Each line is ok, missing\n"
            "(Kiln does without it), a warning, or failed, which makes the exit status 1.\n",
    .run = run_doctor,
};
