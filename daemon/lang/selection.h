/*
 * Values whose length depends on the data, such as x[mask].
 *
 * A VALUE_SELECTION is a whole array and a mask, and nothing is moved until it is a result. The
 * mask has the shape of the array's first dimensions, at least one of them, which together stand
 * for the selection's first. Two selections have the same length if their masks are the same term.
 */
#ifndef KILN_LANG_SELECTION_H
#define KILN_LANG_SELECTION_H

#include "daemon/lang/value.h"

/* `whole` is an array. After a failure it gives the stand-in. */
struct value value_selected(struct front *front, struct value whole, term_id mask);

/* The array under a selection. Any other value stays as it is. */
static inline struct value selection_whole(struct value value)
{
    return value.kind == VALUE_SELECTION ? value_array(value.id, value.dtype) : value;
}

/* The selection's own shape if the mask is all true. */
struct shape selection_shape(const struct front *front, struct value selection);
/* The mask, with dimensions of size 1 after it, so that it broadcasts with the whole array. */
term_id selection_mask(struct front *front, struct value selection);
/* The whole array, but with `number` wherever the mask is false. */
struct value selection_filled(struct front *front, struct value selection, double number);
/* The selection's length, as an int64 of no dimensions. */
term_id selection_length(struct front *front, struct value selection);
/* The product of the selection's dimensions in `axes`, which is known only in the call if the first
   is among them. */
struct value selection_extent(struct front *front, struct value selection, uint32_t axes);
/* The whole array's axes that stand for these of the selection. */
uint32_t selection_whole_axes(const struct front *front, struct value selection, uint32_t axes);

/*
 * Refuses the program unless `other` broadcasts with the selection whatever its length is, so that
 * the whole arrays can take their places. `other` is a selection or a number. False after any
 * failure.
 */
bool selection_check_partner(struct front *front, struct value selection, struct value other,
                             const char *what);

#endif
