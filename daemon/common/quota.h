/* The limits that an administrator sets, for each user and in all: flags, defaults and refusals. */
#ifndef KILN_DAEMON_COMMON_QUOTA_H
#define KILN_DAEMON_COMMON_QUOTA_H

#include "proto/failure.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum quota {
    /* Over the whole daemon. */
    QUOTA_CONNECTIONS,
    QUOTA_BUFFERS,
    QUOTA_NAMES,
    QUOTA_HOST_BYTES,
    /* On each device. */
    QUOTA_DEVICE_BYTES,
    QUOTA_STREAMS,
    QUOTA_CALLS,
    QUOTA_COMPILES,
    QUOTA_PLAN_BYTES,
    QUOTA_COUNT
};

enum {
    QUOTA_FLAG_COUNT = 2 * QUOTA_COUNT /* --user-NAME and --max-NAME */
};

struct quota_limit {
    uint64_t amount;
    bool is_percentage; /* of the memory that the quota shares out */
    bool is_given;      /* by a flag */
};

struct quotas {
    struct quota_limit per_user[QUOTA_COUNT];
    struct quota_limit in_all[QUOTA_COUNT];
};

/* One quota, as it binds one user. */
struct allowance {
    enum quota quota;
    uint64_t per_user;
    uint64_t in_all;
};

void quotas_init(struct quotas *quotas);
/* Flags are numbered from 0 to QUOTA_FLAG_COUNT - 1. The name begins with its dashes. */
const char *quota_flag_name(uint32_t flag);
enum status quotas_parse_flag(struct quotas *quotas, uint32_t flag, const char *text,
                              struct failure *failure);
void quotas_print_help(FILE *to);

/* Root, or the daemon's own user. */
bool uid_is_administrator(uint32_t uid);

/* `memory_bytes` is what a percentage is taken of, or 0 while that is unknown. */
struct allowance quota_allowance(const struct quotas *quotas, enum quota quota, uint32_t uid,
                                 uint64_t memory_bytes);

static inline bool quota_has_room(uint64_t limit, uint64_t held, uint64_t amount)
{
    return held <= limit && amount <= limit - held;
}

/* STATUS_LIMIT, with the limit that is in the way and its flag. */
enum status allowance_refuse(const struct allowance *allowance, uint64_t held_by_user,
                             uint64_t held_by_all, uint64_t amount, struct failure *failure);

static inline enum status allowance_check(const struct allowance *allowance, uint64_t held_by_user,
                                          uint64_t held_by_all, uint64_t amount,
                                          struct failure *failure)
{
    if (quota_has_room(allowance->per_user, held_by_user, amount) &&
        quota_has_room(allowance->in_all, held_by_all, amount))
        return STATUS_OK;
    return allowance_refuse(allowance, held_by_user, held_by_all, amount, failure);
}

#endif
