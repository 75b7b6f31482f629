#include "daemon/cuda/bounce.h"

#include "daemon/cuda/chunk.h"
#include "daemon/cuda/memory.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BOUNCE_COUNT = 3,        /* one uploads, one computes and one downloads */
    BOUNCE_BYTES = 12 << 20, /* a slice, and the one tile by which a launch may exceed it */
    /* Measured: with fewer bytes in a whole phase, the kernel is quicker in place. */
    LEAST_COPIED_BYTES = 16 << 20,
};

/* A chunk's copies in one direction. Their events have timing disabled, as it would slow the copies
   by 7%. */
struct bounce_direction {
    CUstream stream;
    CUevent end;
    bool used;
};

struct bounce {
    CUdeviceptr memory;
    const struct launch *launch; /* NULL while it is free */
    struct bounce_direction upload, download;
    CUevent turn; /* recorded in the lane, for a copy to wait on */
    uint64_t taken_ns;
    struct chunk chunk;
    struct job job;
    struct part part;
};

struct bounces {
    struct bounce all[BOUNCE_COUNT];
    uint64_t ended_ns; /* of the latest chunk */
};

static CUresult open_passage(struct bounce_direction *passage, CUstream stream)
{
    passage->stream = stream;
    return cuEventCreate(&passage->end, CU_EVENT_DISABLE_TIMING);
}

enum status bounces_open(struct backend *backend, struct failure *failure)
{
    struct bounces *bounces = backend->bounces = calloc(1, sizeof *bounces);
    if (!bounces)
        return fail_no_memory(failure);

    CUstream uploads, downloads;
    CUresult result = cuStreamCreate(&uploads, CU_STREAM_NON_BLOCKING);
    if (!result)
        result = cuStreamCreate(&downloads, CU_STREAM_NON_BLOCKING);
    for (struct bounce *bounce = bounces->all; !result && bounce < bounces->all + BOUNCE_COUNT;
         bounce++) {
        result = open_passage(&bounce->upload, uploads);
        if (!result)
            result = open_passage(&bounce->download, downloads);
        if (!result)
            result = cuEventCreate(&bounce->turn, CU_EVENT_DISABLE_TIMING);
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

struct bounce *bounce_take(struct backend *backend, const struct launch *launch)
{
    const struct part *part = launch->parts;
    if (launch->part_count > 1 || !part->job->whole_on_host || !is_worth_copying(part))
        return NULL;
    struct bounce *bounce = backend->bounces->all;
    while (bounce->launch) {
        if (++bounce == backend->bounces->all + BOUNCE_COUNT)
            return NULL;
    }

    chunk_plan(&bounce->chunk, part, BOUNCE_BYTES);
    if (!bounce->chunk.count || (!bounce->memory && cuMemAlloc(&bounce->memory, BOUNCE_BYTES)))
        return NULL;
    bounce->launch = launch;
    bounce->taken_ns = clock_ns();
    bounce->job = *part->job;
    bounce->part = *part;
    bounce->part.job = &bounce->job;
    chunk_relocate(&bounce->chunk, bounce->memory, &bounce->job);

    bounce->upload.used = bounce->download.used = false;
    for (uint32_t i = 0; i < bounce->chunk.count; i++)
        (bounce->chunk.transfers[i].download ? &bounce->download : &bounce->upload)->used = true;
    return bounce;
}

const struct part *bounce_part(const struct bounce *bounce)
{
    return &bounce->part;
}

/* A host buffer is pinned in pieces (see memory.h), and one copy may not span two of them. */
static CUresult queue_transfer(const struct transfer *transfer, CUdeviceptr bounce, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    for (uint64_t done = 0, bytes; !result && done < transfer->bytes; done += bytes) {
        uint64_t host = transfer->host + done, device = bounce + transfer->offset + done;
        bytes = MIN(transfer->bytes - done, pinned_piece_left(host));
        result = transfer->download ? cuMemcpyAsync(host, device, bytes, stream)
                                    : cuMemcpyAsync(device, host, bytes, stream);
    }
    return result;
}

static CUresult queue_passage(const struct bounce *bounce, const struct bounce_direction *passage)
{
    CUresult result = CUDA_SUCCESS;
    for (uint32_t i = 0; !result && i < bounce->chunk.count; i++) {
        const struct transfer *transfer = &bounce->chunk.transfers[i];
        if (transfer->download == (passage == &bounce->download))
            result = queue_transfer(transfer, bounce->memory, passage->stream);
    }
    return result ? result : cuEventRecord(passage->end, passage->stream);
}

static CUresult follow_lane(const struct bounce *bounce, CUstream lane, CUstream follower)
{
    CUresult result = cuEventRecord(bounce->turn, lane);
    return result ? result : cuStreamWaitEvent(follower, bounce->turn, 0);
}

CUresult bounce_upload(struct backend *backend, struct bounce *bounce)
{
    CUstream lane = backend->lanes[bounce->launch->lane];
    CUresult result = CUDA_SUCCESS;
    if (!bounce->upload.used)
        return result;
    if (!bounce->launch->may_overtake)
        result = follow_lane(bounce, lane, bounce->upload.stream);
    if (!result)
        result = queue_passage(bounce, &bounce->upload);
    return result ? result : cuStreamWaitEvent(lane, bounce->upload.end, 0);
}

CUresult bounce_download(struct backend *backend, struct bounce *bounce)
{
    if (!bounce->download.used)
        return CUDA_SUCCESS;
    CUresult result =
        follow_lane(bounce, backend->lanes[bounce->launch->lane], bounce->download.stream);
    return result ? result : queue_passage(bounce, &bounce->download);
}

CUresult bounce_poll(struct backend *backend, struct bounce *bounce, struct launch *launch)
{
    CUresult result = bounce->download.used ? cuEventQuery(bounce->download.end) : CUDA_SUCCESS;
    if (result)
        return result;

    /* Chunks overlap, so each counts only the time since the one before it ended. */
    uint64_t began_ns = MAX(bounce->taken_ns, backend->bounces->ended_ns);
    backend->bounces->ended_ns = clock_ns();
    uint64_t own_ns = backend->bounces->ended_ns - began_ns;
    launch->transfer_ns = own_ns - MIN(own_ns, launch->kernel_ns);
    bounce->launch = NULL;
    return CUDA_SUCCESS;
}

void bounce_abandon(struct backend *backend, struct bounce *bounce)
{
    cuStreamSynchronize(bounce->upload.stream);
    cuStreamSynchronize(backend->lanes[bounce->launch->lane]);
    cuStreamSynchronize(bounce->download.stream);
    bounce->launch = NULL;
}

CUresult bounces_fence(struct backend *backend, uint32_t lane)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < BOUNCE_COUNT; i++) {
        const struct bounce *bounce = &backend->bounces->all[i];
        if (bounce->launch && bounce->launch->lane == lane && bounce->download.used)
            result = cuStreamWaitEvent(backend->lanes[lane], bounce->download.end, 0);
    }
    return result;
}
