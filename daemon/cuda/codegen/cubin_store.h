/* Cubins on disk: a file for each key, which ends with a checksum. Workers may share a folder. */
#ifndef KILN_CUDA_CODEGEN_CUBIN_STORE_H
#define KILN_CUDA_CODEGEN_CUBIN_STORE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct digest {
    uint8_t bytes[32];
};

struct cubin {
    char *bytes;
    size_t size;
    bool cached;
};

struct cubin_budget {
    uint64_t limit;       /* of the entries' bytes */
    _Atomic int64_t room; /* that may be written before the folder is measured again; at first 0 */
};

/* False where the entry is absent or damaged. Otherwise the caller frees cubin->bytes. */
bool cubin_store_read(const char *folder, const struct digest *key, struct cubin *cubin);
/* A failure is logged, and costs only a later compile. */
void cubin_store_write(const char *folder, const struct digest *key, const struct cubin *cubin);
/* After writing a cubin of that size: keeps to the limit by removing the longest unused. */
void cubin_store_trim(const char *folder, struct cubin_budget *budget, size_t written);

#endif
