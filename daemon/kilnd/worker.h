/* One worker process: starting it, matching its reports to orders, and reaping it. */
#ifndef KILN_KILND_WORKER_H
#define KILN_KILND_WORKER_H

#include "daemon/common/board.h"
#include "daemon/common/channel.h"
#include "proto/kiln.pb-c.h"

enum {
    WORKER_MAX_ARGUMENTS = 16
};

/* Stays in place from worker_order() until `on_report`. */
struct order {
    struct list link;
    uint64_t serial;
    /* `report` holds a Wire__Report; it is NULL if the worker was reaped without answering. */
    void (*on_report)(struct order *order, struct frame *report);
};

enum end_cause {
    END_BLAMELESS, /* it was dismissed, or killed from outside */
    END_FAULT,     /* it lost its device, or hung */
    END_CRASH,
};

struct worker_end {
    enum end_cause cause;
    int64_t exit_status;
    const char *reason; /* the failure that it reported, or else how it exited */
    bool is_clean;
    enum status last_words; /* of the failure that it reported; STATUS_OK if none */
};

struct worker_setup {
    const char *backend;                             /* "cpu", "cuda" */
    const char *arguments[WORKER_MAX_ARGUMENTS + 1]; /* ends with NULL */
    int log_fd;                                      /* stays the caller's */
    const struct board *board; /* or NULL; with one, a worker whose pulse stops is killed */
    int board_fd;              /* stays the caller's */
    void *owner;
    /* A report that answers no order. The first must come within a minute. */
    void (*on_notice)(void *owner, const Wire__Report *report);
    /* The worker has been reaped and its handle is invalid. Unanswered orders are told next. */
    void (*on_end)(void *owner, const struct worker_end *end);
};

struct worker_process;

/* STATUS_NOT_FOUND where its executable does not exist. */
enum status worker_start(uv_loop_t *loop, const struct worker_setup *setup,
                         struct worker_process **started, struct failure *failure);
/* Hangs up, which tells it to exit, and kills it if it lingers. `on_end` follows. */
void worker_dismiss(struct worker_process *worker);

int worker_pid(const struct worker_process *worker);
/* Why the worker has stopped serving, or NULL. One that is stuck in the driver may exit late. */
const char *worker_trouble(const struct worker_process *worker);

/*
 * Numbers the message and sends it; the descriptors stay the caller's. A worker that is dying
 * accepts orders too. After a failure, `on_report` is not called.
 */
enum status worker_order(struct worker_process *worker, struct order *order, Wire__Order *message,
                         const int *fds, uint32_t fd_count, struct failure *failure);

#endif
