/* Loaded kernels, shared by every plan with the same source. Thread-safe. */
#ifndef KILN_CUDA_MODULES_H
#define KILN_CUDA_MODULES_H

#include "daemon/cuda/codegen/cubin_store.h"
#include "daemon/cuda/codegen/geometry.h"
#include "daemon/cuda/graphs.h"

struct module;

/* One of a module's kernels. It is the module's, and lasts as long. */
struct module_kernel {
    CUfunction handle;
    struct graphs graphs; /* for the loop's thread alone */
    struct module_kernel *next;
    _Atomic uint32_t shared_bytes; /* of dynamic shared memory that it is known to be allowed */
    char name[];
};

/* Where the code of a module that is not loaded comes from, if the cache lacks it. */
enum module_origin {
    ORIGIN_CACHE,         /* nowhere: STATUS_NOT_FOUND */
    ORIGIN_AWAITED_CHILD, /* see aside.h */
    ORIGIN_HUMBLE_CHILD,  /* the same at a low priority */
};

enum status modules_open(struct backend *backend, uint64_t cache_bytes, struct failure *failure);
void modules_free(struct modules *modules);

/* Compiles and loads if need be, and adds the time that took to `*compile_ns`. */
enum status module_acquire(struct backend *backend, const char *source, struct module **module,
                           uint64_t *compile_ns, struct failure *failure);
/* The same with no compiler on this thread. Others who want it meanwhile do not wait for this. */
enum status module_acquire_from(struct backend *backend, const char *source,
                                enum module_origin origin, struct module **module,
                                struct failure *failure);
/* Never waits for the driver or a compiler. */
void module_release(struct backend *backend, struct module *module);

/* These two may block, and need the context to be current. */
enum status module_find(struct module *module, const char *name, struct module_kernel **function,
                        struct failure *failure);
/* Raises the kernel's limit of dynamic shared memory to `bytes`, if it is lower. */
CUresult module_allow_shared(struct module *module, struct module_kernel *function, uint32_t bytes);

/* The rest never wait for the driver or a compiler. */

/* As module_acquire(), for a compiler_key() that has been asked for before; otherwise NULL. */
struct module *module_recall(struct backend *backend, const struct digest *key);
/* The same for any key, whether or not its module is loaded. NULL when out of memory. */
struct module *module_expect(struct backend *backend, const struct digest *key);
/* Of a module that the caller holds: holds it once more. */
struct module *module_share(struct backend *backend, struct module *module);
struct pending_kernel *module_pending(struct module *module);
/* A kernel that module_find() has given, or NULL. */
struct module_kernel *module_recall_kernel(struct module *module, const char *name);
/* The compiler_key() of a phase's source, which it prints only if the phase's outline is new to it.
   False when out of memory. */
bool modules_key_of(struct backend *backend, const struct phase *phase,
                    const struct geometry *geometry, struct digest *key);

#endif
