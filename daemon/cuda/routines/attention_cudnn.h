/* Dense attention of 16-bit floats through cuDNN's fused kernels. */
#ifndef KILN_CUDA_ROUTINES_ATTENTION_CUDNN_H
#define KILN_CUDA_ROUTINES_ATTENTION_CUDNN_H

#include "daemon/cuda/routine.h"

#include <float.h>

struct fused_attention;

/* Its kernels mask before they scale, so any other scale gives NaN. */
static inline bool fused_attention_takes(double scale)
{
    return scale >= FLT_MIN;
}

/* For prepare(). On success it fills in the build, all but its state, and the caller owns `*fused`.
   On failure the build is as it was. */
enum status fused_attention_prepare(struct routine_build *build, struct fused_attention **fused,
                                    struct failure *failure);
enum status fused_attention_queue(const struct fused_attention *fused,
                                  const struct routine_run *run, struct failure *failure);
void fused_attention_free(struct fused_attention *fused);

#endif
