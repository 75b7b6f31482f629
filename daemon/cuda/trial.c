#include "daemon/cuda/trial.h"

#include "daemon/common/threads.h"
#include "daemon/cuda/cards.h"
#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    QUESTION = 6,
    ANSWER = 42,
    MOST_THREADS = 1024,
    PORTABLE_CLUSTER = 8,
};

static const char SOURCE[] =
    "extern \"C\" __global__ void kiln_trial(unsigned *word) { *word *= 7; }\n";

static enum status compile(struct trial *trial, struct failure *failure)
{
    struct compiler *compiler = &trial->backend->compiler;
    if (compiler_init(compiler, trial->architecture, trial->cache_dir, failure))
        return failure->status;

    struct compiler uncached = *compiler; /* a cached kernel would prove nothing */
    struct failure cause;
    uncached.cache_dir = NULL;
    if (compiler_build(&uncached, SOURCE, &trial->cubin, &cause) == STATUS_OK)
        return STATUS_OK;
    if (cause.status == STATUS_NO_MEMORY)
        return fail_no_memory(failure);
    return fail(failure, STATUS_NOT_FOUND, "%.200s; reinstall %s, with its libnvrtc-builtins",
                cause.message, compiler->library);
}

static void *run_compile(void *argument)
{
    struct trial *trial = argument;
    trial->failure.status = compile(trial, &trial->failure);
    return NULL;
}

enum status trial_start(struct trial *trial, struct backend *backend, const char *cache_dir,
                        struct failure *failure)
{
    *trial = (struct trial){.backend = backend,
                            .architecture = card_architecture(backend->device),
                            .cache_dir = cache_dir};
    nvidia_set_driver(driver_version());
    return thread_start(&trial->thread, "kiln-trial", run_compile, trial, failure);
}

void trial_cancel(struct trial *trial)
{
    pthread_join(trial->thread, NULL);
    if (!trial->failure.status)
        free(trial->cubin.bytes);
}

static enum status load(const struct trial *trial, CUmodule *module, struct failure *failure)
{
    const char *name = "";
    CUresult result = cuModuleLoadData(module, trial->cubin.bytes);
    if (result != CUDA_ERROR_INVALID_IMAGE && result != CUDA_ERROR_NO_BINARY_FOR_GPU &&
        result != CUDA_ERROR_INVALID_PTX && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return driver_status(result, "load a kernel", failure);
    cuGetErrorName(result, &name);
    return fail(
        failure, STATUS_NOT_FOUND,
        "the NVIDIA driver, for CUDA %d.%d, cannot load what NVRTC %d.%d compiles (%s); install "
        "the NVRTC of that version, or update the driver",
        CUDA_VERSION_ARGS(driver_version()), CUDA_VERSION_ARGS(trial->backend->compiler.release),
        name);
}

/* The kernel works on a memfd, as it would on a client's. */
static enum status check_answer(struct backend *backend, CUfunction kernel, int fd,
                                struct failure *failure)
{
    uint32_t word = QUESTION;
    struct memory *memory;
    if (write(fd, &word, sizeof word) != sizeof word)
        return fail(failure, STATUS_SYSTEM, "cannot fill shared memory: %m");
    if (memory_attach(backend, fd, sizeof word, true, false, &memory, failure))
        return failure->status;

    CUresult result = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, backend->service,
                                     (void *[]){&memory->address}, NULL);
    if (!result)
        result = cuStreamSynchronize(backend->service);
    memory_detach(backend, memory);
    if (!result && (pread(fd, &word, sizeof word, 0) != sizeof word || word != ANSWER))
        return fail(failure, STATUS_DEVICE,
                    "a trial kernel gave %u in place of %d; check the card with nvidia-smi -q",
                    word, ANSWER);
    return driver_status(result, "run a trial kernel", failure);
}

/* For blocks that each fill a multiprocessor, as a row program's may. A MIG instance, or a share
   under MPS, can have too few of those side by side for the usual size. */
static uint32_t largest_cluster(CUdevice card, CUfunction kernel)
{
    uint32_t shared = card_attribute(card, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    CUlaunchConfig launch = {PORTABLE_CLUSTER, 1, 1, MOST_THREADS, 1, 1, .sharedMemBytes = shared};
    int blocks = 0;
    if (!card_attribute(card, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) ||
        cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shared) ||
        cuOccupancyMaxPotentialClusterSize(&blocks, kernel, &launch) || blocks < 1)
        return 1;
    return 1U << (31 - __builtin_clz((unsigned)blocks));
}

static enum status try_module(struct backend *backend, CUmodule module, struct failure *failure)
{
    CUfunction kernel;
    if (driver_status(cuModuleGetFunction(&kernel, module, "kiln_trial"), "load a kernel", failure))
        return failure->status;
    int fd = memfd_create("kiln-trial", MFD_CLOEXEC);
    if (fd < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make shared memory: %m");
    enum status status = check_answer(backend, kernel, fd, failure);
    close(fd);
    backend->limits.cluster_blocks = largest_cluster(backend->device, kernel);
    return status;
}

enum status trial_run(struct trial *trial, struct failure *failure)
{
    pthread_join(trial->thread, NULL);
    if (trial->failure.status) {
        *failure = trial->failure;
        return failure->status;
    }

    CUmodule module;
    enum status status = load(trial, &module, failure);
    free(trial->cubin.bytes);
    if (status)
        return status;
    status = try_module(trial->backend, module, failure);
    cuModuleUnload(module);
    return status;
}
