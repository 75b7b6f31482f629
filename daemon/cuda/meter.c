#include "daemon/cuda/meter.h"

#include "daemon/cuda/launcher.h"
#include "daemon/cuda/modules.h"
#include "daemon/cuda/teams.h"
#include "daemon/cuda/workspaces.h"

#include <stdlib.h>
#include <sys/param.h>

/* The driver has these, but their header comes in a separate package. */
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

/* In host memory that the device has mapped. */
struct meter_signals {
    uint32_t released;
    uint8_t verdict;
};

struct meter {
    struct module *module;
    struct module_kernel *hold;
    volatile struct meter_signals *signals;
    CUdeviceptr filler;
    size_t filler_bytes;
    CUevent start, end;
};

/* NULL after a failure; the next try picks up from there. */
static struct meter *prepare(struct backend *backend, struct failure *failure)
{
    if (!backend->meter)
        backend->meter = calloc(1, sizeof *backend->meter);
    struct meter *meter = backend->meter;
    if (!meter) {
        failure_set(failure, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }

    int l2_bytes = 0;
    CUresult result = device_enter(backend);
    if (!result)
        result =
            cuDeviceGetAttribute(&l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, backend->device);
    meter->filler_bytes = (size_t)l2_bytes;
    if (!result && !meter->filler)
        result = cuMemAlloc(&meter->filler, meter->filler_bytes);
    if (!result && !meter->signals)
        result = cuMemHostAlloc((void **)&meter->signals, sizeof *meter->signals,
                                CU_MEMHOSTALLOC_DEVICEMAP);
    if (!result && !meter->start)
        result = cuEventCreate(&meter->start, CU_EVENT_DEFAULT);
    if (!result && !meter->end)
        result = cuEventCreate(&meter->end, CU_EVENT_DEFAULT);
    if (result) {
        driver_status(result, "prepare to measure", failure);
        return NULL;
    }

    uint64_t compile_ns = 0;
    if (!meter->module && module_acquire(backend, "#include \"kernels/common/hold.cuh\"\n",
                                         &meter->module, &compile_ns, failure))
        return NULL;
    if (!meter->hold && module_find(meter->module, "kiln_kernel", &meter->hold, failure))
        return NULL;
    return meter;
}

static CUresult cool_and_hold(struct meter *meter, CUstream stream)
{
    uint64_t patience_ns = 50000000;
    volatile uint32_t *released = &meter->signals->released;
    void *arguments[] = {(void *)&released, &patience_ns};

    *released = 0;
    meter->signals->verdict = 0;
    CUresult result = cuMemsetD8Async(meter->filler, 0, meter->filler_bytes, stream);
    return result
               ? result
               : cuLaunchKernel(meter->hold->handle, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

static enum status queue_phases(struct backend *backend, const struct job *job,
                                struct failure *failure)
{
    const struct executable *executable = job->executable;
    enum status status = STATUS_OK;

    for (uint32_t phase = 0; phase < executable->plan->phase_count; phase++) {
        uint64_t count = tiling_count(&executable->tilings[phase]);
        for (struct part part = {job, phase, 0, 0}; !status && part.first_tile < count;
             part.first_tile += part.tile_count) {
            part.tile_count = MIN(count - part.first_tile, INT32_MAX - 1);
            status = launcher_queue(backend, &part, &backend->meter->signals->verdict, failure);
        }
    }
    return status;
}

enum status meter_measure(struct backend *backend, const struct job *job, uint64_t copy_bytes,
                          uint64_t *ns, struct failure *failure)
{
    if (copy_bytes && job->touches_host)
        return fail(failure, STATUS_INVALID,
                    "the device's own copy is timed on device buffers only");
    struct meter *meter = prepare(backend, failure);
    if (!meter)
        return failure->status;

    CUstream stream = backend->lanes[0];
    float ms = 0;
    pthread_mutex_lock(&backend->measuring);
    teams_send_away(backend);
    CUresult result = workspace_await(backend, job->workspace, stream);
    if (!result)
        result = cool_and_hold(meter, stream);
    /* For `ncu --profile-from-start off`. */
    cuProfilerStart();
    if (!result)
        result = cuEventRecord(meter->start, stream);
    if (!result && copy_bytes)
        result = cuMemcpyDtoDAsync(job->addresses[1], job->addresses[0], copy_bytes, stream);
    enum status queued = result || copy_bytes ? STATUS_OK : queue_phases(backend, job, failure);
    if (!result)
        result = cuEventRecord(meter->end, stream);
    meter->signals->released = 1;

    /* Also after a failure, since part of the job may be running. */
    CUresult waited;
    do
        waited = cuStreamQuery(stream);
    while (waited == CUDA_ERROR_NOT_READY);
    /* Only after the wait, or the driver's work for this would be timed with the kernels. */
    cuProfilerStop();
    pthread_mutex_unlock(&backend->measuring);
    if (!result)
        result = waited ? waited : cuEventElapsedTime(&ms, meter->start, meter->end);
    *ns = (uint64_t)(ms * 1e6);
    if (result)
        return driver_status(result, "measure a call", failure);
    uint8_t verdict = meter->signals->verdict;
    return verdict && !queued ? job_fail_by_verdict(job, verdict, failure) : queued;
}
