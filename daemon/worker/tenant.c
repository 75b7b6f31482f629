#include "daemon/worker/tenant.h"

#include <stdlib.h>

struct tenant *tenants_get(struct tenants *tenants, uint32_t uid, uint32_t account)
{
    struct tenant *tenant = map_get(&tenants->by_uid, uid);
    if (tenant)
        return tenant;
    tenant = malloc(sizeof *tenant);
    if (!tenant || !map_put(&tenants->by_uid, uid, tenant)) {
        free(tenant);
        return NULL;
    }
    *tenant = (struct tenant){.all = tenants,
                              .uid = uid,
                              .account = account % BOARD_ACCOUNTS,
                              .is_administrator = uid_is_administrator(uid)};
    plan_shelf_init(&tenant->shelf);
    if (tenants->board->account_count <= tenant->account)
        tenants->board->account_count = tenant->account + 1;
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        tenant->allowances[quota] =
            quota_allowance(&tenants->board->settings.quotas, quota, uid, tenants->memory_bytes);
    return tenant;
}

void tenants_free(struct tenants *tenants)
{
    size_t cursor = 0;
    for (struct tenant *tenant; (tenant = map_next(&tenants->by_uid, &cursor));)
        free(tenant);
    map_free(&tenants->by_uid);
}

enum status tenant_take_workspace(struct tenant *tenant, uint64_t bytes, struct failure *failure)
{
    struct board *board = tenant->all->board;
    struct failure refusal;
    if (board_check_memory(board, tenant->account, &tenant->allowances[QUOTA_DEVICE_BYTES], bytes,
                           &refusal))
        return fail(failure, STATUS_LIMIT, "no room for the call's temporaries: %s",
                    refusal.message);
    board->accounts[tenant->account].workspace_bytes += bytes;
    board->total.workspace_bytes += bytes;
    return STATUS_OK;
}

void tenant_refund_workspace(struct tenant *tenant, uint64_t bytes)
{
    struct board *board = tenant->all->board;
    board->accounts[tenant->account].workspace_bytes -= bytes;
    board->total.workspace_bytes -= bytes;
}
