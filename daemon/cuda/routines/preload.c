#include "daemon/cuda/routines/preload.h"

#include "daemon/common/vendor.h"

/* Not linked, so that a test can link the routines where there is no driver. */
#define DRIVER_FUNCTIONS(X) \
    X(cuStreamCreate)       \
    X(cuStreamBeginCapture) \
    X(cuStreamEndCapture)   \
    X(cuGraphDestroy)

static struct {
    DRIVER_FUNCTIONS(VENDOR_MEMBER)
} driver;

#define DRIVER_SYMBOL(function) VENDOR_SYMBOL(driver, function)
static const struct vendor_symbol driver_symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL){0}};
static struct vendor_library driver_library = VENDOR_LIBRARY("libcuda.so.1", driver_symbols);

CUstream preload_stream(void)
{
    static _Thread_local CUstream stream;
    struct failure failure;
    if (!stream && (vendor_load(&driver_library, &failure) ||
                    driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)))
        return NULL;
    return stream;
}

bool preload_begin(CUstream stream)
{
    return !driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

void preload_end(CUstream stream)
{
    CUgraph graph;
    if (!driver.cuStreamEndCapture(stream, &graph))
        driver.cuGraphDestroy(graph);
}
