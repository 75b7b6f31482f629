/* Starting a thread, which a limit on memory or on processes may forbid. */
#ifndef KILN_DAEMON_COMMON_THREADS_H
#define KILN_DAEMON_COMMON_THREADS_H

#include "proto/failure.h"

#include <pthread.h>

/* The caller joins or detaches it. `name` has at most 15 bytes. */
enum status thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument),
                         void *argument, struct failure *failure);

#endif
