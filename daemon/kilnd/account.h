/* Users, and what they hold. Every resource is charged and refunded here. */
#ifndef KILN_KILND_ACCOUNT_H
#define KILN_KILND_ACCOUNT_H

#include "daemon/common/board.h"
#include "daemon/common/map.h"

#include <sys/types.h>

enum resource {
    RESOURCE_SOCKETS,     /* every connection, from its accept */
    RESOURCE_CONNECTIONS, /* those that have chosen a device */
    RESOURCE_BUFFERS,
    RESOURCE_DEVICE_BYTES,
    RESOURCE_HOST_BYTES,
    RESOURCE_NAMES,
    RESOURCE_COUNT
};

enum {
    ACCOUNT_NAME_BYTES = 64, /* of a user's or a group's name */
};

struct usage {
    uint64_t held[RESOURCE_COUNT];
};

/* Lasts as long as the daemon. */
struct user {
    struct accounts *accounts;
    uint32_t index;               /* of the user's account on each board */
    uint32_t refused_connections; /* still open: waiting for their refusal, or excused from it */
    uid_t uid;
    char name[ACCOUNT_NAME_BYTES]; /* the number, where the system knows no name */
    struct usage usage;
    uint64_t counts[TALLY_COUNTERS];
    struct device *auto_device; /* the GPU that "auto" last gave */
};

/* With only `quotas` set, it is empty. */
struct accounts {
    const struct quotas *quotas;
    struct map users;
    struct usage usage;
};

/* Finds or creates the user's record. A failure leaves `*found` alone. */
enum status accounts_get(struct accounts *accounts, uid_t uid, struct user **found,
                         struct failure *failure);
/* By name or number, among the users that have connected; or NULL. */
struct user *accounts_find(const struct accounts *accounts, const char *name);
void accounts_free(struct accounts *accounts);

/* What one holder has taken. A zeroed one holds nothing. */
struct charge {
    struct user *user;
    struct usage *device;
    enum resource resource;
    uint64_t amount;
};

/* Adds to the user's usage and the device's, if there is one; or refuses past a quota. */
enum status charge_take(struct charge *charge, struct user *user, struct usage *device,
                        enum resource resource, uint64_t amount, struct failure *failure);
/* Moves the charge to another device. */
void charge_move(struct charge *charge, struct usage *device);
void charge_refund(struct charge *charge);

#endif
