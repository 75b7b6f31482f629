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

/* A failure here means that the record itself is bad, so a later start would fail too. */
static enum status read_record(const struct restoration *restoration, const Wire__Kept *record,
                               struct named *named, struct failure *failure)
{
    *named = (struct named){.gid = record->gid, .offset = record->offset};
    (void)snprintf(named->name, sizeof named->name, "%s", record->name);
    (void)snprintf(named->group, sizeof named->group, "%s", record->group);
    if (record->allocated && !map_get(&restoration->fds, record->memory))
        return fail(failure, STATUS_NOT_FOUND, "systemd did not keep its memory");
    if (names_look_up(&restoration->server->names, record->uid, named->name))
        return fail(failure, STATUS_INVALID, "it is listed twice");
    enum status status = array_name_check(record->name, failure);
    return status ? status : layout_from_wire(record->layout, &named->layout, failure);
}

/* Gives named->memory, which the caller releases. */
static enum status restore_memory(struct restoration *restoration, const Wire__Kept *record,
                                  struct named *named, struct failure *failure)
{
    struct buffer_memory *known = map_get(&restoration->memories, record->memory);
    if (known) {
        named->memory = memory_hold(known);
        return STATUS_OK;
    }
    struct device *device = fleet_lodge(&restoration->server->fleet, record->device);
    if (!device)
        return fail(failure, STATUS_LIMIT, "they lie on over %d devices that are not served",
                    MAX_DEVICES);
    const int *fd = map_get(&restoration->fds, record->memory);
    return memory_inherit(record->memory, record->size, fd ? *fd : -1, device, named->owner,
                          &named->memory, failure);
}

/* Makes "auto" give the owner the GPU that holds their arrays. */
static void draw_owner(const struct named *named)
{
    if (named->memory->device->is_gpu)
        named->owner->auto_device = named->memory->device;
}

static enum status restore_array(struct restoration *restoration, const Wire__Kept *record,
                                 uint32_t slot, struct failure *failure)
{
    struct server *server = restoration->server;
    struct named named;
    if (read_record(restoration, record, &named, failure)) {
        log_error("the array '%s' of user %u is lost: %s", record->name, record->uid,
                  failure->message);
        catalogue_erase(&server->names.catalogue, slot);
        return STATUS_OK;
    }

    enum status status = accounts_get(&server->accounts, record->uid, &named.owner, failure);
    if (!status)
        status = restore_memory(restoration, record, &named, failure);
    if (status)
        return status;
    if (map_put(&restoration->memories, record->memory, named.memory))
        status = names_restore(&server->names, &named, slot, failure);
    else
        status = fail_no_memory(failure);
    draw_owner(&named);
    memory_release(named.memory);
    return status;
}

static enum status restore_arrays(struct restoration *restoration, struct failure *failure)
{
    struct server *server = restoration->server;
    /* A quota that has been lowered refuses what is new, and takes nothing away. */
    const struct quotas *quotas = server->accounts.quotas;
    struct quotas none;
    for (uint32_t i = 0; i < QUOTA_COUNT; i++)
        none.per_user[i] = none.in_all[i] = (struct quota_limit){.amount = UINT64_MAX};
    server->accounts.quotas = &none;

    enum status status = STATUS_OK;
    for (uint32_t slot = 0; !status && slot < CATALOGUE_MOST_FDS; slot++) {
        Wire__Kept *record = catalogue_read(&server->names.catalogue, slot);
        if (!record)
            continue;
        status = restore_array(restoration, record, slot, failure);
        wire__kept__free_unpacked(record, NULL);
    }
    server->accounts.quotas = quotas;
    if (!status && server->names.count)
        log_line("restored %zu named array%s", server->names.count,
                 server->names.count == 1 ? "" : "s");
    return status;
}

static enum status take_stock(struct restoration *restoration, struct failure *failure)
{
    struct manager *manager = &restoration->server->manager;
    struct catalogue *catalogue = &restoration->server->names.catalogue;
    for (int i = 0; i < manager->count; i++) {
        uint64_t id = catalogue_parse_name(manager->names[i]);
        if (manager->fds[i] < 0)
            continue;
        if (id && !map_put(&restoration->fds, id, &manager->fds[i]))
            return fail_no_memory(failure);
        if (catalogue->capacity || strcmp(manager->names[i], CATALOGUE_NAME) != 0)
            continue;
        if (catalogue_adopt(catalogue, manager->fds[i], failure))
            log_error("the named arrays are lost: %s", failure->message);
        else
            manager->fds[i] = -1;
    }
    return STATUS_OK;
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

enum status restore_names(struct server *server, struct failure *failure)
{
    struct restoration restoration = {.server = server};
    struct catalogue *catalogue = &server->names.catalogue;
    enum status status = take_stock(&restoration, failure);
    if (!status && catalogue->capacity)
        status = restore_arrays(&restoration, failure);
    if (!status)
        discard_leftovers(&restoration);
    if (!status && !catalogue->capacity)
        catalogue_create(catalogue);
    map_free(&restoration.memories);
    map_free(&restoration.fds);
    return status;
}

void restore_to_devices(struct server *server)
{
    for (size_t i = 0; i < server->names.count; i++) {
        struct named *named = server->names.entries[i];
        struct buffer_memory *memory = named->memory;
        struct device *home = memory->device->is_absent
                                  ? fleet_find_home(&server->fleet, memory->device->name)
                                  : NULL;
        if (home) {
            memory_move(memory, home);
            draw_owner(named);
        }
        /* The memory may already have moved, through another name that shares it. */
        charge_move(&named->charge, &memory->device->usage);
    }
}
