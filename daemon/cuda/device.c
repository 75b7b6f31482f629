#include "daemon/cuda/device.h"

#include "daemon/common/log.h"
#include "daemon/common/number.h"
#include "daemon/cuda/aside.h"
#include "daemon/cuda/bounce.h"
#include "daemon/cuda/cards.h"
#include "daemon/cuda/codegen/rows.h"
#include "daemon/cuda/interpreter.h"
#include "daemon/cuda/launcher.h"
#include "daemon/cuda/meter.h"
#include "daemon/cuda/modules.h"
#include "daemon/cuda/mps.h"
#include "daemon/cuda/teams.h"
#include "daemon/cuda/trial.h"
#include "daemon/cuda/workspaces.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <uv.h>

/* Cancelling, deadlines and a newcomer's long call wait for this, and a slice more. */
static const uint64_t LONE_FLIGHT_NS = 1800000;
/* A slice keeps the device busy for about this long. */
static const double SLICE_SECONDS = 200e-6;
static const uint32_t PASS_LOADS = 45000; /* of each multiprocessor, in about 3.5 us */
static const double HOST_BYTES_PER_SECOND = 50e9;
static const uint64_t LEAST_CACHE_BYTES_AHEAD = 64 << 20;
static const uint64_t LEAST_MEMORY_BYTES_AHEAD = UINT64_C(8) << 30;

/* For the errors that come from how the machine is set up. */
static const char *cure_for(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "; the driver's library and kernel module differ, so reboot or reload the module";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "; take cuda-compat off the library path, or reboot if the driver was upgraded";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "; start nvidia-fabricmanager";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
        return "; in exclusive mode, end the process that has the card, or use MPS";
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
        return "; restart MPS, or point CUDA_MPS_PIPE_DIRECTORY at an empty folder to do without";
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
        return "; after a fault, MPS admits nobody until all of its clients have exited";
    default:
        return "";
    }
}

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
    return fail(failure, status, "cannot %s: %s (%s)%s", what, text, name, cure_for(result));
}

static void read_limits(struct backend *backend, struct backend_traits *traits)
{
    CUdevice device = backend->device;
    backend->limits = (struct gpu_limits){
        .architecture = backend->compiler.architecture,
        .multiprocessors = card_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .resident_threads =
            card_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
        .cluster_blocks = backend->limits.cluster_blocks,
        .has_fast_float64 =
            card_attribute(device, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) == 2,
    };
    double bytes_per_second = 2e3 * card_attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                              card_attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) /
                              8;
    traits->lanes = LANES;
    traits->host_slice_bytes = (uint64_t)(HOST_BYTES_PER_SECOND * SLICE_SECONDS);
    traits->slice_bytes = (uint64_t)(bytes_per_second * SLICE_SECONDS) + traits->host_slice_bytes;
    traits->lone_flight_ns = LONE_FLIGHT_NS;
    traits->fused_row_bytes = rows_capacity(&backend->limits);
    traits->crosswise_width = ROWS_CROSSWISE_WIDTH;
    traits->pass_loads = PASS_LOADS * backend->limits.multiprocessors;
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
    for (int lane = 0; !result && lane < LANES + TEAMS; lane++)
        result = cuStreamCreateWithPriority(&backend->lanes[lane], CU_STREAM_NON_BLOCKING,
                                            lane < FIRST_SMALL_LANE ? least : greatest);
    return result;
}

/* A worker that cannot leave MPS safely still serves, since most never have to. */
static void guard_if_shared(struct backend *backend)
{
    struct failure cause;
    if (!card_attribute(backend->device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) || !mps_guard(&cause))
        return;
    failure_set(&backend->unguarded, cause.status,
                "replacing a worker may harm the other clients of MPS: %s", cause.message);
    log_warning("%s", backend->unguarded.message);
}

static enum status open_and_try(struct backend *backend, const char *cache_dir,
                                struct failure *failure)
{
    struct trial trial;
    if (trial_start(&trial, backend, cache_dir, failure))
        return failure->status;
    if (driver_status(open_context(backend), "open the GPU", failure)) {
        trial_cancel(&trial);
        return failure->status;
    }
    if (trial_run(&trial, failure))
        return failure->status;
    /* Only now: NVRTC's first compile swaps the handler of SIGTERM for its own, and then back. */
    guard_if_shared(backend);
    return STATUS_OK;
}

/* The libraries take about 450 MiB of memory, and several times that of address space. */
static bool has_memory_to_spare(void)
{
    struct rlimit space;
    uint64_t allowed = uv_get_constrained_memory(); /* 0 with no limit */
    return getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur == RLIM_INFINITY &&
           MIN(allowed ? allowed : UINT64_MAX, uv_get_total_memory()) >= LEAST_MEMORY_BYTES_AHEAD;
}

/* Not without a cache that has room to spare, as the work would be done at every start. */
static enum status choose_to_compile_ahead(const struct backend *backend,
                                           const struct backend_config *config,
                                           struct backend_traits *traits, struct failure *failure)
{
    static const char variable[] = "KILN_CUDA_AHEAD";
    const char *text = getenv(variable);
    uint64_t is_wanted =
        backend->interpreter->forced_tier != TIER_COMPILED && has_memory_to_spare();
    if (text && *text && number_parse(variable, text, 0, 1, &is_wanted, failure))
        return failure->status;
    traits->compiles_ahead =
        is_wanted && config->cache_dir && config->cache_bytes >= LEAST_CACHE_BYTES_AHEAD;
    return STATUS_OK;
}

static enum status open_parts(struct backend *backend, const struct backend_config *config,
                              struct backend_traits *traits, struct failure *failure)
{
    if (card_find(config->uuid, &backend->device, &traits->device, failure) ||
        open_and_try(backend, config->cache_dir, failure))
        return failure->status;

    read_limits(backend, traits);
    enum status status = policy_load(backend->limits.architecture, traits->device.model,
                                     config->policy_file, &backend->policy, failure);
    if (!status)
        status = teams_open(backend, traits, failure);
    if (!status)
        status = modules_open(backend, config->cache_bytes, failure);
    if (!status)
        status = aside_open(backend, failure);
    if (!status)
        status = interpreter_open(backend, failure);
    if (!status)
        status = choose_to_compile_ahead(backend, config, traits, failure);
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
    interpreter_free(backend->interpreter);
    aside_free(backend->aside);
    if (backend->teams)
        teams_send_away(backend);
    workspaces_free(backend);
    if (backend->context)
        cuDevicePrimaryCtxRelease(backend->device);
    free(backend->meter);
    free(backend->bounces);
    free(backend->teams);
    free(backend->launcher);
    modules_free(backend->modules);
    policy_free(backend->policy);
    free(backend);
}
