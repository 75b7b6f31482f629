/* What an assignment through indices has to know about them: where they lead, and which repeat. */
#ifndef KILN_LANG_SCATTER_H
#define KILN_LANG_SCATTER_H

#include "daemon/lang/keyed.h"
#include "daemon/lang/update.h"

/* A table is cleared and read whole, so it serves only where that costs about as much as the
   positions that lead to it. One of this many elements costs as much as a launch. */
enum {
    SMALL_TABLE = 1 << 18
};

static inline bool target_is_indexed(const struct target *target)
{
    return target->footprint.index || target->check;
}

/* Of an indexed target that has elements, in an array of shape `whole`. `mask` is 0, or a bool that
   varies only as the indices do, and drops the positions where it is false. */
struct keys target_keys(struct graph *graph, const struct target *target, const struct shape *whole,
                        term_id mask);

/* The same keys, but of the positions that lead to one element, all except the last lead nowhere.
 */
struct keys keys_without_repeats(struct front *front, const struct keys *keys);
/* Keys into a table of the positions' own shape, in which each leads to that last one. */
struct keys keys_among_positions(struct front *front, const struct keys *keys);
/* Whether `values`, which broadcast to the keys' shape, may differ where they lead to one element.
 */
bool keys_may_clash(const struct graph *graph, const struct keys *keys, term_id values);

#endif
