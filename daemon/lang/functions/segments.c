/* The ufuncs' reduceat(). */
#include "daemon/lang/functions/gathers.h"
#include "daemon/lang/functions/shorthand.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    IS_LOGICAL = 1
};

/* These are false after any failure. */

static bool read_axis(const struct call_site *call, const struct shape *shape, uint32_t *axis)
{
    struct value given = call->args[2];
    if (value_is_given(given))
        return value_as_axis(call->front, given, shape->rank, axis);
    if (given.kind != VALUE_MISSING && shape->rank > 1)
        report_mistake(call->front->report, "%s needs an axis for an array of shape %s", call->name,
                       shape_format(shape).text);
    return !call->front->report->failed;
}

static bool read_starts(const struct call_site *call, struct value *starts)
{
    struct front *front = call->front;
    if (starts->kind == VALUE_ARRAY && starts->dtype == DTYPE_BOOL)
        *starts = value_cast(front, *starts, DTYPE_INT64);
    bool is_readable = starts->kind == VALUE_ARRAY && dtype_is_integer(starts->dtype) &&
                       (dtype_size(starts->dtype) == 4 || dtype_size(starts->dtype) == 8);
    if (!is_readable && !value_as_index(front, starts))
        return false;
    struct shape shape = value_shape(front, *starts);
    if (shape.rank != 1)
        report_mistake(front->report, "%s needs indices of one dimension, not of shape %s",
                       call->name, shape_format(&shape).text);
    return !front->report->failed;
}

static bool read_dtype(const struct call_site *call, enum dtype *dtype)
{
    enum op op = call->function->op;
    bool is_logical = call->function->options & IS_LOGICAL;
    if (op == OP_REDUCE_SUM || op == OP_REDUCE_PROD)
        *dtype = dtype_summed_as(*dtype);
    if (is_logical)
        *dtype = DTYPE_BOOL;
    if (value_as_dtype(call->front, call->args[3], dtype) && is_logical && *dtype != DTYPE_BOOL)
        report_mistake(call->front->report, "%s gives bool, not %s", call->name,
                       dtype_name(*dtype));
    return !call->front->report->failed;
}

static enum op reduction_for(enum op op, enum dtype dtype)
{
    if (op_takes(op, dtype_computed_as(dtype)))
        return op;
    return op == OP_REDUCE_SUM || op == OP_REDUCE_FMAX ? OP_REDUCE_MAX : OP_REDUCE_MIN;
}

/* Along an axis of size 1, where every start must be 0. */
static term_id repeat_only_element(struct front *front, term_id x, uint32_t axis, term_id starts,
                                   struct word out_of_range)
{
    struct graph *graph = &front->graph;
    term_id is_zero = term_op2(graph, OP_EQUAL, starts, term_number(graph, starts, 0));
    term_id check = term_require_as_before(graph, is_zero, out_of_range);
    check = term_with_unit_axes(graph, check, term_shape(graph, x).rank - 1 - axis);
    return term_op3(graph, OP_WHERE, check, x, x);
}

static struct value call_reduceat(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], starts = call->args[1];
    if (!call_read_array(call, &x, 1))
        return (struct value){0};
    struct shape shape = value_shape(front, x);
    enum dtype dtype = x.dtype;
    uint32_t axis = 0;
    if (!read_starts(call, &starts) || !read_axis(call, &shape, &axis) || !read_dtype(call, &dtype))
        return (struct value){0};

    int64_t length = shape.dims[axis];
    struct verdict verdict;
    (void)snprintf(verdict.message, sizeof verdict.message,
                   "an index of reduceat() is negative, or not below %" PRId64
                   ", the size of its axis",
                   length);
    shape.dims[axis] = value_shape(front, starts).dims[0];
    if (length == 0 && shape.dims[axis] > 0)
        return refuse(front, "every index is out of bounds for axis %u of size 0", axis);
    if (!graph_check_size(&front->graph, &shape))
        return (struct value){0};
    if (shape_size(&shape) == 0)
        return value_zeros(front, dtype, &shape);

    term_id values = value_convert(front, x, dtype).id;
    struct word message = word_of(verdict.message);
    if (front->report->failed)
        return (struct value){0};
    if (length == 1)
        return value_array(repeat_only_element(front, values, axis, starts.id, message), dtype);
    enum op op = reduction_for(call->function->op, dtype);
    return value_array(term_segments(&front->graph, op, values, axis, starts.id, message), dtype);
}

#define REDUCEAT(ufunc, op, options_)                                            \
    {                                                                            \
        ufunc ".reduceat", "array indices axis dtype out", 2, call_reduceat, op, \
            .options = (options_)                                                \
    }

const struct function segment_functions[] = {
    REDUCEAT("add", OP_REDUCE_SUM, 0),
    REDUCEAT("multiply", OP_REDUCE_PROD, 0),
    REDUCEAT("minimum", OP_REDUCE_MIN, 0),
    REDUCEAT("maximum", OP_REDUCE_MAX, 0),
    REDUCEAT("fmin", OP_REDUCE_FMIN, 0),
    REDUCEAT("fmax", OP_REDUCE_FMAX, 0),
    REDUCEAT("logical_and", OP_REDUCE_MIN, IS_LOGICAL),
    REDUCEAT("logical_or", OP_REDUCE_MAX, IS_LOGICAL),
    {0},
};
