#include "daemon/lang/routines/ranking.h"

#include "daemon/ir/routines/ranking.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"

#include <inttypes.h>
#include <math.h>

/* An array whose `axis` has been swapped with its last. */
struct rows {
    const struct call_site *call;
    struct value x;
    struct shape shape;
    uint32_t axis;
    int64_t width;
};

static struct value swapped(const struct rows *rows, struct value array)
{
    return call_with_axes(rows->call, "swapaxes", array, rows->axis, rows->shape.rank - 1);
}

/* The last axis unless one is given. None flattens. */
static bool rows_init(struct rows *rows, const struct call_site *call, struct value axis)
{
    struct front *front = call->front;
    *rows = (struct rows){.call = call, .x = call->args[0]};
    if (axis.kind == VALUE_NONE)
        rows->x = call_within_unary(call, "ravel", rows->x);
    if (!value_as_array(front, &rows->x, call->name))
        return false;
    if (dtype_is_complex(rows->x.dtype))
        report_mistake(front->report, "%s takes real numbers, not %s", call->name,
                       dtype_name(rows->x.dtype));
    rows->shape = term_shape(&front->graph, rows->x.id);
    if (!value_is_given(axis))
        axis = value_literal(front, weak_int(-1));
    if (!value_as_axis(front, axis, rows->shape.rank, &rows->axis))
        return false;
    rows->width = rows->shape.dims[rows->axis];
    if (rows->width >> RANKING_MAX_WIDTH_LOG2)
        report_failure(front->report, STATUS_LIMIT,
                       "%s takes an axis of fewer than 2^%d elements, not %" PRId64, call->name,
                       RANKING_MAX_WIDTH_LOG2, rows->width);
    rows->x = swapped(rows, rows->x);
    rows->shape = term_shape(&front->graph, rows->x.id);
    return !front->report->failed;
}

static bool read_k(const struct rows *rows, struct value value, int64_t *k)
{
    struct front *front = rows->call->front;
    if (value_as_integer(front, value, "k", k) && (*k < 0 || *k > rows->width))
        report_mistake(front->report,
                       "%s cannot take k=%" PRId64 " from an axis of %" PRId64 " elements",
                       rows->call->name, *k, rows->width);
    return !front->report->failed;
}

/* The outputs, with the axis back in its place. */
static struct value rank(const struct rows *rows, int64_t k, enum ranking_outputs gives,
                         bool descends)
{
    struct front *front = rows->call->front;
    struct shape shape = rows->shape;
    shape.dims[shape.rank - 1] = k;
    uint32_t count = gives == RANKING_BOTH || gives == RANKING_GATES ? 2 : 1;
    struct application ranking = {
        .kind = count == 2 ? ROUTINE_TOPK : ROUTINE_SORT,
        .inputs = {rows->x},
        .outputs = {{gives == RANKING_INDICES ? DTYPE_INT64 : rows->x.dtype, shape}},
        .options = {[RANKING_GIVES] = gives, [RANKING_DESCENDS] = descends},
        .operations = (double)shape_size(&rows->shape) * 16 * log2((double)k + 2),
    };
    if (count == 2) {
        ranking.outputs[1].dtype = gives == RANKING_GATES ? DTYPE_INT32 : DTYPE_INT64;
        ranking.outputs[1].shape = shape;
    }
    struct value made = shape_size(&shape) ? routine_apply(front, &ranking) : (struct value){0};
    struct value outputs[2];
    for (uint32_t i = 0; i < count; i++) {
        enum dtype dtype = ranking.outputs[i].dtype;
        outputs[i] = value_item(front, made, i);
        if (made.kind == VALUE_MISSING)
            outputs[i] = value_zeros(front, dtype, &shape);
        outputs[i] = swapped(rows, outputs[i]);
    }
    return count == 1 ? outputs[0] : value_sequence(front, VALUE_TUPLE, outputs, count);
}

static struct value call_sort(const struct call_site *call)
{
    struct front *front = call->front;
    enum ranking_outputs gives = (enum ranking_outputs)call->function->options;
    struct rows rows;
    uint32_t kind = 0;
    bool stable = true, descends = false;
    if (!rows_init(&rows, call, call->args[1]) ||
        !value_as_choice(front, call->args[2], "kind", "quicksort mergesort heapsort stable",
                         &kind) ||
        (value_is_given(call->args[3]) &&
         !value_as_flag(front, call->args[3], "stable", &stable)) ||
        !value_as_flag(front, call->args[4], "descending", &descends))
        return (struct value){0};
    if (!descends)
        return rank(&rows, rows.width, gives, false);
    struct value both = rank(&rows, rows.width, RANKING_BOTH, true);
    return value_item(front, both, gives == RANKING_INDICES);
}

struct value value_about_median(const struct call_site *call, struct value x)
{
    struct call_site own = *call;
    struct rows rows;
    own.args[0] = x;
    if (!rows_init(&rows, &own, (struct value){0}))
        return (struct value){0};
    if (!rows.width ||
        !ranking_finds_middles(x.dtype, shape_size(&rows.shape) / rows.width, rows.width))
        return rank(&rows, rows.width, RANKING_VALUES, false);
    return rank(&rows, 3, RANKING_MIDDLES, false);
}

static struct value call_topk(const struct call_site *call)
{
    struct rows rows;
    int64_t k = 0;
    bool largest = true;
    struct value dim = value_is_given(call->args[2]) ? call->args[2] : (struct value){0};
    if (!rows_init(&rows, call, dim) || !read_k(&rows, call->args[1], &k) ||
        !value_as_flag(call->front, call->args[3], "largest", &largest))
        return (struct value){0};
    return rank(&rows, k, RANKING_BOTH, largest);
}

/* Along the last axis, which is in descending order, so that its first element is its maximum. */
static struct value softmax_of_sorted(struct graph *graph, struct value x)
{
    struct shape shape = term_shape(graph, x.id);
    uint32_t last = shape.rank - 1;
    shape.dims[last] = 1;
    struct index_map first = index_map_broadcast(&shape, &shape);
    term_id greatest = term_view(graph, x.id, &shape, &first);
    term_id powers = term_op1(graph, OP_EXP, term_op2(graph, OP_SUBTRACT, x.id, greatest));
    term_id total = term_reduce(graph, OP_REDUCE_SUM, powers, 1U << last);
    return value_array(term_op2(graph, OP_DIVIDE, powers, term_reshape(graph, total, &shape)),
                       x.dtype);
}

static struct value call_gating(const struct call_site *call)
{
    struct front *front = call->front;
    struct rows rows;
    int64_t k = 0;
    if (!rows_init(&rows, call, (struct value){0}) || !read_k(&rows, call->args[1], &k))
        return (struct value){0};
    if (!dtype_is_inexact(rows.x.dtype))
        return refuse(front, "%s takes floats, not %s", call->name, dtype_name(rows.x.dtype));
    if (k == 0 || ranking_takes_few(rows.width, k))
        return rank(&rows, k, RANKING_GATES, true);
    struct value both = rank(&rows, k, RANKING_BOTH, true);
    if (front->report->failed)
        return (struct value){0};
    struct value gates[] = {softmax_of_sorted(&front->graph, value_item(front, both, 0)),
                            value_cast(front, value_item(front, both, 1), DTYPE_INT32)};
    return value_sequence(front, VALUE_TUPLE, gates, 2);
}

const struct function sort_functions[] = {
    {"sort", "a axis kind stable descending", 1, call_sort, .options = RANKING_VALUES},
    {"argsort", "a axis kind stable descending", 1, call_sort, .options = RANKING_INDICES},
    {0},
};

const struct function topk_functions[] = {
    {"topk", "input k dim largest", 2, .call = call_topk},
    {"moe_topk_gating", "input k", 2, .call = call_gating},
    {0},
};
