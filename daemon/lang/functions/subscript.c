/* Indexing with ints, slices, None, the ellipsis, and arrays of ints. */
#include "daemon/lang/functions/function.h"
#include "daemon/lang/functions/gathers.h"
#include "daemon/lang/functions/masks.h"
#include "daemon/lang/functions/slices.h"
#include "daemon/lang/sizes.h"

#include <inttypes.h>

static bool read_position(struct front *front, struct value item, int64_t length, int64_t *position)
{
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
    if (!read_slice(front, item, sequence.count, false, &range))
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

    /* The indices that are known only in the call, and the shape to which they broadcast. */
    uint32_t index_count;
    struct gather_index indices[LIMIT_DIMS];
    struct shape indexed;
};

static bool is_gathered(const struct front *front, struct value item)
{
    return item.kind == VALUE_ARRAY || value_is_sequence(item) ||
           (item.kind == VALUE_SCALAR &&
            scalars_step(&front->scalars, item.id).origin == ORIGIN_CALL);
}

static void select_indexed(struct front *front, struct selection *selection, struct value item)
{
    uint32_t axis = selection->axis++;
    if (!value_as_index(front, &item))
        return;
    struct shape own = term_shape(&front->graph, item.id);
    if (!shape_broadcast(&selection->indexed, &own, &selection->indexed))
        report_mistake(front->report, "indices of shapes %s and %s do not broadcast together",
                       shape_format(&selection->indexed).text, shape_format(&own).text);
    selection->indices[selection->index_count++] = (struct gather_index){item.id, axis};
}

/* The indices' dimensions go before the selection's dimension `at`. */
static struct value gather_selection(struct front *front, struct value value,
                                     struct selection *selection, uint32_t at)
{
    const struct shape *indexed = &selection->indexed;
    struct shape shape = {.rank = selection->shape.rank + indexed->rank};
    if (!front_check_rank(front, shape.rank))
        return (struct value){0};
    struct index_map spread = {0};
    memcpy(shape.dims + at, indexed->dims, indexed->rank * sizeof *shape.dims);
    for (uint32_t d = 0; d < selection->shape.rank; d++) {
        uint32_t k = d < at ? d : d + indexed->rank;
        shape.dims[k] = selection->shape.dims[d];
        index_map_follow(&spread, k, d, 1);
    }
    for (uint32_t k = 0; k < selection->index_count; k++)
        selection->indices[k].term = term_with_unit_axes(&front->graph, selection->indices[k].term,
                                                         selection->shape.rank - at);
    struct index_map map = index_map_compose(&spread, &selection->map);
    return value_gather(front, value, &shape, &map, selection->indices, selection->index_count);
}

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
                     (struct slice_range){0, 1, .count = selection->source.dims[selection->axis]});
}

/* A range that slides is taken first: its window becomes the source. */
static void select_slice(struct front *front, struct selection *selection, struct value slice,
                         term_id *source)
{
    int64_t *length = &selection->source.dims[selection->axis];
    struct slice_range range = {0};
    read_slice(front, slice, *length, term_has_windows(&front->graph, *source), &range);
    if (range.sliding_start) {
        *source = term_window(&front->scalars, *source, selection->axis, range.sliding_start,
                              range.step, range.count);
        *length = range.count;
        select_whole(selection, 1);
    } else {
        select_range(selection, range);
    }
}

/* In a program that changes arrays, an int that comes with the call is checked before anything is
   changed, and moves loads and stores as a slice's start does. */
static bool is_sliding_position(const struct front *front, struct value item, term_id source)
{
    if (item.kind != VALUE_SCALAR || item.dtype != DTYPE_INT128 || !front->aliases.count)
        return false;
    struct scalar_step step = scalars_step(&front->scalars, item.id);
    return step.origin == ORIGIN_CALL && step.sample != SAMPLE_NONE &&
           term_has_windows(&front->graph, source);
}

static void select_sliding_position(struct front *front, struct selection *selection,
                                    struct value item, term_id *source)
{
    struct scalars *scalars = &front->scalars;
    uint32_t axis = selection->axis++;
    int64_t length = selection->source.dims[axis];
    int128_t given = 0;
    if (!scalars_sample(scalars, item.id, "an index", &given))
        return;
    if (given < -length || given >= length) {
        report_failure(front->report, STATUS_INVALID,
                       "an index is out of bounds for axis %u of size %" PRId64, axis, length);
    } else if (front->fixes_slices || length == 1) {
        scalars_fix(scalars, item.id, "an index", &given);
        selection->map.start[axis] = (int64_t)(given < 0 ? given + length : given);
    } else {
        uint32_t start = item.id;
        scalars_confine(scalars, start, given < 0 ? -length : 0, given < 0 ? -1 : length - 1);
        if (given < 0)
            start = scalars_compute(scalars, OP_ADD, DTYPE_INT128, start,
                                    scalars_literal(scalars, weak_int(length)));
        *source = term_window(scalars, *source, axis, start, 1, 1);
        selection->source.dims[axis] = 1;
    }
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
    if (!value_has_elements(value))
        return refuse(front, "%s cannot be indexed", value_description(value));
    if (subscript_selects(front, value, index))
        return subscript_selecting(front, value, index);
    struct selection selection = {.source = term_shape(&front->graph, value.id)};
    uint32_t unmentioned = 0;
    if (!count_axes(front, index, &selection.source, &unmentioned))
        return (struct value){0};

    /* As in NumPy, the indices' dimensions take the place of the ints and arrays if those are
       neighbours, and otherwise come first. */
    uint32_t at = 0, groups = 0;
    bool was_index = false;
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        struct slice_range range = {0};
        bool is_index = value_is_number(item) || value_is_sequence(item);
        if (is_index && !was_index)
            at = groups++ ? 0 : selection.shape.rank;
        was_index = is_index;
        if (item.kind == VALUE_NONE) {
            selection.shape.dims[selection.shape.rank++] = 1;
        } else if (item.kind == VALUE_ELLIPSIS) {
            select_whole(&selection, unmentioned);
        } else if (item.kind == VALUE_SLICE) {
            select_slice(front, &selection, item, &value.id);
        } else if (is_sliding_position(front, item, value.id)) {
            select_sliding_position(front, &selection, item, &value.id);
        } else if (is_gathered(front, item)) {
            select_indexed(front, &selection, item);
        } else {
            read_position(front, item, selection.source.dims[selection.axis], &range.start);
            selection.map.start[selection.axis++] = range.start;
        }
    }
    select_whole(&selection, selection.source.rank - selection.axis);
    if (selection.index_count)
        return gather_selection(front, value, &selection, at);
    return value_array(term_view(&front->graph, value.id, &selection.shape, &selection.map),
                       value.dtype);
}
