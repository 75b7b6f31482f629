#include "daemon/kilnd/memory.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/threads.h"
#include "proto/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    REQUIRED_SEALS = F_SEAL_SHRINK | F_SEAL_SEAL,
    WRITE_SEALS = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE,
    /* The last close frees every page, which from this size up would stall the loop. */
    SLOW_CLOSE_BYTES = 16 << 20,
    GPU_GRANULE_BYTES = 2 << 20,
};

/*
 * All sealable memfds are in one file system, so the inode identifies one. Host ids are odd, and
 * device ids even.
 */
static uint64_t host_id(ino_t inode)
{
    return (uint64_t)inode << 1 | 1;
}

static uint64_t last_device_id;

/* Ids follow the clock, so that a restarted daemon never reuses one that a client remembers. */
static uint64_t next_device_id(void)
{
    uint64_t by_clock = clock_ns() / 1000 * 2;
    return last_device_id = MAX(last_device_id + 2, by_clock);
}

static enum status examine_memfd(struct buffer_memory *memory, struct failure *failure)
{
    int seals = fcntl(memory->fd, F_GET_SEALS);
    if (seals < 0)
        return fail(failure, STATUS_INVALID, "a buffer's descriptor must be a sealed memfd");
    if ((seals & REQUIRED_SEALS) != REQUIRED_SEALS)
        return fail(failure, STATUS_INVALID,
                    "a buffer's memfd must be sealed with F_SEAL_SHRINK and F_SEAL_SEAL");

    /* Read the size after checking the seals, since until then the file could shrink. */
    struct stat info;
    struct statfs file_system;
    if (fstat(memory->fd, &info) != 0 || fstatfs(memory->fd, &file_system) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot examine the buffer's memfd: %m");
    /* If the client punched a hole in huge pages, faulting them back in could kill the worker. */
    if (file_system.f_type == HUGETLBFS_MAGIC)
        return fail(failure, STATUS_INVALID, "a buffer's memfd cannot be made with MFD_HUGETLB");
    int access_mode = fcntl(memory->fd, F_GETFL) & O_ACCMODE;
    if (access_mode != O_RDONLY && access_mode != O_RDWR)
        return fail(failure, STATUS_INVALID, "a buffer's memfd must be open for reading");

    memory->id = host_id(info.st_ino);
    memory->size = (uint64_t)info.st_size;
    memory->is_read_only = access_mode == O_RDONLY || seals & WRITE_SEALS;
    return STATUS_OK;
}

/* What a device buffer really takes, and so what counts against the quota. */
static uint64_t footprint(const struct buffer_memory *memory)
{
    uint64_t granule = GPU_GRANULE_BYTES;
    return memory->device->is_gpu ? roundup(MAX(memory->size, 1), granule) : memory->size;
}

static void enter_on_board(const struct buffer_memory *memory)
{
    struct board *board = memory->device->board;
    board->accounts[memory->charge.user->index].buffer_bytes += footprint(memory);
    board->total.buffer_bytes += footprint(memory);
}

static enum status charge_for(struct buffer_memory *memory, struct user *user,
                              struct failure *failure)
{
    struct device *device = memory->device;
    if (memory->is_host)
        return charge_take(&memory->charge, user, &device->usage, RESOURCE_HOST_BYTES, memory->size,
                           failure);
    if (device->is_absent)
        return charge_take(&memory->charge, user, &device->usage, RESOURCE_DEVICE_BYTES,
                           memory->size, failure);

    struct board *board = device->board;
    if (!board)
        return fail(failure, STATUS_DEVICE, "%s", device->trouble.message);
    struct allowance allowance = quota_allowance(user->accounts->quotas, QUOTA_DEVICE_BYTES,
                                                 user->uid, device->memory_bytes);
    enum status status =
        board_check_memory(board, user->index, &allowance, footprint(memory), failure);
    if (!status)
        status = charge_take(&memory->charge, user, &device->usage, RESOURCE_DEVICE_BYTES,
                             memory->size, failure);
    if (!status)
        enter_on_board(memory);
    return status;
}

static void refund(struct buffer_memory *memory)
{
    struct board *board = memory->device->board;
    if (!memory->is_host && !memory->device->is_absent) {
        board->accounts[memory->charge.user->index].buffer_bytes -= footprint(memory);
        board->total.buffer_bytes -= footprint(memory);
    }
    charge_refund(&memory->charge);
}

/* Charges for a draft, and moves it to the heap. */
static enum status keep(struct buffer_memory *draft, struct user *user,
                        struct buffer_memory **memory, struct failure *failure)
{
    enum status status = charge_for(draft, user, failure);
    if (status)
        return status;

    *memory = malloc(sizeof **memory);
    if (!*memory) {
        refund(draft);
        return fail_no_memory(failure);
    }
    **memory = *draft;
    memory_hold(*memory);
    return STATUS_OK;
}

enum status memory_adopt(int fd, struct device *device, struct user *user,
                         struct buffer_memory **memory, struct failure *failure)
{
    struct buffer_memory draft = {
        .device = device, .fd = fd, .is_host = true, .is_allocated = true};
    enum status status = descriptor_admit(fd, failure);
    if (!status)
        status = examine_memfd(&draft, failure);
    if (!status)
        status = keep(&draft, user, memory, failure);
    if (status)
        close(fd);
    return status;
}

static enum status reserve(uint64_t id, uint64_t size, struct device *device, struct user *user,
                           struct buffer_memory **memory, struct failure *failure)
{
    struct buffer_memory draft = {
        .id = id, .size = size, .device = device, .fd = eventfd(0, EFD_CLOEXEC)};
    enum status status = descriptor_admit(draft.fd, failure);
    if (!status)
        status = keep(&draft, user, memory, failure);
    if (status)
        descriptor_close(&draft.fd);
    return status;
}

enum status memory_reserve(uint64_t size, struct device *device, struct user *user,
                           struct buffer_memory **memory, struct failure *failure)
{
    if (size > device->memory_bytes)
        return fail(failure, STATUS_NO_MEMORY,
                    "a buffer of %" PRIu64 " bytes does not fit in the %" PRIu64
                    " bytes of memory of %s",
                    size, device->memory_bytes, device->name);
    return reserve(next_device_id(), size, device, user, memory, failure);
}

enum status memory_set_allocated(struct buffer_memory *memory, int fd, struct failure *failure)
{
    if (dup3(fd, memory->fd, O_CLOEXEC) < 0)
        return fail(failure, STATUS_SYSTEM, "cannot keep the buffer's descriptor: %m");
    memory->is_allocated = true;
    return STATUS_OK;
}

enum status memory_inherit(uint64_t id, uint64_t size, int fd, struct device *device,
                           struct user *user, struct buffer_memory **memory,
                           struct failure *failure)
{
    enum status status = reserve(id, size, device, user, memory, failure);
    if (status)
        return status;
    last_device_id = MAX(last_device_id, id);
    (*memory)->has_had_name = true;
    status = fd >= 0 ? memory_set_allocated(*memory, fd, failure) : STATUS_OK;
    if (status)
        memory_release(*memory);
    return status;
}

void memory_move(struct buffer_memory *memory, struct device *device)
{
    memory->device = device;
    charge_move(&memory->charge, &device->usage);
    enter_on_board(memory);
}

struct buffer_memory *memory_hold(struct buffer_memory *memory)
{
    memory->references++;
    return memory;
}

static void *destroy(void *argument)
{
    struct buffer_memory *memory = argument;
    close(memory->fd);
    free(memory);
    return NULL;
}

void memory_release(struct buffer_memory *memory)
{
    if (--memory->references)
        return;
    refund(memory);
    pthread_t closer;
    struct failure unused;
    if (memory->size < SLOW_CLOSE_BYTES ||
        thread_start(&closer, "kiln-close", destroy, memory, &unused))
        destroy(memory);
    else
        pthread_detach(closer);
}
