/* The functions that make a larger array of smaller ones. */
#include "daemon/ir/operand.h"
#include "daemon/lang/functions/capacity.h"
#include "daemon/lang/functions/shorthand.h"

#include <inttypes.h>
#include <sys/param.h>

/* Of a join whose parts are stored one by one. */
enum {
    LEAST_PART_BYTES = 2 << 20, /* on average, to be worth a pass of its own */
    LEAST_RUN_BYTES = 64,       /* of each part, between those of the others */
    ALIGNED_RUN_BYTES = 16,
};

/* Gives how many; 0 after a failure. */
static uint32_t read_parts(const struct call_site *call, struct value type,
                           struct value parts[TUPLE_MAX_ITEMS])
{
    struct front *front = call->front;
    struct value list = call->args[0];
    enum dtype dtype = DTYPE_NONE;
    if (!value_is_sequence(list) || list.count == 0)
        report_mistake(front->report, "%s needs a list of arrays, such as [a, b]", call->name);
    if (!value_as_dtype(front, type, &dtype))
        return 0;
    for (uint32_t i = 0; i < list.count; i++) {
        parts[i] = value_item(front, list, i);
        if (value_as_array(front, &parts[i], call->name) &&
            call_check_cast(call, parts[i], dtype, dtype_casts_within_kind))
            value_as_array_of(front, &parts[i], dtype, call->name);
    }
    return front->report->failed ? 0 : list.count;
}

/* A join loads from every part for each element. The time of a copy hides about three such loads
   for each four bytes. Parts of one shape share a pass. */
static bool outweighs_passes(struct front *front, const struct value *parts, uint32_t count,
                             uint32_t axis, struct value joined)
{
    struct shape whole = value_shape(front, joined);
    double loads = MAX(count - 0.75 * dtype_size(joined.dtype), 0.25);
    uint32_t further = 0;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t k = 0;
        while (value_shape(front, parts[k]).dims[axis] != value_shape(front, parts[i]).dims[axis])
            k++;
        further += k == i;
    }
    return loads * (double)shape_size(&whole) >= (double)further * front->pass_loads;
}

/* Offers the planner a `joined` that takes a plain pass for each part, straight into an output. */
static void offer_in_parts(struct front *front, const struct value *parts, uint32_t count,
                           uint32_t axis, struct value joined)
{
    struct graph *graph = &front->graph;
    struct shape whole = value_shape(front, joined);
    struct gather place = {0};
    int64_t size = dtype_size(joined.dtype), strides[LIMIT_DIMS];
    shape_contiguous_strides(&whole, strides);
    if (front->report->failed || shape_size(&whole) * size < (int64_t)count * LEAST_PART_BYTES ||
        !outweighs_passes(front, parts, count, axis, joined))
        return;
    bool interleaves = whole.dims[axis] * strides[axis] < shape_size(&whole);
    for (uint32_t i = 0; interleaves && i < count; i++) {
        if (value_shape(front, parts[i]).dims[axis] * strides[axis] * size < LEAST_RUN_BYTES)
            return;
    }

    bool had_updates = graph->has_updates;
    term_id stored = term_storage(graph, joined.dtype, &whole, ~joined.id);
    for (uint32_t i = 0; i < count; i++) {
        struct shape own = value_shape(front, parts[i]);
        struct index_map map = index_map_broadcast(&own, &own);
        index_map_apply(&map, strides, place.strides);
        if (own.dims[axis] > 0)
            stored = term_update(graph, stored, value_promote(front, parts[i], joined.dtype), 0,
                                 &place, COMBINE_NONE);
        place.first += own.dims[axis] * strides[axis];
    }
    graph->has_updates = had_updates; /* unless the planner takes the offer */
    graph_prefer_as_result(graph, joined.id, stored);
}

static struct value call_stack(const struct call_site *call)
{
    struct front *front = call->front;
    struct value layers[TUPLE_MAX_ITEMS];
    uint32_t count = read_parts(call, call->args[3], layers), axis = 0;
    if (count == 0)
        return (struct value){0};
    uint32_t rank = value_shape(front, layers[0]).rank + 1;
    if (!front_check_rank(front, rank) ||
        (call->args[1].kind != VALUE_MISSING && !value_as_axis(front, call->args[1], rank, &axis)))
        return (struct value){0};
    struct value stack = values_stack(front, layers, count, axis, call->name);
    if (front->report->failed)
        return stack;
    struct shape one = value_shape(front, stack), run = shape_without(&one, (2U << axis) - 1);
    /* Otherwise one thread stores all of a position's layers, and loads what they share once. */
    if (count <= NEAR_ELEMENTS &&
        shape_size(&run) * dtype_size(stack.dtype) % ALIGNED_RUN_BYTES == 0)
        return stack;
    one.dims[axis] = 1;
    for (uint32_t i = 0; i < count; i++)
        layers[i] = value_array(term_reshape(&front->graph, layers[i].id, &one), layers[i].dtype);
    offer_in_parts(front, layers, count, axis, stack);
    return stack;
}

/* Each position chooses its part by its index along the axis, and reads the others at their ends.
 */
static struct value join(const struct call_site *call, const struct value *parts, uint32_t count,
                         struct value along)
{
    struct front *front = call->front;
    struct shape shape = value_shape(front, parts[0]);
    uint32_t axis = 0;
    if (shape.rank == 0)
        return refuse(front, "%s needs at least 1 dimension; stack() adds one", call->name);
    if (!value_as_axis(front, along, shape.rank, &axis))
        return (struct value){0};
    struct value total = value_int(front, 0);
    struct shape whole = shape;
    whole.dims[axis] = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct shape own = value_shape(front, parts[i]), others = own;
        others.dims[axis] = shape.dims[axis];
        if (!shape_equal(&others, &shape))
            return refuse(front, "%s cannot join shapes %s and %s along axis %u", call->name,
                          shape_format(&shape).text, shape_format(&own).text, axis);
        whole.dims[axis] += own.dims[axis];
        total =
            value_compute(front, OP_ADD, call->name, total, value_extent(front, parts[i], axis));
    }
    enum dtype dtype = values_result_dtype(parts, count);
    if (!graph_check_size(&front->graph, &whole))
        return (struct value){0};
    if (shape_size(&whole) == 0)
        return value_zeros(front, dtype, &whole);

    struct value index = value_positions(front, total, whole.dims[axis]);
    struct value joined = {0}, start = value_int(front, 0);
    for (uint32_t i = 0; i < count; i++) {
        int64_t length = value_shape(front, parts[i]).dims[axis];
        if (length == 0)
            continue;
        struct value n = value_extent(front, parts[i], axis), part = parts[i];
        if (length > 1 && length < whole.dims[axis])
            part = value_pick(
                front, part, axis,
                FORMULA(front, "i start n", "clip(i - start, 0, n - 1)", index, start, n));
        part = value_array(value_promote(front, part, dtype), dtype);
        if (joined.kind != VALUE_MISSING)
            part = FORMULA(front, "i start before part", "where(i < start, before, part)",
                           value_laid_along(front, index, axis, shape.rank), start, joined, part);
        joined = part;
        start = value_compute(front, OP_ADD, call->name, start, n);
    }
    offer_in_parts(front, parts, count, axis, joined);
    return joined;
}

static struct value call_concatenate(const struct call_site *call)
{
    struct value parts[TUPLE_MAX_ITEMS];
    uint32_t count = read_parts(call, call->args[3], parts);
    for (uint32_t i = 0; call->args[1].kind == VALUE_NONE && i < count; i++)
        parts[i] = call_within_unary(call, "ravel", parts[i]);
    return count ? join(call, parts, count, value_or(call->args[1], value_int(call->front, 0)))
                 : (struct value){0};
}

/* With dimensions of size 1 in front, if it has fewer than `rank`. */
static struct value at_least(struct front *front, struct value x, uint32_t rank)
{
    struct shape shape = value_shape(front, x);
    while (shape.rank < rank)
        shape = shape_with_axis(&shape, 0, 1);
    return value_array(term_reshape(&front->graph, x.id, &shape), x.dtype);
}

/* `options` is the least number of dimensions: 1 for hstack() and 2 for vstack(). */
static struct value call_named_stack(const struct call_site *call)
{
    struct front *front = call->front;
    struct value parts[TUPLE_MAX_ITEMS];
    uint32_t count = read_parts(call, call->args[1], parts), rank = call->function->options;
    if (count == 0)
        return (struct value){0};
    for (uint32_t i = 0; i < count; i++)
        parts[i] = at_least(front, parts[i], rank);
    return join(call, parts, count,
                value_int(front, rank == 1 && value_shape(front, parts[0]).rank > 1));
}

/* Along an axis that `count` copies of x's make `length` long. */
static struct value positions_of_copies(struct front *front, struct value x, uint32_t axis,
                                        struct value count, int64_t length)
{
    struct value total =
        FORMULA(front, "n count", "n * count", value_extent(front, x, axis), count);
    return value_positions(front, total, length);
}

static struct value call_repeat(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct value x = call->args[0];
    int64_t repeats = 0;
    uint32_t axis = 0;
    if (value_has_elements(call->args[1]) || value_is_sequence(call->args[1]))
        return repeat_by_array(call);
    if (!value_as_array(front, &x, call->name) ||
        !value_as_integer(front, call->args[1], "repeats", &repeats))
        return (struct value){0};
    if (repeats < 0)
        return refuse(front, "%s cannot repeat %" PRId64 " times", call->name, repeats);
    if (!value_is_given(call->args[2]) || term_shape(graph, x.id).rank == 0)
        x = call_within_unary(call, "ravel", x);
    struct shape shape = term_shape(graph, x.id);
    if ((value_is_given(call->args[2]) &&
         !value_as_axis(front, call->args[2], shape.rank, &axis)) ||
        !front_check_rank(front, shape.rank + 1))
        return (struct value){0};

    struct shape once = shape_with_axis(&shape, axis + 1, 1);
    struct shape repeated = shape_with_axis(&shape, axis + 1, repeats);
    term_id term = term_broadcast(graph, term_reshape(graph, x.id, &once), &repeated);
    if (front->report->failed)
        return (struct value){0};
    shape.dims[axis] *= repeats;
    struct value reshaped = value_array(term_reshape(graph, term, &shape), x.dtype);
    if (repeats == 1 || repeated.dims[axis] == 1 || shape_size(&shape) == 0)
        return reshaped;
    /* The reshape would need a temporary unless it is a result, and a gather never does. */
    struct value index = positions_of_copies(front, x, axis, call->args[1], shape.dims[axis]);
    struct value picked = value_pick(
        front, x, axis, FORMULA(front, "i repeats", "i // repeats", index, call->args[1]));
    if (!front->report->failed)
        graph_prefer_as_result(graph, picked.id, reshaped.id);
    return picked;
}

/* As a result, `tiled` is a broadcast of `x`, which saves a division for each axis. */
static void offer_broadcast(struct front *front, struct value x, struct value tiled)
{
    struct graph *graph = &front->graph;
    struct shape own = value_shape(front, x), whole = value_shape(front, tiled);
    struct shape once = own, repeated = whole;
    if (front->report->failed || shape_size(&whole) == 0)
        return;
    for (uint32_t d = own.rank; d-- > 0;) {
        if (own.dims[d] == 1 || own.dims[d] == whole.dims[d])
            continue;
        if (once.rank == LIMIT_DIMS)
            return;
        once = shape_with_axis(&once, d, 1);
        repeated.dims[d] = own.dims[d];
        repeated = shape_with_axis(&repeated, d, whole.dims[d] / own.dims[d]);
    }
    if (once.rank == own.rank)
        return;
    term_id copies = term_broadcast(graph, term_reshape(graph, x.id, &once), &repeated);
    graph_prefer_as_result(graph, tiled.id, term_reshape(graph, copies, &whole));
}

static struct value call_tile(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], reps = call->args[1];
    if (!value_as_array(front, &x, call->name) || !front_check_rank(front, value_length(reps)))
        return (struct value){0};
    const struct value first = x = at_least(front, x, value_length(reps));
    if (front->report->failed)
        return (struct value){0};
    struct shape shape = value_shape(front, x);
    for (uint32_t i = 0; i < value_length(reps); i++) {
        uint32_t axis = shape.rank - value_length(reps) + i;
        int64_t count = 0, length = shape.dims[axis];
        if (!value_as_count(front, value_item(front, reps, i), "reps", &count))
            return (struct value){0};
        if (__builtin_mul_overflow(length, count, &shape.dims[axis]))
            shape.dims[axis] = INT64_MAX;
        if (!graph_check_size(&front->graph, &shape))
            return (struct value){0};
        if (shape_size(&shape) == 0)
            x = value_zeros(front, x.dtype, &shape);
        else if (length == 1 || count == 1)
            x.id = term_broadcast(&front->graph, x.id, &shape);
        else
            x = value_pick(front, x, axis,
                           FORMULA(front, "i n", "i % n",
                                   positions_of_copies(front, x, axis, value_item(front, reps, i),
                                                       shape.dims[axis]),
                                   value_extent(front, x, axis)));
    }
    offer_broadcast(front, first, x);
    return x;
}

/* The side's item of a list that broadcasts to a pair for each of `rank` axes. */
static struct value item_for_side(struct front *front, struct value list, const char *what,
                                  uint32_t rank, uint32_t axis, uint32_t side)
{
    if (value_length(list) > 0 && value_is_sequence(value_item(front, list, 0))) {
        if (list.count != 1 && list.count != rank)
            return refuse(front, "%s has %u pairs for %u dimensions", what, list.count, rank);
        list = value_item(front, list, list.count == 1 ? 0 : axis);
    }
    if (value_length(list) != 1 && value_length(list) != 2)
        return refuse(front, "%s must be one number, a pair, or a pair for each axis", what);
    return value_item(front, list, value_length(list) == 1 ? 0 : side);
}

static struct value pad_axis(const struct call_site *call, struct value x, uint32_t axis,
                             uint32_t mode)
{
    /* Where each mode finds position i, which counts from the array's first element. The second
       way saves a division, and serves padding that is shorter than the array. */
    static const char *const sources[][2] = {
        {"clip(i, 0, n - 1)", "clip(i, 0, n - 1)"},
        {"clip(i, 0, n - 1)", "clip(i, 0, n - 1)"},
        {"i % n", "where(i < 0, i + n, where(i < n, i, i - n))"},
        {"n - 1 - abs(i % (2*n - 2) - (n - 1))", "minimum(abs(i), 2*n - 2 - i)"},
        {"j = i % (2*n); minimum(j, 2*n - 1 - j)", "minimum(maximum(i, ~i), 2*n - 1 - i)"},
    };
    struct front *front = call->front;
    struct shape shape = value_shape(front, x);
    struct value widths[2], fills[2];
    int64_t counts[2] = {0};
    for (uint32_t side = 0; side < 2; side++) {
        widths[side] = item_for_side(front, call->args[1], "pad_width", shape.rank, axis, side);
        fills[side] = item_for_side(front, value_or(call->args[3], value_int(front, 0)),
                                    "constant_values", shape.rank, axis, side);
        value_as_count(front, widths[side], "pad_width", &counts[side]);
        if (value_as_array_of(front, &fills[side], x.dtype, call->name) &&
            value_shape(front, fills[side]).rank > 0)
            return refuse(front, "constant_values must be numbers, not arrays of them");
    }
    if (front->report->failed || (counts[0] == 0 && counts[1] == 0))
        return x;
    if (shape.dims[axis] == 0 && mode > 0)
        return refuse(front, "%s can extend an empty axis only with constants", call->name);

    struct value n = value_extent(front, x, axis);
    struct value total =
        FORMULA(front, "n before after", "before + n + after", n, widths[0], widths[1]);
    int128_t length = (int128_t)counts[0] + shape.dims[axis] + counts[1];
    struct value index =
        FORMULA(front, "i before", "i - before",
                value_positions(front, total, (int64_t)MIN(length, INT64_MAX)), widths[0]);
    if (shape_size(&shape) == 0 || shape.dims[axis] == 1) {
        bool is_empty = shape_size(&shape) == 0;
        shape.dims[axis] = value_shape(front, index).dims[0];
        if (!graph_check_size(&front->graph, &shape))
            return (struct value){0};
        x.id = term_broadcast(&front->graph, is_empty ? fills[0].id : x.id, &shape);
    } else {
        bool is_short = counts[0] < shape.dims[axis] && counts[1] < shape.dims[axis];
        x = value_pick(front, x, axis, FORMULA(front, "i n", sources[mode][is_short], index, n));
    }
    if (mode > 0)
        return x;
    return FORMULA(front, "i n x low high", "where(i < 0, low, where(i < n, x, high))",
                   value_laid_along(front, index, axis, shape.rank), n, x, fills[0], fills[1]);
}

static struct value call_pad(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    uint32_t mode = 0;
    if (!value_as_array(front, &x, call->name) ||
        !value_as_choice(front, call->args[2], "mode", "constant edge wrap reflect symmetric",
                         &mode))
        return (struct value){0};
    if (mode > 0 && value_is_given(call->args[3]))
        return refuse(front, "%s takes constant_values only in the mode 'constant'", call->name);
    for (uint32_t axis = 0; axis < value_shape(front, x).rank; axis++)
        x = pad_axis(call, x, axis, mode);
    return x;
}

const struct function joining_functions[] = {
    {"stack", "arrays axis out dtype", 1, .call = call_stack},
    {"concatenate concat", "arrays axis out dtype", 1, .call = call_concatenate},
    {"hstack", "tup dtype", 1, call_named_stack, .options = 1},
    {"vstack", "tup dtype", 1, call_named_stack, .options = 2},
    {"repeat", "a repeats axis", 2, .call = call_repeat},
    {"tile", "A reps", 2, .call = call_tile},
    {"pad", "array pad_width mode constant_values", 2, .call = call_pad},
    {0},
};
