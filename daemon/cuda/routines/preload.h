/*
 * A library loads a kernel at its first launch, which would stop the loop for milliseconds. So
 * prepare() launches it first, into a graph that never runs. If that fails, only time is lost.
 */
#ifndef KILN_CUDA_ROUTINES_PRELOAD_H
#define KILN_CUDA_ROUTINES_PRELOAD_H

#include <cuda.h>
#include <stdbool.h>

/* The calling thread's, which is kept for as long as the worker lives; or NULL. */
CUstream preload_stream(void);
/* If true, nothing that is put in the stream before preload_end() will run. */
bool preload_begin(CUstream stream);
void preload_end(CUstream stream);

#endif
