/* Work that may block, run on threads beside the loop. No kind can take another kind's threads. */
#ifndef KILN_WORKER_TASKS_H
#define KILN_WORKER_TASKS_H

#include "daemon/common/list.h"
#include "proto/failure.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <uv.h>

enum task_kind {
    TASK_MAP,
    TASK_UNMAP, /* may wait for the device */
    TASK_PLAN,
    TASK_COMPILE,
    /* Nobody waits for the next three. */
    TASK_SEEK,    /* loads a kernel, if it is cached */
    TASK_PROMOTE, /* compiles one; it starts only while TASK_COMPILE has a thread to spare */
    TASK_AHEAD,
    TASK_MEASURE,
    TASK_KIND_COUNT
};

enum {
    MAP_THREADS = 4,
    UNMAP_THREADS = 2,
    MEASURE_THREADS = 1,
    PLAN_THREADS = 4,
    MOST_COMPILE_THREADS = 16,
    /* More of each of the last two, for owners who would otherwise wait for another's builds. */
    SPARE_THREADS = 4,
    SEEK_THREADS = 1,
    AHEAD_THREADS = 1,
    MOST_PROMOTE_THREADS = 8,
    MOST_BUILD_THREADS = PLAN_THREADS + MOST_COMPILE_THREADS + 2 * SPARE_THREADS + SEEK_THREADS +
                         AHEAD_THREADS + MOST_PROMOTE_THREADS,
    MOST_TASK_THREADS = MAP_THREADS + UNMAP_THREADS + MEASURE_THREADS + MOST_BUILD_THREADS,
};

struct task {
    /* The caller fills these. */
    enum task_kind kind;
    uint32_t owner;                  /* owners with fewer tasks running go first */
    void (*run)(struct task *task);  /* on some thread */
    void (*done)(struct task *task); /* then on the loop; it may free or restart the task */

    struct list link;        /* in its line */
    struct list thread_link; /* on its way to a thread, or back */
    struct tasks *tasks;
    bool running;
    bool is_abandoned; /* it was cancelled too late */
};

struct tasks {
    struct task_line {
        struct list waiting;
        struct list running;
        uint32_t running_count;
        uint32_t threads;
        uint32_t spare_threads;
    } lines[TASK_KIND_COUNT];
    uint32_t running_count;
    uint32_t thread_count; /* they are started as they are needed */
    pthread_t threads[MOST_TASK_THREADS];

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_work;
    struct list to_run;
    struct list ended;
    atomic_bool is_collectable; /* `ended` has some; a loop that polls may look without the lock */
    uv_async_t has_ended;       /* keeps the loop alive while any task runs */
    bool is_closing;
};

/* After a failure there is nothing to close. Either way, the struct lasts until the loop ends. */
enum status tasks_open(struct tasks *tasks, uv_loop_t *loop, struct failure *failure);
/* Every task is done. */
void tasks_close(struct tasks *tasks);

/* Calls done() of the tasks that have ended, without waiting for libuv's turn. False if none
   has. */
bool tasks_collect(struct tasks *tasks);

/* Whether no compile is awaited, and none waits for a thread. */
bool tasks_have_idle_compilers(const struct tasks *tasks);

void task_start(struct tasks *tasks, struct task *task);
/* For a task that is started and not done. True if it had not begun, and now never will. */
bool task_cancel(struct task *task);

#endif
