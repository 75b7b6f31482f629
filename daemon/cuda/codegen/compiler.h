/* From source to a cubin, through a cache on disk. Needs no driver. Thread-safe. */
#ifndef KILN_CUDA_CODEGEN_COMPILER_H
#define KILN_CUDA_CODEGEN_COMPILER_H

#include "daemon/cuda/codegen/cubin_store.h"
#include "proto/failure.h"

struct compiler {
    const char *library;   /* the path of NVRTC, which is never freed */
    int release;           /* NVRTC's, as in nvidia.h */
    uint32_t architecture; /* that kernels are to be written for */
    bool gives_ptx;        /* in place of a cubin, since the card is of a later architecture */
    const char *cache_dir; /* NULL for none; the caller's */
    struct digest context; /* of all that a cubin depends on, but for its source */
};

/*
 * Loads NVRTC, for a card whose architecture is `card`: 90 for sm_90. The card is treated as an
 * older one if NVRTC does not know it, or if KILN_CUDA_ARCHITECTURE names one.
 */
enum status compiler_init(struct compiler *compiler, uint32_t card, const char *cache_dir,
                          struct failure *failure);
/* Equal keys mean equal cubins. */
struct digest compiler_key(const struct compiler *compiler, const char *source);
/* The caller frees cubin->bytes. A cache that is damaged or cannot be written is no failure. */
enum status compiler_build(const struct compiler *compiler, const char *source, struct cubin *cubin,
                           struct failure *failure);

#endif
