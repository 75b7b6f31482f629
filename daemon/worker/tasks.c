/* The threads are not libuv's, as its pool aborts the process if it cannot start them all. */
#include "daemon/worker/tasks.h"

#include "daemon/common/threads.h"

#include <sys/param.h>

/* ---- The threads ---- */

static void *run_tasks(void *argument)
{
    struct tasks *tasks = argument;
    pthread_mutex_lock(&tasks->lock);
    while (!tasks->is_closing) {
        struct list *link = list_pop(&tasks->to_run);
        if (!link) {
            pthread_cond_wait(&tasks->has_work, &tasks->lock);
            continue;
        }
        pthread_mutex_unlock(&tasks->lock);
        struct task *task = container_of(link, struct task, thread_link);
        task->run(task);
        pthread_mutex_lock(&tasks->lock);
        list_append(&tasks->ended, link);
        tasks->is_collectable = true;
        uv_async_send(&tasks->has_ended);
    }
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

static enum status add_thread(struct tasks *tasks, struct failure *failure)
{
    enum status status =
        thread_start(&tasks->threads[tasks->thread_count], "kiln-task", run_tasks, tasks, failure);
    tasks->thread_count += !status;
    return status;
}

static void hand_to_thread(struct tasks *tasks, struct task *task)
{
    struct failure unused; /* the task then waits for one of the threads that there are */
    if (++tasks->running_count > tasks->thread_count)
        add_thread(tasks, &unused);
    uv_ref((uv_handle_t *)&tasks->has_ended);

    pthread_mutex_lock(&tasks->lock);
    list_append(&tasks->to_run, &task->thread_link);
    pthread_mutex_unlock(&tasks->lock);
    pthread_cond_signal(&tasks->has_work);
}

/* ---- The lines ---- */

struct owner_load {
    uint32_t running;
    uint32_t awaited; /* of those */
};

static struct owner_load load_of(const struct task_line *line, uint32_t owner)
{
    struct owner_load load = {0};
    list_for_each (link, &line->running) {
        const struct task *task = container_of(link, struct task, link);
        load.running += task->owner == owner;
        load.awaited += task->owner == owner && !task->is_abandoned;
    }
    return load;
}

/* An owner who abandons one task after another still gets only one thread past the usual number. */
static bool may_take_spare(const struct task_line *line, struct owner_load load)
{
    return !load.awaited && load.running <= line->threads;
}

static struct task *next_in_line(const struct task_line *line)
{
    struct task *next = NULL;
    uint32_t fewest = UINT32_MAX;
    if (line->running_count == line->threads + line->spare_threads)
        return NULL;
    list_for_each (link, &line->waiting) {
        struct task *task = container_of(link, struct task, link);
        struct owner_load load = load_of(line, task->owner);
        if (load.running < fewest &&
            (line->running_count < line->threads || may_take_spare(line, load))) {
            next = task;
            fewest = load.running;
        }
        if (!fewest)
            break;
    }
    return next;
}

static bool must_give_way(const struct tasks *tasks, enum task_kind kind)
{
    const struct task_line *compiles = &tasks->lines[TASK_COMPILE];
    return kind == TASK_PROMOTE &&
           compiles->running_count + tasks->lines[kind].running_count >= compiles->threads;
}

bool tasks_have_idle_compilers(const struct tasks *tasks)
{
    return !tasks->lines[TASK_COMPILE].running_count &&
           list_is_empty(&tasks->lines[TASK_PROMOTE].waiting);
}

static void fill_threads(struct tasks *tasks, enum task_kind kind)
{
    struct task_line *line = &tasks->lines[kind];
    for (struct task *task; !must_give_way(tasks, kind) && (task = next_in_line(line));) {
        list_remove(&task->link);
        list_append(&line->running, &task->link);
        line->running_count++;
        task->running = true;
        hand_to_thread(tasks, task);
    }
}

bool tasks_collect(struct tasks *tasks)
{
    if (!tasks->is_collectable)
        return false;
    struct list ended;
    list_init(&ended);
    pthread_mutex_lock(&tasks->lock);
    list_splice(&ended, &tasks->ended);
    tasks->is_collectable = false;
    pthread_mutex_unlock(&tasks->lock);

    for (struct list *link; (link = list_pop(&ended));) {
        struct task *task = container_of(link, struct task, thread_link);
        list_remove(&task->link);
        tasks->lines[task->kind].running_count--;
        tasks->running_count--;
        fill_threads(tasks, task->kind);
        fill_threads(tasks, TASK_PROMOTE);
        task->done(task);
    }
    if (!tasks->running_count)
        uv_unref((uv_handle_t *)&tasks->has_ended);
    return true;
}

static void on_tasks_ended(uv_async_t *handle)
{
    tasks_collect(container_of(handle, struct tasks, has_ended));
}

void task_start(struct tasks *tasks, struct task *task)
{
    task->tasks = tasks;
    task->running = task->is_abandoned = false;
    list_append(&tasks->lines[task->kind].waiting, &task->link);
    fill_threads(tasks, task->kind);
}

bool task_cancel(struct task *task)
{
    if (!task->running) {
        list_remove(&task->link);
        return true;
    }
    task->is_abandoned = true;
    return false;
}

enum status tasks_open(struct tasks *tasks, uv_loop_t *loop, struct failure *failure)
{
    /* Compiles keep a core busy each, so a large box lends them most of its cores. */
    uint32_t compilers = MIN(MAX(uv_available_parallelism() * 3 / 4, 4), MOST_COMPILE_THREADS);
    uint32_t promoters = MIN(MAX(uv_available_parallelism() / 2, 1), MOST_PROMOTE_THREADS);
    *tasks = (struct tasks){
        .lines = {[TASK_MAP] = {.threads = MAP_THREADS},
                  [TASK_UNMAP] = {.threads = UNMAP_THREADS},
                  [TASK_PLAN] = {.threads = PLAN_THREADS, .spare_threads = SPARE_THREADS},
                  [TASK_COMPILE] = {.threads = compilers, .spare_threads = SPARE_THREADS},
                  [TASK_SEEK] = {.threads = SEEK_THREADS},
                  [TASK_PROMOTE] = {.threads = promoters},
                  [TASK_AHEAD] = {.threads = AHEAD_THREADS},
                  [TASK_MEASURE] = {.threads = MEASURE_THREADS}},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
    };
    for (uint32_t kind = 0; kind < TASK_KIND_COUNT; kind++) {
        list_init(&tasks->lines[kind].waiting);
        list_init(&tasks->lines[kind].running);
    }
    list_init(&tasks->to_run);
    list_init(&tasks->ended);

    int error = uv_async_init(loop, &tasks->has_ended, on_tasks_ended);
    if (error)
        return fail(failure, STATUS_SYSTEM, "cannot start the loop: %s", uv_strerror(error));
    uv_unref((uv_handle_t *)&tasks->has_ended);
    enum status status = add_thread(tasks, failure);
    if (status)
        tasks_close(tasks);
    return status;
}

void tasks_close(struct tasks *tasks)
{
    pthread_mutex_lock(&tasks->lock);
    tasks->is_closing = true;
    pthread_mutex_unlock(&tasks->lock);
    pthread_cond_broadcast(&tasks->has_work);
    for (uint32_t i = 0; i < tasks->thread_count; i++)
        pthread_join(tasks->threads[i], NULL);
    uv_close((uv_handle_t *)&tasks->has_ended, NULL);
}
