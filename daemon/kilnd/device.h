/* One device, and keeping a worker running for it. */
#ifndef KILN_KILND_DEVICE_H
#define KILN_KILND_DEVICE_H

#include "daemon/kilnd/account.h"
#include "daemon/kilnd/activity.h"
#include "daemon/kilnd/options.h"
#include "daemon/kilnd/waiter.h"
#include "daemon/kilnd/worker.h"

enum device_state {
    DEVICE_STARTING,
    DEVICE_READY,
    DEVICE_RESTARTING,
    DEVICE_FAILED,
    DEVICE_STOPPED,
};

/* Hears of each change of a device's state, before those who wait for it. */
struct device_watcher {
    void (*on_change)(struct device_watcher *watcher);
};

struct device {
    char name[DEVICE_NAME_BYTES];
    char uuid[DEVICE_NAME_BYTES];
    char model[96];
    uint64_t memory_bytes;
    bool is_gpu;
    bool is_absent; /* it has no worker or board, and only holds an earlier daemon's arrays */

    enum device_state state;
    struct failure trouble; /* why it is not ready */
    bool is_unfit;          /* its last worker found that it cannot work on this machine */
    uint64_t failed_at_ns;  /* 0 if it has not failed since it was last ready */
    struct usage usage;
    uint64_t counts[TALLY_COUNTERS];
    struct tally_places tally_places;

    const struct options *options;
    const char *cache_dir;         /* or NULL */
    struct worker_process *worker; /* the only one; NULL once it has been reaped */
    struct board *board;           /* NULL while it cannot be made */
    int board_fd;
    uint64_t generation; /* how many workers have become ready */
    uint64_t ready_at_ms;
    uint32_t failed_starts; /* in a row */
    uint32_t early_ends;    /* in a row; they set the back-off */
    uv_timer_t back_off;
    struct list waiters;
    struct device_watcher *watcher;
};

/* Starts the first worker. The struct, and all but `identity`, last until the loop ends. */
void device_start(struct device *device, uv_loop_t *loop, const Wire__Device *identity,
                  const struct options *options, const char *cache_dir,
                  struct device_watcher *watcher);
/* Makes a placeholder for a device that is not served. It needs no stopping or freeing. */
void device_init_absent(struct device *device, const char *lasting_name);
void device_stop(struct device *device);
/* After the loop has ended. */
void device_free(struct device *device);

/* For a device that is not ready: waits for its next worker. A failed one is tried again. */
void device_wait(struct device *device, struct waiter *waiter);

/* Of a device that has failed: gives STATUS_DEVICE, with its name and the reason. */
enum status device_explain(const struct device *device, struct failure *failure);

/* A name that survives a restart, even if the next daemon numbers the GPUs differently. */
static inline const char *device_lasting_name(const struct device *device)
{
    return *device->uuid ? device->uuid : device->name;
}

const char *device_state_name(enum device_state state);

#endif
