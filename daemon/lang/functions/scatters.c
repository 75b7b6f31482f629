/* The functions that change their first argument through indices. Each gives None. */
#include "daemon/lang/assign.h"
#include "daemon/lang/functions/gathers.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/scatter.h"

enum {
    MOST_TOTALS_PER_POSITION = 8 /* of a table that has a total for each element of the array */
};

/* A call of ufunc.at(). */
struct combining {
    struct front *front;
    enum op op;
    struct value array;
    struct value index;  /* a tuple */
    struct value values; /* in a dtype that holds the array's elements */
    term_id mask;        /* as in struct storing */
};

static struct value tuple_of(struct front *front, struct value item)
{
    return item.kind == VALUE_TUPLE ? item : value_sequence(front, VALUE_TUPLE, &item, 1);
}

/* NumPy would also convert each partial result to a lower kind, which depends on their order. */
static bool read_values(const struct call_site *call, struct combining *c)
{
    struct front *front = call->front;
    enum dtype own = c->array.dtype;
    if (c->values.kind != VALUE_SCALAR && !value_as_array(front, &c->values, call->name))
        return false;
    enum dtype dtype = values_result_dtype((struct value[]){c->array, c->values}, 2);
    if (dtype_kind(dtype) != dtype_kind(own) && !(dtype_is_integer(dtype) && dtype_is_integer(own)))
        report_mistake(front->report,
                       "%s gives %s, which cannot be stored in an array of %s without astype()",
                       call->name, dtype_name(dtype), dtype_name(own));
    else if (dtype == DTYPE_INT128 || (dtype_is_complex(dtype) && c->op != OP_ADD) ||
             (dtype == DTYPE_BOOL && call->function->op == OP_SUBTRACT))
        report_mistake(front->report, "%s does not take %s", call->name, dtype_name(dtype));
    if (front->report->failed)
        return false;
    c->values = value_array(value_promote(front, c->values, dtype), dtype);
    if (call->function->op == OP_SUBTRACT)
        c->values.id = term_op1(&front->graph, OP_NEGATIVE, c->values.id);
    return true;
}

/* `base` has the shape of the keys' table. */
static struct value reduce_into(const struct combining *c, const struct keys *keys,
                                struct value base)
{
    enum dtype dtype = c->values.dtype;
    term_id joined = keyed_reduce(&c->front->scalars, keys, c->op,
                                  value_promote(c->front, base, dtype), c->values.id, base.dtype);
    return value_array(joined, dtype);
}

static void combine_by_keys(const struct combining *c, const struct keys *keys)
{
    struct front *front = c->front;
    enum dtype dtype = c->array.dtype;
    if (shape_size(&keys->table) <=
        SMALL_TABLE + MOST_TOTALS_PER_POSITION * shape_size(&keys->shape)) {
        struct value all = tuple_of(front, (struct value){.kind = VALUE_ELLIPSIS});
        assign_through(front, c->array, all, reduce_into(c, keys, c->array), (struct storing){0});
    } else if (c->op == OP_ADD && dtype_is_integer(dtype) && dtype_size(dtype) >= sizeof(int32_t)) {
        assign_through(front, c->array, c->index, c->values,
                       (struct storing){c->mask, COMBINE_ADD});
    } else {
        /* The last of the positions that meet gets their total, and is the one that is stored. */
        struct keys among = keys_among_positions(front, keys);
        struct value joined = reduce_into(c, &among, value_subscript(front, c->array, c->index));
        assign_through(front, c->array, c->index, joined, (struct storing){.mask = c->mask});
    }
}

static void combine(const struct call_site *call, const struct combining *c)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct shape whole = value_shape(front, c->array), given = value_shape(front, c->values);
    struct value table =
        value_array(term_storage(graph, c->array.dtype, &whole, 0), c->array.dtype);
    struct target target;
    if (!target_find(graph, value_subscript(front, table, c->index).id, table.id, &target))
        return;
    const struct shape *picked = &target.footprint.shape;
    if (!shape_broadcasts_to(&given, picked)) {
        report_mistake(front->report, "%s cannot broadcast shape %s to the elements of shape %s",
                       call->name, shape_format(&given).text, shape_format(picked).text);
    } else if (shape_size(picked) > 0 && target_is_indexed(&target)) {
        struct keys keys = target_keys(graph, &target, &whole, c->mask);
        combine_by_keys(c, &keys);
    } else {
        struct value part = value_subscript(front, c->array, c->index);
        assign_through(front, c->array, c->index,
                       call_within(call, op_table[c->op].name, part, c->values),
                       (struct storing){0});
    }
}

static struct value call_at(const struct call_site *call)
{
    struct front *front = call->front;
    struct combining c = {
        front,         call->function->op == OP_SUBTRACT ? OP_ADD : call->function->op,
        call->args[0], tuple_of(front, call->args[1]),
        call->args[2], 0};
    if (index_has_mask(front, c.index)) { /* which picks no element twice */
        struct augmentation how = {op_table[call->function->op].name, call->name};
        assign_elements(front, c.array, c.index, &how, c.values);
    } else if (assign_begin(front, &c.array)) {
        c.mask = assign_unselect(front, c.array, &c.index, &c.values);
        if (!front->report->failed && read_values(call, &c))
            combine(call, &c);
    }
    return (struct value){.kind = VALUE_NONE};
}

static struct value call_put_along_axis(const struct call_site *call)
{
    struct front *front = call->front;
    struct value array = call->args[0], given = call->args[1], items[LIMIT_DIMS];
    uint32_t axis = 0;
    if (!assign_begin(front, &array) || !value_as_index(front, &given))
        return (struct value){0};
    struct shape whole = value_shape(front, array), own = value_shape(front, given);
    if (!value_is_given(call->args[3]))
        return refuse(front, "%s needs an axis; or assign to the elements of arr.ravel()",
                      call->name);
    if (own.rank != whole.rank)
        return refuse(front, "%s needs indices with as many dimensions as shape %s, not %s",
                      call->name, shape_format(&whole).text, shape_format(&own).text);
    if (!value_as_axis(front, call->args[3], whole.rank, &axis))
        return (struct value){0};
    for (uint32_t d = 0; d < whole.rank; d++) {
        struct value along = value_array(term_counter(&front->graph, whole.dims[d]), DTYPE_INT64);
        items[d] = d == axis ? given : value_laid_along(front, along, d, whole.rank);
    }
    assign_through(front, array, value_sequence(front, VALUE_TUPLE, items, whole.rank),
                   call->args[2], (struct storing){0});
    return (struct value){.kind = VALUE_NONE};
}

/* may_change_arrays() knows these names. */
const struct function scatter_functions[] = {
    {"add.at", "a indices b", 3, call_at, .op = OP_ADD},
    {"subtract.at", "a indices b", 3, call_at, .op = OP_SUBTRACT},
    {"maximum.at", "a indices b", 3, call_at, .op = OP_MAXIMUM},
    {"minimum.at", "a indices b", 3, call_at, .op = OP_MINIMUM},
    {"put_along_axis", "arr indices values axis", 4, .call = call_put_along_axis},
    {0},
};
