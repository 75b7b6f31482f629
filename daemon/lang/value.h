/* What an expression comes to while a program is read, and how values convert to terms. */
#ifndef KILN_LANG_VALUE_H
#define KILN_LANG_VALUE_H

#include "daemon/ir/promotion.h"
#include "daemon/lang/footprint.h"
#include "daemon/lang/scalars.h"

enum {
    /* Enough for an index that drops every dimension and adds as many, and an ellipsis. */
    TUPLE_MAX_ITEMS = 2 * LIMIT_DIMS + 1
};

enum value_kind {
    VALUE_MISSING, /* an argument that was not given, or the stand-in after a failure */
    VALUE_NONE,
    VALUE_ARRAY,     /* the term `id`; a narrow `dtype` is computed as float32 */
    VALUE_SELECTION, /* that, cut down to where the term `mask` is true; see selection.h */
    VALUE_SCALAR,    /* the weak scalar `id`, of the type `dtype` */
    VALUE_DTYPE,     /* `id` is 1 for Python's own int, float and complex */
    VALUE_TUPLE,     /* `count` items from the item `id` on; a word list at `text` may name them */
    VALUE_LIST,      /* likewise */
    VALUE_SLICE,     /* likewise: start, stop and step */
    VALUE_GENERATOR, /* likewise: the state of a source of random numbers */
    VALUE_ELLIPSIS,
    VALUE_FUNCTION, /* with no `function`, the extension's, named as a string is */
    VALUE_MODULE,   /* named as a string is; np itself has no name */
    VALUE_STRING,   /* `count` bytes of the program, at `text` */
    VALUE_LIMITS,   /* finfo() or iinfo() of `dtype` */
};

struct value {
    enum value_kind kind;
    enum dtype dtype;
    uint32_t id;
    uint32_t count;
    term_id mask;
    /* An array that would be a Python number in NumPy, such as a selection's length. It takes the
       dtype of the floats that it meets. */
    bool is_weak;
    uint32_t alias; /* of an array, or 0; see aliases.h */
    const struct function *function;
    const char *text;
};

/* See CAPACITY_NAME. */
struct capacity {
    struct value given; /* or missing */
    term_id needed;     /* an int64; or 0 while nothing needs any */
    bool is_asked_for;  /* as a result, so that too small a one must not fail the call */
};

/* All that reading a program builds. */
struct front {
    struct diagnostic *report;
    const struct extension *extension; /* or NULL */
    struct graph graph;
    struct scalars scalars;
    struct capacity capacity;
    struct value *items; /* of tuples; they move when one is made */
    uint32_t item_count;
    uint32_t item_capacity;
    uint32_t converted_count; /* of items that have become parts of arrays */
    bool fixes_slices;        /* as in a plan_request, as are the next three */
    bool prefers_products;
    uint32_t pass_loads;
    uint64_t fused_row_bytes;
    bool keeps_biases_apart; /* from their products; see routines/bias.h */
    int64_t spelt_terms;     /* of short products; see routines/products.c */
    uint32_t subscript_depth;
    bool has_extreme_along_axis; /* of a weak scalar: see python_extreme() */

    /* Of a program that changes arrays. */
    struct interner aliases;
    struct interner kept_arguments; /* of the calls that gave views */
    struct survey survey;
    uint32_t update_count;
    bool may_be_disordered; /* NumPy may have laid out a computed array other than in C order */
};

/* Reports any failure. The caller calls front_release() in any case. */
void front_init(struct front *front, const struct plan_argument *arguments,
                struct diagnostic *report);
void front_release(struct front *front);
/* False after any failure, as for too many dimensions. */
bool front_check_rank(struct front *front, uint32_t rank);

/* Reports a mistake, and is the stand-in value. */
#define refuse(front, ...) (report_mistake((front)->report, __VA_ARGS__), (struct value){0})

#define SELECTION_WAY_OUT "select last, or make the selection a result and pass it to another call"

static inline bool value_is_number(struct value value)
{
    return value.kind == VALUE_ARRAY || value.kind == VALUE_SCALAR;
}

static inline bool value_has_elements(struct value value)
{
    return value.kind == VALUE_ARRAY || value.kind == VALUE_SELECTION;
}

static inline bool value_is_weak(struct value value)
{
    return value.kind == VALUE_SCALAR || value.is_weak;
}

static inline bool value_is_sequence(struct value value)
{
    return value.kind == VALUE_TUPLE || value.kind == VALUE_LIST;
}

static inline bool value_is_given(struct value value)
{
    return value.kind != VALUE_MISSING && value.kind != VALUE_NONE;
}

static inline struct value value_array(term_id term, enum dtype dtype)
{
    return (struct value){.kind = VALUE_ARRAY, .dtype = dtype, .id = term};
}

static inline struct word value_text(struct value string)
{
    return (struct word){string.text, string.count};
}

struct value value_scalar(struct front *front, uint32_t step);
struct value value_literal(struct front *front, struct weak weak);
struct value value_zeros(struct front *front, enum dtype dtype, const struct shape *shape);
struct value value_sequence(struct front *front, enum value_kind kind, const struct value *items,
                            uint32_t count);
/* Anything but a tuple or a list counts as its own only item. */
uint32_t value_length(struct value value);
struct value value_item(const struct front *front, struct value value, uint32_t index);
/* "a tuple", for messages. */
const char *value_description(struct value value);

/* The weak int that equals an array such as abs(n); any other value as it is. */
struct value value_weakened(struct front *front, struct value value);

/* Each of these is false after any failure. `what` names the value in a message. */
bool value_check_number(struct front *front, struct value value, const char *what);
/* A weak scalar becomes an array of its default dtype, and a list or a tuple as in array(). */
bool value_as_array(struct front *front, struct value *value, const char *what);
/* The same, and then cast unless `dtype` is DTYPE_NONE. */
bool value_as_array_of(struct front *front, struct value *value, enum dtype dtype,
                       const char *what);
/* Leaves a weak int in `*value`, as value_weakened() gives it. */
bool value_as_weak_int(struct front *front, struct value *value, const char *what);
/* An int that the plan is made for, cut off at 2^62 either way. */
bool value_as_integer(struct front *front, struct value value, const char *what, int64_t *integer);
/* Leaves `*flag` alone where the value is missing. */
bool value_as_flag(struct front *front, struct value value, const char *what, bool *flag);
/* Likewise, and for None. */
bool value_as_dtype(struct front *front, struct value value, enum dtype *dtype);
/* Negative axes count from the end. */
bool value_as_axis(struct front *front, struct value value, uint32_t rank, uint32_t *axis);
/* One axis or several, as a bit for each; all where none is given. */
bool value_as_axes(struct front *front, struct value value, uint32_t rank, uint32_t *axes);

/* The others take numbers. */

/* As numpy.result_type. */
enum dtype values_result_dtype(const struct value *values, uint32_t count);
/* As an operand of arithmetic in a `dtype` that it promotes to, so not rounded to a narrow one. */
term_id value_promote(struct front *front, struct value value, enum dtype dtype);
/* As astype, or a call of the dtype's name. */
struct value value_cast(struct front *front, struct value value, enum dtype dtype);
/* For an array. Leaves one of that dtype alone, where a cast would round a narrow float. */
struct value value_convert(struct front *front, struct value array, enum dtype dtype);
/* One array or more, along a new `axis` that is within the limit. `what` names the call. */
struct value values_stack(struct front *front, const struct value *layers, uint32_t count,
                          uint32_t axis, const char *what);
/* Python's arithmetic on two weak scalars; `name` is the operator's. */
struct value value_compute(struct front *front, enum op op, const char *name, struct value a,
                           struct value b);

#endif
