/* The devices that the daemon serves, and choosing one for a client. */
#ifndef KILN_KILND_FLEET_H
#define KILN_KILND_FLEET_H

#include "daemon/kilnd/device.h"
#include "daemon/kilnd/discovery.h"
#include "daemon/kilnd/peer.h"

struct fleet {
    uv_loop_t *loop;
    const struct options *options;
    /* --device names a GPU that does not exist. */
    void (*on_misconfigured)(struct fleet *fleet, const struct failure *failure);
    struct device_watcher *watcher; /* also hears of the end of each search for GPUs */

    struct device devices[MAX_DEVICES + 1];
    uint32_t count;
    struct device absent[MAX_DEVICES + 1];
    uint32_t absent_count;

    struct discovery discovery;
    struct failure broken; /* why the GPUs could not be listed; STATUS_OK if they could */
    struct list waiters;
};

/* The struct, `options` and `watcher` must last until the loop ends. */
void fleet_start(struct fleet *fleet, uv_loop_t *loop, const struct options *options,
                 struct device_watcher *watcher,
                 void (*on_misconfigured)(struct fleet *fleet, const struct failure *failure));
void fleet_stop(struct fleet *fleet);
/* After the loop has ended. */
void fleet_free(struct fleet *fleet);

bool fleet_knows_gpus(const struct fleet *fleet);
/* Waits for the search for GPUs, which is begun again if the last one failed. May wake at once. */
void fleet_wait(struct fleet *fleet, struct waiter *waiter);

/* The device with that device_lasting_name(), if it can take over restored arrays; or NULL. */
struct device *fleet_find_home(struct fleet *fleet, const char *lasting_name);
/* The same, or else a placeholder for the absent device. NULL if there are too many of those. */
struct device *fleet_lodge(struct fleet *fleet, const char *lasting_name);

/* `wanted` is a name or a UUID. For any but "cpu", the GPUs must be known. */
enum status fleet_choose(struct fleet *fleet, const char *wanted, struct device **chosen,
                         struct failure *failure);
/* For "auto". It passes over GPUs that have failed since `since_ns`, so a caller that chooses again
   after each failure tries each GPU once. */
enum status fleet_choose_auto(struct fleet *fleet, struct user *user, const struct peer *peer,
                              uint64_t since_ns, struct device **chosen, struct failure *failure);
/* STATUS_DENIED if the device is reserved to groups that the peer is not in. */
enum status fleet_admit(const struct device *device, const struct peer *peer,
                        struct failure *failure);

#endif
