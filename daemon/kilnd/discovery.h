/* Asks a short-lived CUDA worker which GPUs there are, as kilnd never loads the driver itself. */
#ifndef KILN_KILND_DISCOVERY_H
#define KILN_KILND_DISCOVERY_H

#include "daemon/kilnd/options.h"
#include "daemon/kilnd/worker.h"

struct discovery {
    /* Exactly one of these ends a search, perhaps before discovery_start() returns. */
    void (*on_found)(struct discovery *discovery, const Wire__Devices *gpus);
    void (*on_none)(struct discovery *discovery, const char *reason);
    void (*on_broken)(struct discovery *discovery, const char *reason);
    /* The UUIDs of MIG instances to look for, each followed by a comma. */
    char instances[MAX_DEVICES * DEVICE_NAME_BYTES + 1];

    struct worker_process *lister;
    int log_fd;
    bool is_searching;
};

/* Set the handlers and `instances` first. Start again only after `on_broken`. */
void discovery_start(struct discovery *discovery, uv_loop_t *loop);
/* No handler runs after this. The struct must last until the loop ends. */
void discovery_cancel(struct discovery *discovery);

#endif
