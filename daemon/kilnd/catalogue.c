#include "daemon/kilnd/catalogue.h"

#include "daemon/common/log.h"
#include "daemon/kilnd/manager.h"
#include "daemon/kilnd/names.h"
#include "proto/convert.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    VERSION = 1,       /* fields can be added to a record without changing it */
    SLOT_BYTES = 1024, /* within one page, so that no signal can cut a write short */
    /* For the catalogue's own file, and for the new memory of an array that is being replaced. */
    SPARE_FDS = 2,
};

/* Stored in place of the file's first slot. */
struct header {
    char magic[12];
    uint32_t version;
};

struct catalogue_slot {
    uint32_t length; /* 0: empty */
    uint8_t record[SLOT_BYTES - sizeof(uint32_t)];
};

_Static_assert(LIMIT_NAME_BYTES + ACCOUNT_NAME_BYTES + DEVICE_NAME_BYTES +
                       (2 * LIMIT_DIMS + 16) * 12 <
                   SLOT_BYTES,
               "the longest record must fit");

static const struct header OWN_HEADER = {"kiln names\n", VERSION};

static uint32_t capacity_for(uint32_t store_size)
{
    return MIN(store_size, CATALOGUE_MOST_FDS) - MIN(store_size, SPARE_FDS);
}

void catalogue_create(struct catalogue *catalogue)
{
    uint32_t capacity = capacity_for(manager_store_size());
    if (!capacity)
        return;
    int fd = memfd_create("kiln-names", MFD_CLOEXEC);
    if (fd < 0 || write(fd, &OWN_HEADER, sizeof OWN_HEADER) != sizeof OWN_HEADER) {
        log_error("named arrays will not come through a restart: cannot make their list: %m");
        if (fd >= 0)
            close(fd);
        return;
    }
    manager_store(CATALOGUE_NAME, fd);
    catalogue->fd = fd;
    catalogue->capacity = capacity;
}

enum status catalogue_adopt(struct catalogue *catalogue, int fd, struct failure *failure)
{
    struct header header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.magic, OWN_HEADER.magic, sizeof header.magic) != 0)
        return fail(failure, STATUS_INVALID, "their list is damaged");
    if (header.version != VERSION)
        return fail(failure, STATUS_PROTOCOL,
                    "their list has version %u, and this daemon reads version %d", header.version,
                    VERSION);

    /* The file came from the store, so there is one even if systemd did not give its size. */
    uint32_t capacity = capacity_for(manager_store_size());
    catalogue->capacity = capacity ? capacity : capacity_for(CATALOGUE_MOST_FDS);
    catalogue->fd = fd;
    return STATUS_OK;
}

void catalogue_close(struct catalogue *catalogue)
{
    if (catalogue->capacity)
        close(catalogue->fd);
    catalogue->capacity = 0;
}

enum status catalogue_check_room(const struct catalogue *catalogue, size_t count,
                                 struct failure *failure)
{
    if (!catalogue->capacity || count < catalogue->capacity)
        return STATUS_OK;
    return fail(failure, STATUS_LIMIT,
                "systemd's store has room for %u named arrays in all (the service's "
                "FileDescriptorStoreMax=)",
                catalogue->capacity);
}

static off_t offset_of(uint32_t slot)
{
    return ((off_t)slot + 1) * SLOT_BYTES;
}

static void write_slot(const struct catalogue *catalogue, uint32_t index,
                       const struct catalogue_slot *slot)
{
    if (pwrite(catalogue->fd, slot, sizeof *slot, offset_of(index)) != sizeof *slot)
        log_error("a named array may not come through a restart: cannot write its record: %m");
}

static void write_record(const struct catalogue *catalogue, const struct named *named)
{
    const struct buffer_memory *memory = named->memory;
    Wire__Layout layout = layout_to_wire(&named->layout);
    Wire__Kept record = WIRE__KEPT__INIT;
    record.uid = named->owner->uid;
    record.name = (char *)named->name;
    record.group = (char *)named->group;
    record.gid = named->gid;
    record.device = (char *)device_lasting_name(memory->device);
    record.memory = memory->id;
    record.size = memory->size;
    record.allocated = memory->is_allocated;
    record.offset = named->offset;
    record.layout = &layout;

    struct catalogue_slot slot = {0};
    slot.length = (uint32_t)wire__kept__pack(&record, slot.record);
    write_slot(catalogue, named->slot, &slot);
}

Wire__Kept *catalogue_read(const struct catalogue *catalogue, uint32_t slot)
{
    struct catalogue_slot found;
    if (pread(catalogue->fd, &found, sizeof found, offset_of(slot)) != sizeof found ||
        !found.length)
        return NULL;
    Wire__Kept *record = found.length <= sizeof found.record
                             ? wire__kept__unpack(NULL, found.length, found.record)
                             : NULL;
    if (!record) {
        log_error("a named array is lost: its record cannot be read");
        write_slot(catalogue, slot, &(struct catalogue_slot){0});
    }
    return record;
}

void catalogue_erase(struct catalogue *catalogue, uint32_t slot)
{
    write_slot(catalogue, slot, &(struct catalogue_slot){0});
    catalogue->is_used[slot] = false;
}

void catalogue_claim(struct catalogue *catalogue, struct named *named, uint32_t slot)
{
    catalogue->is_used[slot] = true;
    named->slot = slot;
    named->memory->name_count++;
}

struct stored_name {
    char text[sizeof(uint64_t) * 2 + 1];
};

static struct stored_name name_of(const struct buffer_memory *memory)
{
    struct stored_name name;
    (void)snprintf(name.text, sizeof name.text, "%" PRIx64, memory->id);
    return name;
}

uint64_t catalogue_parse_name(const char *name)
{
    return name[strspn(name, "0123456789abcdef")] ? 0 : strtoull(name, NULL, 16);
}

static void unname(struct buffer_memory *memory)
{
    if (!--memory->name_count && memory->is_allocated)
        manager_unstore(name_of(memory).text);
}

/* Stores the descriptor before the record, so that a crash never leaves a record without one. */
void catalogue_add(struct catalogue *catalogue, struct named *named, const struct named *replaced)
{
    struct buffer_memory *memory = named->memory;
    if (!catalogue->capacity)
        return;
    if (!memory->name_count && memory->is_allocated)
        manager_store(name_of(memory).text, memory->fd);

    const bool *unused = memchr(catalogue->is_used, false, sizeof catalogue->is_used);
    catalogue_claim(catalogue, named,
                    replaced ? replaced->slot : (uint32_t)(unused - catalogue->is_used));
    write_record(catalogue, named);
    if (replaced)
        unname(replaced->memory);
}

void catalogue_remove(struct catalogue *catalogue, const struct named *named)
{
    if (!catalogue->capacity)
        return;
    catalogue_erase(catalogue, named->slot);
    unname(named->memory);
}
