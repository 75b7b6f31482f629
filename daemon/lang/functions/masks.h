/* How indexing and element-wise functions make selections and pass them on. See selection.h. */
#ifndef KILN_LANG_FUNCTIONS_MASKS_H
#define KILN_LANG_FUNCTIONS_MASKS_H

#include "daemon/lang/functions/function.h"
#include "daemon/lang/selection.h"

/* Whether the array or selection `value`, or an item of the tuple `index`, is a selection, or an
   item is a mask. */
bool subscript_selects(const struct front *front, struct value value, struct value index);
/* value_subscript(), where that holds. */
struct value subscript_selecting(struct front *front, struct value value, struct value index);

/* A tuple of selections, as from nonzero(). `mask` is an array of bool that has dimensions. */
struct value mask_positions(struct front *front, struct value mask);

/* Whether the call's first two arguments are selections of one dimension. */
bool call_has_selected_vectors(const struct call_site *call);
/* The sum of the products of two such, along `axis` if that is given. */
struct value selections_dot(const struct call_site *call, struct value a, struct value b,
                            struct value axis);

/* Calls `function` with whole arrays in place of the selections among the arguments that have a bit
   in `element_wise`, and selects from what that gives. */
struct value call_through_selections(const struct call_site *call,
                                     struct value (*function)(const struct call_site *),
                                     uint32_t element_wise);

#endif
