/* The open GPU, and what the files that call the driver share. */
#ifndef KILN_CUDA_DEVICE_H
#define KILN_CUDA_DEVICE_H

#include "daemon/cuda/codegen/compiler.h"
#include "daemon/cuda/codegen/geometry.h"
#include "daemon/worker/backend.h"

#include <cuda.h>
#include <pthread.h>

/* cuda.h may ask for a second version of this, which drivers before CUDA 12.8 lack. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

enum {
    LANES = 4,
    FIRST_SMALL_LANE = 2,
    TEAMS = 12, /* at most; their lanes follow the others */
    /* A kernel that faults writes no report, so the driver is asked this often. Asking would
       delay a sound launch's result, and few of those last as long. */
    FAULT_CHECK_NS = 2500000,
};

struct backend {
    CUdevice device;
    CUcontext context;
    struct gpu_limits limits;
    struct policy *policy;
    struct compiler compiler;
    CUstream lanes[LANES + TEAMS];
    CUstream service;          /* zeroes new buffers, off the loop */
    CUstream workspace_stream; /* top priority, as lanes wait for it */
    struct failure unguarded;  /* under MPS: why mps_guard() failed, if it did */

    struct aside *aside;
    struct modules *modules;
    struct interpreter *interpreter;
    struct workspaces *workspaces;
    struct launcher *launcher;
    struct teams *teams;
    struct bounces *bounces;
    struct meter *meter; /* made on first use */
    /* Held through a measurement. Loading a kernel or giving memory back meanwhile would disturb
       the timing, and take the memory from under a profiler that has saved it for a replay. */
    pthread_mutex_t measuring;
};

/* STATUS_OK, or a failure that begins "cannot `what`". Only a lost device gives STATUS_DEVICE. */
enum status driver_status(CUresult result, const char *what, struct failure *failure);

/* Every entry point that runs off the loop begins with this. */
static inline CUresult device_enter(const struct backend *backend)
{
    return cuCtxSetCurrent(backend->context);
}

enum status device_open(const struct backend_config *config, struct backend **backend,
                        struct backend_traits *traits, struct failure *failure);
enum status device_check(struct backend *backend, struct failure *failure);
void device_close(struct backend *backend);

#endif
