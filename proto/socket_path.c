#include "proto/socket_path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

const char *socket_path_from_environment(void)
{
    const char *path = secure_getenv("KILN_SOCKET");
    return path && *path ? path : NULL;
}

enum status socket_path_address(const char *path, struct sockaddr_un *address,
                                struct failure *failure)
{
    size_t length = strlen(path);
    if (!length)
        return fail(failure, STATUS_INVALID, "the socket's path is empty");
    if (length >= sizeof address->sun_path)
        return fail(failure, STATUS_LIMIT, "the socket's path is too long (over %zu bytes): %s",
                    sizeof address->sun_path - 1, path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length + 1);
    return STATUS_OK;
}

/* Another user could create this folder in /tmp first, and would then receive our arrays. */
static enum status check_private_folder(const char *folder, bool create, struct failure *failure)
{
    struct stat info;
    if (create && mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        return fail(failure, STATUS_SYSTEM, "cannot make %s: %m", folder);
    if (lstat(folder, &info) != 0) {
        if (errno == ENOENT)
            return fail(failure, STATUS_NO_DAEMON, "no daemon is listening in %s", folder);
        return fail(failure, STATUS_SYSTEM, "cannot examine %s: %m", folder);
    }
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() ||
        (info.st_mode & ACCESSPERMS) != S_IRWXU)
        return fail(failure, STATUS_DENIED,
                    "%s must be a folder of your own with mode 0700; or set XDG_RUNTIME_DIR",
                    folder);
    return STATUS_OK;
}

enum status socket_path_own(bool create, struct sockaddr_un *address, struct failure *failure)
{
    char fallback[32];
    char path[PATH_MAX];
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    bool has_runtime = runtime && *runtime;

    (void)snprintf(fallback, sizeof fallback, "/tmp/kiln-%u", geteuid());
    (void)snprintf(path, sizeof path, "%s/kiln.sock", has_runtime ? runtime : fallback);
    enum status status = socket_path_address(path, address, failure);
    return status || has_runtime ? status : check_private_folder(fallback, create, failure);
}
