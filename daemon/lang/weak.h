/* Python's numbers and their arithmetic, with 128 bits to an int. */
#ifndef KILN_LANG_WEAK_H
#define KILN_LANG_WEAK_H

#include "daemon/ir/phase.h"
#include "daemon/lang/diagnostic.h"

struct weak {
    enum dtype type;    /* bool, int128, float64 or complex128 */
    union scalar value; /* a bool is an i128 of 0 or 1, and a float has an imaginary part of 0 */
};

static inline struct weak weak_int(int128_t value)
{
    return (struct weak){DTYPE_INT128, {.i128 = value}};
}

static inline struct weak weak_bool(bool value)
{
    return (struct weak){DTYPE_BOOL, {.i128 = value}};
}

static inline struct weak weak_float(double value)
{
    return (struct weak){DTYPE_FLOAT64, {.c128 = {value, 0}}};
}

static inline struct weak weak_complex(double real, double imaginary)
{
    return (struct weak){DTYPE_COMPLEX128, {.c128 = {real, imaginary}}};
}

static inline bool weak_is_int(struct weak weak)
{
    return weak.type == DTYPE_INT128 || weak.type == DTYPE_BOOL;
}

/* From a call's binding, whose unused bytes may hold anything. */
struct weak weak_from_element(enum dtype type, const union scalar *element);
/* `dtype` is no narrow float, and an integer one only for an int, which wraps. */
union scalar weak_as_element(struct weak weak, enum dtype dtype);
/* The same, but a mistake where an integer dtype cannot hold the value. */
union scalar weak_convert(struct weak weak, enum dtype dtype, struct diagnostic *report);
/* A mistake where an int is negative. */
void weak_check_exponent(struct weak weak, struct diagnostic *report);

/*
 * The type of `a op b`, for the ops of Python's operators and OP_REAL, OP_IMAG, OP_GCD, OP_MINIMUM
 * and OP_MAXIMUM; DTYPE_NONE where Python has no such operation. An op of one argument is given it
 * twice.
 */
enum dtype weak_result_type(enum op op, enum dtype a, enum dtype b);
/* Only a power's type depends on values: 2**-1 is a float, and (-1)**0.5 is complex. */
enum dtype weak_power_type(struct weak a, struct weak b);
/* `type` is from one of the above, or what OP_CAST is to give. */
struct weak weak_compute(enum op op, enum dtype type, struct weak a, struct weak b,
                         struct diagnostic *report);

#endif
