#include "daemon/lang/functions/shorthand.h"

#include "daemon/lang/gather.h"
#include "daemon/lang/parser.h"

#include <inttypes.h>

struct value value_of_formula(struct front *front, const char *names, const char *program,
                              const struct value *values)
{
    const struct position at = front->report->at;
    struct scope scope;
    scope_init(&scope);
    for (struct word name; word_list_next(&names, &name); values++)
        scope_set(&scope, name, value_or(*values, (struct value){.kind = VALUE_NONE}), true,
                  front->report);
    parse_program(front, &scope, program, &at);
    struct value out =
        front->report->failed ? (struct value){0} : scope_find(&scope, word_of("out"))->value;
    scope_release(&scope);
    return out;
}

bool call_read_array(const struct call_site *call, struct value *x, uint32_t least_rank)
{
    if (!value_as_array(call->front, x, call->name))
        return false;
    struct shape shape = value_shape(call->front, *x);
    if (shape.rank < least_rank)
        report_mistake(call->front->report, "%s needs at least %u dimension%s, but the shape is %s",
                       call->name, least_rank, least_rank == 1 ? "" : "s",
                       shape_format(&shape).text);
    return !call->front->report->failed;
}

bool call_check_cast(const struct call_site *call, struct value x, enum dtype dtype,
                     bool (*rule)(enum dtype from, enum dtype to))
{
    if (!call->front->report->failed && dtype != DTYPE_NONE && !rule(x.dtype, dtype))
        report_mistake(call->front->report,
                       "%s cannot cast %s to %s, as that loses values; use astype()", call->name,
                       dtype_name(x.dtype), dtype_name(dtype));
    return !call->front->report->failed;
}

bool value_as_count(struct front *front, struct value value, const char *what, int64_t *count)
{
    if (value.kind != VALUE_MISSING && value_as_integer(front, value, what, count) && *count < 0)
        report_mistake(front->report, "%s cannot be negative, but is %" PRId64, what, *count);
    return !front->report->failed;
}

bool value_as_choice(struct front *front, struct value value, const char *what, const char *choices,
                     uint32_t *choice)
{
    int place = value.kind == VALUE_STRING ? word_list_find(choices, value_text(value)) : -1;
    if (place >= 0)
        *choice = (uint32_t)place;
    else if (value_is_given(value))
        report_mistake(front->report, "%s must be one of these strings: %s", what, choices);
    return !front->report->failed;
}

bool value_check_int(struct front *front, struct value value, const char *what)
{
    if (value.kind != VALUE_SCALAR || value.dtype != DTYPE_INT128)
        report_mistake(front->report, "%s must be an int, not %s", what, value_description(value));
    return !front->report->failed;
}

struct value value_slice(struct front *front, struct value x, uint32_t axis, struct value start,
                         struct value stop)
{
    struct value index[LIMIT_DIMS];
    for (uint32_t d = 0; d < axis; d++)
        index[d] = value_sequence(front, VALUE_SLICE, (struct value[3]){0}, 3);
    index[axis] = value_sequence(front, VALUE_SLICE, (struct value[3]){start, stop}, 3);
    struct value tuple = value_sequence(front, VALUE_TUPLE, index, axis + 1);
    return front->report->failed ? (struct value){0} : value_subscript(front, x, tuple);
}

struct value value_pick(struct front *front, struct value x, uint32_t axis, struct value index)
{
    if (front->report->failed)
        return (struct value){0};
    term_id wide = term_cast(&front->graph, index.id, DTYPE_INT64);
    return value_array(term_take(&front->scalars, x.id, wide, axis), x.dtype);
}

struct value value_positions(struct front *front, struct value count, int64_t length)
{
    enum dtype dtype = length < INT32_MAX / 2 ? DTYPE_INT32 : DTYPE_INT64;
    return FORMULA(front, "n dtype", "arange(n, dtype=dtype)", count, value_dtype(dtype));
}

struct value value_laid_along(struct front *front, struct value vector, uint32_t axis,
                              uint32_t rank)
{
    struct shape shape = {.dims = {value_shape(front, vector).dims[0]}, .rank = 1};
    while (shape.rank < rank - axis)
        shape.dims[shape.rank++] = 1;
    vector.id = term_reshape(&front->graph, vector.id, &shape);
    return vector;
}

struct value value_keeping_axes(struct front *front, struct value reduced, struct value x,
                                uint32_t axes)
{
    struct shape shape = value_shape(front, reduced), source = value_shape(front, x);
    uint32_t rank = shape.rank + (uint32_t)__builtin_popcount(axes);
    if (!front_check_rank(front, rank))
        return (struct value){0};
    shape.rank = rank - source.rank;
    for (uint32_t d = 0; d < source.rank; d++)
        shape.dims[shape.rank++] = axes >> d & 1 ? 1 : source.dims[d];
    return value_array(term_reshape(&front->graph, reduced.id, &shape), reduced.dtype);
}
