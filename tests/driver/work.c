/* Modules, launches and a graph's capture. */
#include "tests/driver/machine.h"

/* After the integer types, which it takes for granted. */
#include "kernels/common/abi.h"
#include "kernels/interpreter/resident_abi.h"

#include <string.h>

/* A kernel's handle is the address of one of these. */
static char trial_kernel, fused_kernel, other_kernel;

static CUstreamCaptureStatus capture; /* of the one stream that may be capturing */

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    record("load %s\n", strncmp(image, "\177ELF", 4) == 0 ? "cubin" : "PTX");
    *module = (CUmodule)&other_kernel;
    return (CUresult)card_setting("load_error");
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    bool is_fused = strcmp(name, "kiln_kernel") == 0 || strcmp(name, "kiln_aligned") == 0 ||
                    strcmp(name, "kiln_lone") == 0 || strcmp(name, "kiln_interpreter") == 0;
    *function = (CUfunction)(strcmp(name, "kiln_trial") == 0 ? &trial_kernel
                             : is_fused                      ? &fused_kernel
                                                             : &other_kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    *value = 0;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int *blocks, CUfunction function,
                                            const CUlaunchConfig *launch)
{
    *blocks = (int)card_setting("cluster");
    return CUDA_SUCCESS;
}

/* Gives the number of its cells; 0 if there is none for this generation, or it is not whole. */
static uint32_t fetch_message(char *message, const struct team_start *team, uint32_t position)
{
    const struct mailbox *mailbox = host_pointer(team->mailbox);
    struct mail_label label = {.cell_count = 1};
    for (size_t i = 0; i < label.cell_count; i++, position++) {
        const struct mail_cell *cell = &mailbox->cells[position % MAIL_RING_CELLS];
        if (cell->position != position)
            return 0;
        memcpy(message + i * MAIL_CELL_BYTES, cell->words, MAIL_CELL_BYTES);
        if (i == 0)
            memcpy(&label, message, MAIL_CELL_BYTES);
    }
    return label.generation > team->generation ? 0 : label.cell_count;
}

/* A team answers the messages that it finds, and leaves at once. With "shirks", every other one
   leaves without looking, as if each message came just too late for it. */
static CUresult reside(const struct team_start *team, uint32_t blocks)
{
    struct mailbox *mailbox = host_pointer(team->mailbox);
    struct mail_relay *relay = host_pointer(team->relay);
    char message[MAIL_MAX_BYTES];
    uint32_t position = team->position;
    bool shirks = card_setting("shirks") && team->generation % 2;
    for (uint32_t cells; !shirks && (cells = fetch_message(message, team, position));
         position += cells) {
        struct mail_label label = {0};
        uint32_t tasks = 0;
        for (size_t at = 0; label.ending != ENDING_RECEIPT; at += sizeof label + label.task_bytes) {
            memcpy(&label, message + at, sizeof label);
            relay->arrivals += label.ending == ENDING_BLOCK ? 0 : blocks;
            if (label.arrivals != relay->arrivals)
                return CUDA_ERROR_LAUNCH_FAILED;
            tasks++;
        }
        record("message %u %s\n", tasks, mailbox->bars ? "barred" : "welcome");
        mailbox->receipts[label.receipt].stamp = MAIL_PAIR(label.arrivals, 1);
    }
    mailbox->departure = MAIL_PAIR(team->generation, position);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    record("launch\n");
    if (function == (CUfunction)&trial_kernel) {
        CUdeviceptr address = *(CUdeviceptr *)parameters[0], expected;
        cuMemHostGetDevicePointer(&expected, host_pointer(address), 0);
        if (address != expected)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        *(unsigned *)host_pointer(address) *= card_setting("miscomputes") ? 1 : 7;
    } else if (function == (CUfunction)&fused_kernel && !card_setting("hangs")) {
        const struct launch_header *header = parameters[0];
        if (block_x == RESIDENT_THREADS)
            return reside((const struct team_start *)(header + 1), grid_x);
        if (header->report)
            *(struct launch_report *)host_pointer(header->report) =
                (struct launch_report){.started = 1, .ended = 2};
    }
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *launch, CUfunction function, void **parameters,
                          void **extra)
{
    return cuLaunchKernel(function, launch->gridDimX, launch->gridDimY, launch->gridDimZ,
                          launch->blockDimX, launch->blockDimY, launch->blockDimZ,
                          launch->sharedMemBytes, launch->hStream, parameters, extra);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags)
{
    if (!card_setting("hangs"))
        *(cuuint32_t *)host_pointer(address) = value;
    return CUDA_SUCCESS;
}

/* The one without _v2, which is all that drivers before CUDA 12.8 have. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = 1;
    return CUDA_SUCCESS;
}

/* The worker does without graphs where they do not fit. */
CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    bool is_whole = capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    capture = CU_STREAM_CAPTURE_STATUS_NONE;
    return is_whole ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

/* That stream does not block, so the default one knows nothing of it. */
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = stream ? capture : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    record("synchronize\n");
    if (capture == CU_STREAM_CAPTURE_STATUS_NONE)
        return (CUresult)card_setting("wait_error");
    capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/* The rest have nothing to do. These are their symbols, whatever their parameters. */
#define SUCCEEDS(symbol)                               \
    CUresult stand_in_##symbol(void) __asm__(#symbol); \
    CUresult stand_in_##symbol(void)                   \
    {                                                  \
        return CUDA_SUCCESS;                           \
    }

SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuGraphAddKernelNode_v2)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy)
SUCCEEDS(cuGraphExecKernelNodeSetParams_v2)
SUCCEEDS(cuGraphInstantiateWithFlags)
SUCCEEDS(cuGraphLaunch)
SUCCEEDS(cuMemFreeAsync)
SUCCEEDS(cuMemGetAllocationPropertiesFromHandle)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuProfilerStart)
SUCCEEDS(cuProfilerStop)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuStreamCreateWithPriority)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
