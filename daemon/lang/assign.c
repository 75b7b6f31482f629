#include "daemon/lang/assign.h"

#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/scatter.h"
#include "daemon/lang/selection.h"

/* The order in which NumPy's 'same_kind' lets a value be cast. */
static uint32_t casting_rank(enum dtype dtype)
{
    static const uint32_t ranks[] = {[KIND_BOOL] = 0,
                                     [KIND_UNSIGNED] = 1,
                                     [KIND_SIGNED] = 2,
                                     [KIND_FLOAT] = 3,
                                     [KIND_COMPLEX] = 4};
    return ranks[dtype_kind(dtype)];
}

static struct value combine(struct front *front, const struct augmentation *how, struct value part,
                            struct value value)
{
    struct call_site call = {.front = front, .name = how->name};
    struct value result = call_within(&call, how->function, part, value);
    result.alias = 0;
    return result;
}

/* As a ufunc whose output is its first operand. */
static struct value combine_in_place(struct front *front, const struct augmentation *how,
                                     struct value part, struct value value)
{
    struct value result = combine(front, how, part, value);
    if (front->report->failed)
        return result;
    struct shape own = term_shape(&front->graph, part.id),
                 given = term_shape(&front->graph, result.id);
    if (casting_rank(result.dtype) > casting_rank(part.dtype))
        return refuse(front,
                      "%s gives %s, which cannot be stored in an array of %s without astype()",
                      how->name, dtype_name(result.dtype), dtype_name(part.dtype));
    if (!shape_equal(&own, &given))
        return refuse(front, "%s gives shape %s, which does not fit an array of shape %s",
                      how->name, shape_format(&given).text, shape_format(&own).text);
    return result;
}

static bool convert(struct front *front, struct value *value, enum dtype dtype)
{
    if (value->kind == VALUE_SCALAR && dtype_is_complex(value->dtype) && !dtype_is_complex(dtype) &&
        dtype != DTYPE_BOOL)
        report_mistake(front->report, "a complex number cannot be assigned to an array of %s",
                       dtype_name(dtype));
    return !front->report->failed && value_as_array_of(front, value, dtype, "an assignment");
}

/* As in NumPy, it may have more dimensions of size 1 in front. */
static bool fit(struct front *front, struct value *value, const struct shape *shape)
{
    struct shape given = value_shape(front, *value), own = given;
    while (own.rank > shape->rank && own.dims[0] == 1)
        own = shape_without(&own, 1);
    if (!shape_broadcasts_to(&own, shape))
        report_mistake(front->report, "shape %s cannot be assigned to elements of shape %s",
                       shape_format(&given).text, shape_format(shape).text);
    value->id = term_reshape(&front->graph, value->id, &own);
    return !front->report->failed;
}

static void settle_index(struct front *front, struct target *target, term_id layout, term_id values,
                         struct storing how)
{
    struct shape whole = term_shape(&front->graph, layout);
    struct keys keys = target_keys(&front->graph, target, &whole, how.mask);
    if (how.combination == COMBINE_NONE && keys_may_clash(&front->graph, &keys, values))
        keys = keys_without_repeats(front, &keys);
    target->footprint.index = keys.index;
    target->footprint.place = keys.gather;
    target->combination = how.combination;
}

void assign_through(struct front *front, struct value array, struct value index, struct value value,
                    struct storing how)
{
    struct target target = {0};
    if (front->report->failed)
        return;
    uint32_t owner = alias_at(front, array.alias)->owner;
    term_id layout = update_layout(front, owner);
    struct value part = value_subscript(front, alias_view_of(front, array, layout), index);
    if (part.kind != VALUE_ARRAY || !target_find(&front->graph, part.id, layout, &target))
        report_mistake(front->report,
                       "an array cannot be changed through this view of it; assign to the array "
                       "itself, or to a slice");
    if (!convert(front, &value, array.dtype) || !fit(front, &value, &target.footprint.shape))
        return;
    bool only_slides = index_slides(&front->graph, target.footprint.index) && !target.check &&
                       !how.mask && how.combination == COMBINE_NONE;
    if (target_is_indexed(&target) && !only_slides && shape_size(&target.footprint.shape) > 0)
        settle_index(front, &target, layout, value.id, how);
    update_array(front, owner, &target, value.id);
}

static struct value whole_slice(struct front *front)
{
    return value_sequence(front, VALUE_SLICE, (struct value[3]){0}, 3);
}

/* An index that has a mask, as the slices that it masks. */
struct masking {
    struct value mask;
    struct value index;
    struct value part;
    uint32_t axis; /* of the part, at which the mask's begin */
    bool is_first; /* the masked elements' dimension comes first, and not at `axis` */
};

static bool is_mask(struct front *front, struct value *item)
{
    struct value array = *item;
    if (value_is_sequence(array) || (array.kind == VALUE_SCALAR && array.dtype == DTYPE_BOOL))
        value_as_array(front, &array, "an index");
    if (array.kind != VALUE_ARRAY || array.dtype != DTYPE_BOOL)
        return false;
    *item = array;
    return true;
}

static bool is_int_or_array(struct value item)
{
    return value_is_number(item) || value_is_sequence(item);
}

/* The mask is item `at` of the index. */
static bool read_masking(struct front *front, struct value array, struct value index, uint32_t at,
                         struct masking *masking)
{
    struct value items[TUPLE_MAX_ITEMS + LIMIT_DIMS];
    struct shape mask = value_shape(front, masking->mask);
    uint32_t count = 0, groups = 0, made[2] = {0};
    bool follows_ellipsis = false;
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        if (i != at && is_int_or_array(item) && value_shape(front, item).rank + item.count > 0)
            report_mistake(front->report,
                           "a mask that is assigned to can have only ints and slices beside it");
        groups +=
            is_int_or_array(item) && (!i || !is_int_or_array(value_item(front, index, i - 1)));
        follows_ellipsis |= i < at && item.kind == VALUE_ELLIPSIS;
        made[i > at] += item.kind == VALUE_SLICE || item.kind == VALUE_NONE;
        for (uint32_t d = 0; d < (i == at ? mask.rank : 1); d++)
            items[count++] = i == at ? whole_slice(front) : item;
    }
    masking->index = value_sequence(front, VALUE_TUPLE, items, count);
    if (!front->report->failed)
        masking->part = value_subscript(front, array, masking->index);
    if (front->report->failed)
        return false;
    struct shape part = value_shape(front, masking->part);
    masking->axis = follows_ellipsis ? part.rank - made[1] - mask.rank : made[0];
    masking->is_first = groups > 1;
    struct shape masked = shape_without(&part, ~(shape_all_axes(&mask) << masking->axis));
    if (!shape_equal(&masked, &mask))
        report_mistake(front->report, "a mask of shape %s does not match dimensions of shape %s",
                       shape_format(&mask).text, shape_format(&masked).text);
    return !front->report->failed;
}

/* Hands out the items along the value's axis `at` in turn, to the places where the mask is true. */
static struct value deal(struct front *front, const struct masking *masking, struct value value,
                         uint32_t at)
{
    struct graph *graph = &front->graph;
    struct shape part = value_shape(front, masking->part);
    struct value axis = value_int(front, masking->axis);
    struct value fits = FORMULA(front, "m n", "count_nonzero(m) == n", masking->mask,
                                value_extent(front, value, at));
    term_id check = term_require_as_before(
        graph, fits.id,
        word_of("a mask is assigned more or fewer values than it has true elements"));
    if (shape_size(&graph_term(graph, value.id)->shape) == 0 || shape_size(&part) == 0)
        value = value_zeros(front, value.dtype, &part);
    else
        value = FORMULA(front, "m v at axis",
                        "take(moveaxis(v, at, axis), cumsum(m).reshape(m.shape) - 1, axis, 'clip')",
                        masking->mask, value, value_int(front, at), axis);
    return value_array(term_op3(graph, OP_WHERE, check, value.id, value.id), value.dtype);
}

/* Lays an array that has the shape of the masked elements over the masking's part. */
static bool spread(struct front *front, const struct masking *masking, struct value *value)
{
    struct graph *graph = &front->graph;
    struct shape mask = value_shape(front, masking->mask), part = value_shape(front, masking->part);
    struct shape given = value_shape(front, *value);
    uint32_t axes = shape_all_axes(&mask) << masking->axis;
    struct shape rest = shape_without(&part, axes);
    uint32_t at = masking->is_first ? 0 : masking->axis;
    if (given.rank == 0 || !front_check_rank(front, rest.rank + 1))
        return !front->report->failed;
    int64_t count = given.rank + at > rest.rank ? given.dims[given.rank + at - rest.rank - 1] : 1;
    struct shape picked = shape_with_axis(&rest, at, count);
    if (!graph_check_size(graph, &picked) || !fit(front, value, &picked))
        return false;
    value->id = term_broadcast(graph, value->id, &picked);
    if (count != 1) {
        *value = deal(front, masking, *value, at);
        return !front->report->failed;
    }
    for (uint32_t d = 0; d < part.rank; d++)
        part.dims[d] = axes >> d & 1 ? 1 : part.dims[d];
    value->id = term_reshape(graph, value->id, &part);
    return !front->report->failed;
}

/* As spread(), for a selection, which is to be by the same mask. */
static bool unmask(struct front *front, const struct masking *masking, struct value *value)
{
    struct shape part = value_shape(front, masking->part);
    if (masking->axis > 0 || value->mask != masking->mask.id)
        report_mistake(front->report, "a selection can be assigned only under the mask that it "
                                      "was selected by, along the first axis");
    else if (term_shape(&front->graph, value->id).rank != part.rank)
        report_mistake(front->report,
                       "the selection and the elements that it is assigned to differ "
                       "in their number of dimensions");
    *value = selection_whole(*value);
    return fit(front, value, &part);
}

static void store_under_mask(struct front *front, struct value array, const struct masking *masking,
                             const struct augmentation *how, struct value value)
{
    struct graph *graph = &front->graph;
    if (value_is_sequence(value))
        value_as_array_of(front, &value, how ? DTYPE_NONE : array.dtype, "an assignment");
    if (!(value.kind == VALUE_SELECTION ? unmask : spread)(front, masking, &value))
        return;
    if (how && word_is(word_of(how->function), "matmul"))
        report_mistake(front->report, "%s cannot be used under a mask", how->name);
    if (how)
        value = combine_in_place(front, how, masking->part, value);
    if (!convert(front, &value, array.dtype))
        return;
    uint32_t after = value_shape(front, masking->part).rank - masking->axis -
                     value_shape(front, masking->mask).rank;
    term_id mask = term_with_unit_axes(graph, masking->mask.id, after);
    value.id = term_op3(graph, OP_WHERE, mask, value.id, masking->part.id);
    assign_through(front, array, masking->index, value, (struct storing){0});
}

static bool check_changeable(struct front *front, struct value array)
{
    if (array.kind == VALUE_SELECTION)
        report_mistake(front->report,
                       "a selection is a copy, and cannot be changed in part; assign "
                       "to the array under a mask, or use where()");
    else if (array.kind != VALUE_ARRAY)
        report_mistake(front->report, "%s cannot be changed%s", value_description(array),
                       array.kind == VALUE_LIST ? "; array() makes an array of it" : "");
    else if (alias_at(front, array.alias)->nature == NATURE_SCALAR)
        report_mistake(front->report, "a scalar cannot be changed; assign to its name");
    else if (alias_at(front, array.alias)->is_read_only)
        report_mistake(front->report, "this view is read-only, as in NumPy; change a copy() of it");
    return !front->report->failed;
}

bool assign_begin(struct front *front, struct value *array)
{
    *array = alias_name(front, *array);
    return check_changeable(front, *array);
}

term_id assign_unselect(struct front *front, struct value array, struct value *index,
                        struct value *value)
{
    struct value items[TUPLE_MAX_ITEMS];
    bool selects = false;
    for (uint32_t i = 0; i < index->count; i++) {
        items[i] = value_item(front, *index, i);
        selects |= items[i].kind == VALUE_SELECTION;
        if (items[i].kind == VALUE_SELECTION) /* what is left out may be out of bounds */
            items[i] = selection_filled(front, items[i], 0);
    }
    if (!selects)
        return 0;
    struct value part = value_subscript(front, array, *index);
    if (value_is_sequence(*value))
        value_as_array(front, value, "an assignment");
    if (front->report->failed || !selection_check_partner(front, part, *value, "an assignment"))
        return 0;
    *index = value_sequence(front, VALUE_TUPLE, items, index->count);
    *value = selection_whole(*value);
    return selection_mask(front, part);
}

bool index_has_mask(struct front *front, struct value index)
{
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        if (is_mask(front, &item))
            return true;
    }
    return false;
}

void assign_elements(struct front *front, struct value array, struct value index,
                     const struct augmentation *how, struct value value)
{
    if (!assign_begin(front, &array))
        return;
    for (uint32_t i = 0; i < index.count; i++) {
        struct masking masking = {.mask = value_item(front, index, i)};
        if (!is_mask(front, &masking.mask))
            continue;
        if (read_masking(front, array, index, i, &masking))
            store_under_mask(front, array, &masking, how, value);
        return;
    }
    term_id mask = assign_unselect(front, array, &index, &value);
    if (how && mask && word_is(word_of(how->function), "matmul"))
        report_mistake(front->report, "%s cannot be used under a mask", how->name);
    if (how && !front->report->failed) {
        struct value part = value_subscript(front, array, index);
        value = index_picks_scalar(front, index, part) ? combine(front, how, part, value)
                                                       : combine_in_place(front, how, part, value);
    }
    assign_through(front, array, index, value, (struct storing){.mask = mask});
}

/* NumPy would change an array and replace a scalar. That is all one if nothing else shows it. */
static struct value replace_either(struct front *front, struct value array,
                                   const struct augmentation *how, struct value value)
{
    struct value result = combine(front, how, array, value);
    if (!front->report->failed && (result.dtype != array.dtype || value_shape(front, result).rank))
        return refuse(front,
                      "%s changes the dtype or shape of what may be a scalar or an array of no "
                      "dimensions; write it out, as in x = x + y",
                      how->name);
    result = alias_name_kin(front, result, array);
    if (result.alias)
        alias_note_change(front, result.alias);
    return result;
}

static struct value replace_selection(struct front *front, struct value selection,
                                      const struct augmentation *how, struct value value)
{
    struct value result = combine_in_place(front, how, selection, value);
    if (front->report->failed)
        return result;
    struct alias *alias = alias_at(front, selection.alias);
    alias->value.id = term_cast(&front->graph, result.id, selection.dtype);
    alias_note_change(front, selection.alias);
    return alias->value;
}

struct value assign_augmented(struct front *front, struct value array,
                              const struct augmentation *how, struct value value)
{
    if (array.kind == VALUE_SELECTION)
        return replace_selection(front, array, how, value);
    if (alias_nature(front, array) == NATURE_EITHER)
        return replace_either(front, array, how, value);
    struct value all =
        value_sequence(front, VALUE_TUPLE, &(struct value){.kind = VALUE_ELLIPSIS}, 1);
    assign_elements(front, array, all, how, value);
    return array;
}
