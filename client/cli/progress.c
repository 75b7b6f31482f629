#include "client/cli/progress.h"

#include "client/cli/report.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

enum {
    TICKS_PER_SECOND = 4,
    QUIET_TICKS = 2,
    NS_PER_SECOND = 1000000000
};

/* A thread draws, since the caller may wait on the device or a pipe for long. */
static struct {
    const char *doing;
    uint64_t total;
    _Atomic uint64_t done;
    pthread_t thread;
    sem_t ended;
    bool running;
} task;

static void draw(uint64_t seconds)
{
    uint64_t done = atomic_load(&task.done);
    unsigned minute = (unsigned)(seconds / 60);
    unsigned second = (unsigned)(seconds % 60);
    /* A program may read an input more than once, and then nobody knows the total. */
    if (task.total != PROGRESS_UNKNOWN && done < task.total)
        show_progress("%s: %d%%, %s of %s, %u:%02u", task.doing,
                      (int)(100 * (double)done / (double)task.total), format_bytes(done).text,
                      format_bytes(task.total).text, minute, second);
    else if (done > 0)
        show_progress("%s: %s, %u:%02u", task.doing, format_bytes(done).text, minute, second);
    else if (task.total == 0)
        show_progress("%s: %u:%02u", task.doing, minute, second);
}

/* A job in the background leaves the user's prompt alone. */
static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static bool ends_within_a_tick(void)
{
    struct timespec until;
    (void)clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += NS_PER_SECOND / TICKS_PER_SECOND;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    return sem_clockwait(&task.ended, CLOCK_MONOTONIC, &until) == 0;
}

static void *keep_drawing(void *unused)
{
    for (uint64_t ticks = 1; !ends_within_a_tick(); ticks++) {
        if (ticks >= QUIET_TICKS && !in_background())
            draw(ticks / TICKS_PER_SECOND);
    }
    if (!in_background())
        show_progress("%s", "");
    return unused;
}

void progress_begin(const char *doing, uint64_t total_bytes)
{
    if (!isatty(STDERR_FILENO) || sem_init(&task.ended, 0, 0) != 0)
        return;
    task.doing = doing;
    task.total = total_bytes;
    atomic_store(&task.done, 0);
    /* Block signals in this thread, since only the main thread knows when they are safe. */
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &before);
    task.running = pthread_create(&task.thread, NULL, keep_drawing, NULL) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void progress_add(uint64_t bytes)
{
    atomic_fetch_add(&task.done, bytes);
}

void progress_end(void)
{
    if (!task.running)
        return;
    task.running = false;
    (void)sem_post(&task.ended);
    (void)pthread_join(task.thread, NULL);
    (void)sem_destroy(&task.ended);
}
