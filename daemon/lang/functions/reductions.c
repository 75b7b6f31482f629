/* NumPy's reductions, written out in the few that backends have. */
#include "daemon/lang/functions/formulas.h"

#include <math.h>

enum {
    SKIPS_NAN = 1,
    TAKES_ROOT = 2,
};

struct reduction_call {
    const struct call_site *call;
    struct graph *graph;
    struct value x;
    uint32_t axes;
    enum dtype dtype; /* as asked for, or DTYPE_NONE */
    bool keepdims;
    bool skips_nan;
};

/* Missing where the function has no such parameter. */
static struct value argument(const struct call_site *call, const char *name)
{
    int place = word_list_find(call->function->parameters, word_of(name));
    return place < 0 ? (struct value){0} : call->args[place];
}

static bool read_axes(struct reduction_call *r)
{
    struct front *front = r->call->front;
    struct value axis = argument(r->call, "axis");
    struct shape shape = term_shape(r->graph, r->x.id);
    enum op op = r->call->function->op;
    if (axis.kind == VALUE_ARRAY && (op == OP_REDUCE_MIN || op == OP_REDUCE_MAX))
        report_mistake(front->report, "%s reduces one array; for two, use minimum() or maximum()",
                       r->call->name);
    if (value_is_sequence(axis) && op_finds_position(op))
        report_mistake(front->report, "%s takes one axis, not several", r->call->name);
    /* NumPy lets an array of no dimensions be reduced along axis 0 or -1. */
    uint32_t rank = shape.rank == 0 && axis.kind == VALUE_SCALAR ? 1 : shape.rank;
    bool valid = value_as_axes(front, axis, rank, &r->axes);
    r->axes &= shape_all_axes(&shape);
    return valid;
}

static bool reduction_init(struct reduction_call *r, const struct call_site *call)
{
    struct front *front = call->front;
    *r = (struct reduction_call){.call = call, .graph = &front->graph, .x = call->args[0]};
    if (!value_as_array(front, &r->x, call->name) || !read_axes(r) ||
        !value_as_dtype(front, argument(call, "dtype"), &r->dtype))
        return false;
    r->skips_nan = (call->function->options & SKIPS_NAN) && dtype_is_inexact(r->x.dtype);
    return value_as_flag(front, argument(call, "keepdims"), "keepdims", &r->keepdims);
}

static term_id reduce(const struct reduction_call *r, enum op op, term_id x)
{
    if (term_dtype(r->graph, x) == DTYPE_BOOL && op == OP_REDUCE_SUM)
        op = OP_REDUCE_MAX;
    if (term_dtype(r->graph, x) == DTYPE_BOOL && op == OP_REDUCE_PROD)
        op = OP_REDUCE_MIN;
    return term_reduce(r->graph, op, x, r->axes);
}

static term_id with_kept_axes(const struct reduction_call *r, term_id reduced)
{
    struct shape shape = term_shape(r->graph, r->x.id);
    for (uint32_t d = 0; d < shape.rank; d++)
        if (r->axes >> d & 1)
            shape.dims[d] = 1;
    return term_reshape(r->graph, reduced, &shape);
}

static struct value result(const struct reduction_call *r, term_id reduced, enum dtype dtype)
{
    return value_array(r->keepdims ? with_kept_axes(r, reduced) : reduced, dtype);
}

/* `x`, but `number` wherever the reduction passes over a NaN. */
static term_id masked(const struct reduction_call *r, term_id x, double number)
{
    if (!r->skips_nan)
        return x;
    return term_op3(r->graph, OP_WHERE, term_is_nan(r->graph, r->x.id),
                    term_number(r->graph, x, number), x);
}

/* The sum or the product in `dtype`, which the array need not have. */
static term_id accumulate(const struct reduction_call *r, enum op op, enum dtype dtype)
{
    term_id x = masked(r, r->x.id, op_table[op].identity);
    return reduce(r, op, dtype == r->x.dtype ? x : term_cast(r->graph, x, dtype));
}

static struct value call_accumulate(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    enum dtype dtype = r.dtype ? r.dtype : dtype_summed_as(r.x.dtype);
    return result(&r, accumulate(&r, call->function->op, dtype), dtype);
}

static struct value call_truth(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    return result(&r, accumulate(&r, call->function->op, DTYPE_BOOL), DTYPE_BOOL);
}

static term_id count_true(const struct reduction_call *r, term_id mask)
{
    return reduce(r, OP_REDUCE_SUM, term_cast(r->graph, mask, DTYPE_INT64));
}

static struct value call_count_nonzero(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    return result(&r, count_true(&r, term_cast(r.graph, r.x.id, DTYPE_BOOL)), DTYPE_INT64);
}

/* The least or greatest of a row and `initial`. */
static struct value extreme_with_initial(const struct reduction_call *r, enum op op, bool is_empty)
{
    struct front *front = r->call->front;
    struct value initial = argument(r->call, "initial");
    if (initial.kind != VALUE_SCALAR)
        return refuse(front, "initial must be a number, not %s", value_description(initial));
    bool seeks_least = r->call->function->op == OP_REDUCE_MIN;
    struct shape shape = term_shape(r->graph, r->x.id);
    shape = shape_without(&shape, r->axes);
    struct operands in = {r->graph, seeks_least ? OP_MINIMUM : OP_MAXIMUM, .dtype = r->x.dtype};
    in.y = value_cast(front, initial, in.dtype).id;
    if (is_empty)
        return result(r, term_broadcast(r->graph, in.y, &shape), in.dtype);

    in.x = reduce(r, op, r->x.id);
    if (r->skips_nan)
        in.op = seeks_least ? OP_FMIN : OP_FMAX;
    struct scalar_step step = scalars_step(&front->scalars, initial.id);
    bool never_wins = step.origin == ORIGIN_LITERAL && step.type == DTYPE_FLOAT64 &&
                      step.value.f64 == (seeks_least ? INFINITY : -INFINITY) &&
                      dtype_kind(in.dtype) == KIND_FLOAT && !r->skips_nan;
    return result(r, never_wins ? in.x : formula_primitive(&in), in.dtype);
}

/* As in NumPy, a NaN counts as the infinity that loses. -1 where there are only NaNs. */
static term_id position_among_numbers(const struct reduction_call *r, enum op op)
{
    struct graph *graph = r->graph;
    term_id found =
        reduce(r, op, masked(r, r->x.id, op == OP_REDUCE_ARGMIN ? INFINITY : -INFINITY));
    term_id only_nan = reduce(r, OP_REDUCE_MIN, term_is_nan(graph, r->x.id));
    return term_op3(graph, OP_WHERE, only_nan, term_number(graph, found, -1), found);
}

static struct value call_extreme(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    enum op op = call->function->op;
    bool gives_index = op_finds_position(op);
    if (r.skips_nan && !gives_index)
        op = op == OP_REDUCE_MIN ? OP_REDUCE_FMIN : OP_REDUCE_FMAX;
    struct shape shape = term_shape(r.graph, r.x.id);
    struct shape row = shape_without(&shape, ~r.axes);
    if (value_is_given(argument(call, "initial")))
        return extreme_with_initial(&r, op, shape_size(&row) == 0);
    if (shape_size(&row) == 0)
        return refuse(call->front, "%s has no answer along an empty axis; the shape is %s",
                      call->name, shape_format(&shape).text);
    if (r.skips_nan && gives_index)
        return result(&r, position_among_numbers(&r, op), DTYPE_INT64);
    return result(&r, reduce(&r, op, r.x.id), gives_index ? DTYPE_INT64 : r.x.dtype);
}

static struct value call_ptp(const struct call_site *call)
{
    struct call_site high = *call;
    struct function maximum = *call->function;
    maximum.op = OP_REDUCE_MAX;
    high.function = &maximum;
    struct value greatest = call_extreme(&high);
    return call_within(call, "subtract", greatest, call_extreme(call));
}

/* How many elements count: an array where NaNs do not, else a weak int. */
static struct value population(const struct reduction_call *r)
{
    struct front *front = r->call->front;
    if (r->skips_nan)
        return value_array(count_true(r, term_op2(r->graph, OP_EQUAL, r->x.id, r->x.id)),
                           DTYPE_INT64);
    return value_scalar(front, scalars_extent(&front->scalars, r->x.id, r->axes));
}

/* Keeps the dtype of `total`, even an integer one. */
static term_id divide(const struct reduction_call *r, term_id total, struct value count)
{
    enum dtype dtype = term_dtype(r->graph, total);
    enum dtype working = dtype_is_inexact(dtype) ? dtype : DTYPE_FLOAT64;
    term_id quotient = term_op2(r->graph, OP_DIVIDE, term_cast(r->graph, total, working),
                                value_promote(r->call->front, count, working));
    return term_cast(r->graph, quotient, dtype);
}

static enum dtype mean_dtype(const struct reduction_call *r)
{
    if (r->dtype && r->skips_nan && !dtype_is_inexact(r->dtype))
        report_mistake(r->call->front->report, "%s of floats needs a float dtype, not %s",
                       r->call->name, dtype_name(r->dtype));
    if (r->dtype)
        return r->dtype;
    return dtype_is_inexact(r->x.dtype) ? r->x.dtype : DTYPE_FLOAT64;
}

static term_id mean(const struct reduction_call *r, enum dtype dtype)
{
    term_id total = accumulate(r, OP_REDUCE_SUM, dtype);
    return divide(r, total, population(r));
}

static struct value call_mean(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    enum dtype dtype = mean_dtype(&r);
    return result(&r, mean(&r, dtype), dtype);
}

/* With none left, NumPy divides by zero, but gives NaN where it skips NaNs. */
static struct value degrees_of_freedom(const struct reduction_call *r)
{
    const struct call_site *call = r->call;
    struct value ddof = argument(call, "ddof");
    if (value_is_given(argument(call, "correction"))) {
        if (value_is_given(ddof))
            return refuse(call->front, "%s takes ddof or correction, not both", call->name);
        ddof = argument(call, "correction");
    }
    struct value count = population(r);
    if (!value_is_given(ddof))
        return count;
    if (ddof.kind != VALUE_SCALAR || dtype_is_complex(ddof.dtype))
        return refuse(call->front, "ddof must be an int or a float, not %s",
                      value_description(ddof));
    struct value zero = value_literal(call->front, weak_int(0));
    if (!r->skips_nan)
        return value_compute(call->front, OP_MAXIMUM, call->name,
                             value_compute(call->front, OP_SUBTRACT, call->name, count, ddof),
                             zero);
    count = value_cast(call->front, call_within(call, "subtract", count, ddof), DTYPE_FLOAT64);
    term_id some_left = call_within(call, "less", zero, count).id;
    count.id =
        term_op3(r->graph, OP_WHERE, some_left, count.id, term_number(r->graph, count.id, NAN));
    return count;
}

static struct value call_variance(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    enum dtype dtype = mean_dtype(&r);
    struct value centre = value_array(with_kept_axes(&r, mean(&r, dtype)), dtype);
    term_id deviation = masked(&r, call_within(call, "subtract", r.x, centre).id, 0);
    if (!r.dtype)
        dtype = dtype_real_part(dtype);
    term_id squares =
        term_cast(r.graph, term_squared_magnitude(r.graph, deviation), dtype_computed_as(dtype));
    term_id total = reduce(&r, OP_REDUCE_SUM, squares);
    struct value variance = value_array(divide(&r, total, degrees_of_freedom(&r)), dtype);
    if (call->function->options & TAKES_ROOT)
        variance.id = value_promote(call->front, call_within_unary(call, "sqrt", variance), dtype);
    return result(&r, variance.id, dtype);
}

#define PLAIN "a axis out keepdims"
#define WITH_INITIAL "a axis out keepdims initial"
#define WITH_DTYPE "a axis dtype out keepdims"
#define WITH_DDOF "a axis dtype out ddof keepdims correction"

const struct function reduction_functions[] = {
    {"sum", WITH_DTYPE, 1, call_accumulate, .op = OP_REDUCE_SUM},
    {"nansum", WITH_DTYPE, 1, call_accumulate, OP_REDUCE_SUM, .options = SKIPS_NAN},
    {"prod", WITH_DTYPE, 1, call_accumulate, .op = OP_REDUCE_PROD},
    {"nanprod", WITH_DTYPE, 1, call_accumulate, OP_REDUCE_PROD, .options = SKIPS_NAN},
    {"min amin", WITH_INITIAL, 1, call_extreme, .op = OP_REDUCE_MIN},
    {"nanmin", WITH_INITIAL, 1, call_extreme, OP_REDUCE_MIN, .options = SKIPS_NAN},
    {"max amax", WITH_INITIAL, 1, call_extreme, .op = OP_REDUCE_MAX},
    {"nanmax", WITH_INITIAL, 1, call_extreme, OP_REDUCE_MAX, .options = SKIPS_NAN},
    {"argmin", PLAIN, 1, call_extreme, .op = OP_REDUCE_ARGMIN},
    {"argmax", PLAIN, 1, call_extreme, .op = OP_REDUCE_ARGMAX},
    {"nanargmin", PLAIN, 1, call_extreme, OP_REDUCE_ARGMIN, .options = SKIPS_NAN},
    {"nanargmax", PLAIN, 1, call_extreme, OP_REDUCE_ARGMAX, .options = SKIPS_NAN},
    {"ptp", PLAIN, 1, call_ptp, .op = OP_REDUCE_MIN},
    {"any", PLAIN, 1, call_truth, .op = OP_REDUCE_SUM},
    {"all", PLAIN, 1, call_truth, .op = OP_REDUCE_PROD},
    {"count_nonzero", "a axis keepdims", 1, .call = call_count_nonzero},
    {"mean", WITH_DTYPE, 1, .call = call_mean},
    {"nanmean", WITH_DTYPE, 1, call_mean, .options = SKIPS_NAN},
    {"var", WITH_DDOF, 1, .call = call_variance},
    {"nanvar", WITH_DDOF, 1, call_variance, .options = SKIPS_NAN},
    {"std", WITH_DDOF, 1, call_variance, .options = TAKES_ROOT},
    {"nanstd", WITH_DDOF, 1, call_variance, .options = SKIPS_NAN | TAKES_ROOT},
    {0},
};
