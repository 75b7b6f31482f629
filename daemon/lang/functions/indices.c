/* The functions that make indices and check them. */
#include "daemon/lang/functions/function.h"

/* Exactly, where value_as_integer() alone would cut it off. */
static bool read_bound(struct front *front, struct value value, const char *what, int128_t *bound)
{
    int64_t cut_off = 0;
    if (!value_as_integer(front, value, what, &cut_off))
        return false;
    *bound = scalars_step(&front->scalars, value.id).value.i128;
    if (*bound < INT64_MIN || *bound > INT64_MAX)
        report_failure(front->report, STATUS_LIMIT, "%s is past the limit of an int64", what);
    return !front->report->failed;
}

static struct value call_arange(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    bool has_start = value_is_given(call->args[1]);
    struct value start = has_start ? call->args[0] : value_literal(front, weak_int(0));
    struct value step =
        value_is_given(call->args[2]) ? call->args[2] : value_literal(front, weak_int(1));
    int128_t first = 0, end = 0, stride = 0;
    enum dtype dtype = DTYPE_INT64;
    if (!read_bound(front, start, "the start of arange()", &first) ||
        !read_bound(front, call->args[has_start], "the stop of arange()", &end) ||
        !read_bound(front, step, "the step of arange()", &stride) ||
        !value_as_dtype(front, call->args[3], &dtype))
        return (struct value){0};
    if (stride == 0)
        return refuse(front, "the step of arange() cannot be 0");

    int128_t count = (end - first + stride - (stride > 0 ? 1 : -1)) / stride;
    if (count > INT64_MAX)
        count = INT64_MAX;
    term_id term = term_counter(graph, count > 0 ? (int64_t)count : 0);
    if (value_is_given(call->args[2]))
        term = term_op2(graph, OP_MULTIPLY, term, value_promote(front, step, DTYPE_INT64));
    if (has_start)
        term = term_op2(graph, OP_ADD, term, value_promote(front, start, DTYPE_INT64));
    return value_cast(front, value_array(term, DTYPE_INT64), dtype);
}

static struct value call_require(const struct call_site *call)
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
