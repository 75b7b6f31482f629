/* Cubins on disk: a file for each key, which ends with a checksum. Workers may share a folder. */
#ifndef KILN_CUDA_CUBIN_STORE_H
#define KILN_CUDA_CUBIN_STORE_H

#include "daemon/cuda/compiler.h"

/* False where the entry is absent or damaged. Otherwise the caller frees cubin->bytes. */
bool cubin_store_read(const char *folder, const struct digest *key, struct cubin *cubin);
/* A failure is logged, and costs only a later compile. */
void cubin_store_write(const char *folder, const struct digest *key, const struct cubin *cubin);

#endif
