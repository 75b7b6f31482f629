/* Loaded kernels, shared by every plan with the same source. Thread-safe. */
#ifndef KILN_CUDA_MODULES_H
#define KILN_CUDA_MODULES_H

#include "daemon/cuda/graphs.h"

struct module;

enum status modules_open(struct backend *backend, uint64_t cache_bytes, struct failure *failure);
void modules_free(struct modules *modules);

/* Compiles and loads if need be, and adds the time that took to `*compile_ns`. */
enum status module_acquire(struct backend *backend, const char *source, struct module **module,
                           uint64_t *compile_ns, struct failure *failure);
/* Never waits for the driver or a compiler. */
void module_release(struct backend *backend, struct module *module);

/* These two may block, and need the context to be current. */
CUresult module_find(const struct module *module, const char *name, CUfunction *function);
/* Raises the kernel's limit of dynamic shared memory to `bytes`, if it is lower. */
CUresult module_allow_shared(struct module *module, CUfunction function, uint32_t bytes);
/* For the loop's thread alone. */
struct graphs *module_graphs(struct module *module);

#endif
