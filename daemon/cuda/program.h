/* A plan with a kernel or a script for each phase: this backend's executable. See backend.h. */
#ifndef KILN_CUDA_PROGRAM_H
#define KILN_CUDA_PROGRAM_H

#include "daemon/cuda/interpreter.h"
#include "daemon/cuda/routine_phase.h"

struct kernel {
    struct geometry geometry;
    struct script *script;          /* NULL, or its own */
    struct module *module;          /* perhaps not loaded; NULL where an interpreter is forced */
    struct module_kernel *function; /* NULL: it is interpreted, and has the script's tiling */
    struct module_kernel *aligned;  /* the module's kiln_aligned, if it has one */
    struct module_kernel *lone;     /* likewise its kiln_lone */
    struct routine_build *routine;  /* for a routine, in place of the fields above */
};

struct cuda_executable {
    struct executable executable;
    enum tier forced_tier; /* or 0 */
    /* The phases run one at a time and share this memory, so each size is the largest of theirs. */
    uint64_t scratch_bytes; /* zeroed */
    uint64_t work_bytes;    /* after the temporaries */
    struct kernel kernels[];
};

static inline const struct cuda_executable *program_of(const struct executable *executable)
{
    return (const struct cuda_executable *)executable;
}

static inline const struct kernel *kernel_of_part(const struct part *part)
{
    return &program_of(part->job->executable)->kernels[part->phase];
}

enum status program_compile(struct backend *backend, const struct plan *plan, const char *variant,
                            struct executable **executable, struct failure *failure);
struct executable *program_recall(struct backend *backend, const struct plan *plan,
                                  const char *variant);
struct executable *program_renew(struct backend *backend, const struct executable *executable);
enum status program_load(struct backend *backend, const struct executable *executable,
                         uint32_t phase, bool may_compile, struct failure *failure);
enum status program_compile_ahead(struct backend *backend, const struct plan *plan,
                                  struct failure *failure);
char *program_source(struct backend *backend, const struct executable *executable);
void program_discard(struct backend *backend, struct executable *executable);

#endif
