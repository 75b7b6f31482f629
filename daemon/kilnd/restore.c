#include "daemon/kilnd/restore.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/log.h"
#include "proto/convert.h"

#include <stdio.h>
#include <string.h>

struct restoration {
    struct server *server;
    struct map fds;      /* by memory id, pointers into the manager's */
    struct map memories; /* by id, those that a restored name holds */
};

static struct device *find_device(struct fleet *fleet, const char *name)
{
    for (uint32_t i = 0; i < fleet->count; i++) {
        if (strcmp(device_lasting_name(&fleet->devices[i]), name) == 0)
            return &fleet->devices[i];
    }
    return NULL;
}

/* Gives named->memory, which the caller releases. */
static enum status restore_memory(struct restoration *restoration, const Wire__Kept *record,
                                  struct named *named, struct failure *failure)
{
    struct memory *known = map_get(&restoration->memories, record->memory);
    if (known) {
        named->memory = memory_hold(known);
        return STATUS_OK;
    }
    struct device *device = find_device(&restoration->server->fleet, record->device);
    const int *fd = map_get(&restoration->fds, record->memory);
    if (!device)
        return fail(failure, STATUS_NOT_FOUND, "its device, %s, is not served", record->device);
    if (record->allocated && !fd)
        return fail(failure, STATUS_NOT_FOUND, "systemd did not keep its memory");
    return memory_inherit(record->memory, record->size, record->allocated ? *fd : -1, device,
                          named->owner, &named->memory, failure);
}

static enum status restore_array(struct restoration *restoration, const Wire__Kept *record,
                                 uint32_t slot, struct failure *failure)
{
    struct server *server = restoration->server;
    struct named named = {.owner = accounts_get(&server->accounts, record->uid),
                          .gid = record->gid,
                          .offset = record->offset};
    if (!named.owner)
        return fail_no_memory(failure);
    (void)snprintf(named.name, sizeof named.name, "%s", record->name);
    (void)snprintf(named.group, sizeof named.group, "%s", record->group);

    enum status status = array_name_check(record->name, failure);
    if (!status)
        status = layout_from_wire(record->layout, &named.layout, failure);
    if (!status)
        status = restore_memory(restoration, record, &named, failure);
    if (status)
        return status;

    if (map_put(&restoration->memories, record->memory, named.memory))
        status = names_restore(&server->names, &named, slot, failure);
    else
        status = fail_no_memory(failure);
    if (!named.memory->name_count)
        map_remove(&restoration->memories, record->memory);
    /* Where the user's arrays are is where their next calls belong. */
    if (!status && named.memory->device->is_gpu)
        named.owner->auto_device = named.memory->device;
    memory_release(named.memory);
    return status;
}

static void restore_arrays(struct restoration *restoration)
{
    struct server *server = restoration->server;
    struct catalogue *catalogue = &server->names.catalogue;
    for (uint32_t slot = 0; slot < CATALOGUE_MOST_FDS; slot++) {
        struct failure failure;
        Wire__Kept *record = catalogue_read(catalogue, slot);
        if (!record)
            continue;
        if (restore_array(restoration, record, slot, &failure)) {
            log_error("the array '%s' of user %u is lost: %s", record->name, record->uid,
                      failure.message);
            catalogue_erase(catalogue, slot);
        }
        wire__kept__free_unpacked(record, NULL);
    }
    if (server->names.count)
        log_line("restored %zu named array%s", server->names.count,
                 server->names.count == 1 ? "" : "s");
}

static void take_stock(struct restoration *restoration)
{
    struct manager *manager = &restoration->server->manager;
    struct catalogue *catalogue = &restoration->server->names.catalogue;
    for (int i = 0; i < manager->count; i++) {
        struct failure failure;
        uint64_t id = catalogue_parse_name(manager->names[i]);
        if (manager->fds[i] < 0)
            continue;
        if (id)
            map_put(&restoration->fds, id, &manager->fds[i]);
        if (catalogue->capacity || strcmp(manager->names[i], CATALOGUE_NAME) != 0)
            continue;
        if (catalogue_adopt(catalogue, manager->fds[i], &failure))
            log_error("the named arrays are lost: %s", failure.message);
        else
            manager->fds[i] = -1;
    }
}

/* The store would otherwise hold on to their memory for as long as the service runs. */
static void discard_leftovers(const struct restoration *restoration)
{
    struct manager *manager = &restoration->server->manager;
    for (int i = 0; i < manager->count; i++) {
        const char *name = manager->names[i];
        if (manager->fds[i] >= 0 && !map_get(&restoration->memories, catalogue_parse_name(name)))
            manager_unstore(name);
        descriptor_close(&manager->fds[i]);
    }
}

void restore_names(struct server *server)
{
    struct restoration restoration = {.server = server};
    struct catalogue *catalogue = &server->names.catalogue;
    take_stock(&restoration);
    if (catalogue->capacity) {
        /* A quota that has been lowered refuses what is new, and takes nothing away. */
        const struct quotas *quotas = server->accounts.quotas;
        struct quotas none;
        for (uint32_t i = 0; i < QUOTA_COUNT; i++)
            none.per_user[i] = none.in_all[i] = (struct quota_limit){.amount = UINT64_MAX};
        server->accounts.quotas = &none;
        restore_arrays(&restoration);
        server->accounts.quotas = quotas;
    }
    discard_leftovers(&restoration);
    if (!catalogue->capacity)
        catalogue_create(catalogue);
    map_free(&restoration.memories);
    map_free(&restoration.fds);
}
