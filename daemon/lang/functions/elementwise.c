/* NumPy's ufuncs: the dtype that each works in, and what it does there. */
#include "daemon/lang/functions/formulas.h"

enum {
    /* The kinds that a function takes, once one of the rules below has been applied. */
    B = 1 << KIND_BOOL,
    I = 1 << KIND_SIGNED | 1 << KIND_UNSIGNED,
    F = 1 << KIND_FLOAT,
    C = 1 << KIND_COMPLEX,

    BOOL_AS_INT8 = 1 << 8,
    AS_SMALLEST_FLOAT = 1 << 9,
    EXACT_AS_FLOAT64 = 1 << 10,
    AS_DOUBLE = 1 << 11,
    AS_BOOL = 1 << 12,
    SWAPPED = 1 << 13,

    ANY = B | I | F | C,
    FLOAT = F | AS_SMALLEST_FLOAT,
    INEXACT = FLOAT | C,
};

/* Past these, products lose more digits than pow() does, or save no time. */
enum {
    MAX_MULTIPLIED_FLOAT_POWER = 4,
    MAX_MULTIPLIED_POWER = 99,
};

static enum dtype smallest_float(const struct value *args, uint32_t count, enum dtype common)
{
    enum dtype dtype = DTYPE_NONE;
    for (uint32_t i = 0; i < count; i++) {
        enum dtype own = dtype_inexact_for(args[i].kind == VALUE_ARRAY ? args[i].dtype : common);
        dtype = dtype ? dtype_promote(dtype, own) : own;
    }
    return dtype;
}

static enum dtype working_dtype(const struct call_site *call)
{
    uint32_t options = call->function->options;
    enum dtype common = values_result_dtype(call->args, call->function->required);
    if (options & AS_BOOL)
        return DTYPE_BOOL;
    if (options & AS_DOUBLE)
        return dtype_promote(common, DTYPE_FLOAT64);
    if (dtype_is_inexact(common))
        return common;
    if (options & AS_SMALLEST_FLOAT)
        return smallest_float(call->args, call->function->required, common);
    if (options & EXACT_AS_FLOAT64)
        return DTYPE_FLOAT64;
    return common == DTYPE_BOOL && (options & BOOL_AS_INT8) ? DTYPE_INT8 : common;
}

static struct value refuse_dtype(const struct call_site *call, enum dtype dtype)
{
    const struct value *args = call->args;
    if (dtype == DTYPE_BOOL)
        return refuse(call->front, "%s does not take bool; use ~ or ^, or cast to an integer",
                      call->name);
    if (call->function->required == 2 && dtype_is_integer(args[0].dtype) &&
        dtype_is_integer(args[1].dtype))
        return refuse(call->front, "%s has no integer dtype for both %s and %s; cast one of them",
                      call->name, dtype_name(args[0].dtype), dtype_name(args[1].dtype));
    enum op op = call->function->op;
    return refuse(call->front, "%s does not take %s%s", call->name, dtype_name(dtype),
                  op == OP_AND || op == OP_OR ? "; comparisons around it need parentheses" : "");
}

static struct value apply(const struct call_site *call)
{
    const struct function *function = call->function;
    if (!call_check_numbers(call, function->required))
        return (struct value){0};
    enum dtype dtype = working_dtype(call);
    if (!(function->options & 1U << dtype_kind(dtype)))
        return refuse_dtype(call, dtype);

    term_id terms[3] = {0};
    for (uint32_t i = 0; i < function->required; i++)
        terms[i] = value_promote(call->front, call->args[i], dtype);
    struct graph *graph = &call->front->graph;
    struct operands in = {graph, function->op, dtype, terms[0], terms[1], terms[2]};
    term_id result = function->formula(&in);
    enum dtype computed = term_dtype(graph, result);
    return value_array(result, computed == dtype_computed_as(dtype) ? dtype : computed);
}

/* The real and imaginary parts of a weak scalar stay weak. */
static struct value apply_part(const struct call_site *call)
{
    struct value x = call->args[0];
    if (x.kind == VALUE_SCALAR)
        return value_compute(call->front, call->function->op, call->name, x, x);
    return apply(call);
}

/* Of two weak ints it stays weak, so that it can be a dimension. */
static struct value apply_gcd(const struct call_site *call)
{
    const struct value *args = call->args;
    if (args[0].kind == VALUE_SCALAR && args[1].kind == VALUE_SCALAR)
        return value_compute(call->front, OP_GCD, call->name, args[0], args[1]);
    return apply(call);
}

/* False where the exponent has no quicker form than OP_POWER. */
static bool power_shortcut(struct graph *graph, term_id x, double exponent, term_id *result)
{
    enum dtype dtype = term_dtype(graph, x);
    double most =
        dtype_kind(dtype) == KIND_FLOAT ? MAX_MULTIPLIED_FLOAT_POWER : MAX_MULTIPLIED_POWER;
    if (exponent >= 0 && exponent <= most && exponent == (uint32_t)exponent)
        *result = term_whole_power(graph, x, (uint32_t)exponent);
    else if (exponent == 0.5)
        *result = term_op1(graph, OP_SQRT, x);
    else if (exponent == -1 && dtype_is_inexact(dtype))
        *result = term_op2(graph, OP_DIVIDE, term_number(graph, x, 1), x);
    else
        return false;
    return true;
}

static struct value apply_power(const struct call_site *call)
{
    struct front *front = call->front;
    struct value exponent = call->args[1];
    if (exponent.kind != VALUE_SCALAR || !call_check_numbers(call, 2))
        return apply(call);
    struct scalar_step step = scalars_step(&front->scalars, exponent.id);
    bool literal = step.origin == ORIGIN_LITERAL && !dtype_is_complex(step.type);
    double number = weak_as_element(scalar_step_value(step), DTYPE_FLOAT64).f64;
    /* NumPy's operator turns x**2 into square(x), which differs for bool. */
    if (literal && step.type == DTYPE_INT128 && number == 2 && strcmp(call->name, "'**'") == 0)
        return call_within_unary(call, "square", call->args[0]);

    enum dtype dtype = working_dtype(call);
    term_id x = value_promote(front, call->args[0], dtype);
    term_id result = 0;
    if (!literal || !power_shortcut(&front->graph, x, number, &result)) {
        term_id y = scalars_term(&front->scalars, exponent.id, dtype_computed_as(dtype),
                                 dtype_is_integer(dtype));
        result = term_op2(&front->graph, OP_POWER, x, y);
    }
    return value_array(result, dtype);
}

/* An int may lie outside the array's dtype. The array is compared with the nearest value inside,
   and that value's own comparison with the int then overrules the result where the two differ. */
static term_id compare_with_int(const struct call_site *call, const struct value pair[2],
                                uint32_t side, enum dtype dtype)
{
    struct front *front = call->front;
    enum op op = call->function->op;
    struct value least = value_literal(front, weak_int(dtype_least(dtype)));
    struct value greatest = value_literal(front, weak_int(dtype_greatest(dtype)));
    struct value nearest = value_compute(front, OP_MAXIMUM, call->name, pair[side], least);
    nearest = value_compute(front, OP_MINIMUM, call->name, nearest, greatest);

    term_id terms[2];
    terms[side] = value_promote(front, nearest, dtype);
    terms[!side] = value_promote(front, pair[!side], dtype);
    term_id result = term_op2(&front->graph, op, terms[0], terms[1]);

    struct value verdict = side ? value_compute(front, op, call->name, nearest, pair[side])
                                : value_compute(front, op, call->name, pair[side], nearest);
    bool holds_for_equal = op == OP_EQUAL || op == OP_LESS_EQUAL;
    struct scalar_step step = scalars_step(&front->scalars, verdict.id);
    if (step.origin == ORIGIN_LITERAL && step.value.i128 == holds_for_equal)
        return result;
    return term_op2(&front->graph, holds_for_equal ? OP_AND : OP_OR, result,
                    value_promote(front, verdict, DTYPE_BOOL));
}

static struct value apply_comparison(const struct call_site *call)
{
    struct front *front = call->front;
    if (!call_check_numbers(call, 2))
        return (struct value){0};
    bool swapped = call->function->options & SWAPPED;
    struct value pair[2] = {call->args[swapped], call->args[!swapped]};
    enum dtype dtype = values_result_dtype(pair, 2);
    bool both_weak = pair[0].kind == VALUE_SCALAR && pair[1].kind == VALUE_SCALAR;
    /* float64, where int64 and uint64 meet, would lose digits. */
    if (dtype_is_integer(pair[0].dtype) && dtype_is_integer(pair[1].dtype) &&
        (both_weak || dtype == DTYPE_FLOAT64))
        dtype = DTYPE_INT128;

    term_id terms[2];
    for (uint32_t side = 0; side < 2; side++) {
        bool weak = pair[side].kind == VALUE_SCALAR;
        if (weak && pair[side].dtype == DTYPE_INT128 && dtype_is_integer(dtype))
            return value_array(compare_with_int(call, pair, side, dtype), DTYPE_BOOL);
        terms[side] = weak ? value_cast(front, pair[side], dtype).id
                           : value_promote(front, pair[side], dtype);
    }
    return value_array(term_op2(&front->graph, call->function->op, terms[0], terms[1]), DTYPE_BOOL);
}

#define UNARY(names, options, op, formula)                                  \
    {                                                                       \
        names, "x", 1, apply, op, options, formula, true, .element_wise = 1 \
    }
#define BINARY(names, options, op, formula)                                     \
    {                                                                           \
        names, "x1 x2", 2, apply, op, options, formula, true, .element_wise = 3 \
    }
#define COMPARISON(names, options, op)                                                  \
    {                                                                                   \
        names, "x1 x2", 2, apply_comparison, op, options, NULL, true, .element_wise = 3 \
    }

const struct function elementwise_functions[] = {
    BINARY("add", ANY, OP_ADD, formula_primitive),
    BINARY("subtract", I | F | C, OP_SUBTRACT, formula_primitive),
    BINARY("multiply", ANY, OP_MULTIPLY, formula_primitive),
    BINARY("divide true_divide", F | C | EXACT_AS_FLOAT64, OP_DIVIDE, formula_primitive),
    BINARY("floor_divide", I | F | BOOL_AS_INT8, OP_FLOOR_DIVIDE, formula_primitive),
    BINARY("remainder mod", I | F | BOOL_AS_INT8, OP_REMAINDER, formula_primitive),
    BINARY("fmod", I | F | BOOL_AS_INT8, OP_FMOD, formula_primitive),
    {"gcd", "x1 x2", 2, apply_gcd, OP_GCD, I, formula_primitive, true, .element_wise = 3},
    BINARY("lcm", I, 0, formula_lcm),
    {"power pow", "x1 x2", 2, apply_power, OP_POWER, I | F | C | BOOL_AS_INT8, formula_primitive,
     true, .element_wise = 3},
    BINARY("float_power", F | C | AS_DOUBLE, OP_POWER, formula_primitive),
    {"fma", "x1 x2 x3", 3, apply, OP_FMA, I | F | C | BOOL_AS_INT8, formula_fma, true,
     .element_wise = 7},
    UNARY("negative", I | F | C, OP_NEGATIVE, formula_primitive),
    UNARY("positive", I | F | C, 0, formula_identity),
    UNARY("abs absolute", ANY, 0, formula_abs),
    UNARY("fabs", FLOAT, 0, formula_abs),
    UNARY("sign", I | F | C, 0, formula_sign),
    UNARY("square", I | F | C | BOOL_AS_INT8, 0, formula_square),
    UNARY("reciprocal", I | F | C | BOOL_AS_INT8, 0, formula_reciprocal),
    BINARY("minimum", ANY, OP_MINIMUM, formula_primitive),
    BINARY("maximum", ANY, OP_MAXIMUM, formula_primitive),
    BINARY("fmin", ANY, OP_FMIN, formula_primitive),
    BINARY("fmax", ANY, OP_FMAX, formula_primitive),

    COMPARISON("equal", 0, OP_EQUAL),
    COMPARISON("not_equal", 0, OP_NOT_EQUAL),
    COMPARISON("less", 0, OP_LESS),
    COMPARISON("less_equal", 0, OP_LESS_EQUAL),
    COMPARISON("greater", SWAPPED, OP_LESS),
    COMPARISON("greater_equal", SWAPPED, OP_LESS_EQUAL),

    BINARY("bitwise_and", B | I, OP_AND, formula_primitive),
    BINARY("bitwise_or", B | I, OP_OR, formula_primitive),
    BINARY("bitwise_xor", B | I, OP_XOR, formula_primitive),
    UNARY("invert bitwise_not bitwise_invert", B | I, OP_INVERT, formula_primitive),
    BINARY("left_shift bitwise_left_shift", I | BOOL_AS_INT8, OP_LEFT_SHIFT, formula_primitive),
    BINARY("right_shift bitwise_right_shift", I | BOOL_AS_INT8, OP_RIGHT_SHIFT, formula_primitive),
    BINARY("logical_and", B | AS_BOOL, OP_AND, formula_primitive),
    BINARY("logical_or", B | AS_BOOL, OP_OR, formula_primitive),
    BINARY("logical_xor", B | AS_BOOL, OP_XOR, formula_primitive),
    UNARY("logical_not", B | AS_BOOL, OP_INVERT, formula_primitive),

    UNARY("floor", B | I | F, OP_FLOOR, formula_to_whole),
    UNARY("ceil", B | I | F, OP_CEIL, formula_to_whole),
    UNARY("trunc fix", B | I | F, OP_TRUNC, formula_to_whole),
    UNARY("rint", INEXACT, OP_RINT, formula_extended),

    UNARY("sqrt", INEXACT, OP_SQRT, formula_primitive),
    UNARY("rsqrt", INEXACT, OP_RSQRT, formula_extended),
    UNARY("cbrt", FLOAT, OP_CBRT, formula_primitive),
    UNARY("exp", INEXACT, OP_EXP, formula_primitive),
    UNARY("exp2", INEXACT, OP_EXP2, formula_extended),
    UNARY("expm1", INEXACT, OP_EXPM1, formula_extended),
    UNARY("log", INEXACT, OP_LOG, formula_primitive),
    UNARY("log2", INEXACT, OP_LOG2, formula_extended),
    UNARY("log10", INEXACT, OP_LOG10, formula_extended),
    UNARY("log1p", INEXACT, OP_LOG1P, formula_extended),
    BINARY("logaddexp", FLOAT, OP_EXP, formula_logaddexp),
    BINARY("logaddexp2", FLOAT, OP_EXP2, formula_logaddexp),
    UNARY("erf", FLOAT, OP_ERF, formula_primitive),
    UNARY("sigmoid", INEXACT, 0, formula_sigmoid),
    UNARY("sinc", F | C | EXACT_AS_FLOAT64, 0, formula_sinc),
    BINARY("heaviside", FLOAT, 0, formula_heaviside),

    UNARY("sin", INEXACT, OP_SIN, formula_primitive),
    UNARY("cos", INEXACT, OP_COS, formula_primitive),
    UNARY("tan", INEXACT, OP_TAN, formula_primitive),
    UNARY("sinh", INEXACT, OP_SINH, formula_primitive),
    UNARY("cosh", INEXACT, OP_COSH, formula_primitive),
    UNARY("tanh", INEXACT, OP_TANH, formula_primitive),
    UNARY("arcsin asin", INEXACT, OP_ARCSIN, formula_primitive),
    UNARY("arccos acos", INEXACT, OP_ARCCOS, formula_primitive),
    UNARY("arctan atan", INEXACT, OP_ARCTAN, formula_primitive),
    UNARY("arcsinh asinh", INEXACT, OP_ARCSINH, formula_primitive),
    UNARY("arccosh acosh", INEXACT, OP_ARCCOSH, formula_primitive),
    UNARY("arctanh atanh", INEXACT, OP_ARCTANH, formula_primitive),
    BINARY("arctan2 atan2", FLOAT, OP_ARCTAN2, formula_primitive),
    BINARY("hypot", FLOAT, OP_HYPOT, formula_primitive),
    UNARY("deg2rad radians", FLOAT, 0, formula_radians),
    UNARY("rad2deg degrees", FLOAT, 0, formula_degrees),

    UNARY("isnan", ANY, 0, formula_isnan),
    UNARY("isinf", ANY, 0, formula_isinf),
    UNARY("isfinite", ANY, 0, formula_isfinite),
    UNARY("isposinf", B | I | F, 0, formula_isposinf),
    UNARY("isneginf", B | I | F, 0, formula_isneginf),
    UNARY("signbit", FLOAT, OP_SIGNBIT, formula_primitive),
    BINARY("copysign", FLOAT, OP_COPYSIGN, formula_primitive),
    BINARY("nextafter", FLOAT, OP_NEXTAFTER, formula_nextafter),

    {"real", "val", 1, apply_part, OP_REAL, ANY, formula_part, true, .element_wise = 1},
    {"imag", "val", 1, apply_part, OP_IMAG, ANY, formula_part, true, .element_wise = 1},
    UNARY("conj conjugate", I | F | C | BOOL_AS_INT8, 0, formula_conjugate),
    UNARY("isreal", ANY, OP_EQUAL, formula_test_imaginary),
    UNARY("iscomplex", ANY, OP_NOT_EQUAL, formula_test_imaginary),
    {0},
};
