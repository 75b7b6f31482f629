/* What each user holds in this worker, against the quotas. On the loop's thread. */
#ifndef KILN_WORKER_TENANT_H
#define KILN_WORKER_TENANT_H

#include "daemon/common/board.h"
#include "daemon/common/map.h"
#include "daemon/worker/plan_cache.h"

struct tenants {
    struct board *board;
    uint64_t memory_bytes; /* of the device */
    struct map by_uid;
    uint64_t held[QUOTA_COUNT];
};

/* Lasts as long as the worker. */
struct tenant {
    struct tenants *all;
    uint32_t uid;
    uint32_t account; /* on the board */
    bool is_administrator;
    uint64_t held[QUOTA_COUNT];
    struct allowance allowances[QUOTA_COUNT];
    struct plan_shelf shelf;
    uint32_t promotion_count;
};

/* Makes the record at first sight. NULL when out of memory. */
struct tenant *tenants_get(struct tenants *tenants, uint32_t uid, uint32_t account);
void tenants_free(struct tenants *tenants);

static inline enum status tenant_check(const struct tenant *tenant, enum quota quota,
                                       uint64_t amount, struct failure *failure)
{
    return allowance_check(&tenant->allowances[quota], tenant->held[quota],
                           tenant->all->held[quota], amount, failure);
}

static inline void tenant_add(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    tenant->held[quota] += amount;
    tenant->all->held[quota] += amount;
}

static inline void tenant_refund(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    tenant->held[quota] -= amount;
    tenant->all->held[quota] -= amount;
}

/* A workspace counts as device memory, beside the buffers that kilnd counts. */
enum status tenant_take_workspace(struct tenant *tenant, uint64_t bytes, struct failure *failure);
void tenant_refund_workspace(struct tenant *tenant, uint64_t bytes);

#endif
