/*
 * A plan's guard: the values of its int and bool inputs for which it holds. It is a list of steps,
 * each of which computes an int64 that must lie in a range. It travels as the bytes of that list.
 */
#ifndef KILN_PROTO_GUARD_H
#define KILN_PROTO_GUARD_H

#include "proto/dtype.h"

enum {
    GUARD_MAX_STEPS = 4096
};

/* The numbers travel on the wire. The arithmetic is Python's, on the earlier steps a and b. */
enum guard_op {
    GUARD_INPUT = 1,    /* number a of the call's values */
    GUARD_CONSTANT = 2, /* `low` */
    GUARD_ADD = 3,
    GUARD_SUBTRACT = 4,
    GUARD_MULTIPLY = 5,
    GUARD_FLOOR_DIVIDE = 6,
    GUARD_REMAINDER = 7,
    GUARD_MINIMUM = 8,
    GUARD_MAXIMUM = 9,
    GUARD_AND = 10,
    GUARD_NEGATIVE = 11, /* of a */
    GUARD_LESS = 12,
    GUARD_LESS_EQUAL = 13,
    GUARD_EQUAL = 14,
};

struct guard_step {
    uint32_t op;
    uint16_t a, b;
    int64_t low, high; /* inclusive */
};

/* With no steps, the plan holds for any values. */
struct guard {
    uint32_t step_count;
    struct guard_step *steps;
};

/* False too if a step overflows, divides by zero, or is not understood. */
bool guard_holds(const struct guard *guard, const union scalar *values, uint32_t value_count);

#endif
