#include "daemon/cuda/bounce.h"

#include "daemon/cuda/chunk.h"
#include "daemon/cuda/memory.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    STAGES = 3,             /* one uploads, one computes and one downloads */
    STAGE_BYTES = 12 << 20, /* a slice, and the tile by which it may run over */
    /* Measured: with fewer bytes in a whole phase, the kernel is quicker in place. */
    LEAST_COPIED_BYTES = 16 << 20,
};

/* A chunk's copies in one direction. Events that kept time would cost 7% of their rate. */
struct passage {
    CUstream stream;
    CUevent end;
    bool used;
};

struct stage {
    CUdeviceptr memory;
    const struct launch *launch; /* NULL while it is free */
    struct passage upload, download;
    CUevent turn; /* marks a point of the lane for a copy to wait for */
    uint64_t taken_ns;
    struct chunk chunk;
    struct job job;
    struct part part;
};

struct stages {
    struct stage all[STAGES];
    uint64_t ended_ns; /* of the latest chunk */
};

static CUresult open_passage(struct passage *passage, CUstream stream)
{
    passage->stream = stream;
    return cuEventCreate(&passage->end, CU_EVENT_DISABLE_TIMING);
}

enum status stages_open(struct backend *backend, struct failure *failure)
{
    struct stages *stages = backend->stages = calloc(1, sizeof *stages);
    if (!stages)
        return fail_no_memory(failure);

    CUstream uploads, downloads;
    CUresult result = cuStreamCreate(&uploads, CU_STREAM_NON_BLOCKING);
    if (!result)
        result = cuStreamCreate(&downloads, CU_STREAM_NON_BLOCKING);
    for (struct stage *stage = stages->all; !result && stage < stages->all + STAGES; stage++) {
        result = open_passage(&stage->upload, uploads);
        if (!result)
            result = open_passage(&stage->download, downloads);
        if (!result)
            result = cuEventCreate(&stage->turn, CU_EVENT_DISABLE_TIMING);
    }
    return driver_status(result, "prepare for copies", failure);
}

static bool is_worth_copying(const struct part *part)
{
    const struct job *job = part->job;
    const struct phase *phase = &job->executable->plan->phases[part->phase];
    uint64_t position_bytes = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home == HOME_ARGUMENT && job->whole_on_host >> operand->argument & 1 &&
            operand_varies(phase, operand))
            position_bytes += dtype_size(operand->dtype);
    }
    return phase->width * position_bytes >= LEAST_COPIED_BYTES;
}

struct stage *stage_take(struct backend *backend, const struct launch *launch)
{
    const struct part *part = launch->parts;
    if (launch->part_count > 1 || !part->job->whole_on_host || !is_worth_copying(part))
        return NULL;
    struct stage *stage = backend->stages->all;
    while (stage->launch) {
        if (++stage == backend->stages->all + STAGES)
            return NULL;
    }

    chunk_plan(&stage->chunk, part, STAGE_BYTES);
    if (!stage->chunk.count || (!stage->memory && cuMemAlloc(&stage->memory, STAGE_BYTES)))
        return NULL;
    stage->launch = launch;
    stage->taken_ns = clock_ns();
    stage->job = *part->job;
    stage->part = *part;
    stage->part.job = &stage->job;
    chunk_relocate(&stage->chunk, stage->memory, &stage->job);

    stage->upload.used = stage->download.used = false;
    for (uint32_t i = 0; i < stage->chunk.count; i++)
        (stage->chunk.transfers[i].download ? &stage->download : &stage->upload)->used = true;
    return stage;
}

const struct part *stage_part(const struct stage *stage)
{
    return &stage->part;
}

/* No copy may span two pinned pieces. */
static CUresult queue_transfer(const struct transfer *transfer, CUdeviceptr stage, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    for (uint64_t done = 0, bytes; !result && done < transfer->bytes; done += bytes) {
        uint64_t host = transfer->host + done, device = stage + transfer->offset + done;
        bytes = MIN(transfer->bytes - done, pinned_piece_left(host));
        result = transfer->download ? cuMemcpyAsync(host, device, bytes, stream)
                                    : cuMemcpyAsync(device, host, bytes, stream);
    }
    return result;
}

static CUresult queue_passage(const struct stage *stage, const struct passage *passage)
{
    CUresult result = CUDA_SUCCESS;
    for (uint32_t i = 0; !result && i < stage->chunk.count; i++) {
        const struct transfer *transfer = &stage->chunk.transfers[i];
        if (transfer->download == (passage == &stage->download))
            result = queue_transfer(transfer, stage->memory, passage->stream);
    }
    return result ? result : cuEventRecord(passage->end, passage->stream);
}

static CUresult follow_lane(const struct stage *stage, CUstream lane, CUstream follower)
{
    CUresult result = cuEventRecord(stage->turn, lane);
    return result ? result : cuStreamWaitEvent(follower, stage->turn, 0);
}

CUresult stage_upload(struct backend *backend, struct stage *stage)
{
    CUstream lane = backend->lanes[stage->launch->lane];
    CUresult result = CUDA_SUCCESS;
    if (!stage->upload.used)
        return result;
    if (!stage->launch->may_overtake)
        result = follow_lane(stage, lane, stage->upload.stream);
    if (!result)
        result = queue_passage(stage, &stage->upload);
    return result ? result : cuStreamWaitEvent(lane, stage->upload.end, 0);
}

CUresult stage_download(struct backend *backend, struct stage *stage)
{
    if (!stage->download.used)
        return CUDA_SUCCESS;
    CUresult result =
        follow_lane(stage, backend->lanes[stage->launch->lane], stage->download.stream);
    return result ? result : queue_passage(stage, &stage->download);
}

CUresult stage_poll(struct backend *backend, struct stage *stage, struct launch *launch)
{
    CUresult result = stage->download.used ? cuEventQuery(stage->download.end) : CUDA_SUCCESS;
    if (result)
        return result;

    /* Chunks overlap, so each counts only the time since the one before it ended. */
    uint64_t began_ns = MAX(stage->taken_ns, backend->stages->ended_ns);
    backend->stages->ended_ns = clock_ns();
    uint64_t own_ns = backend->stages->ended_ns - began_ns;
    launch->transfer_ns = own_ns - MIN(own_ns, launch->kernel_ns);
    stage->launch = NULL;
    return CUDA_SUCCESS;
}

void stage_abandon(struct backend *backend, struct stage *stage)
{
    cuStreamSynchronize(stage->upload.stream);
    cuStreamSynchronize(backend->lanes[stage->launch->lane]);
    cuStreamSynchronize(stage->download.stream);
    stage->launch = NULL;
}

CUresult stages_fence(struct backend *backend, uint32_t lane)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < STAGES; i++) {
        const struct stage *stage = &backend->stages->all[i];
        if (stage->launch && stage->launch->lane == lane && stage->download.used)
            result = cuStreamWaitEvent(backend->lanes[lane], stage->download.end, 0);
    }
    return result;
}
