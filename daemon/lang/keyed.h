/* Reductions by key, as formulas over scatters whose results depend on no order. */
#ifndef KILN_LANG_KEYED_H
#define KILN_LANG_KEYED_H

#include "daemon/lang/scalars.h"

/* The element of a table to which each of some positions leads. */
struct keys {
    struct shape table; /* in C order, for the functions here */
    struct shape shape; /* of the positions; neither shape is empty */
    struct gather gather;
    term_id index; /* -1 at a position that leads nowhere */
};

/* Their shape, with 1 where a step leads to another part of the table. So only positions that
   differ along the other dimensions can meet. */
struct shape keys_meeting_shape(const struct keys *keys);

/* A table of zeros, with `items` combined into it. They have 32 or 64 bits, and no sign. */
term_id keyed_totals(struct graph *graph, const struct keys *keys, term_id items,
                     enum combination combination);
/* The element of `table`, which lies in memory, for each position; any where that leads nowhere. */
term_id keyed_look_up(struct graph *graph, const struct keys *keys, term_id table);

/*
 * `base`, which has the table's shape, with each element joined by `op` with the `values` that lead
 * to it. The two have one dtype, which is not int128. `op` is OP_ADD, or OP_MAXIMUM
 * or OP_MINIMUM for any but complex. A float sum is accurate enough to be rounded to `rounded`.
 */
term_id keyed_reduce(struct scalars *scalars, const struct keys *keys, enum op op, term_id base,
                     term_id values, enum dtype rounded);

#endif
