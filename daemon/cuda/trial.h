/*
 * Compiles and runs one kernel before a device counts as ready. The compile runs while the context
 * is being made, which takes longer, and it leaves the compiler warm for the first call.
 */
#ifndef KILN_CUDA_TRIAL_H
#define KILN_CUDA_TRIAL_H

#include "daemon/cuda/device.h"

struct trial {
    struct backend *backend;
    uint32_t architecture; /* the card's */
    const char *cache_dir;
    pthread_t thread;
    struct cubin cubin;
    struct failure failure; /* of the compile */
};

/* Also sets up the backend's compiler. After a success, call trial_run() or trial_cancel() before
   using that or moving the struct. */
enum status trial_start(struct trial *trial, struct backend *backend, const char *cache_dir,
                        struct failure *failure);
/* With the context current. Also sets the limits that only a loaded kernel can be asked for. Gives
   STATUS_NOT_FOUND if the compiler, the driver and the card do not suit each other. */
enum status trial_run(struct trial *trial, struct failure *failure);
void trial_cancel(struct trial *trial);

#endif
