#include "daemon/ir/routines/cumsum.h"

#include "daemon/lang/routines/apply.h"

/* What a scan does when it is given no axis. */
enum {
    FLATTENS,       /* as cumsum() */
    TAKES_FIRST,    /* as a ufunc's accumulate() */
    NEEDS_ONE_AXIS, /* as the Array API's */
};

/* `x` has elements, and `dtype` is not bool. */
static struct value scan(struct front *front, enum op op, struct value x, uint32_t axis,
                         const struct shape *shape, enum dtype dtype)
{
    bool converts_itself =
        !dtype_is_complex(x.dtype) && !dtype_is_complex(dtype) && !dtype_is_narrow(dtype);
    struct application sums = {
        .kind = ROUTINE_CUMSUM,
        .inputs = {converts_itself ? x : value_convert(front, x, dtype)},
        .outputs = {{dtype, *shape}},
        .options = {[CUMSUM_OUTER] = 1,
                    [CUMSUM_LENGTH] = shape->dims[axis],
                    [CUMSUM_INNER] = 1,
                    [CUMSUM_REDUCTION] = op},
        .operations = (double)shape_size(shape),
        .may_run_in_place = true,
    };
    for (uint32_t d = 0; d < shape->rank; d++)
        if (d != axis)
            sums.options[d < axis ? CUMSUM_OUTER : CUMSUM_INNER] *= shape->dims[d];
    return routine_apply(front, &sums);
}

static struct value scan_any(struct front *front, enum op op, struct value x, uint32_t axis,
                             const struct shape *shape, enum dtype dtype)
{
    if (shape_size(shape) == 0)
        return value_zeros(front, dtype, shape);
    if (dtype != DTYPE_BOOL)
        return scan(front, op, x, axis, shape, dtype);
    struct value counts = scan(front, op, value_convert(front, x, DTYPE_BOOL), axis, shape,
                               op == OP_REDUCE_SUM ? DTYPE_INT64 : DTYPE_UINT8);
    return front->report->failed ? counts : value_cast(front, counts, DTYPE_BOOL);
}

/* Flattens the shape where the function would. False after any failure. */
static bool read_axis(const struct call_site *call, struct shape *shape, uint32_t *axis)
{
    struct value given = call->args[1];
    uint32_t rule = call->function->options;
    bool has_axis = value_is_given(given) || (rule == TAKES_FIRST && given.kind == VALUE_MISSING);
    if (rule == TAKES_FIRST && shape->rank == 0)
        report_mistake(call->front->report, "%s needs an array of one dimension or more",
                       call->name);
    else if (rule != FLATTENS && !has_axis && shape->rank > 1)
        report_mistake(call->front->report, "%s needs an axis for an array of shape %s", call->name,
                       shape_format(shape).text);
    if (!has_axis || shape->rank == 0)
        *shape = (struct shape){.dims = {shape_size(shape)}, .rank = 1};
    if (value_is_given(given))
        value_as_axis(call->front, given, shape->rank, axis);
    return !call->front->report->failed;
}

static struct value call_scan(const struct call_site *call)
{
    struct front *front = call->front;
    enum op op = call->function->op;
    struct value x = call->args[0];
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    struct shape shape = term_shape(&front->graph, x.id);
    uint32_t axis = 0;
    bool has_initial = false;
    enum dtype dtype =
        op == OP_REDUCE_SUM || op == OP_REDUCE_PROD ? dtype_summed_as(x.dtype) : x.dtype;
    if (!read_axis(call, &shape, &axis) || !value_as_dtype(front, call->args[2], &dtype) ||
        !value_as_flag(front, call->args[4], "include_initial", &has_initial))
        return (struct value){0};

    struct value running = scan_any(front, op, x, axis, &shape, dtype);
    if (!has_initial)
        return running;
    shape.dims[axis] = 1;
    term_id initial =
        term_filled(&front->graph, dtype_computed_as(dtype), &shape, op_table[op].identity);
    struct value parts[] = {value_array(initial, dtype), running};
    return call_within(call, "concatenate", value_sequence(front, VALUE_LIST, parts, 2),
                       value_literal(front, weak_int(axis)));
}

#define UFUNC "array axis dtype out"
#define ARRAY_API "x axis dtype out include_initial"

const struct function cumsum_functions[] = {
    {"cumsum", "a axis dtype out", 1, call_scan, OP_REDUCE_SUM, .options = FLATTENS},
    {"cumprod", "a axis dtype out", 1, call_scan, OP_REDUCE_PROD, .options = FLATTENS},
    {"cumulative_sum", ARRAY_API, 1, call_scan, OP_REDUCE_SUM, .options = NEEDS_ONE_AXIS},
    {"cumulative_prod", ARRAY_API, 1, call_scan, OP_REDUCE_PROD, .options = NEEDS_ONE_AXIS},
    {"add.accumulate", UFUNC, 1, call_scan, OP_REDUCE_SUM, .options = TAKES_FIRST},
    {"multiply.accumulate", UFUNC, 1, call_scan, OP_REDUCE_PROD, .options = TAKES_FIRST},
    {"minimum.accumulate", UFUNC, 1, call_scan, OP_REDUCE_MIN, .options = TAKES_FIRST},
    {"maximum.accumulate", UFUNC, 1, call_scan, OP_REDUCE_MAX, .options = TAKES_FIRST},
    {0},
};
