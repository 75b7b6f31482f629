/* The functions that make indices and check them. */
#include "daemon/lang/function.h"

static struct value call_arange(const struct call *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    bool has_start = value_is_given(call->args[1]);
    struct value start = has_start ? call->args[0] : value_literal(front, weak_int(0));
    struct value step =
        value_is_given(call->args[2]) ? call->args[2] : value_literal(front, weak_int(1));
    int64_t first = 0, end = 0, stride = 0;
    enum dtype dtype = DTYPE_INT64;
    if (!value_as_integer(front, start, "the start of arange()", &first) ||
        !value_as_integer(front, call->args[has_start], "the stop of arange()", &end) ||
        !value_as_integer(front, step, "the step of arange()", &stride) ||
        !value_as_dtype(front, call->args[3], &dtype))
        return (struct value){0};
    if (stride == 0)
        return refuse(front, "the step of arange() cannot be 0");

    int128_t count = ((int128_t)end - first + stride - (stride > 0 ? 1 : -1)) / stride;
    if (count > INT64_MAX)
        count = INT64_MAX;
    term_id term = term_counter(graph, count > 0 ? (int64_t)count : 0);
    if (value_is_given(call->args[2]))
        term = term_op2(graph, OP_MULTIPLY, term, value_promote(front, step, DTYPE_INT64));
    if (has_start)
        term = term_op2(graph, OP_ADD, term, value_promote(front, start, DTYPE_INT64));
    return value_cast(front, value_array(term, DTYPE_INT64), dtype);
}

static struct value call_require(const struct call *call)
{
    struct front *front = call->front;
    struct value condition = call->args[0];
    if (!call_check_numbers(call, 1))
        return (struct value){0};
    if (call->args[1].kind != VALUE_STRING)
        return refuse(front, "the message of require() must be a string, not %s",
                      value_description(call->args[1]));

    struct word message = value_text(call->args[1]);
    if (condition.kind == VALUE_SCALAR && condition.dtype == DTYPE_BOOL) {
        struct scalar_step step = scalars_step(&front->scalars, condition.id);
        if (step.origin != ORIGIN_CALL && !step.value.i128)
            return refuse(front, "%.*s", WORD_ARGS(message));
        if (step.origin != ORIGIN_CALL)
            return condition;
    }
    term_id term = value_promote(front, condition, DTYPE_BOOL);
    return value_array(term_require(&front->graph, term, message), DTYPE_BOOL);
}

const struct function index_functions[] = {
    {"arange", "start stop step dtype", 1, .call = call_arange},
    {"require", "condition message", 2, .call = call_require},
    {0},
};
