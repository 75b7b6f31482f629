#include "proto/workers.h"

#include <glob.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum status worker_find(const char *backend, char path[PATH_MAX], struct failure *failure)
{
    char own[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0 ||
        snprintf(path, PATH_MAX, "%s/../libexec/kiln/kiln-worker-%s", dirname(own), backend) >=
            PATH_MAX)
        return fail(failure, STATUS_SYSTEM, "cannot tell where Kiln is installed");
    return STATUS_OK;
}

static bool has_gpu_nodes(void)
{
    glob_t nodes;
    bool found = glob("/dev/nvidia*", GLOB_NOSORT, NULL, &nodes) != GLOB_NOMATCH;
    globfree(&nodes);
    return found;
}

enum status worker_explain_loader(const char *complaint, struct failure *failure)
{
    static const char lack[] = "undefined symbol: ";
    const char *symbol = strstr(complaint, lack);
    enum status status = has_gpu_nodes() ? STATUS_DEVICE : STATUS_NOT_FOUND;
    if (symbol && strncmp(symbol + strlen(lack), "cu", 2) == 0)
        return fail(failure, status,
                    "the NVIDIA driver is too old, and lacks %s; update it to 550 or later",
                    symbol + strlen(lack));
    if (status == STATUS_NOT_FOUND)
        return fail(failure, status, "this machine has no NVIDIA driver");
    return fail(failure, status, "%s%s", complaint,
                strstr(complaint, "libcuda.so")
                    ? "; install the driver's libraries, or give the container access to them"
                    : "");
}
