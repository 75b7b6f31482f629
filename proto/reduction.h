/* The program that reduces an expression, as kiln_reduce() and `kiln reduce` write it. */
#ifndef KILN_PROTO_REDUCTION_H
#define KILN_PROTO_REDUCTION_H

#include "proto/failure.h"
#include "proto/limits.h"

#include <stdbool.h>

struct reduction_text {
    const char *op;
    const char *expression;
    const char *axis;  /* a number, or several with commas between; NULL for all axes */
    bool op_is_hidden; /* an input has the same name as the reduction */
};

/* Refuses an expression that would not stay the call's first argument. */
enum status reduction_write(const struct reduction_text *text,
                            char program[LIMIT_PROGRAM_BYTES + 1], struct failure *failure);

#endif
