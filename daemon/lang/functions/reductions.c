/* NumPy's reductions, written out in the few that backends have. */
#include "daemon/lang/crossing.h"
#include "daemon/lang/functions/formulas.h"
#include "daemon/lang/selection.h"

#include <math.h>
#include <stdio.h>

enum {
    SKIPS_NAN = 1,
    TAKES_ROOT = 2,
};

enum {
    LEAST_SPREAD_ELEMENTS = 1 << 18 /* fewer stay in a cache from one pass to the next */
};

struct reduction_call {
    const struct call_site *call;
    struct graph *graph;
    struct value x; /* of a selection, the whole array */
    uint32_t axes;
    struct value selection; /* or missing */
    uint32_t given_axes;    /* as that counts them */
    term_id mask;           /* its selection_mask() if its first axis is reduced; else 0 */
    enum dtype dtype;       /* as asked for, or DTYPE_NONE */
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
    struct shape shape =
        r->selection.kind ? selection_shape(front, r->selection) : term_shape(r->graph, r->x.id);
    enum op op = r->call->function->op;
    if (value_has_elements(axis) && (op == OP_REDUCE_MIN || op == OP_REDUCE_MAX))
        report_mistake(front->report, "%s reduces one array; for two, use minimum() or maximum()",
                       r->call->name);
    if (value_is_sequence(axis) && op_finds_position(op))
        report_mistake(front->report, "%s takes one axis, not several", r->call->name);
    /* NumPy lets an array of no dimensions be reduced along axis 0 or -1. */
    uint32_t rank = shape.rank == 0 && axis.kind == VALUE_SCALAR ? 1 : shape.rank;
    bool valid = value_as_axes(front, axis, rank, &r->axes);
    r->axes &= shape_all_axes(&shape);
    if (r->selection.kind) {
        r->given_axes = r->axes;
        r->axes = selection_whole_axes(front, r->selection, r->given_axes);
        r->mask = r->given_axes & 1 ? selection_mask(front, r->selection) : 0;
    }
    return valid;
}

static bool reduction_init(struct reduction_call *r, const struct call_site *call)
{
    struct front *front = call->front;
    *r = (struct reduction_call){.call = call, .graph = &front->graph, .x = call->args[0]};
    if (r->x.kind == VALUE_SELECTION) {
        r->selection = r->x;
        r->x = selection_whole(r->x);
    }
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
    return term_reduce_in_steps(r->graph, op, x, r->axes);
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
    struct value array = value_array(r->keepdims ? with_kept_axes(r, reduced) : reduced, dtype);
    if (r->selection.kind && !r->mask)
        return value_selected(r->call->front, array, r->selection.mask);
    if (r->selection.kind && r->keepdims) { /* the mask's dimensions are one */
        struct shape shape = term_shape(r->graph, array.id);
        shape = shape_without(&shape, selection_whole_axes(r->call->front, r->selection, 1) >> 1);
        array.id = term_reshape(r->graph, array.id, &shape);
    }
    return array;
}

/* `x`, but `otherwise` wherever the reduction passes over what a mask leaves out. */
static term_id selected_or(const struct reduction_call *r, term_id x, term_id otherwise)
{
    return r->mask ? term_op3(r->graph, OP_WHERE, r->mask, x, otherwise) : x;
}

/* `x`, but `number` wherever the reduction passes over that or a NaN. */
static term_id masked(const struct reduction_call *r, term_id x, double number)
{
    if (r->mask)
        x = selected_or(r, x, term_number(r->graph, x, number));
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
    if (r->mask)
        mask = term_op2(r->graph, OP_AND, mask, r->mask);
    return reduce(r, OP_REDUCE_SUM, term_cast(r->graph, mask, DTYPE_INT64));
}

/* What wins against no element in the extreme `op`. */
static term_id loser(const struct reduction_call *r, enum op op)
{
    enum dtype dtype = term_dtype(r->graph, r->x.id);
    bool seeks_least = op_table[op].combine == OP_MINIMUM;
    if (op == OP_REDUCE_FMIN || op == OP_REDUCE_FMAX)
        return term_number(r->graph, r->x.id, NAN);
    if (dtype == DTYPE_BOOL)
        return term_number(r->graph, r->x.id, seeks_least);
    if (dtype_is_integer(dtype)) {
        struct weak end = weak_int(seeks_least ? dtype_greatest(dtype) : dtype_least(dtype));
        return term_constant(r->graph, dtype, weak_as_element(end, dtype));
    }
    term_id end = term_filled(r->graph, dtype_real_part(dtype), &(struct shape){0},
                              seeks_least ? INFINITY : -INFINITY);
    return dtype_is_complex(dtype) ? term_op2(r->graph, OP_COMPLEX, end, end) : end;
}

/* How many selected elements of its row come before each position. One that is itself left out
   is found only where all elements are losers, and then the answer is 0. */
static term_id place_in_selection(const struct reduction_call *r, term_id position)
{
    struct shape row = term_shape(r->graph, r->x.id);
    for (uint32_t d = 0; d < row.rank; d++)
        row.dims[d] = r->axes >> d & 1 ? row.dims[d] : 1;
    term_id places = term_reshape(r->graph, term_counter(r->graph, shape_size(&row)), &row);
    return count_true(r, term_op2(r->graph, OP_LESS, places, with_kept_axes(r, position)));
}

static term_id extreme(const struct reduction_call *r, enum op op, term_id x)
{
    if (!r->mask)
        return reduce(r, op, x);
    term_id found = reduce(r, op, selected_or(r, x, loser(r, op)));
    return op_finds_position(op) ? place_in_selection(r, found) : found;
}

/* `answer`, in a call that fails if nothing is selected. */
static term_id needing_an_element(const struct reduction_call *r, term_id answer)
{
    if (!r->mask)
        return answer;
    struct verdict verdict;
    (void)snprintf(verdict.message, sizeof verdict.message,
                   "%s has no answer, as nothing is selected", r->call->name);
    struct shape shape = term_shape(r->graph, r->selection.mask);
    term_id any = term_reduce(r->graph, OP_REDUCE_MAX, r->selection.mask, shape_all_axes(&shape));
    any = term_require_as_before(r->graph, any, word_of(verdict.message));
    return term_op3(r->graph, OP_WHERE, any, answer, answer);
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

    in.x = extreme(r, op, r->x.id);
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
        extreme(r, op, masked(r, r->x.id, op == OP_REDUCE_ARGMIN ? INFINITY : -INFINITY));
    term_id only_nan = term_is_nan(graph, r->x.id);
    only_nan = reduce(r, OP_REDUCE_MIN, selected_or(r, only_nan, term_number(graph, only_nan, 1)));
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
    term_id found =
        r.skips_nan && gives_index ? position_among_numbers(&r, op) : extreme(&r, op, r.x.id);
    return result(&r, needing_an_element(&r, found), gives_index ? DTYPE_INT64 : r.x.dtype);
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

/* How many elements count: an array where NaNs or a mask decide that, else a weak int. */
static struct value population(const struct reduction_call *r)
{
    struct front *front = r->call->front;
    if (r->skips_nan)
        return value_array(count_true(r, term_op2(r->graph, OP_EQUAL, r->x.id, r->x.id)),
                           DTYPE_INT64);
    if (r->mask)
        return selection_extent(front, r->selection, r->given_axes);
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
    if (!r->skips_nan && r->mask)
        return call_within(call, "maximum", call_within(call, "subtract", count, ddof), zero);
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

/* Whether OP_REDUCE_SPREAD in `dtype` serves, and saves reading the array again. A row program
   over neighbouring axes reads it only once anyway. */
static bool takes_spread(const struct reduction_call *r, enum dtype dtype)
{
    struct shape shape = term_shape(r->graph, r->x.id), row = shape_without(&shape, ~r->axes);
    if (r->mask || r->skips_nan || dtype_kind(dtype) != KIND_FLOAT ||
        dtype_promote(r->x.dtype, dtype) != dtype || shape_size(&shape) < LEAST_SPREAD_ELEMENTS ||
        shape_size(&row) < 2)
        return false;
    uint32_t nearest = term_nearest_axes(r->graph, r->x.id);
    uint64_t row_bytes = (uint64_t)shape_size(&row) * dtype_size(term_dtype(r->graph, r->x.id));
    bool has_gaps = __builtin_popcount(r->axes & ~(r->axes << 1)) > 1;
    return __builtin_popcount(nearest & r->axes) < 2 &&
           (nearest & ~r->axes || has_gaps || row_bytes > r->call->front->fused_row_bytes);
}

/* The sum of the squared deviations from the mean in `dtype`, as a value of `squared`. */
static term_id spread(const struct reduction_call *r, enum dtype dtype, enum dtype squared)
{
    if (takes_spread(r, dtype))
        return reduce(r, OP_REDUCE_SPREAD, term_cast(r->graph, r->x.id, squared));
    struct value centre = value_array(with_kept_axes(r, mean(r, dtype)), dtype);
    term_id deviation = masked(r, call_within(r->call, "subtract", r->x, centre).id, 0);
    return reduce(r, OP_REDUCE_SUM,
                  term_cast(r->graph, term_squared_magnitude(r->graph, deviation), squared));
}

static struct value call_variance(const struct call_site *call)
{
    struct reduction_call r;
    if (!reduction_init(&r, call))
        return (struct value){0};
    enum dtype of_mean = mean_dtype(&r), dtype = r.dtype ? r.dtype : dtype_real_part(of_mean);
    term_id total = spread(&r, of_mean, dtype_computed_as(dtype));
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
