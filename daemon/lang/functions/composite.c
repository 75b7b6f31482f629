/* The element-wise functions that are not ufuncs: each has its own arguments and its own rules. */
#include "daemon/lang/functions/formulas.h"
#include "daemon/lang/functions/masks.h"

#include <math.h>

static struct value given_or(const struct call_site *call, struct value value, double fallback)
{
    return value_is_given(value) ? value : value_literal(call->front, weak_float(fallback));
}

static struct value choose(const struct call_site *call, struct value condition, struct value x,
                           struct value y)
{
    struct front *front = call->front;
    struct call_site checked = {front, call->function, call->name, {condition, x, y}};
    if (!call_check_numbers(&checked, 3))
        return (struct value){0};
    enum dtype dtype = values_result_dtype(&checked.args[1], 2);
    term_id mask = value_promote(front, condition, DTYPE_BOOL);
    term_id where_true = value_promote(front, x, dtype);
    term_id where_false = value_promote(front, y, dtype);
    return value_array(term_op3(&front->graph, OP_WHERE, mask, where_true, where_false), dtype);
}

static struct value call_choose(const struct call_site *call)
{
    return choose(call, call->args[0], call->args[1], call->args[2]);
}

static struct value call_where(const struct call_site *call)
{
    if (call->args[1].kind == VALUE_MISSING && call->args[2].kind == VALUE_MISSING)
        return call_within_unary(call, "nonzero", call->args[0]);
    if (call->args[1].kind == VALUE_MISSING || call->args[2].kind == VALUE_MISSING)
        return refuse(call->front, "%s lacks its argument '%s'", call->name,
                      call->args[1].kind ? "y" : "x");
    return call_through_selections(call, call_choose, 7);
}

/* An int bound beyond the far end of an integer dtype bounds nothing, and is no mistake. */
static term_id clip_bound(const struct call_site *call, struct value bound, enum op op,
                          enum dtype dtype)
{
    struct front *front = call->front;
    if (bound.kind == VALUE_SCALAR && dtype_is_integer(dtype)) {
        int128_t end = op == OP_MAXIMUM ? dtype_least(dtype) : dtype_greatest(dtype);
        bound = value_compute(front, op, call->name, bound, value_literal(front, weak_int(end)));
    }
    return value_promote(front, bound, dtype);
}

static struct value call_clip(const struct call_site *call)
{
    struct front *front = call->front;
    struct value args[3] = {call->args[0]};
    if (!value_as_array(front, &args[0], call->name))
        return (struct value){0};
    for (uint32_t i = 1; i < 3; i++) {
        if (value_is_given(call->args[i]) && value_is_given(call->args[i + 3]))
            return refuse(front, "%s is given a bound twice", call->name);
        args[i] = call->args[value_is_given(call->args[i]) ? i : i + 3];
        if (value_is_given(args[i]) && !value_check_number(front, args[i], call->name))
            return (struct value){0};
    }
    struct operands in = {.graph = &front->graph, .dtype = values_result_dtype(args, 3)};
    in.x = value_promote(front, args[0], in.dtype);
    for (uint32_t i = 1; i < 3; i++) {
        if (!value_is_given(args[i]))
            continue;
        in.op = i == 1 ? OP_MAXIMUM : OP_MINIMUM;
        in.y = clip_bound(call, args[i], in.op, in.dtype);
        in.x = formula_primitive(&in);
    }
    return value_array(in.x, in.dtype);
}

/* Applies `function`, which takes real arrays, to each part of a complex one. */
static struct value by_parts(const struct call_site *call, struct value x,
                             struct value (*function)(const struct call_site *, struct value))
{
    if (!dtype_is_complex(x.dtype))
        return function(call, x);
    term_id real = function(call, call_within_unary(call, "real", x)).id;
    term_id imaginary = function(call, call_within_unary(call, "imag", x)).id;
    return value_array(term_op2(&call->front->graph, OP_COMPLEX, real, imaginary), x.dtype);
}

static struct value round_real(const struct call_site *call, struct value x)
{
    int64_t decimals = 0;
    if (call->args[1].kind != VALUE_MISSING &&
        !value_as_integer(call->front, call->args[1], "decimals", &decimals))
        return (struct value){0};
    if (dtype_is_integer(x.dtype) && decimals >= 0)
        return x;
    if (decimals == 0)
        return call_within_unary(call, "rint", x);
    struct value scale = value_literal(call->front, weak_float(pow(10, fabs((double)decimals))));
    struct value whole = call_within_unary(
        call, "rint", call_within(call, decimals > 0 ? "multiply" : "divide", x, scale));
    struct value rounded = call_within(call, decimals > 0 ? "divide" : "multiply", whole, scale);
    return dtype_is_integer(x.dtype) ? value_cast(call->front, rounded, x.dtype) : rounded;
}

static struct value call_round(const struct call_site *call)
{
    struct value x = call->args[0];
    if (!value_as_array(call->front, &x, call->name))
        return (struct value){0};
    return by_parts(call, x, round_real);
}

static struct value nan_to_num_real(const struct call_site *call, struct value x)
{
    static const char *const tests[] = {"isnan", "isposinf", "isneginf"};
    if (call->front->report->failed || !dtype_is_inexact(x.dtype))
        return x;
    double greatest = dtype_float_format(x.dtype).greatest;
    const double fallbacks[] = {0, greatest, -greatest};
    struct value result = x;
    for (uint32_t i = 0; i < 3; i++) {
        struct value instead = given_or(call, call->args[2 + i], fallbacks[i]);
        if (!value_check_number(call->front, instead, call->name))
            return (struct value){0};
        result = choose(call, call_within_unary(call, tests[i], x),
                        value_cast(call->front, instead, x.dtype), result);
    }
    return result;
}

static struct value call_nan_to_num(const struct call_site *call)
{
    struct value x = call->args[0];
    bool copy = true;
    if (!value_as_array(call->front, &x, call->name) ||
        !value_as_flag(call->front, call->args[1], "copy", &copy))
        return (struct value){0};
    if (!copy)
        return refuse(call->front, "%s cannot work in place; assign the result to a name",
                      call->name);
    return by_parts(call, x, nan_to_num_real);
}

static struct value call_angle(const struct call_site *call)
{
    struct value z = call->args[0];
    bool degrees = false;
    if (!value_as_array(call->front, &z, call->name) ||
        !value_as_flag(call->front, call->args[1], "deg", &degrees))
        return (struct value){0};
    struct value rise = dtype_is_complex(z.dtype) ? call_within_unary(call, "imag", z)
                                                  : value_literal(call->front, weak_int(0));
    struct value angle = call_within(call, "arctan2", rise, call_within_unary(call, "real", z));
    return degrees ? call_within_unary(call, "degrees", angle) : angle;
}

static struct value call_isclose(const struct call_site *call)
{
    struct value a = call->args[0];
    struct value b = call->args[1];
    bool equal_nan = false;
    if (!call_check_numbers(call, 2) ||
        !value_as_flag(call->front, call->args[4], "equal_nan", &equal_nan))
        return (struct value){0};
    struct value size = {0};
    if (b.kind == VALUE_SCALAR && !dtype_is_complex(b.dtype)) {
        b = value_compute(call->front, OP_MULTIPLY, call->name, b, given_or(call, size, 1));
        size = value_compute(call->front, OP_NEGATIVE, call->name, b, b);
        size = value_compute(call->front, OP_MAXIMUM, call->name, b, size);
    } else {
        if (!dtype_is_inexact(b.dtype))
            b = value_cast(call->front, b, DTYPE_FLOAT64);
        size = call_within_unary(call, "abs", b);
    }
    struct value slack = call_within(call, "multiply", given_or(call, call->args[2], 1e-5), size);
    slack = call_within(call, "add", given_or(call, call->args[3], 1e-8), slack);
    struct value gap = call_within_unary(call, "abs", call_within(call, "subtract", a, b));
    struct value close = call_within(call, "less_equal", gap, slack);
    close = call_within(call, "logical_and", close, call_within_unary(call, "isfinite", b));
    close = call_within(call, "logical_or", close, call_within(call, "equal", a, b));
    if (!equal_nan)
        return close;
    struct value both = call_within(call, "logical_and", call_within_unary(call, "isnan", a),
                                    call_within_unary(call, "isnan", b));
    return call_within(call, "logical_or", close, both);
}

static struct value call_allclose(const struct call_site *call)
{
    return call_within_unary(call, "all", call_through_selections(call, call_isclose, 0xf));
}

static struct value call_divmod(const struct call_site *call)
{
    struct value pair[2];
    pair[0] = call_within(call, "floor_divide", call->args[0], call->args[1]);
    pair[1] = call_within(call, "remainder", call->args[0], call->args[1]);
    return value_sequence(call->front, VALUE_TUPLE, pair, 2);
}

static struct value call_astype(const struct call_site *call)
{
    struct value x = call->args[0];
    enum dtype dtype = (enum dtype)call->function->options; /* what None stands for */
    bool copy = true;
    if (value_is_given(call->args[2]))
        value_as_flag(call->front, call->args[2], "copy", &copy);
    if (value_as_dtype(call->front, call->args[1], &dtype))
        value_as_array_of(call->front, &x, dtype, call->name);
    return x;
}

static struct value scaled(const struct call_site *call, struct value x, double factor)
{
    return call_within(call, "multiply", x, value_literal(call->front, weak_float(factor)));
}

static struct value one_plus(const struct call_site *call, struct value x)
{
    return call_within(call, "add", x, value_literal(call->front, weak_float(1)));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 * u), which is quicker and does not cancel. */
static struct value gelu_share(const struct call_site *call, struct value x, bool by_tanh)
{
    if (!by_tanh)
        return scaled(
            call, one_plus(call, call_within_unary(call, "erf", scaled(call, x, M_SQRT1_2))), 0.5);
    struct value bend =
        one_plus(call, scaled(call, call_within_unary(call, "square", x), 0.044715));
    struct value u = call_within(call, "multiply", scaled(call, x, M_2_SQRTPI * M_SQRT2), bend);
    return call_within_unary(call, "sigmoid", u);
}

static struct value call_gelu(const struct call_site *call)
{
    struct value x = call->args[0], approximate = call->args[1];
    bool by_tanh = false;
    if (!value_as_array(call->front, &x, call->name))
        return (struct value){0};
    if (dtype_kind(x.dtype) != KIND_FLOAT)
        return refuse(call->front, "%s takes real floats, not %s", call->name, dtype_name(x.dtype));
    if (approximate.kind == VALUE_STRING &&
        word_list_find("none tanh", value_text(approximate)) >= 0)
        by_tanh = word_is(value_text(approximate), "tanh");
    else if (approximate.kind == VALUE_SCALAR || approximate.kind == VALUE_MISSING)
        value_as_flag(call->front, approximate, "approximate", &by_tanh);
    else
        return refuse(call->front, "approximate must be 'none' or 'tanh' in %s", call->name);
    return call_within(call, "multiply", x, gelu_share(call, x, by_tanh));
}

const struct function composite_functions[] = {
    {"where", "condition x y", 1, call_where, .converts_lists = true},
    {"clip", "a a_min a_max out min max", 1, call_clip, .converts_lists = true,
     .element_wise = 0x37},
    {"round around", "a decimals out", 1, .call = call_round, .element_wise = 1},
    {"nan_to_num", "x copy nan posinf neginf", 1, .call = call_nan_to_num, .element_wise = 0x1d},
    {"angle", "z deg", 1, .call = call_angle, .element_wise = 1},
    {"isclose", "a b rtol atol equal_nan", 2, call_isclose, .converts_lists = true,
     .element_wise = 0xf},
    {"allclose", "a b rtol atol equal_nan", 2, call_allclose, .converts_lists = true},
    {"divmod", "x1 x2", 2, call_divmod, .converts_lists = true, .element_wise = 3},
    {"astype", "x dtype copy", 2, call_astype, .options = DTYPE_FLOAT64, .element_wise = 1},
    {"asarray array copy", "a dtype copy", 1, call_astype, .options = DTYPE_NONE,
     .element_wise = 1},
    {"gelu", "x approximate", 1, .call = call_gelu, .element_wise = 1},
    {0},
};
