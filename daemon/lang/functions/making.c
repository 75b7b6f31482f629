/* The functions that make an array of a shape and a rule. None of these arrays takes memory. */
#include "daemon/lang/functions/masks.h"
#include "daemon/lang/functions/shorthand.h"

#include <math.h>

static struct value filled(const struct call_site *call, struct value dims, struct value fill,
                           struct value type)
{
    struct front *front = call->front;
    enum dtype dtype = DTYPE_NONE;
    int64_t size = 0;
    for (uint32_t d = 0; d < value_length(dims); d++)
        value_as_count(front, value_item(front, dims, d), "a dimension", &size);
    if (!value_as_dtype(front, type, &dtype) || !value_as_array_of(front, &fill, dtype, call->name))
        return (struct value){0};
    return call_within(call, "broadcast_to", fill, dims);
}

static struct value call_full(const struct call_site *call)
{
    return filled(call, call->args[0], call->args[1], call->args[2]);
}

static struct value call_constant(const struct call_site *call)
{
    return filled(call, call->args[0], value_int(call->front, call->function->options),
                  value_or(call->args[1], value_dtype(DTYPE_FLOAT64)));
}

/* `options` are the dtype and the shape. */
static struct value filled_like(const struct call_site *call, struct value fill,
                                const struct value options[2])
{
    struct value like = call->args[0];
    if (!value_as_array(call->front, &like, call->name))
        return (struct value){0};
    return filled(call, value_or(options[1], call_within_unary(call, "shape", like)), fill,
                  value_or(options[0], value_dtype(like.dtype)));
}

static struct value constant_like(const struct call_site *call)
{
    return filled_like(call, value_int(call->front, call->function->options), &call->args[1]);
}

static struct value full_like(const struct call_site *call)
{
    return filled_like(call, call->args[1], &call->args[2]);
}

/* These two are element-wise unless they are given a shape. */
static struct value call_constant_like(const struct call_site *call)
{
    return call_through_selections(call, constant_like, value_is_given(call->args[2]) ? 0 : 1);
}

static struct value call_full_like(const struct call_site *call)
{
    return call_through_selections(call, full_like, value_is_given(call->args[3]) ? 0 : 3);
}

/* A mask of the elements whose diagonal's number compares with `k` as `comparison` asks. */
static struct value diagonals(const struct call_site *call, const char *comparison,
                              struct value rows, struct value columns, struct value k)
{
    struct front *front = call->front;
    int64_t size = 0;
    k = value_or(k, value_int(front, 0));
    if (!value_as_count(front, rows, "a dimension", &size) ||
        !value_as_count(front, columns, "a dimension", &size) || !value_check_int(front, k, "k"))
        return (struct value){0};
    return call_within(call, comparison,
                       FORMULA(front, "n m", "arange(m) - arange(n)[:, None]", rows, columns), k);
}

static struct value call_eye(const struct call_site *call)
{
    const struct value *args = call->args;
    enum dtype dtype = DTYPE_FLOAT64;
    struct value mask = diagonals(call, "equal", args[0], value_or(args[1], args[0]), args[2]);
    if (!value_as_dtype(call->front, args[3], &dtype))
        return (struct value){0};
    return value_cast(call->front, mask, dtype);
}

static struct value call_identity(const struct call_site *call)
{
    return FORMULA(call->front, "n dtype", "eye(n, dtype=dtype)", call->args[0], call->args[1]);
}

static struct value call_triangle(const struct call_site *call)
{
    struct front *front = call->front;
    struct value m = call->args[0];
    if (!call_read_array(call, &m, 1))
        return (struct value){0};
    struct value kept = diagonals(call, call->function->options ? "greater_equal" : "less_equal",
                                  FORMULA(front, "m", "m.shape[-2:][0]", m),
                                  FORMULA(front, "m", "m.shape[-1]", m), call->args[1]);
    return FORMULA(front, "kept m", "where(kept, m, False)", kept, m);
}

/* Takes the steps of NumPy's, and so has its bits. */
static struct value call_linspace(const struct call_site *call)
{
    struct front *front = call->front;
    struct value ends[2] = {call->args[0], call->args[1]};
    struct value num = value_or(call->args[2], value_int(front, 50));
    int64_t count = 0;
    bool endpoint = true, gives_step = false;
    for (uint32_t i = 0; i < 2; i++)
        if (ends[i].kind != VALUE_SCALAR)
            value_as_array(front, &ends[i], call->name);
    enum dtype working = dtype_promote_weak(values_result_dtype(ends, 2), DTYPE_FLOAT64);
    enum dtype dtype = working;
    if (!value_as_count(front, num, "num", &count) ||
        !value_as_flag(front, call->args[3], "endpoint", &endpoint) ||
        !value_as_flag(front, call->args[4], "retstep", &gives_step) ||
        !value_as_dtype(front, call->args[5], &dtype))
        return (struct value){0};

    struct value start = value_array(value_promote(front, ends[0], working), working);
    struct value stop = value_array(value_promote(front, ends[1], working), working);
    struct value step = call_within(call, "subtract", stop, start);
    struct value steps =
        FORMULA(front, "n endpoint", "n - endpoint", num, value_int(front, endpoint));
    if (count > endpoint)
        step = call_within(call, "divide", step, steps);
    uint32_t rank = value_shape(front, step).rank + 1;
    if (!front_check_rank(front, rank))
        return (struct value){0};
    struct value i = value_laid_along(front, call_within_unary(call, "arange", num), 0, rank);
    struct value y = FORMULA(front, "i step start", "i*step + start",
                             value_array(value_promote(front, i, working), working), step, start);
    if (endpoint && count > 1)
        y = FORMULA(front, "i last stop y", "where(i == last, stop, y)", i, steps, stop, y);
    y = FORMULA(front, "y axis", "moveaxis(y, 0, axis)", y,
                value_or(call->args[6], value_int(front, 0)));
    if (dtype_is_integer(dtype))
        y = call_within_unary(call, "floor", y);
    struct value both[] = {value_cast(front, y, dtype),
                           count > endpoint ? step : value_literal(front, weak_float(NAN))};
    return gives_step ? value_sequence(front, VALUE_TUPLE, both, 2) : both[0];
}

static struct value call_broadcast_arrays(const struct call_site *call)
{
    struct front *front = call->front;
    struct value arrays[TUPLE_MAX_ITEMS];
    struct shape shape = {0};
    uint32_t count = call->args[0].count;
    for (uint32_t i = 0; i < count; i++) {
        arrays[i] = value_item(front, call->args[0], i);
        value_as_array(front, &arrays[i], call->name);
        struct shape own = value_shape(front, arrays[i]);
        if (!shape_broadcast(&shape, &own, &shape))
            return refuse(front, "shapes %s and %s do not broadcast together",
                          shape_format(&shape).text, shape_format(&own).text);
    }
    if (!graph_check_size(&front->graph, &shape))
        return (struct value){0};
    for (uint32_t i = 0; i < count; i++)
        arrays[i].id = term_broadcast(&front->graph, arrays[i].id, &shape);
    return value_sequence(front, VALUE_TUPLE, arrays, count);
}

static struct value call_broadcast_shapes(const struct call_site *call)
{
    struct value all = value_zeros(call->front, DTYPE_BOOL, &(struct shape){0});
    for (uint32_t i = 0; i < call->args[0].count; i++)
        all = FORMULA(call->front, "x shape", "x | zeros(shape, bool)", all,
                      value_item(call->front, call->args[0], i));
    return call_within_unary(call, "shape", all);
}

static struct value call_meshgrid(const struct call_site *call)
{
    struct front *front = call->front;
    struct value vectors[LIMIT_DIMS];
    uint32_t count = call->args[0].count, is_ij = 0;
    bool sparse = false, copy = true;
    if (!front_check_rank(front, count) ||
        !value_as_choice(front, call->args[1], "indexing", "xy ij", &is_ij) ||
        !value_as_flag(front, call->args[2], "sparse", &sparse) ||
        !value_as_flag(front, call->args[3], "copy", &copy))
        return (struct value){0};
    for (uint32_t i = 0; i < count; i++) {
        vectors[i] = call_within_unary(call, "ravel", value_item(front, call->args[0], i));
        if (!value_as_array(front, &vectors[i], call->name))
            return (struct value){0};
        uint32_t axis = !is_ij && count > 1 && i < 2 ? 1 - i : i;
        struct shape shape = {.rank = count};
        for (uint32_t d = 0; d < count; d++)
            shape.dims[d] = d == axis ? value_shape(front, vectors[i]).dims[0] : 1;
        vectors[i].id = term_reshape(&front->graph, vectors[i].id, &shape);
    }
    struct value grids = value_sequence(front, VALUE_TUPLE, vectors, count);
    return sparse ? grids : call_within_unary(call, "broadcast_arrays", grids);
}

const struct function making_functions[] = {
    {"zeros empty", "shape dtype", 1, call_constant, .options = 0},
    {"ones", "shape dtype", 1, call_constant, .options = 1},
    {"full", "shape fill_value dtype", 2, .call = call_full},
    {"zeros_like empty_like", "a dtype shape", 1, call_constant_like, .options = 0},
    {"ones_like", "a dtype shape", 1, call_constant_like, .options = 1},
    {"full_like", "a fill_value dtype shape", 2, .call = call_full_like},
    {"eye", "N M k dtype", 1, .call = call_eye},
    {"identity", "n dtype", 1, .call = call_identity},
    {"tril", "m k", 1, call_triangle, .options = false},
    {"triu", "m k", 1, call_triangle, .options = true},
    {"linspace", "start stop num endpoint retstep dtype axis", 2, .call = call_linspace},
    {"meshgrid", "*xi indexing sparse copy", 0, .call = call_meshgrid},
    {"broadcast_arrays", "*args", 0, .call = call_broadcast_arrays},
    {"broadcast_shapes", "*args", 0, .call = call_broadcast_shapes},
    {0},
};
