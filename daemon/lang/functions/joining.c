/* The functions that make a larger array of smaller ones. */
#include "daemon/lang/functions/function.h"

#include <inttypes.h>

static struct value integer(const struct call_site *call, int64_t number)
{
    return value_literal(call->front, weak_int(number));
}

static struct shape with_axis(const struct shape *shape, uint32_t axis, int64_t size)
{
    struct shape wider = {.rank = shape->rank + 1};
    for (uint32_t k = 0, d = 0; k < wider.rank; k++)
        wider.dims[k] = k == axis ? size : shape->dims[d++];
    return wider;
}

/* Arrays of one shape. Gives how many; 0 after a failure. */
static uint32_t read_layers(const struct call_site *call, struct value layers[TUPLE_MAX_ITEMS])
{
    struct front *front = call->front;
    struct value list = call->args[0];
    if (!value_is_sequence(list) || list.count == 0) {
        report_mistake(front->report, "%s needs a list of arrays, as in stack([a, b])", call->name);
        return 0;
    }
    for (uint32_t i = 0; i < list.count; i++) {
        layers[i] = value_item(front, list, i);
        if (!value_as_array(front, &layers[i], call->name))
            return 0;
        struct shape first = term_shape(&front->graph, layers[0].id);
        struct shape own = term_shape(&front->graph, layers[i].id);
        if (!shape_equal(&first, &own))
            report_mistake(front->report, "%s needs arrays of one shape, not %s and %s", call->name,
                           shape_format(&first).text, shape_format(&own).text);
    }
    return front->report->failed ? 0 : list.count;
}

/* Each position chooses its layer by its index along the new axis. */
static struct value call_stack(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct value layers[TUPLE_MAX_ITEMS];
    uint32_t count = read_layers(call, layers);
    if (count == 0)
        return (struct value){0};
    struct shape shape = term_shape(graph, layers[0].id);
    uint32_t axis = 0;
    if (!front_check_rank(front, shape.rank + 1) ||
        (call->args[1].kind != VALUE_MISSING &&
         !value_as_axis(front, call->args[1], shape.rank + 1, &axis)))
        return (struct value){0};

    struct shape one_layer = with_axis(&shape, axis, 1);
    struct shape along = {.rank = one_layer.rank};
    for (uint32_t d = 0; d < along.rank; d++)
        along.dims[d] = d == axis ? count : 1;
    term_id index = call_within_unary(call, "arange", integer(call, count)).id;
    index = term_reshape(graph, index, &along);

    enum dtype dtype = values_result_dtype(layers, count);
    term_id stack = 0;
    for (uint32_t i = count; i-- > 0;) {
        term_id layer = term_reshape(graph, value_promote(front, layers[i], dtype), &one_layer);
        term_id chosen = term_op2(graph, OP_EQUAL, index, term_number(graph, index, i));
        stack = i == count - 1 ? layer : term_op3(graph, OP_WHERE, chosen, layer, stack);
    }
    return value_array(stack, dtype);
}

static struct value call_repeat(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct value x = call->args[0];
    int64_t repeats = 0;
    uint32_t axis = 0;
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

    struct shape once = with_axis(&shape, axis + 1, 1);
    struct shape repeated = with_axis(&shape, axis + 1, repeats);
    term_id term = term_broadcast(graph, term_reshape(graph, x.id, &once), &repeated);
    if (front->report->failed)
        return (struct value){0};
    shape.dims[axis] *= repeats;
    return value_array(term_reshape(graph, term, &shape), x.dtype);
}

const struct function joining_functions[] = {
    {"stack", "arrays axis", 1, .call = call_stack},
    {"repeat", "a repeats axis", 2, .call = call_repeat},
    {0},
};
