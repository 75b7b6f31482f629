#include "daemon/lang/functions/gathers.h"

#include "daemon/lang/functions/masks.h"

#include <inttypes.h>
#include <stdio.h>

bool value_as_index(struct front *front, struct value *index)
{
    struct graph *graph = &front->graph;
    if (index->kind == VALUE_SCALAR && index->dtype != DTYPE_INT128)
        report_mistake(front->report, "an index must be an int, not %s", value_description(*index));
    bool is_list = value_is_sequence(*index);
    if (!value_as_array(front, index, "an index"))
        return false;
    if (is_list && shape_size(&graph_term(graph, index->id)->shape) == 0)
        *index = value_cast(front, *index, DTYPE_INT64);
    if (index->dtype == DTYPE_BOOL)
        report_mistake(front->report, "an array of bool cannot be an index here");
    else if (!dtype_is_integer(index->dtype) || index->dtype == DTYPE_INT128)
        report_mistake(front->report, "an index must be of integers of up to 64 bits, not of %s",
                       dtype_name(index->dtype));
    if (index->dtype == DTYPE_UINT64) /* which must not pass for a negative number */
        index->id =
            term_op2(graph, OP_MINIMUM, index->id,
                     term_constant(graph, DTYPE_UINT64, (union scalar){.words = {INT64_MAX}}));
    *index = value_array(term_cast(graph, index->id, DTYPE_INT64), DTYPE_INT64);
    return !front->report->failed;
}

static bool check_not_empty(struct front *front, const struct shape *source, uint32_t axis,
                            const struct shape *shape)
{
    if (graph_check_size(&front->graph, shape) && source->dims[axis] == 0 && shape_size(shape) > 0)
        report_mistake(front->report, "every index is out of bounds for axis %u of size 0", axis);
    return !front->report->failed;
}

static term_id axis_length(struct front *front, term_id source, uint32_t axis, enum dtype dtype)
{
    return scalars_term(&front->scalars, scalars_extent(&front->scalars, source, 1U << axis), dtype,
                        false);
}

/* Wraps a negative index, and gives the check that it lies within its axis. */
static term_id wrap_and_check(struct front *front, term_id source, struct gather_index *index)
{
    struct graph *graph = &front->graph;
    struct verdict verdict;
    (void)snprintf(verdict.message, sizeof verdict.message,
                   "an index is out of bounds for axis %u of size %" PRId64, index->axis,
                   term_shape(graph, source).dims[index->axis]);
    term_id given = index->term, length = axis_length(front, source, index->axis, DTYPE_INT64);
    term_id is_negative = term_op2(graph, OP_LESS, given, term_number(graph, given, 0));
    index->term =
        term_op3(graph, OP_WHERE, is_negative, term_op2(graph, OP_ADD, given, length), given);
    term_id is_within = term_op2(graph, OP_LESS, term_cast(graph, index->term, DTYPE_UINT64),
                                 term_cast(graph, length, DTYPE_UINT64));
    return term_require_as_before(graph, is_within, word_of(verdict.message));
}

struct value value_gather(struct front *front, struct value source, const struct shape *shape,
                          const struct index_map *map, const struct gather_index *indices,
                          uint32_t count)
{
    struct graph *graph = &front->graph;
    struct shape whole = term_shape(graph, source.id);
    struct gather_index wrapped[LIMIT_DIMS];
    term_id checks = 0;
    for (uint32_t k = 0; k < count; k++) {
        if (!check_not_empty(front, &whole, indices[k].axis, shape))
            return (struct value){0};
        wrapped[k] = indices[k];
        term_id check = wrap_and_check(front, source.id, &wrapped[k]);
        checks = k ? term_op2(graph, OP_AND, checks, check) : check;
    }
    term_id picked = term_gather(&front->scalars, source.id, shape, map, wrapped, count);
    /* Whatever uses the value then makes the checks, even where the source is a constant. */
    if (shape_size(shape) > 0)
        picked = term_op3(graph, OP_WHERE, checks, picked, picked);
    return value_array(picked, source.dtype);
}

/* With no axis, the array is flattened. */
static bool read_axis(const struct call_site *call, struct value *array, uint32_t *axis)
{
    struct front *front = call->front;
    if (!value_as_array(front, array, call->name))
        return false;
    struct shape shape = term_shape(&front->graph, array->id);
    if (!value_is_given(call->args[2]) || shape.rank == 0) {
        shape = (struct shape){.dims = {shape_size(&shape)}, .rank = 1};
        array->id = term_reshape(&front->graph, array->id, &shape);
    }
    *axis = 0;
    return value_is_given(call->args[2]) ? value_as_axis(front, call->args[2], shape.rank, axis)
                                         : !front->report->failed;
}

static bool is_mode(struct value mode, const char *name)
{
    return mode.kind == VALUE_STRING && word_is(value_text(mode), name);
}

static struct value take(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct value array = call->args[0], given = call->args[1], mode = call->args[3];
    bool raises = mode.kind == VALUE_MISSING || is_mode(mode, "raise");
    if (!raises && !is_mode(mode, "wrap") && !is_mode(mode, "clip"))
        return refuse(front, "the mode of take() must be 'raise', 'wrap' or 'clip'");
    if (value_is_number(given) && given.dtype == DTYPE_BOOL)
        given = value_cast(front, given, DTYPE_INT64);
    struct gather_index index;
    if (!read_axis(call, &array, &index.axis) || !value_as_index(front, &given))
        return (struct value){0};
    index.term = given.id;
    struct shape shape, whole = term_shape(graph, array.id);
    struct index_map map;
    if (!gather_along_axis(graph, array.id, &index, &shape, &map) ||
        !check_not_empty(front, &whole, index.axis, &shape))
        return (struct value){0};
    if (raises)
        return value_gather(front, array, &shape, &map, &index, 1);

    term_id length = axis_length(front, array.id, index.axis, DTYPE_INT64);
    if (is_mode(mode, "wrap")) {
        index.term = term_op2(graph, OP_REMAINDER, index.term, length);
    } else {
        term_id last = term_op2(graph, OP_SUBTRACT, length, term_number(graph, length, 1));
        index.term = term_op2(graph, OP_MAXIMUM, index.term, term_number(graph, length, 0));
        index.term = term_op2(graph, OP_MINIMUM, index.term, last);
    }
    return value_array(term_gather(&front->scalars, array.id, &shape, &map, &index, 1),
                       array.dtype);
}

static struct value call_take(const struct call_site *call)
{
    struct front *front = call->front;
    struct call_site guarded = *call;
    struct value array = call->args[0], *indices = &guarded.args[1];
    uint32_t axis = 0;
    if (indices->kind == VALUE_SELECTION) {
        if (read_axis(call, &array, &axis) && axis > 0)
            return refuse(front, "%s takes a selection of indices only along axis 0", call->name);
        indices->id = selection_filled(front, *indices, 0).id;
    }
    return call_through_selections(&guarded, take, 2);
}

static struct value call_take_along_axis(const struct call_site *call)
{
    struct front *front = call->front;
    struct call_site with_axis = *call;
    struct value array = call->args[0], given = call->args[1];
    struct gather_index index;
    if (call->args[2].kind == VALUE_MISSING)
        with_axis.args[2] = value_literal(front, weak_int(-1));
    if (!read_axis(&with_axis, &array, &index.axis) || !value_as_index(front, &given))
        return (struct value){0};
    index.term = given.id;

    struct shape whole = term_shape(&front->graph, array.id), others = whole;
    struct shape own = term_shape(&front->graph, given.id), shape;
    others.dims[index.axis] = 1;
    if (own.rank != whole.rank || !shape_broadcast(&others, &own, &shape))
        return refuse(front,
                      "%s needs indices that broadcast with shape %s off axis %u, and have as "
                      "many dimensions, not %s",
                      call->name, shape_format(&whole).text, index.axis, shape_format(&own).text);
    struct index_map map = index_map_broadcast(&shape, &others);
    return value_gather(front, array, &shape, &map, &index, 1);
}

const struct function gather_functions[] = {
    {"take", "a indices axis mode", 2, .call = call_take},
    {"take_along_axis", "arr indices axis", 2, .call = call_take_along_axis},
    {0},
};
