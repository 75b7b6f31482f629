#include "client/cli/atomic_file.h"

#include "client/cli/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40,
    MAX_LOCK_WAIT_MS = 500
};

struct atomic_file {
    struct atomic_file *next;
    char destination[PATH_MAX];
    char temporary[PATH_MAX]; /* empty while there is none */
};

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                    SIGTERM, SIGXCPU, SIGUSR1, SIGUSR2};

/* Changed only while signals are held. */
static struct atomic_file *open_files;
static void (*last_undo)(void *context);
static void *last_undo_context;

static void remove_and_die(int number)
{
    for (const struct atomic_file *file = open_files; file; file = file->next)
        (void)unlink(file->temporary);
    if (last_undo)
        last_undo(last_undo_context);
    (void)raise(number);
}

static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = remove_and_die, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++) {
        struct sigaction old;
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            (void)sigaction(fatal_signals[i], &action, NULL);
    }
}

void hold_signals(bool hold)
{
    sigset_t signals;
    (void)sigemptyset(&signals);
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        (void)sigaddset(&signals, fatal_signals[i]);
    (void)pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

void undo_on_signal(void (*undo)(void *context), void *context)
{
    last_undo = undo;
    last_undo_context = context;
    if (undo)
        catch_signals();
}

/* Writes `name` over what follows the last slash of `path`. */
static int replace_last_part(char path[PATH_MAX], const char *name)
{
    const char *slash = strrchr(path, '/');
    size_t kept = slash && name[0] != '/' ? (size_t)(slash + 1 - path) : 0;
    if (kept + strlen(name) >= PATH_MAX)
        return ENAMETOOLONG;
    memcpy(path + kept, name, strlen(name) + 1);
    return 0;
}

/* As realpath(), but the file itself, or what a link names, need not exist. */
static int find_destination(const char *given, char destination[PATH_MAX])
{
    char path[PATH_MAX] = "";
    char name[PATH_MAX];
    int error = replace_last_part(path, given);
    for (int links = 0; !error; links++) {
        ssize_t length = readlink(path, name, sizeof name - 1);
        if (length < 0)
            break;
        name[length] = '\0';
        error = links < MAX_LINKS ? replace_last_part(path, name) : ELOOP;
    }
    if (error)
        return error;

    (void)snprintf(name, sizeof name, "%s", basename(path));
    error = name[0] ? replace_last_part(path, ".") : EISDIR;
    char folder[PATH_MAX];
    if (error || !realpath(path, folder))
        return error ? error : errno;
    return snprintf(destination, PATH_MAX, "%s/%s", folder, name) < PATH_MAX ? 0 : ENAMETOOLONG;
}

/* Not mkstemp(): a new file's mode is for the umask and the folder's default ACL to decide. */
static int create_temporary(struct atomic_file *file, mode_t mode, int *fd)
{
    unsigned long long tag = 0;
    if (getrandom(&tag, sizeof tag, 0) < 0)
        return errno;
    char name[32];
    (void)snprintf(name, sizeof name, ".kiln-%016llx", tag);
    memcpy(file->temporary, file->destination, PATH_MAX);
    int error = replace_last_part(file->temporary, name);
    if (!error) {
        *fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        error = *fd < 0 ? errno : 0;
    }
    if (error)
        file->temporary[0] = '\0';
    return error;
}

static int keep_permissions(int fd, const struct stat *old)
{
    mode_t mode = old->st_mode & 0777;
    /* If the group cannot be kept, give the new group only the rights that others had. */
    if (fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0)
        mode = (mode & 0707) | (mode & 0007) << 3;
    return fchmod(fd, mode) == 0 ? 0 : errno;
}

static int start_file(struct atomic_file *file, const char *path, int *fd)
{
    int error = find_destination(path, file->destination);
    if (error)
        return error;
    for (const struct atomic_file *other = file->next; other; other = other->next) {
        if (strcmp(other->destination, file->destination) == 0)
            return EEXIST;
    }
    /* Through `path`, so that the kernel's rules on following links apply. */
    struct stat old;
    if (stat(path, &old) != 0)
        return errno == ENOENT ? create_temporary(file, 0666, fd) : errno;
    if (access(path, W_OK) != 0)
        return errno;
    error = create_temporary(file, 0600, fd);
    return error ? error : keep_permissions(*fd, &old);
}

int atomic_file_open(const char *path, struct atomic_file **file, int *fd)
{
    *file = calloc(1, sizeof **file);
    if (!*file)
        return ENOMEM;
    hold_signals(true);
    catch_signals();
    (*file)->next = open_files;
    open_files = *file;
    int error = start_file(*file, path, fd);
    hold_signals(false);
    return error;
}

int atomic_file_commit(struct atomic_file *file)
{
    if (rename(file->temporary, file->destination) != 0)
        return errno;
    file->temporary[0] = '\0';
    return 0;
}

/*
 * Locks the folder, so that no other command changes the destination between our check and our
 * rename. Waits only briefly, since our own caller may hold the lock. Returns a descriptor to
 * close, or -1.
 */
static int lock_folder(const struct atomic_file *file)
{
    char folder[PATH_MAX];
    memcpy(folder, file->destination, PATH_MAX);
    int fd = replace_last_part(folder, ".") ? -1 : open(folder, O_RDONLY | O_CLOEXEC);
    for (int ms = 0; fd >= 0 && ms < MAX_LOCK_WAIT_MS; ms++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        (void)usleep(1000);
    }
    return fd;
}

static bool is_unchanged(const char *path, const struct stat *old)
{
    struct stat now;
    if (stat(path, &now) != 0)
        return !old;
    return old && file_is_unchanged(old, &now);
}

int atomic_file_commit_over(struct atomic_file *file, const struct stat *old)
{
    int lock = lock_folder(file);
    int error = is_unchanged(file->destination, old) ? atomic_file_commit(file) : ESTALE;
    if (lock >= 0)
        (void)close(lock);
    return error;
}

bool atomic_file_is_for(const struct atomic_file *file, const char *path)
{
    char destination[PATH_MAX];
    return find_destination(path, destination) == 0 && strcmp(destination, file->destination) == 0;
}

const char *atomic_file_error(int error)
{
    if (error == ESTALE)
        return "another program changed it meanwhile, and that change is kept; run this again";
    return error == EEXIST ? "another result goes to the same file" : strerror(error);
}

void atomic_file_free(struct atomic_file *file)
{
    if (!file)
        return;
    hold_signals(true);
    if (file->temporary[0])
        (void)unlink(file->temporary);
    struct atomic_file **link = &open_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    hold_signals(false);
    free(file);
}
