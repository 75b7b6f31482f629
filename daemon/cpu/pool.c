#include "daemon/cpu/pool.h"

#include "daemon/common/threads.h"
#include "proto/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

struct thread {
    struct thread_pool *pool;
    pthread_t handle;
    void *scratch;
};

struct thread_pool {
    struct backend_config config;
    size_t scratch_bytes;
    char *scratch; /* the caller's of pool_run_here(), then each thread's */

    pthread_mutex_t lock;
    pthread_cond_t work_ready;
    pthread_cond_t batch_ended;
    struct batch *lanes[BACKEND_MAX_LANES]; /* queues, of which only the heads run */
    uint32_t last_lane;                     /* that a thread chose */
    /* Counts the batches that have reached the head of a lane. When it changes, each thread chooses
       its batch again. */
    atomic_uint openings;
    bool stopping;

    uint32_t thread_count;
    struct thread threads[];
};

static bool has_tasks_left(const struct batch *batch)
{
    return atomic_load(&batch->next_task) < batch->task_count;
}

/* The batch with the fewest threads; among equals, the lanes take turns. */
static struct batch *choose_batch(struct thread_pool *pool)
{
    struct batch *best = NULL;

    for (uint32_t i = 1; i <= BACKEND_MAX_LANES; i++) {
        struct batch *head = pool->lanes[(pool->last_lane + i) % BACKEND_MAX_LANES];

        if (head && has_tasks_left(head) && (!best || head->threads < best->threads))
            best = head;
    }
    if (best)
        pool->last_lane = best->lane;
    return best;
}

static void open_batch(struct thread_pool *pool, const struct batch *batch)
{
    atomic_fetch_add(&pool->openings, 1);
    for (uint64_t i = 0; i < batch->task_count && i < pool->thread_count; i++)
        pthread_cond_signal(&pool->work_ready);
}

static void end_batch(struct thread_pool *pool, struct batch *batch)
{
    pool->lanes[batch->lane] = batch->next;
    if (batch->next)
        open_batch(pool, batch->next);
    batch->elapsed_ns = clock_ns() - batch->started_ns;
    atomic_store(&batch->ended, true); /* from here on, its owner may reuse it */
    pthread_cond_broadcast(&pool->batch_ended);

    pthread_mutex_unlock(&pool->lock);
    pool->config.wake(pool->config.context);
    pthread_mutex_lock(&pool->lock);
}

/* Called with the lock held, and lets go of it while tasks run. */
static void help_with(struct thread_pool *pool, struct batch *batch, void *scratch)
{
    unsigned openings = atomic_load(&pool->openings);
    bool fresh = true;

    if (batch->started_ns == 0)
        batch->started_ns = clock_ns();
    batch->threads++;
    pthread_mutex_unlock(&pool->lock);
    do {
        uint64_t task = atomic_fetch_add(&batch->next_task, 1);
        if (task >= batch->task_count)
            break;
        batch->run(batch, task, scratch, fresh);
        fresh = false;
    } while (atomic_load(&pool->openings) == openings);
    pthread_mutex_lock(&pool->lock);
    if (--batch->threads == 0 && !has_tasks_left(batch))
        end_batch(pool, batch);
}

static void *serve(void *argument)
{
    const struct thread *thread = argument;
    struct thread_pool *pool = thread->pool;

    pthread_mutex_lock(&pool->lock);
    for (;;) {
        struct batch *batch = choose_batch(pool);

        if (batch)
            help_with(pool, batch, thread->scratch);
        else if (pool->stopping)
            break;
        else
            pthread_cond_wait(&pool->work_ready, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static size_t all_scratch_bytes(const struct thread_pool *pool)
{
    return pool->scratch_bytes * ((size_t)pool->config.threads + 1);
}

static enum status start_threads(struct thread_pool *pool, struct failure *failure)
{
    while (pool->thread_count < pool->config.threads) {
        struct thread *thread = &pool->threads[pool->thread_count];

        thread->pool = pool;
        thread->scratch = pool->scratch + pool->scratch_bytes * (pool->thread_count + 1);
        struct failure cause;
        if (thread_start(&thread->handle, "kiln-compute", serve, thread, &cause))
            return fail(failure, cause.status, "%s, with %u of %u running (kilnd --threads)",
                        cause.message, pool->thread_count, pool->config.threads);
        pool->thread_count++;
    }
    return STATUS_OK;
}

enum status pool_create(const struct backend_config *config, size_t scratch_bytes,
                        struct thread_pool **created, struct failure *failure)
{
    struct thread_pool *pool = calloc(1, sizeof *pool + config->threads * sizeof pool->threads[0]);

    if (!pool)
        return fail_no_memory(failure);
    pool->config = *config;
    pool->scratch_bytes = scratch_bytes;
    /* Only the pages that a program touches ever take memory. */
    pool->scratch = mmap(NULL, all_scratch_bytes(pool), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool->scratch == MAP_FAILED) {
        free(pool);
        return fail(failure, STATUS_NO_MEMORY,
                    "the daemon has no memory (ulimit -v) for %u threads (kilnd --threads)",
                    config->threads);
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_ready, NULL);
    pthread_cond_init(&pool->batch_ended, NULL);

    enum status status = start_threads(pool, failure);
    if (status == STATUS_OK)
        *created = pool;
    else
        pool_destroy(pool);
    return status;
}

void pool_destroy(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_ready);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i].handle, NULL);

    pthread_cond_destroy(&pool->batch_ended);
    pthread_cond_destroy(&pool->work_ready);
    pthread_mutex_destroy(&pool->lock);
    munmap(pool->scratch, all_scratch_bytes(pool));
    free(pool);
}

void pool_submit(struct thread_pool *pool, struct batch *batch)
{
    batch->next = NULL;
    batch->threads = 0;
    batch->started_ns = 0;
    atomic_store(&batch->next_task, 0);
    atomic_store(&batch->ended, false);

    pthread_mutex_lock(&pool->lock);
    struct batch **link = &pool->lanes[batch->lane];
    while (*link)
        link = &(*link)->next;
    *link = batch;
    if (pool->lanes[batch->lane] == batch)
        open_batch(pool, batch);
    pthread_mutex_unlock(&pool->lock);
}

void pool_wait(struct thread_pool *pool, const struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    while (!atomic_load(&batch->ended))
        pthread_cond_wait(&pool->batch_ended, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

bool pool_is_taken(struct thread_pool *pool)
{
    bool is_taken = false;

    pthread_mutex_lock(&pool->lock);
    for (uint32_t i = 0; i < BACKEND_MAX_LANES; i++)
        is_taken |= pool->lanes[i] && pool->lanes[i]->task_count >= pool->thread_count;
    pthread_mutex_unlock(&pool->lock);
    return is_taken;
}

bool pool_run_here(struct thread_pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    bool lane_is_empty = !pool->lanes[batch->lane];
    pthread_mutex_unlock(&pool->lock);
    if (!lane_is_empty)
        return false;

    batch->started_ns = clock_ns();
    for (uint64_t task = 0; task < batch->task_count; task++)
        batch->run(batch, task, pool->scratch, task == 0);
    batch->elapsed_ns = clock_ns() - batch->started_ns;
    atomic_store(&batch->ended, true);
    return true;
}
