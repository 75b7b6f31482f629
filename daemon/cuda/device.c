#include "daemon/cuda/device.h"

#include "daemon/cuda/bounce.h"
#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/codegen/rows.h"
#include "daemon/cuda/launcher.h"
#include "daemon/cuda/meter.h"
#include "daemon/cuda/modules.h"
#include "daemon/cuda/workspaces.h"

#include <stdio.h>
#include <stdlib.h>

/* A slice keeps the device busy for about this long. */
static const double SLICE_SECONDS = 200e-6;
static const double HOST_BYTES_PER_SECOND = 50e9;

enum status driver_status(CUresult result, const char *what, struct failure *failure)
{
    const char *name = "an unknown error", *text = "";
    if (result == CUDA_SUCCESS)
        return STATUS_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(failure, STATUS_NO_MEMORY, "cannot %s: the GPU is out of memory", what);

    bool passing = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED ||
                   result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ||
                   result == CUDA_ERROR_OPERATING_SYSTEM;
    enum status status = passing ? STATUS_SYSTEM : STATUS_DEVICE;
    if (cuGetErrorName(result, &name) || cuGetErrorString(result, &text))
        return fail(failure, status, "cannot %s: CUDA error %d", what, (int)result);
    return fail(failure, status, "cannot %s: %s (%s)", what, text, name);
}

static CUresult describe(uint32_t ordinal, CUdevice *device, struct device_info *info)
{
    CUuuid uuid;
    size_t bytes;
    CUresult result = cuDeviceGet(device, (int)ordinal);
    if (!result)
        result = cuDeviceGetName(info->model, sizeof info->model, *device);
    if (!result)
        result = cuDeviceGetUuid(&uuid, *device);
    if (!result)
        result = cuDeviceTotalMem(&bytes, *device);
    if (result)
        return result;

    info->memory_bytes = bytes;
    snprintf(info->name, sizeof info->name, "cuda:%u", ordinal);
    char *next = info->uuid + sprintf(info->uuid, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        next += sprintf(next, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return CUDA_SUCCESS;
}

enum status device_list(struct device_info *devices, uint32_t capacity, uint32_t *count,
                        struct failure *failure)
{
    int present = 0;
    CUresult result = cuInit(0);

    *count = 0;
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
        return STATUS_OK;
    if (!result)
        result = cuDeviceGetCount(&present);
    for (CUdevice device; !result && *count < capacity && *count < (uint32_t)present; ++*count)
        result = describe(*count, &device, &devices[*count]);
    return driver_status(result, "list the GPUs", failure);
}

static uint32_t attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    cuDeviceGetAttribute(&value, which, device);
    return (uint32_t)value;
}

static uint32_t architecture_of(CUdevice device)
{
    return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

static void read_limits(struct backend *backend, struct backend_traits *traits)
{
    CUdevice device = backend->device;
    backend->limits = (struct gpu_limits){
        .architecture = backend->compiler.architecture,
        .multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .resident_threads = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
    };
    double bytes_per_second = 2e3 * attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                              attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    traits->lanes = LANES;
    traits->host_slice_bytes = (uint64_t)(HOST_BYTES_PER_SECOND * SLICE_SECONDS);
    traits->slice_bytes = (uint64_t)(bytes_per_second * SLICE_SECONDS) + traits->host_slice_bytes;
    traits->fused_row_bytes = rows_capacity(&backend->limits);
    traits->wakes = false;
    traits->host_is_remote = true;
}

static CUresult open_context(struct backend *backend)
{
    int least, greatest;
    /* Threads that wait for the device sleep; only the loop polls. */
    CUresult result = cuDevicePrimaryCtxSetFlags(backend->device, CU_CTX_SCHED_BLOCKING_SYNC);
    if (!result)
        result = cuDevicePrimaryCtxRetain(&backend->context, backend->device);
    if (!result)
        result = device_enter(backend);
    if (!result)
        result = cuCtxGetStreamPriorityRange(&least, &greatest);
    if (!result)
        result = cuStreamCreateWithPriority(&backend->service, CU_STREAM_NON_BLOCKING, least);
    if (!result)
        result = cuStreamCreateWithPriority(&backend->workspace_stream, CU_STREAM_NON_BLOCKING,
                                            greatest);
    /* A small call's blocks go ahead of a long kernel's, and under MPS of another program's. */
    for (int lane = 0; !result && lane < LANES; lane++)
        result = cuStreamCreateWithPriority(&backend->lanes[lane], CU_STREAM_NON_BLOCKING,
                                            lane < FIRST_SMALL_LANE ? least : greatest);
    return result;
}

static enum status open_parts(struct backend *backend, const struct backend_config *config,
                              struct backend_traits *traits, struct failure *failure)
{
    int release;
    CUresult result = cuInit(0);
    if (!result)
        result = cuDriverGetVersion(&release);
    if (!result)
        result = describe(config->ordinal, &backend->device, &traits->device);
    if (result)
        return driver_status(result, "find the GPU", failure);

    nvidia_set_driver(release);
    if (compiler_init(&backend->compiler, architecture_of(backend->device), config->cache_dir,
                      failure))
        return failure->status;
    read_limits(backend, traits);
    enum status status = policy_load(backend->limits.architecture, traits->device.model,
                                     config->policy_file, &backend->policy, failure);
    if (!status)
        status = driver_status(open_context(backend), "open the GPU", failure);
    if (!status)
        status = modules_open(backend, config->cache_bytes, failure);
    if (!status)
        status = workspaces_open(backend, traits->device.memory_bytes, failure);
    if (!status)
        status = launcher_open(backend, failure);
    if (!status)
        status = bounces_open(backend, failure);
    return status;
}

enum status device_open(const struct backend_config *config, struct backend **backend,
                        struct backend_traits *traits, struct failure *failure)
{
    struct backend *opened = calloc(1, sizeof *opened);
    if (!opened)
        return fail_no_memory(failure);
    pthread_mutex_init(&opened->measuring, NULL);
    enum status status = open_parts(opened, config, traits, failure);
    if (status)
        device_close(opened);
    else
        *backend = opened;
    return status;
}

/* After a sticky error, every call of the driver gives it. */
enum status device_check(struct backend *backend, struct failure *failure)
{
    CUresult result = cuStreamQuery(backend->workspace_stream);
    return driver_status(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "use the GPU",
                         failure);
}

/* Releasing the context frees everything on the device, so only host memory is freed here. */
void device_close(struct backend *backend)
{
    workspaces_free(backend->workspaces);
    if (backend->context)
        cuDevicePrimaryCtxRelease(backend->device);
    free(backend->meter);
    free(backend->bounces);
    free(backend->launcher);
    modules_free(backend->modules);
    policy_free(backend->policy);
    free(backend);
}
