/* How a function of the language turns its arguments into a routine. */
#ifndef KILN_LANG_ROUTINES_APPLY_H
#define KILN_LANG_ROUTINES_APPLY_H

#include "daemon/ir/routine.h"
#include "daemon/lang/functions/function.h"

/* Whether a routine can read an array with these strides. It must refuse negative ones. */
typedef bool strides_test(const struct routine_array *array);

/* A routine, as a shape rule asks for it. Leave unused members zero: that ends each list. */
struct application {
    enum routine_kind kind;
    /* Arrays that have elements, each taken in its own dtype: value_cast() gives it another. */
    struct value inputs[ROUTINE_MAX_INPUTS];
    strides_test *takes_strides[ROUTINE_MAX_INPUTS]; /* NULL where only C order will do */
    struct {
        enum dtype dtype;
        struct shape shape; /* has elements */
    } outputs[ROUTINE_MAX_OUTPUTS];
    int64_t options[ROUTINE_MAX_OPTIONS];
    struct value numbers[ROUTINE_MAX_NUMBERS]; /* weak scalars that are not complex */
    const char *checks[ROUTINE_MAX_CHECKS];    /* the call's message, if that check fails */
    double operations;
    bool may_run_in_place;
};

/* Gives the outputs as arrays: one alone, or else a tuple. Reports any failure. */
struct value routine_apply(struct front *front, const struct application *application);

/* A result whose rows were padded, cut down to `shape`. */
struct value routine_first_columns(struct front *front, struct value padded,
                                   const struct shape *shape);

/* Whether a routine would read this array where it is. A function can ask that of a transposed
   view, and pass the view with an option, to save a copy. */
bool routine_reads_in_place(struct front *front, struct value array);

#endif
