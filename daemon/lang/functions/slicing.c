/* The functions that cut an array up, shift it, or go along its diagonals. */
#include "daemon/lang/functions/shorthand.h"

#include "daemon/lang/gather.h"

#include <inttypes.h>

static bool read_along(const struct call_site *call, struct value *x, struct value along,
                       int64_t fallback, uint32_t *axis)
{
    struct front *front = call->front;
    *x = call->args[0];
    return call_read_array(call, x, 1) &&
           value_as_axis(front, value_or(along, value_int(front, fallback)),
                         value_shape(front, *x).rank, axis);
}

static bool check_part_count(const struct call_site *call, int64_t count)
{
    if (count > TUPLE_MAX_ITEMS)
        report_failure(call->front->report, STATUS_LIMIT, "%s is past the limit of %d parts",
                       call->name, TUPLE_MAX_ITEMS);
    return !call->front->report->failed;
}

/* `options` says whether a number of parts must divide the axis. */
static struct value call_split(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x, cuts = call->args[1], parts[TUPLE_MAX_ITEMS], start = {0};
    uint32_t axis = 0;
    int64_t count = value_length(cuts) + 1;
    if (!read_along(call, &x, call->args[2], 0, &axis) ||
        (!value_is_sequence(cuts) && !value_as_count(front, cuts, "the number of parts", &count)) ||
        !check_part_count(call, count))
        return (struct value){0};
    int64_t length = value_shape(front, x).dims[axis];
    if (count == 0 || (call->function->options && !value_is_sequence(cuts) && length % count))
        return refuse(front, "%s cannot cut %" PRId64 " elements into %" PRId64 " equal parts",
                      call->name, length, count);
    for (uint32_t i = 1; i <= count; i++) {
        struct value stop = {0};
        if (!value_is_sequence(cuts))
            stop = value_int(front, length / count * i + (i < length % count ? i : length % count));
        else if (i < count)
            stop = value_item(front, cuts, i - 1);
        parts[i - 1] = value_slice(front, x, axis, start, stop);
        start = stop;
    }
    return value_sequence(front, VALUE_LIST, parts, (uint32_t)count);
}

static struct value call_unstack(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x, parts[TUPLE_MAX_ITEMS];
    uint32_t axis = 0;
    if (!read_along(call, &x, call->args[1], 0, &axis))
        return (struct value){0};
    int64_t count = value_shape(front, x).dims[axis];
    if (!check_part_count(call, count))
        return (struct value){0};
    for (int64_t i = 0; i < count; i++)
        parts[i] = FORMULA(front, "x axis i", "moveaxis(x, axis, 0)[i]", x, value_int(front, axis),
                           value_int(front, i));
    return value_sequence(front, VALUE_TUPLE, parts, (uint32_t)count);
}

/* One layer of `x` where `end` is a single number. */
static struct value read_end(const struct call_site *call, struct value end, struct value x,
                             uint32_t axis)
{
    struct shape layer = value_shape(call->front, x);
    layer.dims[axis] = 1;
    if (value_as_array(call->front, &end, call->name) && value_shape(call->front, end).rank == 0)
        end.id = term_broadcast(&call->front->graph, end.id, &layer);
    return end;
}

static struct value call_diff(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x, parts[3];
    uint32_t axis = 0, count = 0;
    int64_t order = 1;
    if (!read_along(call, &x, call->args[2], -1, &axis) ||
        !value_as_count(front, call->args[1], "the order of diff()", &order) || order == 0)
        return x;
    if (value_is_given(call->args[3]))
        parts[count++] = read_end(call, call->args[3], x, axis);
    parts[count++] = x;
    if (value_is_given(call->args[4]))
        parts[count++] = read_end(call, call->args[4], x, axis);
    if (count > 1)
        x = call_within(call, "concatenate", value_sequence(front, VALUE_LIST, parts, count),
                        value_int(front, axis));
    for (; order > 0 && !front->report->failed && value_shape(front, x).dims[axis] > 0; order--) {
        struct value later = value_slice(front, x, axis, value_int(front, 1), (struct value){0});
        struct value earlier = value_slice(front, x, axis, (struct value){0}, value_int(front, -1));
        x = call_within(call, x.dtype == DTYPE_BOOL ? "not_equal" : "subtract", later, earlier);
    }
    return x;
}

static struct value call_roll(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], shifts = call->args[1];
    struct value axes = value_or(call->args[2], value_int(front, 0));
    uint32_t shift_count = value_length(shifts), axis_count = value_length(axes);
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    if (shift_count != axis_count && shift_count != 1 && axis_count != 1)
        return refuse(front, "%s has %u shifts for %u axes", call->name, shift_count, axis_count);
    struct shape shape = value_shape(front, x);
    if (!value_is_given(call->args[2]))
        x = call_within_unary(call, "ravel", x);
    for (uint32_t i = 0; i < (shift_count == 1 ? axis_count : shift_count); i++) {
        struct value shift = value_item(front, shifts, shift_count == 1 ? 0 : i);
        uint32_t axis = 0;
        if (!value_check_int(front, shift, "a shift") ||
            !value_as_axis(front, value_item(front, axes, axis_count == 1 ? 0 : i),
                           value_shape(front, x).rank, &axis))
            return (struct value){0};
        if (shape_size(&shape) == 0)
            continue;
        struct value n = value_extent(front, x, axis);
        struct value index = value_positions(front, n, value_shape(front, x).dims[axis]);
        x = value_pick(front, x, axis,
                       FORMULA(front, "j n shift", "i = j - shift % n; where(i < 0, i + n, i)",
                               index, n, shift));
    }
    return value_array(term_reshape(&front->graph, x.id, &shape), x.dtype);
}

static struct value call_diagonal(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], k = value_or(call->args[1], value_int(front, 0));
    if (!call_read_array(call, &x, 2) || !value_check_int(front, k, "the offset"))
        return (struct value){0};
    x = FORMULA(front, "x k a b", "moveaxis(x, (a, b), (-2, -1))[..., -k*(k < 0):, k*(k > 0):]", x,
                k, value_or(call->args[2], value_int(front, 0)),
                value_or(call->args[3], value_int(front, 1)));
    struct value i = FORMULA(front, "x", "arange(x.shape[-2])[:x.shape[-1]]", x);
    if (front->report->failed)
        return (struct value){0};
    struct shape shape = value_shape(front, x);
    uint32_t last = shape.rank - 2;
    struct index_map map = {0};
    for (uint32_t d = 0; d < last; d++)
        index_map_follow(&map, d, d, 1);
    shape = shape_without(&shape, 2U << last);
    shape.dims[last] = value_shape(front, i).dims[0];
    const struct gather_index both[] = {{i.id, last}, {i.id, last + 1}};
    return value_array(term_gather(&front->scalars, x.id, &shape, &map, both, 2), x.dtype);
}

static struct value call_trace(const struct call_site *call)
{
    return FORMULA(call->front, "d dtype", "sum(d, -1, dtype)", call_diagonal(call), call->args[4]);
}

static struct value call_diag(const struct call_site *call)
{
    struct front *front = call->front;
    struct value v = call->args[0], k = value_or(call->args[1], value_int(front, 0));
    int64_t offset = 0;
    if (!call_read_array(call, &v, 1) || !value_as_integer(front, k, "k", &offset))
        return (struct value){0};
    uint32_t rank = value_shape(front, v).rank;
    if (rank > 2)
        return refuse(front, "%s takes 1 or 2 dimensions, not %u", call->name, rank);
    if (rank == 2)
        return call_diagonal(call);
    return FORMULA(front, "v k",
                   offset < 0
                       ? "v = pad(v, (0, -k)); where(eye(len(v), None, k, bool), v, False)"
                       : "v = pad(v, (0, k)); where(eye(len(v), None, k, bool), v[:, None], False)",
                   v, k);
}

const struct function slicing_functions[] = {
    {"split", "ary indices_or_sections axis", 2, call_split, .options = true},
    {"array_split", "ary indices_or_sections axis", 2, call_split, .options = false},
    {"unstack", "x axis", 1, .call = call_unstack},
    {"diff", "a n axis prepend append", 1, .call = call_diff},
    {"roll", "a shift axis", 2, .call = call_roll},
    {"diagonal", "a offset axis1 axis2", 1, .call = call_diagonal},
    {"trace", "a offset axis1 axis2 dtype out", 1, .call = call_trace},
    {"diag", "v k", 1, .call = call_diag},
    {0},
};
