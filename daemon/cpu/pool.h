/* Threads that share out batches of tasks, and sleep when there are none. */
#ifndef KILN_CPU_POOL_H
#define KILN_CPU_POOL_H

#include "daemon/worker/backend.h"

#include <stdatomic.h>

struct thread_pool;

/* It starts when the batch before it in its lane has ended. */
struct batch {
    /* `scratch` is the thread's. Unless `fresh`, it is as this batch's last task there left it. */
    void (*run)(const struct batch *batch, uint64_t task, void *scratch, bool fresh);
    void *data;
    uint64_t task_count; /* above 0 */
    uint32_t lane;

    /* The pool's, until `ended`. */
    struct batch *next;
    uint32_t threads;
    uint64_t started_ns;
    uint64_t elapsed_ns;
    atomic_uint_fast64_t next_task;
    atomic_bool ended;
};

/* Each thread gets `scratch_bytes` of page-aligned memory. Of the config, `threads` is above 0. */
enum status pool_create(const struct backend_config *config, size_t scratch_bytes,
                        struct thread_pool **created, struct failure *failure);
/* Waits for the batches that were submitted. */
void pool_destroy(struct thread_pool *pool);

/* The batch stays the caller's, in place, until it has ended; then wake() is called. */
void pool_submit(struct thread_pool *pool, struct batch *batch);
void pool_wait(struct thread_pool *pool, const struct batch *batch);

/* Whether a batch that is running has a task for every thread. */
bool pool_is_taken(struct thread_pool *pool);

/* Runs the batch on the calling thread, with no wake(). False, with nothing run, if its lane is
   busy. Only one thread may call this. */
bool pool_run_here(struct thread_pool *pool, struct batch *batch);

#endif
