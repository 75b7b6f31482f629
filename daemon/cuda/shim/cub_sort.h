/* CUB's radix sort, in a library of its own that nvcc builds. It works in the thread's current
   context. Each function gives NULL, or else CUDA's words for what went wrong. */
#ifndef KILN_CUDA_SHIM_CUB_SORT_H
#define KILN_CUDA_SHIM_CUB_SORT_H

#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

/* Of unsigned integers. */
struct cub_sort {
    uint32_t key_bytes; /* 1, 2, 4 or 8 */
    uint32_t count;
    uint64_t keys, spare; /* the sort swaps these if it leaves its result in the second */
    uint64_t work;        /* 0 to sort nothing, but set `work_bytes` */
    size_t work_bytes;
    CUstream stream;
};

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernels, and waits for the device, so that a sort need do neither. Thread-safe. */
__attribute__((visibility("default"))) const char *kiln_cub_load(void);
__attribute__((visibility("default"))) const char *kiln_cub_sort(struct cub_sort *sort);

#ifdef __cplusplus
}
#endif

#endif
