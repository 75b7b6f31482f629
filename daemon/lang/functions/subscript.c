/* Basic indexing: ints, slices, None and the ellipsis. */
#include "daemon/lang/functions/function.h"

#include <inttypes.h>

struct slice_range {
    int64_t start;
    int64_t step;
    int64_t count;
};

static int64_t clamp(int64_t number, int64_t low, int64_t high)
{
    if (number < low)
        return low;
    return number > high ? high : number;
}

static bool read_slice(struct front *front, struct value slice, int64_t length,
                       struct slice_range *range)
{
    const struct value *parts = &front->items[slice.id];
    int64_t step = 1;
    if (value_is_given(parts[2]) && !value_as_integer(front, parts[2], "a slice's step", &step))
        return false;
    if (step == 0) {
        report_mistake(front->report, "a slice's step cannot be zero");
        return false;
    }
    int64_t low = step > 0 ? 0 : -1;
    int64_t high = length + low;
    int64_t ends[2] = {step > 0 ? low : high, step > 0 ? high : low};
    for (uint32_t i = 0; i < 2; i++) {
        if (!value_is_given(parts[i]))
            continue;
        if (!value_as_integer(front, parts[i], "a slice's bound", &ends[i]))
            return false;
        ends[i] = clamp(ends[i] < 0 ? ends[i] + length : ends[i], low, high);
    }
    int64_t count = (ends[1] - ends[0] + step - (step > 0 ? 1 : -1)) / step;
    *range = count > 0 ? (struct slice_range){ends[0], step, count} : (struct slice_range){0};
    return true;
}

static bool read_position(struct front *front, struct value item, int64_t length, int64_t *position)
{
    if (item.kind == VALUE_ARRAY || value_is_sequence(item))
        report_mistake(front->report,
                       "%s cannot be an index: only ints, slices, None and ... can; "
                       "where(mask, a, b) selects by a mask",
                       value_description(item));
    if (!value_as_integer(front, item, "an index", position))
        return false;
    if (*position < -length || *position >= length)
        report_mistake(front->report,
                       "index %" PRId64 " is out of bounds for a dimension of size %" PRId64,
                       *position, length);
    if (*position < 0)
        *position += length;
    return !front->report->failed;
}

static struct value subscript_sequence(struct front *front, struct value sequence,
                                       struct value index)
{
    if (index.count != 1)
        return refuse(front, "%s takes one index", value_description(sequence));
    struct value item = value_item(front, index, 0);
    struct slice_range range = {0};
    if (item.kind != VALUE_SLICE) {
        if (!read_position(front, item, sequence.count, &range.start))
            return (struct value){0};
        return value_item(front, sequence, (uint32_t)range.start);
    }
    if (!read_slice(front, item, sequence.count, &range))
        return (struct value){0};
    struct value items[TUPLE_MAX_ITEMS];
    for (int64_t i = 0; i < range.count; i++)
        items[i] = value_item(front, sequence, (uint32_t)(range.start + i * range.step));
    return value_sequence(front, sequence.kind, items, (uint32_t)range.count);
}

struct selection {
    struct shape source;
    uint32_t axis; /* the source's next */
    struct shape shape;
    struct index_map map;
};

static void select_range(struct selection *selection, struct slice_range range)
{
    selection->map.start[selection->axis] = range.start;
    index_map_follow(&selection->map, selection->shape.rank, selection->axis++, range.step);
    selection->shape.dims[selection->shape.rank++] = range.count;
}

static void select_whole(struct selection *selection, uint32_t axes)
{
    for (uint32_t i = 0; i < axes; i++)
        select_range(selection,
                     (struct slice_range){0, 1, selection->source.dims[selection->axis]});
}

/* Gives the number of dimensions that the index does not mention. */
static bool count_axes(struct front *front, struct value index, const struct shape *source,
                       uint32_t *unmentioned)
{
    uint32_t ellipses = 0;
    uint32_t taken = 0;
    uint32_t made = 0;
    for (uint32_t i = 0; i < index.count; i++) {
        enum value_kind kind = value_item(front, index, i).kind;
        ellipses += kind == VALUE_ELLIPSIS;
        taken += kind != VALUE_ELLIPSIS && kind != VALUE_NONE;
        made += kind == VALUE_SLICE || kind == VALUE_NONE;
    }
    *unmentioned = source->rank - taken;
    if (ellipses > 1)
        report_mistake(front->report, "an index can have only one '...'");
    else if (taken > source->rank)
        report_mistake(front->report, "too many indices for shape %s", shape_format(source).text);
    else
        front_check_rank(front, made + *unmentioned);
    return !front->report->failed;
}

struct value value_subscript(struct front *front, struct value value, struct value index)
{
    if (value_is_sequence(value))
        return subscript_sequence(front, value, index);
    if (value.kind != VALUE_ARRAY)
        return refuse(front, "%s cannot be indexed", value_description(value));
    struct selection selection = {.source = term_shape(&front->graph, value.id)};
    uint32_t unmentioned = 0;
    if (!count_axes(front, index, &selection.source, &unmentioned))
        return (struct value){0};

    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        struct slice_range range = {0};
        if (item.kind == VALUE_NONE) {
            selection.shape.dims[selection.shape.rank++] = 1;
        } else if (item.kind == VALUE_ELLIPSIS) {
            select_whole(&selection, unmentioned);
        } else if (item.kind == VALUE_SLICE) {
            read_slice(front, item, selection.source.dims[selection.axis], &range);
            select_range(&selection, range);
        } else {
            read_position(front, item, selection.source.dims[selection.axis], &range.start);
            selection.map.start[selection.axis++] = range.start;
        }
    }
    select_whole(&selection, selection.source.rank - selection.axis);
    return value_array(term_view(&front->graph, value.id, &selection.shape, &selection.map),
                       value.dtype);
}
