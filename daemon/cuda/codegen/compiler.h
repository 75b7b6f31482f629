/* From source to a cubin, through a cache on disk. Needs no driver. Thread-safe. */
#ifndef KILN_CUDA_CODEGEN_COMPILER_H
#define KILN_CUDA_CODEGEN_COMPILER_H

#include "daemon/cuda/codegen/cubin_store.h"
#include "proto/failure.h"

struct compiler {
    uint32_t architecture;
    const char *cache_dir; /* NULL for none; the caller's */
    struct digest context; /* of all that a cubin depends on, but for its source */
};

void compiler_init(struct compiler *compiler, uint32_t architecture, const char *cache_dir);
/* Equal keys mean equal cubins. */
struct digest compiler_key(const struct compiler *compiler, const char *source);
/* The caller frees cubin->bytes. A cache that is damaged or cannot be written is no failure. */
enum status compiler_build(const struct compiler *compiler, const char *source, struct cubin *cubin,
                           struct failure *failure);

#endif
