/*
 * Carries chunks of host arrays through a few bounce buffers in device memory. Uploads and
 * downloads have a stream each, so they overlap each other and the lane's kernels. On the loop's
 * thread.
 */
#ifndef KILN_CUDA_BOUNCE_H
#define KILN_CUDA_BOUNCE_H

#include "daemon/cuda/device.h"

struct bounce;

/* Makes backend->bounces, which the caller frees with free(). A buffer's device memory is allocated
   when it is first needed. */
enum status bounces_open(struct backend *backend, struct failure *failure);

/* NULL where the launch is better run in place, or no bounce buffer is to be had. */
struct bounce *bounce_take(struct backend *backend, const struct launch *launch);
/* The launch's part, with its copied arrays in the bounce buffer. */
const struct part *bounce_part(const struct bounce *bounce);
/* The launch's kernel is queued between these two. */
CUresult bounce_upload(struct backend *backend, struct bounce *bounce);
CUresult bounce_download(struct backend *backend, struct bounce *bounce);
/* After the kernel's end. Gives CUDA_ERROR_NOT_READY, or sets transfer_ns and frees the bounce
 * buffer. */
CUresult bounce_poll(struct backend *backend, struct bounce *bounce, struct launch *launch);
/* After a failure to queue something: waits for what was queued, and frees the bounce buffer. */
void bounce_abandon(struct backend *backend, struct bounce *bounce);

/* Makes what is queued next in the lane wait for the downloads of its earlier launches. */
CUresult bounces_fence(struct backend *backend, uint32_t lane);

#endif
