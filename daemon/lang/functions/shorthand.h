/* Helps to write a function in terms of others. After a failure, each gives a stand-in. */
#ifndef KILN_LANG_FUNCTIONS_SHORTHAND_H
#define KILN_LANG_FUNCTIONS_SHORTHAND_H

#include "daemon/lang/functions/function.h"

/* The `out` of a program whose only variables are `names`, a word list, with these values. One that
   is missing is None. Check the user's arguments first, or a message may name an inner function. */
#define FORMULA(front, names, program, ...) \
    value_of_formula(front, names, program, (const struct value[]){__VA_ARGS__})
struct value value_of_formula(struct front *front, const char *names, const char *program,
                              const struct value *values);

/* Compiled in where it meets an array, so a size should come from a shape instead. */
static inline struct value value_int(struct front *front, int64_t number)
{
    return value_literal(front, weak_int(number));
}

static inline struct value value_or(struct value value, struct value fallback)
{
    return value_is_given(value) ? value : fallback;
}

static inline struct value value_dtype(enum dtype dtype)
{
    return (struct value){.kind = VALUE_DTYPE, .dtype = dtype};
}

/* That of a scalar has no dimensions. */
static inline struct shape value_shape(const struct front *front, struct value value)
{
    return term_shape(&front->graph, value.kind == VALUE_ARRAY ? value.id : 0);
}

/* x.shape[axis], of an array. */
static inline struct value value_extent(struct front *front, struct value x, uint32_t axis)
{
    return value_scalar(front, scalars_extent(&front->scalars, x.id, 1U << axis));
}

/* These are false after any failure, and leave their last argument alone where none is given. */

/* As value_as_array(), for one that needs dimensions. */
bool call_read_array(const struct call_site *call, struct value *x, uint32_t least_rank);
/* Whether `rule` lets the call's `dtype` argument cast the array. */
bool call_check_cast(const struct call_site *call, struct value x, enum dtype dtype,
                     bool (*rule)(enum dtype from, enum dtype to));
/* An int that is not negative. */
bool value_as_count(struct front *front, struct value value, const char *what, int64_t *count);
/* A string's place in the word list `choices`. */
bool value_as_choice(struct front *front, struct value value, const char *what, const char *choices,
                     uint32_t *choice);
/* An int that may change from call to call. */
bool value_check_int(struct front *front, struct value value, const char *what);

/* Of an array: x[start:stop] along an axis. */
struct value value_slice(struct front *front, struct value x, uint32_t axis, struct value start,
                         struct value stop);
/* As take(), for integers that are in range. */
struct value value_pick(struct front *front, struct value x, uint32_t axis, struct value index);
/* arange(count), whose value is `length`. It has 32 bits, which are quicker, if twice that fits. */
struct value value_positions(struct front *front, struct value count, int64_t length);
/* A vector, with dimensions of size 1 after it, so that it lies along an axis of `rank` of them. */
struct value value_laid_along(struct front *front, struct value vector, uint32_t axis,
                              uint32_t rank);
/* A reduction of `x` over `axes`, with those put back as 1. It may have more in front. */
struct value value_keeping_axes(struct front *front, struct value reduced, struct value x,
                                uint32_t axes);

#endif
