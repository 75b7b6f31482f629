/* The functions that make indices and check them. */
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/arguments.h"
#include "daemon/lang/selection.h"
#include "daemon/lang/sizes.h"

/* The caller confines it. */
static bool read_bound(struct front *front, struct value *value, const char *what, int128_t *bound)
{
    if (!value_as_weak_int(front, value, what) ||
        !scalars_sample(&front->scalars, value->id, what, bound))
        return false;
    if (*bound < INT64_MIN || *bound > INT64_MAX)
        report_failure(front->report, STATUS_LIMIT, "%s is past the limit of an int64", what);
    return !front->report->failed;
}

static bool is_weak_float(struct value value)
{
    return value.kind == VALUE_SCALAR && value.dtype == DTYPE_FLOAT64;
}

/* As in NumPy, the step is the difference of the first two elements in their dtype. */
static struct value float_range(const struct call_site *call, struct value start, struct value stop,
                                struct value step)
{
    struct front *front = call->front;
    enum dtype dtype = DTYPE_FLOAT64;
    if (!check_real_scalar(front, start, "the start of arange()") ||
        !check_real_scalar(front, stop, "the stop of arange()") ||
        !check_real_scalar(front, step, "the step of arange()") ||
        !value_as_dtype(front, call->args[3], &dtype))
        return (struct value){0};
    /* Of all three at once, since the length needs them before the call. */
    struct value test = FORMULA(front, "start stop step",
                                "(start < inf) & (stop < inf) & (step == 0)", start, stop, step);
    bool stands_still = false;
    if (value_as_flag(front, test, "the length of arange()", &stands_still) && stands_still)
        return refuse(front, "the step of arange() cannot be 0");
    struct value i =
        FORMULA(front, "start stop step",
                "n = (stop - start) / step\n"
                "require((-inf < n) & (n < inf), 'arange() needs a finite range')\n"
                "starts = (n == 0) & (stop != start) & ((stop > start) == (step > 0))\n"
                "arange(starts - int(-n // 1))",
                start, stop, step);
    if (shape_size((struct shape[]){value_shape(front, i)}) <= 1)
        step = value_int(front, 0); /* it may be infinite */
    struct value y = FORMULA(front, "i k start step dtype",
                             "a = asarray(start, dtype); b = asarray(start + step, dtype)\n"
                             "where(i == 1, b, a + k*(b - a))",
                             i, value_array(value_promote(front, i, dtype), dtype), start, step,
                             value_dtype(dtype));
    return value_cast(front, y, dtype);
}

static struct value call_arange(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    bool has_start = value_is_given(call->args[1]);
    struct value start = has_start ? call->args[0] : value_literal(front, weak_int(0));
    struct value step =
        value_is_given(call->args[2]) ? call->args[2] : value_literal(front, weak_int(1));
    if (is_weak_float(start) || is_weak_float(call->args[has_start]) || is_weak_float(step))
        return float_range(call, start, call->args[has_start], step);
    int128_t first = 0, end = 0, stride = 0;
    enum dtype dtype = DTYPE_INT64;
    struct value stop = call->args[has_start];
    if (!read_bound(front, &start, "the start of arange()", &first) ||
        !read_bound(front, &stop, "the stop of arange()", &end) ||
        !read_bound(front, &step, "the step of arange()", &stride) ||
        !value_as_dtype(front, call->args[3], &dtype))
        return (struct value){0};
    if (stride == 0)
        return refuse(front, "the step of arange() cannot be 0");

    /* The start is free to move with the stop. */
    int128_t span = 0;
    struct value difference = value_compute(front, OP_SUBTRACT, call->name, stop, start);
    scalars_fix(&front->scalars, difference.id, "the length of arange()", &span);
    scalars_confine(&front->scalars, step.id, (int64_t)stride, (int64_t)stride);
    int128_t count = (span + stride - (stride > 0 ? 1 : -1)) / stride;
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
    if (condition.kind == VALUE_SELECTION)
        return value_selected(
            front,
            call_within(call, "require", selection_filled(front, condition, 1), call->args[1]),
            condition.mask);
    if (!call_check_numbers(call, 1))
        return (struct value){0};
    if (call->args[1].kind != VALUE_STRING)
        return refuse(front, "the message of require() must be a string, not %s",
                      value_description(call->args[1]));

    struct word message = value_text(call->args[1]);
    if (condition.kind == VALUE_SCALAR && condition.dtype == DTYPE_BOOL) {
        struct scalar_step step = scalars_step(&front->scalars, condition.id);
        /* Once ints have set a size, a condition on them is as good as one on shapes. */
        bool is_known = step.origin != ORIGIN_CALL ||
                        (step.sample == SAMPLE_KNOWN && front->scalars.ranges.count);
        if (is_known && !step.value.i128)
            return refuse(front, "%.*s", WORD_ARGS(message));
        if (is_known) {
            scalars_confine(&front->scalars, condition.id, 1, 1);
            return condition;
        }
    }
    term_id term = value_promote(front, condition, DTYPE_BOOL);
    return value_array(term_require(&front->graph, term, message), DTYPE_BOOL);
}

/* NumPy lets a scalar be reduced along axis 0 or -1, and so gives n for max(n, 0). That meaning
   stays, except within an index, where it cannot be the one that is wanted. */
static bool names_an_axis(const struct front *front, struct value value)
{
    struct scalar_step step = scalars_step(&front->scalars, value.id);
    return !front->subscript_depth && step.origin == ORIGIN_LITERAL && step.type == DTYPE_INT128 &&
           (step.value.i128 == 0 || step.value.i128 == -1);
}

struct value python_extreme(struct front *front, struct word name, const struct argument *arguments,
                            uint32_t count)
{
    bool is_min = word_is(name, "min");
    if ((!is_min && !word_is(name, "max")) || count < 2 || arguments[count - 1].keyword.length)
        return (struct value){0};
    struct value scalars[TUPLE_MAX_ITEMS];
    for (uint32_t i = 0; i < count; i++) {
        scalars[i] = value_weakened(front, arguments[i].value);
        if (scalars[i].kind != VALUE_SCALAR)
            return (struct value){0};
    }
    if (count == 2 && names_an_axis(front, scalars[1])) {
        front->has_extreme_along_axis = true;
        return (struct value){0};
    }
    for (uint32_t i = 1; i < count && !front->report->failed; i++)
        scalars[0] = value_compute(front, is_min ? OP_MINIMUM : OP_MAXIMUM,
                                   is_min ? "min()" : "max()", scalars[0], scalars[i]);
    return scalars[0];
}

const struct function index_functions[] = {
    {"arange", "start stop step dtype", 1, .call = call_arange},
    {"require", "condition message", 2, .call = call_require},
    {0},
};
