#include "daemon/lang/value.h"

#include "daemon/lang/sizes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

void front_init(struct front *front, const struct plan_argument *arguments,
                struct diagnostic *report)
{
    *front = (struct front){.report = report};
    graph_init(&front->graph, arguments, report);
    scalars_init(&front->scalars, &front->graph);
    front->survey.graph = &front->graph;
}

void front_release(struct front *front)
{
    survey_release(&front->survey);
    interner_clear(&front->kept_arguments);
    interner_clear(&front->aliases);
    free(front->items);
    scalars_release(&front->scalars);
    graph_release(&front->graph);
}

bool front_check_rank(struct front *front, uint32_t rank)
{
    if (rank > LIMIT_DIMS)
        report_failure(front->report, STATUS_LIMIT, "%u dimensions are past the limit of %d", rank,
                       LIMIT_DIMS);
    return !front->report->failed;
}

struct value value_scalar(struct front *front, uint32_t step)
{
    enum dtype type = scalars_step(&front->scalars, step).type;
    return (struct value){.kind = VALUE_SCALAR, .dtype = type, .id = step};
}

struct value value_literal(struct front *front, struct weak weak)
{
    return value_scalar(front, scalars_literal(&front->scalars, weak));
}

struct value value_zeros(struct front *front, enum dtype dtype, const struct shape *shape)
{
    return value_array(term_filled(&front->graph, dtype_computed_as(dtype), shape, 0), dtype);
}

struct value value_sequence(struct front *front, enum value_kind kind, const struct value *items,
                            uint32_t count)
{
    if (front->item_count + count > front->item_capacity) {
        uint32_t capacity = 2 * (front->item_count + count);
        struct value *grown = reallocarray(front->items, capacity, sizeof *grown);
        if (!grown) {
            report_no_memory(front->report);
            return (struct value){0};
        }
        front->items = grown;
        front->item_capacity = capacity;
    }
    struct value sequence = {.kind = kind, .id = front->item_count, .count = count};
    for (uint32_t i = 0; i < count; i++)
        front->items[front->item_count++] = items[i];
    return sequence;
}

uint32_t value_length(struct value value)
{
    return value_is_sequence(value) ? value.count : 1;
}

struct value value_item(const struct front *front, struct value value, uint32_t index)
{
    return value_is_sequence(value) ? front->items[value.id + index] : value;
}

const char *value_description(struct value value)
{
    static const char *const scalars[] = {
        [KIND_BOOL] = "a bool",
        [KIND_SIGNED] = "an int",
        [KIND_FLOAT] = "a float",
        [KIND_COMPLEX] = "a complex number",
    };
    static const char *const others[] = {
        [VALUE_MISSING] = "nothing",         [VALUE_NONE] = "None",
        [VALUE_ARRAY] = "an array",          [VALUE_DTYPE] = "a dtype",
        [VALUE_TUPLE] = "a tuple",           [VALUE_LIST] = "a list",
        [VALUE_SLICE] = "a slice",           [VALUE_ELLIPSIS] = "'...'",
        [VALUE_MODULE] = "a module",         [VALUE_FUNCTION] = "a function",
        [VALUE_STRING] = "a string",         [VALUE_GENERATOR] = "a generator",
        [VALUE_LIMITS] = "a dtype's limits", [VALUE_SELECTION] = "a selection",
    };
    return value.kind == VALUE_SCALAR ? scalars[dtype_kind(value.dtype)] : others[value.kind];
}

bool value_check_number(struct front *front, struct value value, const char *what)
{
    if (value.kind == VALUE_SELECTION)
        report_mistake(
            front->report,
            "%s cannot take a selection, whose length depends on the data; " SELECTION_WAY_OUT,
            what);
    if (!value_is_number(value))
        report_mistake(front->report, "%s needs an array or a number, not %s%s", what,
                       value_description(value),
                       value.kind == VALUE_LIST ? "; array() makes one of it" : "");
    return !front->report->failed;
}

/* `depth` counts the lists around the value. */
static struct value to_array(struct front *front, struct value value, enum dtype dtype,
                             const char *what, uint32_t depth)
{
    if (!value_is_sequence(value)) {
        if (!value_check_number(front, value, what))
            return (struct value){0};
        /* Casting an array, even to its own dtype, would round a narrow float. */
        if (value.kind == VALUE_ARRAY && dtype == DTYPE_NONE) {
            value.is_weak = false;
            return value;
        }
        return value_cast(front, value, dtype ? dtype : values_result_dtype(&value, 1));
    }
    /* Lists that share their items can hold far more than the program has bytes. */
    front->converted_count += value.count;
    if (front->converted_count > GRAPH_MAX_TERMS)
        report_failure(front->report, STATUS_LIMIT,
                       "lists used as arrays are past the limit of %d items in all",
                       GRAPH_MAX_TERMS);
    if (!front_check_rank(front, depth + 1))
        return (struct value){0};
    if (value.count == 0)
        return value_zeros(front, dtype ? dtype : DTYPE_FLOAT64, &(struct shape){.rank = 1});
    struct value layers[TUPLE_MAX_ITEMS] = {0};
    for (uint32_t i = 0; i < value.count; i++)
        layers[i] = to_array(front, value_item(front, value, i), dtype, what, depth + 1);
    if (!front_check_rank(front, term_shape(&front->graph, layers[0].id).rank + 1))
        return (struct value){0};
    return values_stack(front, layers, value.count, 0, what);
}

bool value_as_array_of(struct front *front, struct value *value, enum dtype dtype, const char *what)
{
    *value = to_array(front, *value, dtype, what, 0);
    return !front->report->failed;
}

bool value_as_array(struct front *front, struct value *value, const char *what)
{
    return value_as_array_of(front, value, DTYPE_NONE, what);
}

/* Such as numpy.int64(3), which its sender thinks of as an int. */
static bool is_typed_int_input(const struct front *front, struct value value)
{
    if (value.kind != VALUE_ARRAY || !dtype_is_integer(value.dtype))
        return false;
    const struct term *term = graph_term(&front->graph, value.id);
    return term->kind == TERM_INPUT && term->shape.rank == 0;
}

struct value value_weakened(struct front *front, struct value value)
{
    uint32_t step = 0;
    bool is_found = value.kind == VALUE_ARRAY && !front->has_extreme_along_axis &&
                    scalars_of_term(&front->scalars, value.id, &step);
    return is_found ? value_scalar(front, step) : value;
}

bool value_as_weak_int(struct front *front, struct value *value, const char *what)
{
    *value = value_weakened(front, *value);
    if (is_typed_int_input(front, *value))
        report_mistake(front->report,
                       "%s must be an int, not an array; pass this %s input as a plain int, "
                       "with no dtype",
                       what, dtype_name(value->dtype));
    if (value->kind != VALUE_SCALAR || value->dtype != DTYPE_INT128)
        report_mistake(front->report, "%s must be an int, not %s%s", what,
                       value_description(*value),
                       value->kind == VALUE_ARRAY && front->has_extreme_along_axis
                           ? "; the 0 in max(n, 0) or min(n, 0) is an axis, so write max(0, n)"
                           : "");
    return !front->report->failed;
}

bool value_as_integer(struct front *front, struct value value, const char *what, int64_t *integer)
{
    const int64_t most = (int64_t)1 << 62;
    int128_t exact = 0;
    if (!value_as_weak_int(front, &value, what) ||
        !scalars_fix(&front->scalars, value.id, what, &exact))
        return false;
    *integer = (int64_t)MAX(MIN(exact, most), -most);
    return true;
}

bool value_as_flag(struct front *front, struct value value, const char *what, bool *flag)
{
    int128_t number = 0;
    if (value.kind == VALUE_SCALAR && !dtype_is_inexact(value.dtype)) {
        if (scalars_fix(&front->scalars, value.id, what, &number))
            *flag = number != 0;
    } else if (value.kind != VALUE_MISSING) {
        report_mistake(front->report, "%s must be True or False, not %s", what,
                       value_description(value));
    }
    return !front->report->failed;
}

bool value_as_dtype(struct front *front, struct value value, enum dtype *dtype)
{
    if (value.kind == VALUE_DTYPE)
        *dtype = value.dtype;
    else if (value.kind == VALUE_STRING)
        report_mistake(front->report, "'%.*s' names no dtype; write a whole name, such as float32",
                       WORD_ARGS(value_text(value)));
    else if (value_is_given(value))
        report_mistake(front->report, "expected a dtype such as float32, not %s",
                       value_description(value));
    return !front->report->failed;
}

bool value_as_axis(struct front *front, struct value value, uint32_t rank, uint32_t *axis)
{
    int64_t number = 0;
    if (!value_as_integer(front, value, "an axis", &number))
        return false;
    if (number < -(int64_t)rank || number >= rank) {
        report_mistake(front->report,
                       "axis %" PRId64 " is out of bounds for an array of %u dimension%s", number,
                       rank, rank == 1 ? "" : "s");
        return false;
    }
    *axis = (uint32_t)(number < 0 ? number + rank : number);
    return true;
}

bool value_as_axes(struct front *front, struct value value, uint32_t rank, uint32_t *axes)
{
    *axes = value_is_given(value) ? 0 : (1U << rank) - 1;
    for (uint32_t i = 0; value_is_given(value) && i < value_length(value); i++) {
        uint32_t axis = 0;
        if (!value_as_axis(front, value_item(front, value, i), rank, &axis))
            return false;
        if (*axes >> axis & 1)
            report_mistake(front->report, "axis %u is repeated", axis);
        *axes |= 1U << axis;
    }
    return !front->report->failed;
}

enum dtype values_result_dtype(const struct value *values, uint32_t count)
{
    /* Higher kinds first: int8 and uint8 each fit a float16, though the int16 of both does not. */
    enum dtype dtype = DTYPE_NONE;
    for (int kind = KIND_COMPLEX; kind >= KIND_BOOL; kind--)
        for (uint32_t i = 0; i < count; i++)
            if (value_has_elements(values[i]) && !values[i].is_weak &&
                (int)dtype_kind(values[i].dtype) == kind)
                dtype = dtype ? dtype_promote(dtype, values[i].dtype) : values[i].dtype;
    for (uint32_t i = 0; i < count; i++)
        if (values[i].kind == VALUE_SCALAR ||
            (values[i].is_weak && dtype && dtype_is_inexact(dtype)))
            dtype = dtype_promote_weak(dtype, values[i].dtype);
        else if (values[i].is_weak) /* nothing could check that it fits a narrow integer */
            dtype = dtype ? dtype_promote(dtype, values[i].dtype) : values[i].dtype;
    return dtype;
}

term_id value_promote(struct front *front, struct value value, enum dtype dtype)
{
    if (value.kind == VALUE_SCALAR)
        return scalars_term(&front->scalars, value.id, dtype_computed_as(dtype), false);
    return term_cast(&front->graph, value.id, dtype_computed_as(dtype));
}

struct value value_cast(struct front *front, struct value value, enum dtype dtype)
{
    term_id term = value.id;
    if (value.kind == VALUE_SCALAR) {
        enum dtype first = dtype;
        if (dtype_is_narrow(dtype) || (dtype_is_integer(dtype) && dtype_is_inexact(value.dtype)))
            first = DTYPE_FLOAT64;
        term = scalars_term(&front->scalars, value.id, first, false);
    }
    return value_array(term_cast(&front->graph, term, dtype), dtype);
}

struct value value_convert(struct front *front, struct value array, enum dtype dtype)
{
    return array.dtype == dtype ? array : value_cast(front, array, dtype);
}

/* Each position chooses its layer by its index along the new axis. */
struct value values_stack(struct front *front, const struct value *layers, uint32_t count,
                          uint32_t axis, const char *what)
{
    struct graph *graph = &front->graph;
    struct shape shape = term_shape(graph, layers[0].id);
    for (uint32_t i = 1; i < count; i++) {
        struct shape own = term_shape(graph, layers[i].id);
        if (!shape_equal(&shape, &own))
            return refuse(front, "%s needs arrays of one shape, not %s and %s", what,
                          shape_format(&shape).text, shape_format(&own).text);
    }
    struct shape one_layer = shape_with_axis(&shape, axis, 1);
    struct shape along = {.rank = one_layer.rank};
    for (uint32_t d = 0; d < along.rank; d++)
        along.dims[d] = d == axis ? count : 1;
    term_id index = term_reshape(graph, term_counter(graph, count), &along);

    enum dtype dtype = values_result_dtype(layers, count);
    term_id stack = 0;
    for (uint32_t i = count; i-- > 0;) {
        term_id layer = term_reshape(graph, value_promote(front, layers[i], dtype), &one_layer);
        term_id chosen = term_op2(graph, OP_EQUAL, index, term_number(graph, index, i));
        stack = i == count - 1 ? layer : term_op3(graph, OP_WHERE, chosen, layer, stack);
    }
    return value_array(stack, dtype);
}

struct value value_compute(struct front *front, enum op op, const char *name, struct value a,
                           struct value b)
{
    enum dtype type = weak_result_type(op, a.dtype, b.dtype);
    if (type == DTYPE_NONE)
        return refuse(front, "%s does not take %s", name,
                      value_description(dtype_kind(a.dtype) > dtype_kind(b.dtype) ? a : b));
    return value_scalar(front, scalars_compute(&front->scalars, op, type, a.id, b.id));
}
