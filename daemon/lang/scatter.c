#include "daemon/lang/scatter.h"

#include "daemon/lang/functions/shorthand.h"

#include <sys/param.h>

enum {
    MOST_KEYS_PER_POSITION = 64 /* of a table; beyond that, a sort finds the repeats sooner */
};

static term_id index_where(struct graph *graph, term_id condition, term_id index)
{
    return term_op3(graph, OP_WHERE, condition, index, term_number(graph, index, -1));
}

struct keys target_keys(struct graph *graph, const struct target *target, const struct shape *whole,
                        term_id mask)
{
    const struct footprint *footprint = &target->footprint;
    struct keys keys = {*whole, footprint->shape, footprint->place, footprint->index};
    if (!keys.index) { /* it moves along an axis of size 1 */
        keys.index = term_filled(graph, DTYPE_INT64, &(struct shape){0}, 0);
        keys.gather.length = keys.gather.stride = 1;
    }
    if (target->check && mask)
        mask = term_op2(graph, OP_AND, target->check, mask);
    if (target->check || mask)
        keys.index = index_where(graph, mask ? mask : target->check, keys.index);
    return keys;
}

/* 0, 1, 2... over the positions that can meet. */
static term_id positions(struct graph *graph, const struct keys *keys)
{
    struct shape shape = keys_meeting_shape(keys);
    return term_reshape(graph, term_counter(graph, shape_size(&shape)), &shape);
}

/* The search is stored, or it would be made again for each element of a row. */
static term_id last_by_sorting(struct front *front, term_id index)
{
    struct value keys = value_array(term_copy_as(&front->graph, index, DTYPE_INT64), DTYPE_INT64);
    struct value last = FORMULA(front, "keys",
                                "order = argsort(keys.ravel())\n"
                                "order[searchsorted(keys.ravel()[order], keys, 'right') - 1]",
                                keys);
    return term_copy_as(&front->graph, last.id, DTYPE_INT64);
}

/* For each of those that leads somewhere, the last that has its index. */
static term_id last_alike(struct front *front, const struct keys *keys)
{
    struct graph *graph = &front->graph;
    struct keys own = {.table = {.dims = {keys->gather.length}, .rank = 1},
                       .shape = keys_meeting_shape(keys),
                       .gather = {.length = keys->gather.length, .stride = 1}};
    struct index_map first = index_map_in_order(&keys->shape, &keys->shape);
    own.index =
        term_view(graph, term_broadcast(graph, keys->index, &keys->shape), &own.shape, &first);

    int64_t count = shape_size(&own.shape);
    if (count == 1)
        return positions(graph, keys);
    if (own.gather.length > SMALL_TABLE + MOST_KEYS_PER_POSITION * count)
        return last_by_sorting(front, own.index);
    term_id words =
        term_cast(graph, positions(graph, keys), count > UINT32_MAX ? DTYPE_UINT64 : DTYPE_UINT32);
    term_id last = keyed_totals(graph, &own, words, COMBINE_MAX);
    return term_cast(graph, keyed_look_up(graph, &own, last), DTYPE_INT64);
}

struct keys keys_without_repeats(struct front *front, const struct keys *keys)
{
    struct graph *graph = &front->graph;
    struct keys lone = *keys;
    term_id last = last_alike(front, keys);
    lone.index =
        index_where(graph, term_op2(graph, OP_EQUAL, last, positions(graph, keys)), keys->index);
    return lone;
}

struct keys keys_among_positions(struct front *front, const struct keys *keys)
{
    struct graph *graph = &front->graph;
    struct shape meeting = keys_meeting_shape(keys);
    struct keys own = {keys->shape, keys->shape, {.length = shape_size(&meeting), .stride = 1}, 0};
    int64_t strides[LIMIT_DIMS];
    shape_contiguous_strides(&own.table, strides);
    for (uint32_t d = 0; d < own.table.rank; d++) {
        if (meeting.dims[d] > 1)
            own.gather.stride = strides[d];
        else if (own.table.dims[d] > 1)
            own.gather.strides[d] = strides[d];
    }
    term_id leads = term_op2(graph, OP_LESS_EQUAL, term_number(graph, keys->index, 0), keys->index);
    own.index = index_where(graph, leads, last_alike(front, keys));
    return own;
}

bool keys_may_clash(const struct graph *graph, const struct keys *keys, term_id values)
{
    struct shape meeting = keys_meeting_shape(keys), own = term_shape(graph, values);
    for (uint32_t d = 0; d < own.rank; d++)
        if (own.dims[d] > 1 && meeting.dims[meeting.rank - own.rank + d] > 1)
            return true;
    return false;
}
