/*
 * Carries chunks of host arrays through a few stages in device memory. Uploads and downloads have a
 * stream each, so they overlap each other and the lane's kernels. On the loop's thread.
 */
#ifndef KILN_CUDA_BOUNCE_H
#define KILN_CUDA_BOUNCE_H

#include "daemon/cuda/device.h"

struct stage;

/* The stages are one allocation. Their device memory is taken when it is first needed. */
enum status stages_open(struct backend *backend, struct failure *failure);

/* NULL where the launch is better run in place, or no stage is to be had. */
struct stage *stage_take(struct backend *backend, const struct launch *launch);
/* The launch's part, with its copied arrays in the stage. */
const struct part *stage_part(const struct stage *stage);
/* The launch's kernel is queued between these two. */
CUresult stage_upload(struct backend *backend, struct stage *stage);
CUresult stage_download(struct backend *backend, struct stage *stage);
/* After the kernel's end. Gives CUDA_ERROR_NOT_READY, or sets transfer_ns and frees the stage. */
CUresult stage_poll(struct backend *backend, struct stage *stage, struct launch *launch);
/* After a failure to queue something: waits for what was queued, and frees the stage. */
void stage_abandon(struct backend *backend, struct stage *stage);

/* Makes what is queued next in the lane wait for the downloads of its earlier launches. */
CUresult stages_fence(struct backend *backend, uint32_t lane);

#endif
