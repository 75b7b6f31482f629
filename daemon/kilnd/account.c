#include "daemon/kilnd/account.h"

#include "daemon/common/number.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/*
 * QUOTA_COUNT means no check here. Device memory is checked on the board, which also counts the
 * worker's temporaries.
 */
static const enum quota QUOTAS[RESOURCE_COUNT] = {
    [RESOURCE_SOCKETS] = QUOTA_CONNECTIONS,   [RESOURCE_CONNECTIONS] = QUOTA_COUNT,
    [RESOURCE_BUFFERS] = QUOTA_BUFFERS,       [RESOURCE_DEVICE_BYTES] = QUOTA_COUNT,
    [RESOURCE_HOST_BYTES] = QUOTA_HOST_BYTES, [RESOURCE_NAMES] = QUOTA_NAMES,
};

static struct user *add_user(struct accounts *accounts, uid_t uid)
{
    struct user *user = calloc(1, sizeof *user);
    if (!user || !map_put(&accounts->users, uid, user)) {
        free(user);
        return NULL;
    }
    user->accounts = accounts;
    user->index = (uint32_t)accounts->users.count - 1;
    user->uid = uid;
    const struct passwd *entry = getpwuid(uid);
    if (!entry ||
        snprintf(user->name, sizeof user->name, "%s", entry->pw_name) >= ACCOUNT_NAME_BYTES)
        (void)snprintf(user->name, sizeof user->name, "%u", uid);
    text_make_printable(user->name);
    return user;
}

enum status accounts_get(struct accounts *accounts, uid_t uid, struct user **found,
                         struct failure *failure)
{
    struct user *user = map_get(&accounts->users, uid);
    if (!user && accounts->users.count >= BOARD_ACCOUNTS)
        return fail(failure, STATUS_LIMIT,
                    "the daemon has seen %d users since it started, which is the limit",
                    BOARD_ACCOUNTS);
    if (!user && !(user = add_user(accounts, uid)))
        return fail_no_memory(failure);
    *found = user;
    return STATUS_OK;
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

static enum status check_quota(const struct user *user, enum resource resource, uint64_t amount,
                               struct failure *failure)
{
    if (QUOTAS[resource] == QUOTA_COUNT)
        return STATUS_OK;
    uint64_t host_bytes = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
    struct allowance allowance =
        quota_allowance(user->accounts->quotas, QUOTAS[resource], user->uid, host_bytes);
    return allowance_check(&allowance, user->usage.held[resource],
                           user->accounts->usage.held[resource], amount, failure);
}

enum status charge_take(struct charge *charge, struct user *user, struct usage *device,
                        enum resource resource, uint64_t amount, struct failure *failure)
{
    enum status status = check_quota(user, resource, amount, failure);
    if (status)
        return status;

    *charge = (struct charge){user, device, resource, amount};
    user->usage.held[resource] += amount;
    user->accounts->usage.held[resource] += amount;
    if (device)
        device->held[resource] += amount;
    return STATUS_OK;
}

void charge_move(struct charge *charge, struct usage *device)
{
    charge->device->held[charge->resource] -= charge->amount;
    charge->device = device;
    device->held[charge->resource] += charge->amount;
}

void charge_refund(struct charge *charge)
{
    if (!charge->user)
        return;
    charge->user->usage.held[charge->resource] -= charge->amount;
    charge->user->accounts->usage.held[charge->resource] -= charge->amount;
    if (charge->device)
        charge->device->held[charge->resource] -= charge->amount;
    *charge = (struct charge){0};
}
