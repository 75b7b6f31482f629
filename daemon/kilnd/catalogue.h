/*
 * The named arrays as the next daemon will find them in systemd's store: the descriptor of each
 * one's memory, and a file of records, which is changed in place. The store is right after every
 * change, so a crash loses no more than an orderly stop.
 */
#ifndef KILN_KILND_CATALOGUE_H
#define KILN_KILND_CATALOGUE_H

#include "proto/failure.h"
#include "proto/kiln.pb-c.h"

#include <stdbool.h>

enum {
    /* systemd passes all their names in one variable, and Linux allows it 128 KiB. */
    CATALOGUE_MOST_FDS = 8192
};

#define CATALOGUE_NAME "names"

struct named;
struct buffer_memory;

/* A zeroed one keeps nothing. */
struct catalogue {
    uint32_t capacity; /* in named arrays */
    int fd;            /* if it has a capacity */
    bool is_used[CATALOGUE_MOST_FDS];
};

/* Begins an empty one, where systemd has a store. */
void catalogue_create(struct catalogue *catalogue);
/* Continues an earlier daemon's catalogue. On success it owns `fd`. */
enum status catalogue_adopt(struct catalogue *catalogue, int fd, struct failure *failure);
/* Leaves the store as it is. */
void catalogue_close(struct catalogue *catalogue);

/* Whether one more can be kept beside `count`. */
enum status catalogue_check_room(const struct catalogue *catalogue, size_t count,
                                 struct failure *failure);
/* `replaced` is the array that had the name until now, or NULL. */
void catalogue_add(struct catalogue *catalogue, struct named *named, const struct named *replaced);
void catalogue_remove(struct catalogue *catalogue, const struct named *named);

/* For restoring. */

/* NULL where the slot is empty. Otherwise claim or erase it, and free the record. */
Wire__Kept *catalogue_read(const struct catalogue *catalogue, uint32_t slot);
void catalogue_claim(struct catalogue *catalogue, struct named *named, uint32_t slot);
void catalogue_erase(struct catalogue *catalogue, uint32_t slot);
/* The memory that a stored descriptor's name stands for, or 0. */
uint64_t catalogue_parse_name(const char *name);

#endif
