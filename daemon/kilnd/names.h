/* The named arrays of all users, and who may see which. */
#ifndef KILN_KILND_NAMES_H
#define KILN_KILND_NAMES_H

#include "daemon/kilnd/catalogue.h"
#include "daemon/kilnd/memory.h"
#include "daemon/kilnd/peer.h"
#include "proto/array_name.h"
#include "proto/dtype.h"

enum {
    QUALIFIED_NAME_BYTES = ACCOUNT_NAME_BYTES + 1 + LIMIT_NAME_BYTES
};

struct named {
    struct user *owner;
    char name[LIMIT_NAME_BYTES + 1];
    char group[ACCOUNT_NAME_BYTES]; /* empty: private */
    gid_t gid;
    struct buffer_memory *memory;
    uint64_t offset;
    struct layout layout;
    struct charge charge;
    uint32_t slot; /* in the catalogue */
};

/* In order of owner and then name. A zeroed one is empty. */
struct names {
    struct named **entries;
    size_t count;
    size_t capacity;
    struct catalogue catalogue;
};

/* NULL if there is none. */
struct named *names_look_up(const struct names *names, uid_t owner, const char *name);
/* Finds NAME or USER/NAME. What the peer may not see is not found. */
enum status names_find(const struct names *names, const struct accounts *accounts,
                       const struct peer *peer, const char *text, struct named **named,
                       struct failure *failure);
/* Finds any array that lies in that memory, and that the peer may see. */
enum status names_find_memory(const struct names *names, const struct peer *peer, uint64_t memory,
                              struct named **named, struct failure *failure);
/* The index of the first entry that comes after this owner and name. */
size_t names_after(const struct names *names, uid_t owner, const char *name);
bool named_is_visible(const struct named *named, const struct peer *peer);

/*
 * Stores a copy of `named` without its charge, and holds its memory. It replaces any array with the
 * same owner and name.
 */
enum status names_put(struct names *names, const struct named *named, struct failure *failure);
/* Likewise, for a new name that is in that slot of the catalogue already. */
enum status names_restore(struct names *names, const struct named *named, uint32_t slot,
                          struct failure *failure);
void names_remove(struct names *names, struct named *named);
/* Frees the table, but leaves the arrays in the catalogue for the next daemon. */
void names_free(struct names *names);

/* A named array as one peer sees it. `message` points into the rest, and into the array. */
struct named_message {
    Wire__Named message;
    Wire__Layout layout;
    char name[QUALIFIED_NAME_BYTES];
};

void named_to_wire(const struct named *named, const struct peer *peer, struct named_message *wire);

#endif
