/* Every wait that may be long goes through here, so that the caller's kiln_waiting_fn can end it.
 */
#ifndef KILN_LIB_PATIENCE_H
#define KILN_LIB_PATIENCE_H

#include "client/kiln.h"
#include "proto/failure.h"

#include <stdbool.h>

#define NO_DEADLINE UINT64_MAX

enum {
    ASKING_PERIOD_NS = 50000000 /* between calls of the waiting function */
};

/* It lasts for one public call. */
struct patience {
    kiln_connection *connection;
    uint64_t asked_ns;   /* when the waiting function was last called */
    uint64_t request_ns; /* when a request to kilnd began; 0 in a wait for the worker */
    int limit_ms;        /* if not 0, each patience_poll() ends after this long, and asks nobody */
    bool spent;          /* the waiting function has said to stop, or the limit has passed */
};

/* For a caller's timeout, which may be KILN_FOREVER. */
uint64_t deadline_after(int64_t timeout_us);

struct patience patience_with_daemon(kiln_connection *connection);

/* Calls the waiting function if that is due. False once it has said to stop. */
bool patience_lasts(struct patience *patience);
/* How long a wait may sleep before it calls patience_lasts() again. */
uint64_t patience_sleep_ns(const struct patience *patience);
/* False if patience ran out before `fd` had one of `events`, or hung up. */
bool patience_poll(struct patience *patience, int fd, short events);
/* Sleeps between two tries of something that cannot be polled. False if patience has run out. */
bool patience_pause(struct patience *patience);

#define fail_interrupted(failure) \
    fail((failure), STATUS_CANCELLED, "the waiting function ended the wait")

#endif
