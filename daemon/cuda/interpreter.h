/* The interpreter's module: one for the device, loaded once. */
#ifndef KILN_CUDA_INTERPRETER_H
#define KILN_CUDA_INTERPRETER_H

#include "daemon/cuda/codegen/script.h"
#include "daemon/cuda/modules.h"

#include "kernels/interpreter/resident_abi.h"

enum {
    /* The cost of a phase that keeps its script when it is compiled, and so may be resident. */
    RESIDENT_MAX_COST = 4 << 20,
    TEAM_BLOCKS = 16, /* of a usual resident team, to which such a script is fitted */
    /* Of shared memory. Two blocks then fit the larger multiprocessors. */
    RESIDENT_MOST_BYTES = 112 << 10,
};

struct interpreter {
    enum tier forced_tier;       /* by the environment, or 0 */
    struct script_target target; /* of the scripts that it is launched with */
    atomic_bool is_ready;        /* from then on, the next two are set */
    struct module *module;
    struct module_kernel *kernel;

    pthread_mutex_t loading;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_starting; /* that thread is still at work */
};

/* Makes backend->interpreter, and loads nothing. */
enum status interpreter_open(struct backend *backend, struct failure *failure);
/* Takes NULL. It follows aside_stop(). */
void interpreter_free(struct interpreter *interpreter);

/* Loads it from the cache, or else has it compiled in the background. */
void interpreter_start(struct backend *backend);
bool interpreter_is_starting(struct backend *backend);
/* Off the loop: waits until it is ready, and adds the time that took to `*compile_ns`. */
enum status interpreter_await(struct backend *backend, uint64_t *compile_ns,
                              struct failure *failure);

#endif
