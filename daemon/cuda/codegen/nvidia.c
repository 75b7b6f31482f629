#include "daemon/cuda/codegen/nvidia.h"

enum {
    NEWEST_MAJOR = 13
};

static int driver_major = NEWEST_MAJOR;

void nvidia_set_driver(int release)
{
    driver_major = release / 1000;
}

/* Within a major version, a library and its cubins run on older drivers too. */
enum status nvidia_check_release(const char *path, int release, struct failure *failure)
{
    if (release / 1000 > driver_major)
        return fail(failure, STATUS_NOT_FOUND, "%s is for CUDA %d, and the driver for CUDA %d",
                    path, release / 1000, driver_major);
    return STATUS_OK;
}

enum status nvidia_load(struct vendor_library *library, const char *extra, struct failure *failure)
{
    struct failure cause;
    if (vendor_load(library, &cause) == STATUS_OK)
        return STATUS_OK;
    return fail(
        failure, cause.status,
        "%s; add the extra kiln-gpu[%s%d] to Kiln's wheel, or name the folder of a suitable "
        "copy in %s, and restart the daemon",
        cause.message, extra, driver_major < NEWEST_MAJOR ? 12 : 13, library->folders_variable);
}
