#include "daemon/ir/routines/histogram.h"

#include "daemon/lang/functions/capacity.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/keyed.h"
#include "daemon/lang/routines/apply.h"
#include "daemon/lang/selection.h"

#include <inttypes.h>

enum {
    DEFAULT_BINS = 10
};

static const char no_bin[] = "bincount(): a value is negative, or not less than the number of bins";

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

/* The elements of an array or a selection, each with its weight. */
struct weighing {
    struct value x;       /* the whole array */
    struct value weights; /* likewise */
    term_id is_kept;
};

/* Where none are `given`, each weight is an int64 1. False after any failure. */
static bool weighing_init(struct weighing *w, const struct call_site *call, struct value x,
                          struct value given)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    *w = (struct weighing){selection_whole(x), selection_whole(given), 0};
    struct shape shape = value_shape(front, w->x);
    w->is_kept = x.kind == VALUE_SELECTION ? selection_mask(front, x)
                                           : term_filled(graph, DTYPE_BOOL, &shape, 1);
    if (!value_is_given(given))
        w->weights = value_array(term_filled(graph, DTYPE_INT64, &shape, 1), DTYPE_INT64);
    else if (given.mask != x.mask)
        report_mistake(front->report,
                       "%s needs weights that are selected by the mask of its elements",
                       call->name);
    if (front->report->failed || !value_as_array(front, &w->weights, "weights"))
        return false;
    struct shape own = value_shape(front, w->weights);
    if (!shape_equal(&shape, &own))
        report_mistake(front->report, "%s needs weights of shape %s, not %s", call->name,
                       shape_format(&shape).text, shape_format(&own).text);
    return !front->report->failed;
}

/* The sum of the weights in each bin. The int64 `found` is in range wherever `has_bin` holds. */
static struct value add_weights(struct front *front, const struct weighing *w, int64_t bins,
                                term_id found, term_id has_bin)
{
    struct graph *graph = &front->graph;
    struct keys keys = {.table = {.dims = {bins}, .rank = 1},
                        .shape = value_shape(front, w->x),
                        .gather = {.length = bins, .stride = 1}};
    struct value sums = value_zeros(front, w->weights.dtype, &keys.table);
    if (front->report->failed || shape_size(&keys.shape) == 0)
        return sums;
    /* So that weights that a filter has zeroed cost as little as those that a mask drops. */
    term_id counts =
        term_op2(graph, OP_AND, w->is_kept, term_cast(graph, w->weights.id, DTYPE_BOOL));
    keys.index = term_op3(graph, OP_WHERE, term_op2(graph, OP_AND, has_bin, counts), found,
                          term_number(graph, found, -1));
    sums.id = keyed_reduce(&front->scalars, &keys, OP_ADD, sums.id, w->weights.id, sums.dtype);
    return sums;
}

static struct value bincount_by_keys(const struct call_site *call, struct value x, int64_t bins)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct weighing w;
    if (!weighing_init(&w, call, x, call->args[1]))
        return (struct value){0};
    if (dtype_is_complex(w.weights.dtype))
        return refuse(front, "%s takes real weights, not %s; add.at() takes those", call->name,
                      dtype_name(w.weights.dtype));
    if (value_is_given(call->args[1]))
        w.weights = value_convert(front, w.weights, DTYPE_FLOAT64);
    term_id found = term_cast(graph, x.id, DTYPE_INT64);
    term_id end = scalars_size_term(&front->scalars, bins, found);
    term_id has_bin = term_op2(graph, OP_LESS, term_cast(graph, found, DTYPE_UINT64),
                               term_cast(graph, end, DTYPE_UINT64));
    term_id is_sound = term_op2(graph, OP_OR, has_bin, term_op1(graph, OP_INVERT, w.is_kept));
    return add_weights(front, &w, bins, found,
                       term_require_as_before(graph, is_sound, word_of(no_bin)));
}

static struct value call_bincount(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    int64_t bins = 0;
    if (x.kind != VALUE_SELECTION && !value_as_array(front, &x, call->name))
        return (struct value){0};
    if (dtype_is_inexact(x.dtype) || x.dtype == DTYPE_INT128)
        return refuse(front, "%s takes integers of up to 64 bits, not %s; histogram() takes those",
                      call->name, dtype_name(x.dtype));
    struct value least = value_or(call->args[2], value_int(front, 0));
    if (!value_as_integer(front, least, "minlength", &bins))
        return (struct value){0};
    /* A size or an input that happens to be 0 must not change what kind of result a program has. */
    if (bins == 0 && scalars_step(&front->scalars, least.id).origin == ORIGIN_LITERAL)
        return bincount_of_any_length(call, x);
    if (!check_bin_count(call, bins))
        return (struct value){0};
    if (value_is_given(call->args[1]) || x.kind == VALUE_SELECTION)
        return bincount_by_keys(call, x, bins);
    struct application counting = {.inputs = {x}, .checks = {no_bin}};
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

/* The same edges, for a use that makes the checks of the routine `counting`. */
static struct value checked_edges(struct front *front, const struct application *counting)
{
    struct graph *graph = &front->graph;
    struct value edges = counting->inputs[1];
    bool equal_widths = counting->options[HISTOGRAM_EQUAL_WIDTHS];
    struct value rises =
        FORMULA(front, "e", equal_widths ? "e[:-1] < e[1:]" : "e[:-1] <= e[1:]", edges);
    if (equal_widths) {
        struct value has_range =
            FORMULA(front, "e", "isfinite(e[0]) & isfinite(e[-1]) & (e[0] <= e[-1])", edges);
        has_range.id = term_require_as_before(graph, has_range.id,
                                              word_of(counting->checks[HISTOGRAM_CHECK_RANGE]));
        rises = FORMULA(front, "rises has_range", "rises | ~has_range", rises, has_range);
    }
    term_id is_sound =
        term_require_as_before(graph, FORMULA(front, "r", "pad(r, (0, 1), 'edge')", rises).id,
                               word_of(counting->checks[HISTOGRAM_CHECK_BINS]));
    edges.id =
        term_copy_as(graph, term_op3(graph, OP_WHERE, is_sound, edges.id, edges.id), edges.dtype);
    return edges;
}

/* What the routine `counting` would give, were each element to count as its weight. */
static struct value weigh(const struct call_site *call, const struct application *counting,
                          int64_t bins)
{
    struct front *front = call->front;
    struct value ends = counting->inputs[2];
    struct weighing w;
    if (!weighing_init(&w, call, counting->inputs[0], call->args[4]))
        return (struct value){0};
    if (w.weights.dtype == DTYPE_INT128)
        return refuse(front, "%s takes no weights of int128", call->name);
    struct value edges = checked_edges(front, counting);
    struct value compared = value_cast(front, w.x, edges.dtype);
    struct value is_within = FORMULA(front, "x e", "(x >= e[0]) & (x <= e[-1])", compared, edges);
    if (ends.kind)
        is_within =
            FORMULA(front, "within x e", "within & (int128(x) >= e[0]) & (int128(x) <= e[1])",
                    is_within, w.x, ends);
    struct value found =
        FORMULA(front, "x e", "searchsorted(e[1:-1], x, 'right')", compared, edges);
    return add_weights(front, &w, bins, found.id, is_within.id);
}

static struct value call_histogram(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    if (x.kind != VALUE_SELECTION && !value_as_array(front, &x, call->name))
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
    int64_t bins = size_of(front, edges) - 1;
    struct value results[] = {value_is_given(call->args[4]) || x.kind == VALUE_SELECTION
                                  ? weigh(call, &counting, bins)
                                  : count(front, &counting, bins),
                              edges};
    bool is_density = false;
    if (value_is_given(call->args[3]) &&
        value_as_flag(front, call->args[3], "density", &is_density) && is_density)
        results[0] =
            FORMULA(front, "n edges", "n / float64(diff(edges)) / sum(n)", results[0], edges);
    return value_sequence(front, VALUE_TUPLE, results, 2);
}

const struct function histogram_functions[] = {
    {"bincount", "x weights minlength", 1, .call = call_bincount},
    {"histogram", "a bins range density weights", 1, .call = call_histogram},
    {0},
};
