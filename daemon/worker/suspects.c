#include "daemon/worker/suspects.h"

#include "daemon/worker/tasks.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <pthread.h>

_Static_assert((int)MOST_BUILD_THREADS < BOARD_BUILDS,
               "each thread that builds, and the loop, must find a free slot");

static pthread_rwlock_t building = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

enum status suspect_judge(const struct suspect *suspect, bool *is_on_trial, struct failure *failure)
{
    *is_on_trial = false;
    if (!suspect->trials_left)
        return STATUS_OK;
    uint64_t now_ns = clock_ns();
    if (now_ns >= suspect->until_ns)
        return STATUS_OK;
    if (suspect->is_refused)
        return fail(failure, STATUS_DENIED,
                    "this program is refused for %" PRIu64
                    " s more (kilnd --refuse-seconds), as it ran alone and ended the worker: %s",
                    (suspect->until_ns - now_ns) / 1000000000 + 1, suspect->reason);
    *is_on_trial = true;
    return STATUS_OK;
}

static struct board_build *take_slot(struct board *board, fingerprint program, bool is_trial)
{
    for (uint32_t i = 0;; i = (i + 1) % BOARD_BUILDS) {
        fingerprint none = 0;
        if (atomic_compare_exchange_strong(&board->builds[i].program, &none, program)) {
            board->builds[i].is_trial = is_trial;
            return &board->builds[i];
        }
    }
}

struct board_build *build_enter(struct board *board, fingerprint program, bool is_trial)
{
    if (is_trial)
        pthread_rwlock_wrlock(&building);
    else
        pthread_rwlock_rdlock(&building);
    return take_slot(board, program, is_trial);
}

struct board_build *build_try_enter(struct board *board, fingerprint program)
{
    return pthread_rwlock_tryrdlock(&building) == 0 ? take_slot(board, program, false) : NULL;
}

void build_leave(struct board_build *build)
{
    build->is_trial = false;
    build->program = 0;
    pthread_rwlock_unlock(&building);
}
