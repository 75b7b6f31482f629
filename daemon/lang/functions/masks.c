#include "daemon/lang/functions/masks.h"

#include "daemon/lang/functions/shorthand.h"

static bool is_mask(const struct front *front, struct value item)
{
    if (item.kind == VALUE_SCALAR)
        return false;
    while (value_is_sequence(item) && item.count > 0)
        item = value_item(front, item, 0);
    return value_is_number(selection_whole(item)) && item.dtype == DTYPE_BOOL;
}

static bool is_whole_slice(const struct front *front, struct value item)
{
    const struct value *parts = item.kind == VALUE_SLICE ? &front->items[item.id] : NULL;
    return parts && !value_is_given(parts[0]) && !value_is_given(parts[1]) &&
           !value_is_given(parts[2]);
}

/* Whether it would give the result dimensions, as an int would not. */
static bool is_index_array(const struct front *front, struct value item)
{
    return item.kind == VALUE_SELECTION || value_is_sequence(item) ||
           value_shape(front, item).rank > 0;
}

bool subscript_selects(const struct front *front, struct value value, struct value index)
{
    bool selects = value.kind == VALUE_SELECTION;
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        selects |= item.kind == VALUE_SELECTION || is_mask(front, item);
    }
    return selects;
}

/* The items of `first`, and then those of `index` from number `kept` on. */
static struct value spliced(struct front *front, struct value first, struct value index,
                            uint32_t kept)
{
    struct value items[LIMIT_DIMS + TUPLE_MAX_ITEMS];
    uint32_t count = 0;
    for (; count < first.count; count++)
        items[count] = value_item(front, first, count);
    while (kept < index.count)
        items[count++] = value_item(front, index, kept++);
    return value_sequence(front, VALUE_TUPLE, items, count);
}

/* `index`, with a ':' for each of the mask's dimensions in place of its items before `kept`. */
static struct value past_mask(struct front *front, term_id mask, struct value index, uint32_t kept)
{
    struct value slices[LIMIT_DIMS];
    uint32_t rank = term_shape(&front->graph, mask).rank;
    for (uint32_t d = 0; d < rank; d++)
        slices[d] = value_sequence(front, VALUE_SLICE, (struct value[3]){0}, 3);
    return spliced(front, value_sequence(front, VALUE_TUPLE, slices, rank), index, kept);
}

static struct value refuse_axis(struct front *front)
{
    return refuse(front, "only a selection's first axis can depend on the data; index that one "
                         "first, as in x.T[mask]");
}

/* An index that leaves the selection's first axis alone. */
static struct value subscript_rows(struct front *front, struct value selection, struct value index)
{
    uint32_t taken = 0, indices = 0;
    bool has_array = false;
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        if (item.kind == VALUE_SELECTION || is_mask(front, item))
            return refuse_axis(front);
        taken += item.kind != VALUE_NONE && item.kind != VALUE_ELLIPSIS;
        indices += value_is_number(item) || value_is_sequence(item);
        has_array |= is_index_array(front, item);
    }
    struct value first = index.count ? value_item(front, index, 0) : (struct value){0};
    bool skips = first.kind == VALUE_ELLIPSIS && taken < selection_shape(front, selection).rank;
    /* NumPy may put the dimensions of several indices first. */
    if ((!skips && !is_whole_slice(front, first)) || (has_array && indices > 1))
        return refuse(front, "a selection takes only ':' or a mask along its first axis, whose "
                             "length depends on the data; " SELECTION_WAY_OUT);
    index = past_mask(front, selection.mask, index, !skips);
    return value_selected(front, value_subscript(front, selection_whole(selection), index),
                          selection.mask);
}

/* A gather from an array, by integers of which some are selections. */
static struct value gather_by_selections(struct front *front, struct value array,
                                         struct value index)
{
    struct value items[LIMIT_DIMS + TUPLE_MAX_ITEMS] = {0}, lead = {0};
    for (uint32_t i = 0; i < index.count; i++) {
        items[i] = value_item(front, index, i);
        lead = items[i].kind == VALUE_SELECTION ? items[i] : lead;
        if (is_mask(front, items[i]) ||
            (!value_is_number(items[0]) && !is_index_array(front, items[0])))
            return refuse_axis(front);
    }
    for (uint32_t i = 0; i < index.count; i++) {
        if ((value_is_sequence(items[i]) && !value_as_array(front, &items[i], "an index")) ||
            !selection_check_partner(front, lead, items[i], "an index"))
            return (struct value){0};
        if (items[i].kind == VALUE_SELECTION) /* what is left out may be out of bounds */
            items[i] = selection_filled(front, items[i], 0);
    }
    index = value_sequence(front, VALUE_TUPLE, items, index.count);
    return value_selected(front, value_subscript(front, array, index), lead.mask);
}

struct value mask_positions(struct front *front, struct value mask)
{
    struct graph *graph = &front->graph;
    struct shape shape = value_shape(front, mask);
    struct value positions[LIMIT_DIMS];
    for (uint32_t d = 0; d < shape.rank; d++) {
        term_id along =
            term_with_unit_axes(graph, term_counter(graph, shape.dims[d]), shape.rank - 1 - d);
        positions[d] = value_selected(
            front, value_array(term_broadcast(graph, along, &shape), DTYPE_INT64), mask.id);
    }
    return value_sequence(front, VALUE_TUPLE, positions, shape.rank);
}

static bool check_mask_fits(struct front *front, const struct shape *array,
                            const struct shape *mask)
{
    struct shape first = shape_without(array, ~shape_all_axes(mask));
    if (!shape_equal(&first, mask))
        report_mistake(front->report,
                       "a mask of shape %s does not match the first dimensions of shape %s",
                       shape_format(mask).text, shape_format(array).text);
    return !front->report->failed;
}

/* The one mask that selects from the whole array under `value` what `mask` selects from `value`. */
static struct value whole_mask(struct front *front, struct value value, struct value mask)
{
    if (value.kind != VALUE_SELECTION && mask.kind != VALUE_SELECTION)
        return mask;
    if (value.kind != mask.kind || value.mask != mask.mask)
        return refuse(front, "the mask and what it selects from may differ in length; make the "
                             "mask of the same selection, or join the masks with &");
    return selection_filled(front, mask, 0);
}

static struct value subscript_by_mask(struct front *front, struct value value, struct value index)
{
    struct value mask = value_item(front, index, 0), whole = selection_whole(value);
    if (value_is_sequence(mask) && value_as_array(front, &mask, "a mask") &&
        mask.dtype != DTYPE_BOOL)
        return value_subscript(
            front, value, spliced(front, value_sequence(front, VALUE_TUPLE, &mask, 1), index, 1));
    mask = whole_mask(front, value, mask);
    if (!front->report->failed && value_shape(front, mask).rank == 0) {
        whole = FORMULA(front, "x", "x[None]", whole);
        mask.id = term_with_unit_axes(&front->graph, mask.id, 1);
    }
    struct shape array = value_shape(front, whole), own = value_shape(front, mask);
    if (!check_mask_fits(front, &array, &own))
        return (struct value){0};

    bool has_arrays = false;
    for (uint32_t i = 1; i < index.count; i++)
        has_arrays |= is_index_array(front, value_item(front, index, i));
    if (has_arrays)
        return gather_by_selections(front, whole,
                                    spliced(front, mask_positions(front, mask), index, 1));
    return value_selected(front, value_subscript(front, whole, past_mask(front, mask.id, index, 1)),
                          mask.id);
}

struct value subscript_selecting(struct front *front, struct value value, struct value index)
{
    if (front->report->failed)
        return (struct value){0};
    if (index.count > 0 && is_mask(front, value_item(front, index, 0)))
        return subscript_by_mask(front, value, index);
    return value.kind == VALUE_SELECTION ? subscript_rows(front, value, index)
                                         : gather_by_selections(front, value, index);
}

bool call_has_selected_vectors(const struct call_site *call)
{
    for (uint32_t i = 0; i < 2; i++)
        if (call->args[i].kind != VALUE_SELECTION ||
            selection_shape(call->front, call->args[i]).rank != 1)
            return false;
    return true;
}

struct value selections_dot(const struct call_site *call, struct value a, struct value b,
                            struct value axis)
{
    if (!selection_check_partner(call->front, a, b, call->name))
        return (struct value){0};
    return FORMULA(call->front, "a b axis", "p = a * b; sum(p, axis, p.dtype)", a, b, axis);
}

struct value call_through_selections(const struct call_site *call,
                                     struct value (*function)(const struct call_site *),
                                     uint32_t element_wise)
{
    struct front *front = call->front;
    struct value lead = {0};
    for (uint32_t i = 0; i < CALL_MAX_PARAMETERS; i++)
        if ((element_wise >> i & 1) && call->args[i].kind == VALUE_SELECTION)
            lead = call->args[i];
    if (lead.kind != VALUE_SELECTION)
        return function(call);

    struct call_site whole = *call;
    for (uint32_t i = 0; i < CALL_MAX_PARAMETERS; i++) {
        struct value *arg = &whole.args[i];
        if (!(element_wise >> i & 1))
            continue;
        if ((value_is_sequence(*arg) && !value_as_array(front, arg, call->name)) ||
            !selection_check_partner(front, lead, *arg, call->name))
            return (struct value){0};
        *arg = selection_whole(*arg);
    }
    struct value made = function(&whole), parts[TUPLE_MAX_ITEMS] = {0};
    for (uint32_t i = 0; i < value_length(made); i++)
        parts[i] = value_selected(front, value_item(front, made, i), lead.mask);
    return value_is_sequence(made) ? value_sequence(front, VALUE_TUPLE, parts, made.count)
                                   : parts[0];
}
