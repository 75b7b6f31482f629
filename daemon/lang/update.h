/* Replaces some of an array's elements, and sees to it that no other value changes with them. */
#ifndef KILN_LANG_UPDATE_H
#define KILN_LANG_UPDATE_H

#include "daemon/lang/value.h"

enum {
    UPDATE_MAX_COUNT = 1024 /* of a program */
};

/* The elements that an assignment replaces. */
struct target {
    struct footprint footprint;
    term_id check; /* of its indices, or 0; it broadcasts to the footprint's shape */
    enum combination combination;
};

/* Where the elements of `part` lie in `whole`, which is in memory. False unless `part` is made of
   it by views and gathers alone. */
bool target_find(struct graph *graph, term_id part, term_id whole, struct target *target);

/* A term that is laid out as the memory in which the alias `owner` would be updated. */
term_id update_layout(struct front *front, uint32_t owner);
/* `target` was found in update_layout(), and any index that it has is now one of target_keys().
   `values` have the owner's dtype, and broadcast to it. */
void update_array(struct front *front, uint32_t owner, const struct target *target, term_id values);

#endif
