/* The wait, before the daemon stops, for the calls that are in flight. */
#ifndef KILN_KILND_DRAIN_H
#define KILN_KILND_DRAIN_H

#include "daemon/kilnd/fleet.h"

struct drain {
    uv_timer_t deadline;
    uint32_t unanswered;
    void (*on_end)(struct drain *drain); /* NULL unless a drain is running */
    struct drain_order {
        struct order order;
        struct drain *drain;
    } orders[MAX_DEVICES + 1];
};

/* `on_end` comes once, maybe at once. The struct must last until the loop ends. */
void drain_start(struct drain *drain, struct fleet *fleet, const struct list *connections,
                 void (*on_end)(struct drain *drain));
/* Ends it now, if it runs. */
void drain_cut_short(struct drain *drain, const char *reason);

#endif
