/* An operator is a program with a name and a list of parameters. Each family of them is a file. */
#ifndef KILN_OPERATORS_OPERATOR_H
#define KILN_OPERATORS_OPERATOR_H

#include "daemon/ir/routine.h"
#include "daemon/plan/planner.h"

enum {
    OPERATOR_MAX_PARAMETERS = 10,
    OPERATOR_MAX_OUTPUTS = 2,
    OPERATOR_MAX_FORMS = 3,
};

/* The int kinds and flags are literals to the program, so they can set shapes and options. */
enum parameter_kind {
    PARAMETER_ARRAY,
    PARAMETER_OPERAND, /* an array or any number */
    PARAMETER_FLOAT,   /* a real number, whose value comes with each call */
    PARAMETER_INT,
    PARAMETER_COUNT, /* an int of at least 1 */
    PARAMETER_DIM,   /* an int that names a dimension of the first parameter */
    PARAMETER_FLAG,
};

/* Sets of dtypes. */
#define DTYPES(name) (1U << DTYPE_##name)
#define DTYPES_FROM_TO(first, last) (2 * DTYPES(last) - DTYPES(first))
enum {
    DTYPES_INTEGER = DTYPES_FROM_TO(INT8, UINT64),
    DTYPES_FLOAT = DTYPES_FROM_TO(FLOAT8_E4M3FN, FLOAT64),
    DTYPES_COMPLEX = DTYPES_FROM_TO(COMPLEX64, COMPLEX128),
    DTYPES_REAL = DTYPES_INTEGER | DTYPES_FLOAT,
    DTYPES_ANY = DTYPES(BOOL) | DTYPES_REAL | DTYPES_COMPLEX,
};

struct operator_parameter {
    const char *name;
    enum parameter_kind kind;
    const char *meaning; /* a phrase, with no capital and no full stop */
    /* As a program would write it: "-1", "1e-5", "False", or "None" for one that is simply left
       out. NULL where the parameter is required. */
    const char *fallback;

    /* Of an array. */
    uint32_t dtypes;
    /* A word for each dimension, as in "... rows 2*k", or NULL for any shape. A name has one size
       in all of an operator's parameters. So has "...", which stands for any number of dimensions
       and comes at most once. "_" is any one dimension. */
    const char *shape;
};

struct operator_output {
    const char *name;
    const char *meaning; /* with its shape and dtype */
};

/* A program that stands in for the usual one where these optional parameters are all given. */
struct operator_form {
    const char *given; /* a word list */
    const char *program;
};

/* What a call gives for a parameter. */
struct operator_argument {
    bool given;
    bool is_array;
    enum dtype dtype;
    struct shape shape;
    int64_t integer; /* of an int kind or a flag, given or by default; within 2^62 either way */
};

/* Each list ends at its first entry that is zero. */
struct operator_entry {
    const char *name;
    const char *aliases; /* a word list, or NULL */
    const char *summary; /* one short sentence */
    struct operator_parameter parameters[OPERATOR_MAX_PARAMETERS];
    struct operator_output outputs[OPERATOR_MAX_OUTPUTS];
    /* Must assign every output. If a parameter hides a function, call that as np.NAME. */
    const char *program;
    struct operator_form forms[OPERATOR_MAX_FORMS]; /* the first that applies is taken */
    /*
     * Optional further checks, run after the shapes have passed. `arguments` are in the parameters'
     * order. The operator's name is put before the message.
     */
    enum status (*check)(const struct operator_argument *arguments, struct failure *failure);
    /* What follows `kiln run NAME`: words that need no file and hold no space. */
    const char *example;
    uint32_t routines; /* a NEEDS() for each kind that the program may use */
};

#define NEEDS(kind) (1U << ROUTINE_##kind)

/* A family's `entries` end with one that has no name. table.c lists the families. */
struct operator_family {
    const char *title;
    const struct operator_entry *entries;
};

#endif
