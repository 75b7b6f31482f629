#include "daemon/ir/routines/histogram.h"

#include "daemon/lang/routines/apply.h"

#include <inttypes.h>

enum {
    DEFAULT_BINS = 10
};

static bool check_bin_count(const struct call_site *call, int64_t bins)
{
    struct diagnostic *report = call->front->report;
    if (bins < 1)
        report_mistake(report, "%s needs at least 1 bin, not %" PRId64, call->name, bins);
    else if (bins > (int64_t)1 << HISTOGRAM_MAX_BINS_LOG2)
        report_failure(report, STATUS_LIMIT, "%s takes at most 2^%d bins, not %" PRId64, call->name,
                       HISTOGRAM_MAX_BINS_LOG2, bins);
    return !report->failed;
}

static int64_t size_of(struct front *front, struct value array)
{
    struct shape shape = term_shape(&front->graph, array.id);
    return shape_size(&shape);
}

static struct value count(struct front *front, struct application *counting, int64_t bins)
{
    struct shape shape = {.dims = {bins}, .rank = 1};
    counting->kind = ROUTINE_HISTOGRAM;
    counting->outputs[0].dtype = DTYPE_INT64;
    counting->outputs[0].shape = shape;
    counting->operations = 4 * (double)size_of(front, counting->inputs[0]);
    if (size_of(front, counting->inputs[0]) == 0)
        return value_zeros(front, DTYPE_INT64, &shape);
    return routine_apply(front, counting);
}

static struct value call_bincount(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    int64_t bins = 0;
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    if (dtype_is_inexact(x.dtype) || x.dtype == DTYPE_INT128)
        return refuse(front, "%s takes integers of up to 64 bits, not %s; histogram() takes those",
                      call->name, dtype_name(x.dtype));
    if (value_is_given(call->args[1]) || !value_is_given(call->args[2]))
        return refuse(front, "%s takes no weights, and needs its number of bins as minlength=N",
                      call->name);
    if (!value_as_integer(front, call->args[2], "minlength", &bins) || !check_bin_count(call, bins))
        return (struct value){0};
    struct application counting = {
        .inputs = {x},
        .checks = {"bincount(): a value is negative, or not less than the number of bins"},
    };
    return count(front, &counting, bins);
}

/* The ends of a range, in the dtype in which NumPy spaces the edges between them. */
struct edge_range {
    term_id low, high;
    enum dtype dtype;
    struct value integers[2]; /* each end that was given as one */
};

static bool read_range(const struct call_site *call, struct value given, struct edge_range *range)
{
    struct front *front = call->front;
    struct shape pair = {.dims = {2}, .rank = 1};
    struct shape shape = {.dims = {value_length(given)}, .rank = 1};
    if (given.kind == VALUE_ARRAY)
        shape = term_shape(&front->graph, given.id);
    bool valid = shape_equal(&shape, &pair);
    term_id ends[2] = {0};
    struct value integers[2] = {0};
    for (uint32_t i = 0; valid && i < 2; i++) {
        struct value end = value_item(front, given, i);
        if (given.kind == VALUE_ARRAY)
            end.id = term_view(&front->graph, end.id, &(struct shape){0},
                               &(struct index_map){.start = {i}});
        valid = value_is_number(end) && !dtype_is_complex(end.dtype) &&
                (end.kind == VALUE_SCALAR || term_shape(&front->graph, end.id).rank == 0);
        ends[i] = valid ? value_cast(front, end, DTYPE_FLOAT64).id : 0;
        if (valid && !dtype_is_inexact(end.dtype))
            integers[i] = end;
    }
    if (!valid)
        report_mistake(front->report, "%s takes its range as two real numbers", call->name);
    *range = (struct edge_range){ends[0], ends[1], DTYPE_FLOAT64, {integers[0], integers[1]}};
    return !front->report->failed;
}

static struct edge_range range_of_data(const struct call_site *call, struct value x,
                                       enum dtype dtype)
{
    struct graph *graph = &call->front->graph;
    struct shape scalar = {0};
    if (size_of(call->front, x) == 0)
        return (struct edge_range){term_filled(graph, DTYPE_FLOAT64, &scalar, 0),
                                   term_filled(graph, DTYPE_FLOAT64, &scalar, 1),
                                   .dtype = DTYPE_FLOAT64};
    return (struct edge_range){term_cast(graph, call_within_unary(call, "min", x).id, dtype),
                               term_cast(graph, call_within_unary(call, "max", x).id, dtype),
                               .dtype = dtype};
}

/* NumPy rounds after each step, even in float16, and that decides where an edge falls. */
static term_id rounded(struct graph *graph, const struct edge_range *range, enum op op, term_id a,
                       term_id b)
{
    return term_cast(graph, term_op2(graph, op, a, b), range->dtype);
}

static term_id spaced_edges(const struct call_site *call, struct edge_range range, int64_t bins)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    term_id is_point = term_op2(graph, OP_EQUAL, range.low, range.high);
    term_id half = term_number(graph, range.low, 0.5);
    term_id low = term_op3(graph, OP_WHERE, is_point,
                           rounded(graph, &range, OP_SUBTRACT, range.low, half), range.low);
    term_id high = term_op3(graph, OP_WHERE, is_point,
                            rounded(graph, &range, OP_ADD, range.high, half), range.high);

    struct value last = value_literal(front, weak_int(bins));
    struct value places =
        call_within_unary(call, "arange", value_literal(front, weak_int(bins + 1)));
    term_id step = rounded(graph, &range, OP_DIVIDE, rounded(graph, &range, OP_SUBTRACT, high, low),
                           value_cast(front, last, range.dtype).id);
    term_id offsets =
        rounded(graph, &range, OP_MULTIPLY, term_cast(graph, places.id, range.dtype), step);
    return term_op3(graph, OP_WHERE, call_within(call, "equal", places, last).id, high,
                    rounded(graph, &range, OP_ADD, offsets, low));
}

static bool is_rounded_by_float64(enum dtype dtype)
{
    return dtype_is_integer(dtype) && dtype_size(dtype) >= 8;
}

/* NumPy drops what is outside a range of integers before it rounds the rest to float64. Missing
   where that changes nothing. */
static struct value exact_ends(const struct call_site *call, struct value x,
                               const struct edge_range *range)
{
    struct front *front = call->front;
    const int128_t greatest = (int128_t)(~(uint128_t)0 >> 1), open[2] = {~greatest, greatest};
    struct value ends[2] = {range->integers[0], range->integers[1]};
    if (!is_rounded_by_float64(x.dtype) || (!ends[0].kind && !ends[1].kind))
        return (struct value){0};
    for (uint32_t i = 0; i < 2; i++)
        ends[i] = value_cast(
            front, ends[i].kind ? ends[i] : value_literal(front, weak_int(open[i])), DTYPE_INT128);
    return call_within_unary(call, "stack", value_sequence(front, VALUE_LIST, ends, 2));
}

/* Missing after any failure. */
static struct value equal_edges(const struct call_site *call, struct value x, struct value *ends)
{
    struct front *front = call->front;
    int64_t bins = DEFAULT_BINS;
    if ((value_is_given(call->args[1]) && !value_as_integer(front, call->args[1], "bins", &bins)) ||
        !check_bin_count(call, bins))
        return (struct value){0};
    /* The floats that NumPy lacks have too few values to serve as edges. */
    enum dtype dtype = !dtype_is_inexact(x.dtype) ? DTYPE_FLOAT64
                       : x.dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT16
                                                  : dtype_computed_as(x.dtype);
    struct edge_range range;
    if (!value_is_given(call->args[2]))
        range = range_of_data(call, x, dtype);
    else if (!read_range(call, call->args[2], &range))
        return (struct value){0};
    *ends = exact_ends(call, x, &range);
    term_id edges = term_cast(&front->graph, spaced_edges(call, range, bins), dtype);
    return front->report->failed ? (struct value){0} : value_array(edges, dtype);
}

static struct value given_edges(const struct call_site *call)
{
    struct value edges = call->args[1];
    if (!value_as_array(call->front, &edges, call->name))
        return edges;
    struct shape shape = term_shape(&call->front->graph, edges.id);
    if (shape.rank != 1 || dtype_is_complex(edges.dtype))
        return refuse(call->front, "%s takes its edges as real numbers in 1 dimension", call->name);
    return check_bin_count(call, shape.dims[0] - 1) ? edges : (struct value){0};
}

static enum dtype compared_dtype(enum dtype x, enum dtype edges)
{
    if (dtype_is_inexact(x) || dtype_is_inexact(edges))
        return dtype_computed_as(dtype_promote(x, edges));
    return is_rounded_by_float64(x) || is_rounded_by_float64(edges) ? DTYPE_INT128 : DTYPE_FLOAT64;
}

static struct value call_histogram(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    if (dtype_is_complex(x.dtype))
        return refuse(front, "%s takes real numbers, not %s", call->name, dtype_name(x.dtype));
    bool equal_widths = call->args[1].kind != VALUE_ARRAY && !value_is_sequence(call->args[1]);
    struct value ends = {0};
    struct value edges = equal_widths ? equal_edges(call, x, &ends) : given_edges(call);
    if (edges.kind == VALUE_MISSING)
        return edges;

    struct application counting = {
        .inputs = {x, value_cast(front, edges, compared_dtype(x.dtype, edges.dtype)), ends},
        .options = {[HISTOGRAM_EQUAL_WIDTHS] = equal_widths},
        .checks = {"histogram(): an edge of the bins is less than the one before, or NaN"},
    };
    if (equal_widths) {
        counting.checks[HISTOGRAM_CHECK_BINS] =
            "histogram(): too many bins for the range; in this dtype, some would have no width";
        counting.checks[HISTOGRAM_CHECK_RANGE] =
            value_is_given(call->args[2])
                ? "histogram(): the range must be finite, with its lower end first"
                : "histogram(): the data's range is not finite; give a range";
    }
    struct value results[] = {count(front, &counting, size_of(front, edges) - 1), edges};
    return value_sequence(front, VALUE_TUPLE, results, 2);
}

const struct function histogram_functions[] = {
    {"bincount", "x weights minlength", 1, .call = call_bincount},
    {"histogram", "a bins range", 1, .call = call_histogram},
    {0},
};
