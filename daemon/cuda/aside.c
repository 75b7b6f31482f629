#include "daemon/cuda/aside.h"

#include "daemon/common/log.h"
#include "daemon/cuda/cards.h"
#include "daemon/cuda/codegen/nvidia.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* A tenth of a busy core. At the lowest priority, a busy box would hardly ever finish. */
    HUMBLE_NICENESS = 10,
    NAP_US = 10000, /* between looks at the child */
};

/* The child's arguments. */
enum {
    ARGUMENT_PARENT = 2,
    ARGUMENT_CARD,
    ARGUMENT_DRIVER,
    ARGUMENT_NICENESS,
    ARGUMENT_CACHE_DIR, /* the last, and optional */
};

struct aside {
    pthread_mutex_t turn;
    int file; /* the child's standard input: it finds the source there, and leaves the cubin */
    atomic_bool is_stopped;
};

enum status aside_open(struct backend *backend, struct failure *failure)
{
    struct aside *aside = backend->aside = malloc(sizeof *aside);
    if (!aside)
        return fail_no_memory(failure);
    *aside = (struct aside){.turn = PTHREAD_MUTEX_INITIALIZER,
                            .file = memfd_create("kiln-compiler", MFD_CLOEXEC)};
    return aside->file < 0 ? fail(failure, STATUS_SYSTEM, "cannot make shared memory: %m")
                           : STATUS_OK;
}

void aside_free(struct aside *aside)
{
    if (aside && aside->file >= 0)
        close(aside->file);
    free(aside);
}

void aside_stop(struct backend *backend)
{
    backend->aside->is_stopped = true;
}

static bool write_whole(int file, const char *bytes, size_t size)
{
    return ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size;
}

/* The caller frees the bytes, which a zero follows. NULL after a failure. */
static char *read_whole(int file, size_t *size)
{
    struct stat facts;
    char *bytes = fstat(file, &facts) == 0 ? calloc(1, (size_t)facts.st_size + 1) : NULL;
    if (bytes && pread(file, bytes, (size_t)facts.st_size, 0) == facts.st_size) {
        *size = (size_t)facts.st_size;
        return bytes;
    }
    free(bytes);
    return NULL;
}

/* ---- The worker's side ---- */

/* Gives 0 or an errno. /proc/self/exe is this build even after an upgrade has replaced its file. */
static int start_child(const struct backend *backend, int niceness, pid_t *child)
{
    const int numbers[] = {[ARGUMENT_PARENT] = getpid(),
                           [ARGUMENT_CARD] = (int)card_architecture(backend->device),
                           [ARGUMENT_DRIVER] = driver_version(),
                           [ARGUMENT_NICENESS] = niceness};
    char texts[ARGUMENT_CACHE_DIR][16];
    char *arguments[ARGUMENT_CACHE_DIR + 2] = {"kiln-compiler", ASIDE_OPTION};
    for (int i = ARGUMENT_PARENT; i < ARGUMENT_CACHE_DIR; i++)
        snprintf(arguments[i] = texts[i], sizeof *texts, "%d", numbers[i]);
    arguments[ARGUMENT_CACHE_DIR] = (char *)backend->compiler.cache_dir;

    posix_spawn_file_actions_t redirections;
    int error = posix_spawn_file_actions_init(&redirections);
    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&redirections, backend->aside->file, STDIN_FILENO);
    if (!error)
        error = posix_spawn(child, "/proc/self/exe", &redirections, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&redirections);
    return error;
}

static enum status run_child(const struct backend *backend, int niceness, struct failure *failure)
{
    pid_t child;
    int ending = 0, error = start_child(backend, niceness, &child);
    if (error)
        return fail(failure, STATUS_SYSTEM, "cannot start a compiler: %s", strerror(error));
    while (waitpid(child, &ending, WNOHANG) == 0) {
        if (backend->aside->is_stopped) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return fail(failure, STATUS_CANCELLED, "the worker is stopping");
        }
        usleep(NAP_US);
    }
    if (WIFSIGNALED(ending))
        return fail(failure, STATUS_SYSTEM, "the compiler was ended by signal %d (%s)",
                    WTERMSIG(ending), strsignal(WTERMSIG(ending)));
    return ending ? fail(failure, STATUS_SYSTEM, "the compiler failed; see the daemon's log")
                  : STATUS_OK;
}

enum status aside_compile(struct backend *backend, const char *source, bool is_awaited,
                          struct cubin *cubin, struct failure *failure)
{
    struct aside *aside = backend->aside;
    pthread_mutex_lock(&aside->turn);
    enum status status = STATUS_OK;
    if (!write_whole(aside->file, source, strlen(source)))
        status = fail(failure, STATUS_SYSTEM, "cannot fill shared memory: %m");
    if (!status)
        status = run_child(backend, is_awaited ? 0 : HUMBLE_NICENESS, failure);
    cubin->cached = false;
    if (!status && !(cubin->bytes = read_whole(aside->file, &cubin->size)))
        status = fail_no_memory(failure);
    write_whole(aside->file, "", 0);
    pthread_mutex_unlock(&aside->turn);
    return status;
}

/* ---- The child ---- */

static int number_in(const char *argument)
{
    return (int)strtol(argument, NULL, 10);
}

/* The lock lasts as long as the process. Without it, only some work is done twice. */
static void await_turn(const char *cache_dir)
{
    int folder = cache_dir ? open(cache_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0)
        flock(folder, LOCK_EX);
}

static enum status compile_input(char **arguments, struct failure *failure)
{
    struct compiler compiler;
    struct cubin cubin;
    size_t size;
    nvidia_set_driver(number_in(arguments[ARGUMENT_DRIVER]));
    if (compiler_init(&compiler, (uint32_t)number_in(arguments[ARGUMENT_CARD]),
                      arguments[ARGUMENT_CACHE_DIR], failure))
        return failure->status;
    char *source = read_whole(STDIN_FILENO, &size);
    if (!source)
        return fail(failure, STATUS_SYSTEM, "cannot read the source: %m");
    enum status status = compiler_build(&compiler, source, &cubin, failure);
    free(source);
    if (status)
        return status;
    if (!write_whole(STDIN_FILENO, cubin.bytes, cubin.size))
        status = fail(failure, STATUS_SYSTEM, "cannot hand over the kernel: %m");
    free(cubin.bytes);
    return status;
}

int aside_main(int argc, char **argv)
{
    struct failure failure;
    prctl(PR_SET_NAME, "kiln-compiler");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (argc < ARGUMENT_CACHE_DIR || getppid() != number_in(argv[ARGUMENT_PARENT]))
        return EXIT_FAILURE;
    closefrom(STDERR_FILENO + 1);
    setpriority(PRIO_PROCESS, 0, number_in(argv[ARGUMENT_NICENESS]));
    await_turn(argv[ARGUMENT_CACHE_DIR]);
    if (compile_input(argv, &failure) == STATUS_OK)
        return EXIT_SUCCESS;
    log_error("%s", failure.message);
    return EXIT_FAILURE;
}
