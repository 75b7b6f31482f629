#include "daemon/lang/functions/formulas.h"

#include <math.h>

static term_id with_number(struct graph *graph, enum op op, term_id x, double number)
{
    return term_op2(graph, op, x, term_number(graph, x, number));
}

static term_id number_with(struct graph *graph, enum op op, double number, term_id x)
{
    return term_op2(graph, op, term_number(graph, x, number), x);
}

static term_id choose(struct graph *graph, term_id condition, term_id a, term_id b)
{
    return term_op3(graph, OP_WHERE, condition, a, b);
}

static term_id filled_like(struct graph *graph, term_id x, enum dtype dtype, double number)
{
    struct shape shape = term_shape(graph, x);
    return term_filled(graph, dtype, &shape, number);
}

static term_id real_part(const struct operands *in)
{
    return term_op1(in->graph, OP_REAL, in->x);
}

static term_id imaginary_part(const struct operands *in)
{
    return term_op1(in->graph, OP_IMAG, in->x);
}

term_id term_is_nan(struct graph *graph, term_id x)
{
    return term_op2(graph, OP_NOT_EQUAL, x, x);
}

term_id term_squared_magnitude(struct graph *graph, term_id x)
{
    if (!dtype_is_complex(term_dtype(graph, x)))
        return term_whole_power(graph, x, 2);
    term_id real = term_whole_power(graph, term_op1(graph, OP_REAL, x), 2);
    return term_op2(graph, OP_ADD, real, term_whole_power(graph, term_op1(graph, OP_IMAG, x), 2));
}

term_id term_whole_power(struct graph *graph, term_id x, uint32_t exponent)
{
    if (exponent == 0)
        return filled_like(graph, x, term_dtype(graph, x), 1);
    for (; exponent % 2 == 0; exponent /= 2)
        x = term_op2(graph, OP_MULTIPLY, x, x);
    term_id result = x;
    for (exponent /= 2; exponent > 0; exponent /= 2) {
        x = term_op2(graph, OP_MULTIPLY, x, x);
        if (exponent % 2)
            result = term_op2(graph, OP_MULTIPLY, result, x);
    }
    return result;
}

term_id formula_primitive(const struct operands *in)
{
    enum op op = in->op;
    if (in->dtype == DTYPE_BOOL && (op == OP_ADD || op == OP_MAXIMUM || op == OP_FMAX))
        op = OP_OR;
    if (in->dtype == DTYPE_BOOL && (op == OP_MULTIPLY || op == OP_MINIMUM || op == OP_FMIN))
        op = OP_AND;
    return term_op3(in->graph, op, in->x, in->y, in->z);
}

term_id formula_to_whole(const struct operands *in)
{
    return dtype_is_inexact(in->dtype) ? formula_primitive(in) : in->x;
}

static term_id complex_scaled(struct graph *graph, term_id z, double factor)
{
    term_id real = with_number(graph, OP_MULTIPLY, term_op1(graph, OP_REAL, z), factor);
    term_id imaginary = with_number(graph, OP_MULTIPLY, term_op1(graph, OP_IMAG, z), factor);
    return term_op2(graph, OP_COMPLEX, real, imaginary);
}

/* exp(a)cos(b) - 1 is expm1(a)cos(b) - 2sin(b/2)^2, which keeps its digits near 0. */
static term_id complex_expm1(const struct operands *in)
{
    struct graph *g = in->graph;
    term_id a = real_part(in);
    term_id b = imaginary_part(in);
    term_id half_sine = term_op1(g, OP_SIN, with_number(g, OP_MULTIPLY, b, 0.5));
    term_id versine = with_number(g, OP_MULTIPLY, term_whole_power(g, half_sine, 2), 2);
    term_id growth = term_op2(g, OP_MULTIPLY, term_op1(g, OP_EXPM1, a), term_op1(g, OP_COS, b));
    return term_op2(g, OP_COMPLEX, term_op2(g, OP_SUBTRACT, growth, versine),
                    term_op2(g, OP_MULTIPLY, term_op1(g, OP_EXP, a), term_op1(g, OP_SIN, b)));
}

static term_id complex_log1p(const struct operands *in)
{
    struct graph *g = in->graph;
    term_id a = with_number(g, OP_ADD, real_part(in), 1);
    term_id b = imaginary_part(in);
    return term_op2(g, OP_COMPLEX, term_op1(g, OP_LOG, term_op2(g, OP_HYPOT, a, b)),
                    term_op2(g, OP_ARCTAN2, b, a));
}

term_id formula_extended(const struct operands *in)
{
    struct graph *g = in->graph;
    if (!dtype_is_complex(in->dtype))
        return formula_primitive(in);
    switch (in->op) {
    case OP_EXP2:
        return term_op1(g, OP_EXP, complex_scaled(g, in->x, M_LN2));
    case OP_EXPM1:
        return complex_expm1(in);
    case OP_LOG2:
        return complex_scaled(g, term_op1(g, OP_LOG, in->x), M_LOG2E);
    case OP_LOG10:
        return complex_scaled(g, term_op1(g, OP_LOG, in->x), M_LOG10E);
    case OP_LOG1P:
        return complex_log1p(in);
    case OP_RSQRT:
        return number_with(g, OP_DIVIDE, 1, term_op1(g, OP_SQRT, in->x));
    default:
        return term_op2(g, OP_COMPLEX, term_op1(g, in->op, real_part(in)),
                        term_op1(g, in->op, imaginary_part(in)));
    }
}

term_id formula_part(const struct operands *in)
{
    if (dtype_is_complex(in->dtype))
        return formula_primitive(in);
    if (in->op == OP_REAL)
        return in->x;
    return filled_like(in->graph, in->x, dtype_computed_as(in->dtype), 0);
}

term_id formula_identity(const struct operands *in)
{
    return in->x;
}

term_id formula_abs(const struct operands *in)
{
    enum dtype_kind kind = dtype_kind(in->dtype);
    return kind == KIND_BOOL || kind == KIND_UNSIGNED ? in->x : term_op1(in->graph, OP_ABS, in->x);
}

term_id formula_conjugate(const struct operands *in)
{
    if (!dtype_is_complex(in->dtype))
        return in->x;
    return term_op2(in->graph, OP_COMPLEX, real_part(in),
                    term_op1(in->graph, OP_NEGATIVE, imaginary_part(in)));
}

term_id formula_square(const struct operands *in)
{
    return term_whole_power(in->graph, in->x, 2);
}

term_id formula_reciprocal(const struct operands *in)
{
    struct graph *g = in->graph;
    if (dtype_is_inexact(in->dtype))
        return number_with(g, OP_DIVIDE, 1, in->x);
    term_id is_unit = with_number(g, OP_EQUAL, formula_abs(in), 1);
    return choose(g, is_unit, in->x, term_number(g, in->x, 0));
}

term_id formula_lcm(const struct operands *in)
{
    struct graph *g = in->graph;
    struct operands quotient = *in;
    struct operands other = *in;
    quotient.x = term_op2(g, OP_FLOOR_DIVIDE, in->x, term_op2(g, OP_GCD, in->x, in->y));
    other.x = in->y;
    term_id factor = formula_abs(&quotient);
    return term_op2(g, OP_MULTIPLY, factor, formula_abs(&other));
}

static term_id is_infinite(struct graph *graph, term_id x)
{
    return with_number(graph, OP_EQUAL, term_op1(graph, OP_ABS, x), INFINITY);
}

/* One part of z/|z|. Where just one part is infinite, z points along that axis. */
static term_id direction_part(struct graph *g, term_id part, term_id other, term_id length)
{
    term_id zero = term_number(g, part, 0);
    term_id ratio = term_op2(g, OP_DIVIDE, part, length);
    term_id beside_finite = choose(g, is_infinite(g, part), number_with(g, OP_COPYSIGN, 1, part),
                                   choose(g, term_op2(g, OP_EQUAL, length, zero), zero, ratio));
    return choose(g, is_infinite(g, other), choose(g, is_infinite(g, part), ratio, zero),
                  beside_finite);
}

term_id formula_sign(const struct operands *in)
{
    struct graph *g = in->graph;
    if (dtype_is_complex(in->dtype)) {
        term_id length = term_op1(g, OP_ABS, in->x);
        return term_op2(g, OP_COMPLEX, direction_part(g, real_part(in), imaginary_part(in), length),
                        direction_part(g, imaginary_part(in), real_part(in), length));
    }
    enum dtype dtype = dtype_computed_as(in->dtype);
    term_id above = term_cast(g, number_with(g, OP_LESS, 0, in->x), dtype);
    if (dtype_kind(dtype) == KIND_UNSIGNED)
        return above;
    term_id below = term_cast(g, with_number(g, OP_LESS, in->x, 0), dtype);
    term_id sign = term_op2(g, OP_SUBTRACT, above, below);
    return dtype_is_inexact(dtype) ? choose(g, term_is_nan(g, in->x), in->x, sign) : sign;
}

term_id formula_heaviside(const struct operands *in)
{
    struct graph *g = in->graph;
    term_id step = term_cast(g, number_with(g, OP_LESS, 0, in->x), term_dtype(g, in->x));
    return choose(g, with_number(g, OP_EQUAL, in->x, 0), in->y,
                  choose(g, term_is_nan(g, in->x), in->x, step));
}

term_id formula_nextafter(const struct operands *in)
{
    if (!dtype_is_narrow(in->dtype))
        return formula_primitive(in);
    struct graph *g = in->graph;
    struct float_format format = dtype_float_format(in->dtype);
    term_id x = term_cast(g, in->x, in->dtype);
    term_id y = term_cast(g, in->y, in->dtype);
    /* Between half a spacing and one and a half, either way, so it rounds to the neighbour. */
    term_id nudge =
        with_number(g, OP_MULTIPLY, term_op1(g, OP_ABS, x), ldexp(1.25, -format.precision));
    nudge = with_number(g, OP_MAXIMUM, nudge, format.smallest);
    term_id moved =
        term_op2(g, OP_ADD, x, term_op2(g, OP_COPYSIGN, nudge, term_op2(g, OP_SUBTRACT, y, x)));
    moved = choose(g, with_number(g, OP_EQUAL, moved, 0), with_number(g, OP_MULTIPLY, x, 0), moved);
    moved = choose(g, is_infinite(g, x), number_with(g, OP_COPYSIGN, format.greatest, x), moved);
    term_id stays = term_op2(g, OP_OR, term_op2(g, OP_EQUAL, x, y), term_is_nan(g, y));
    return term_cast(g, choose(g, stays, y, moved), in->dtype);
}

term_id formula_radians(const struct operands *in)
{
    return with_number(in->graph, OP_MULTIPLY, in->x, M_PI / 180);
}

term_id formula_degrees(const struct operands *in)
{
    return with_number(in->graph, OP_MULTIPLY, in->x, 180 / M_PI);
}

term_id formula_sigmoid(const struct operands *in)
{
    struct graph *g = in->graph;
    if (dtype_kind(graph_term(g, in->x)->dtype) == KIND_FLOAT)
        return term_op1(g, OP_SIGMOID, in->x);
    term_id decay = term_op1(g, OP_EXP, term_op1(g, OP_NEGATIVE, in->x));
    return number_with(g, OP_DIVIDE, 1, number_with(g, OP_ADD, 1, decay));
}

term_id formula_sinc(const struct operands *in)
{
    struct graph *g = in->graph;
    term_id angle = with_number(g, OP_MULTIPLY, in->x, M_PI);
    return choose(g, with_number(g, OP_EQUAL, in->x, 0), term_number(g, in->x, 1),
                  term_op2(g, OP_DIVIDE, term_op1(g, OP_SIN, angle), angle));
}

term_id formula_logaddexp(const struct operands *in)
{
    struct graph *g = in->graph;
    term_id high = term_op2(g, OP_MAXIMUM, in->x, in->y);
    term_id gap = term_op2(g, OP_SUBTRACT, term_op2(g, OP_MINIMUM, in->x, in->y), high);
    /* Equal infinities have no difference. */
    gap = choose(g, term_op2(g, OP_EQUAL, in->x, in->y), term_number(g, gap, 0), gap);
    term_id excess = term_op1(g, OP_LOG1P, term_op1(g, in->op, gap));
    if (in->op == OP_EXP2)
        excess = with_number(g, OP_MULTIPLY, excess, M_LOG2E);
    return term_op2(g, OP_ADD, high, excess);
}

term_id formula_fma(const struct operands *in)
{
    if (dtype_kind(in->dtype) == KIND_FLOAT)
        return formula_primitive(in);
    return term_op2(in->graph, OP_ADD, term_op2(in->graph, OP_MULTIPLY, in->x, in->y), in->z);
}

term_id formula_isnan(const struct operands *in)
{
    if (!dtype_is_inexact(in->dtype))
        return filled_like(in->graph, in->x, DTYPE_BOOL, false);
    return term_is_nan(in->graph, in->x);
}

term_id formula_isinf(const struct operands *in)
{
    struct graph *g = in->graph;
    if (dtype_is_complex(in->dtype))
        return term_op2(g, OP_OR, is_infinite(g, real_part(in)),
                        is_infinite(g, imaginary_part(in)));
    return dtype_is_inexact(in->dtype) ? is_infinite(g, in->x) : formula_isnan(in);
}

static term_id is_finite(struct graph *graph, term_id x)
{
    return with_number(graph, OP_LESS, term_op1(graph, OP_ABS, x), INFINITY);
}

term_id formula_isfinite(const struct operands *in)
{
    struct graph *g = in->graph;
    if (dtype_is_complex(in->dtype))
        return term_op2(g, OP_AND, is_finite(g, real_part(in)), is_finite(g, imaginary_part(in)));
    return dtype_is_inexact(in->dtype) ? is_finite(g, in->x)
                                       : filled_like(g, in->x, DTYPE_BOOL, true);
}

term_id formula_isposinf(const struct operands *in)
{
    return dtype_is_inexact(in->dtype) ? with_number(in->graph, OP_EQUAL, in->x, INFINITY)
                                       : formula_isnan(in);
}

term_id formula_isneginf(const struct operands *in)
{
    return dtype_is_inexact(in->dtype) ? with_number(in->graph, OP_EQUAL, in->x, -INFINITY)
                                       : formula_isnan(in);
}

term_id formula_test_imaginary(const struct operands *in)
{
    if (!dtype_is_complex(in->dtype))
        return filled_like(in->graph, in->x, DTYPE_BOOL, in->op == OP_EQUAL);
    return with_number(in->graph, in->op, imaginary_part(in), 0);
}
