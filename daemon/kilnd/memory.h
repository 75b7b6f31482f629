/* Holds the descriptor behind a buffer, which lets the buffer outlive a worker. */
#ifndef KILN_KILND_MEMORY_H
#define KILN_KILND_MEMORY_H

#include "daemon/kilnd/device.h"

/* Shared by the buffers and names that refer to it, and charged to its maker until the last goes.
 */
struct buffer_memory {
    uint64_t id; /* equal for two exactly when they are the same memory */
    uint64_t size;
    struct device *device;
    int fd;
    bool is_host;
    bool is_read_only;
    bool is_allocated; /* until then, `fd` only keeps a place in the descriptor table */
    bool has_had_name; /* so calls lock it; handles may outlast the name */

    uint32_t references;
    uint32_t name_count; /* in the catalogue */
    struct charge charge;
};

/* Checks a client's memfd. Takes `fd` whether or not it succeeds. */
enum status memory_adopt(int fd, struct device *device, struct user *user,
                         struct buffer_memory **memory, struct failure *failure);
/* Device memory that a worker has yet to allocate. */
enum status memory_reserve(uint64_t size, struct device *device, struct user *user,
                           struct buffer_memory **memory, struct failure *failure);
/* Device memory that an earlier daemon had. `fd` is -1 if it had none, or stays the caller's. */
enum status memory_inherit(uint64_t id, uint64_t size, int fd, struct device *device,
                           struct user *user, struct buffer_memory **memory,
                           struct failure *failure);
/* Moves memory from an absent device's placeholder to the real device, once that is found. */
void memory_move(struct buffer_memory *memory, struct device *device);
/* Keeps a copy of the descriptor that the worker sent. */
enum status memory_set_allocated(struct buffer_memory *memory, int fd, struct failure *failure);

struct buffer_memory *memory_hold(struct buffer_memory *memory);
void memory_release(struct buffer_memory *memory);

#endif
