#include "daemon/kilnd/account.h"

#include "daemon/common/number.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *unit;
    uint64_t per_user;
} limits[RESOURCE_COUNT] = {
    [RESOURCE_CONNECTIONS] = {"connections", UINT64_MAX},
    [RESOURCE_DEVICE_BYTES] = {"bytes of device buffers", UINT64_MAX},
    [RESOURCE_HOST_BYTES] = {"bytes of host buffers", UINT64_MAX},
    [RESOURCE_NAMES] = {"named arrays", LIMIT_USER_NAMES},
};

struct user *accounts_get(struct accounts *accounts, uid_t uid)
{
    struct user *user = map_get(&accounts->users, uid);
    if (user)
        return user;

    user = calloc(1, sizeof *user);
    if (!user || !map_put(&accounts->users, uid, user)) {
        free(user);
        return NULL;
    }
    user->uid = uid;
    const struct passwd *entry = getpwuid(uid);
    if (!entry ||
        snprintf(user->name, sizeof user->name, "%s", entry->pw_name) >= ACCOUNT_NAME_BYTES)
        (void)snprintf(user->name, sizeof user->name, "%u", uid);
    text_make_printable(user->name);
    return user;
}

struct user *accounts_find(const struct accounts *accounts, const char *name)
{
    size_t cursor = 0;
    for (struct user *user; (user = map_next(&accounts->users, &cursor));) {
        if (strcmp(user->name, name) == 0)
            return user;
    }

    uint64_t uid;
    struct failure ignored;
    if (number_parse("a user", name, 0, UINT32_MAX, &uid, &ignored))
        return NULL;
    return map_get(&accounts->users, uid);
}

void accounts_free(struct accounts *accounts)
{
    size_t cursor = 0;
    for (struct user *user; (user = map_next(&accounts->users, &cursor));)
        free(user);
    map_free(&accounts->users);
}

enum status charge_take(struct charge *charge, struct user *user, struct usage *device,
                        enum resource resource, uint64_t amount, struct failure *failure)
{
    if (amount > limits[resource].per_user - user->usage.held[resource])
        return fail(failure, STATUS_LIMIT, "a user may hold at most %" PRIu64 " %s",
                    limits[resource].per_user, limits[resource].unit);

    *charge = (struct charge){user, device, resource, amount};
    user->usage.held[resource] += amount;
    device->held[resource] += amount;
    return STATUS_OK;
}

void charge_refund(struct charge *charge)
{
    if (!charge->user)
        return;
    charge->user->usage.held[charge->resource] -= charge->amount;
    charge->device->held[charge->resource] -= charge->amount;
    *charge = (struct charge){0};
}
