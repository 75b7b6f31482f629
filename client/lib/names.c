/* The names of versions, statuses and dtypes. */
#include "client/kiln.h"
#include "config.h"
#include "proto/dtype.h"
#include "proto/ring.h"

#include <assert.h>

static_assert(KILN_MAX_DIMS == LIMIT_DIMS && KILN_MAX_INPUTS == LIMIT_INPUTS &&
                  KILN_MAX_SCALARS == LIMIT_SCALARS && KILN_MAX_OUTPUTS == LIMIT_OUTPUTS &&
                  KILN_MAX_IN_FLIGHT == RING_SLOTS,
              "the header states the protocol's limits");
static_assert((int)KILN_EXPIRED == STATUS_EXPIRED && (int)KILN_COMPLEX128 == DTYPE_COMPLEX128,
              "the header numbers statuses and dtypes as the protocol does");

const char *kiln_version(void)
{
    return PACKAGE_VERSION;
}

const char *kiln_status_name(kiln_status status)
{
    static const char *const names[] = {
        [KILN_OK] = "KILN_OK",
        [KILN_INVALID] = "KILN_INVALID",
        [KILN_PROGRAM] = "KILN_PROGRAM",
        [KILN_LIMIT] = "KILN_LIMIT",
        [KILN_NO_MEMORY] = "KILN_NO_MEMORY",
        [KILN_NOT_FOUND] = "KILN_NOT_FOUND",
        [KILN_DENIED] = "KILN_DENIED",
        [KILN_NO_DAEMON] = "KILN_NO_DAEMON",
        [KILN_DISCONNECTED] = "KILN_DISCONNECTED",
        [KILN_WORKER_LOST] = "KILN_WORKER_LOST",
        [KILN_DEVICE] = "KILN_DEVICE",
        [KILN_PROTOCOL] = "KILN_PROTOCOL",
        [KILN_TIMEOUT] = "KILN_TIMEOUT",
        [KILN_FORKED] = "KILN_FORKED",
        [KILN_SYSTEM] = "KILN_SYSTEM",
        [KILN_CANCELLED] = "KILN_CANCELLED",
        [KILN_EXPIRED] = "KILN_EXPIRED",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *kiln_dtype_name(kiln_dtype dtype)
{
    return dtype_is_valid(dtype) ? dtype_name((enum dtype)dtype) : NULL;
}

size_t kiln_dtype_size(kiln_dtype dtype)
{
    return dtype_is_valid(dtype) ? dtype_size((enum dtype)dtype) : 0;
}

kiln_dtype kiln_dtype_from_name(const char *name)
{
    return name ? (kiln_dtype)dtype_from_name(name, strlen(name)) : KILN_NO_DTYPE;
}
