/* What several routines ask of their arguments, and do to them. */
#ifndef KILN_LANG_ROUTINES_ARGUMENTS_H
#define KILN_LANG_ROUTINES_ARGUMENTS_H

#include "daemon/lang/functions/function.h"

/* float16, bfloat16, float32 or float64. */
static inline bool dtype_is_float16_or_wider(enum dtype dtype)
{
    return dtype_kind(dtype) == KIND_FLOAT && dtype_size(dtype) >= 2;
}

static inline bool dtype_is_index(enum dtype dtype)
{
    return dtype_is_integer(dtype) && dtype != DTYPE_INT128;
}

/* Refuses a value that cannot be one of a routine's numbers. False after any failure. */
bool check_real_scalar(struct front *front, struct value value, const char *what);

/* Like call_within(), for "swapaxes" and "moveaxis". */
struct value call_with_axes(const struct call_site *call, const char *name, struct value array,
                            uint32_t first, uint32_t second);

#endif
