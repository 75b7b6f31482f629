#include "daemon/lang/weak.h"

#include "daemon/ir/promotion.h"

#include <complex.h>
#include <math.h>

static double real_of(struct weak weak)
{
    return weak_is_int(weak) ? (double)weak.value.i128 : weak.value.c128[0];
}

static double imaginary_of(struct weak weak)
{
    return weak_is_int(weak) ? 0 : weak.value.c128[1];
}

static bool is_zero(struct weak weak)
{
    return real_of(weak) == 0 && imaginary_of(weak) == 0;
}

struct weak weak_from_element(enum dtype type, const union scalar *element)
{
    if (type == DTYPE_BOOL)
        return weak_bool(element->u8 != 0);
    return type == DTYPE_FLOAT64 ? weak_float(element->f64) : (struct weak){type, *element};
}

union scalar weak_as_element(struct weak weak, enum dtype dtype)
{
    union scalar element = {0};
    switch (dtype) {
    case DTYPE_BOOL:
        element.b = !is_zero(weak);
        break;
    case DTYPE_COMPLEX64:
        element.c64[1] = (float)imaginary_of(weak);
        __attribute__((fallthrough));
    case DTYPE_FLOAT32:
        element.c64[0] = (float)real_of(weak);
        break;
    case DTYPE_COMPLEX128:
        element.c128[1] = imaginary_of(weak);
        __attribute__((fallthrough));
    case DTYPE_FLOAT64:
        element.c128[0] = real_of(weak);
        break;
    default:
        memcpy(&element, &weak.value, dtype_size(dtype));
    }
    return element;
}

static void report_out_of_range(int128_t value, enum dtype dtype, struct diagnostic *report)
{
    char digits[48] = "";
    char *first = digits + sizeof digits - 1;
    for (uint128_t rest = value < 0 ? -(uint128_t)value : (uint128_t)value; rest; rest /= 10)
        *--first = (char)('0' + rest % 10);
    report_mistake(report, "the integer %s%s is out of range for %s", value < 0 ? "-" : "", first,
                   dtype_name(dtype));
}

union scalar weak_convert(struct weak weak, enum dtype dtype, struct diagnostic *report)
{
    if (dtype_is_integer(dtype) &&
        (weak.value.i128 < dtype_least(dtype) || weak.value.i128 > dtype_greatest(dtype)))
        report_out_of_range(weak.value.i128, dtype, report);
    return weak_as_element(weak, dtype);
}

void weak_check_exponent(struct weak weak, struct diagnostic *report)
{
    if (weak.value.i128 < 0)
        report_mistake(report, "an integer cannot be raised to a negative integer power; "
                               "make one of the two a float");
}

enum dtype weak_result_type(enum op op, enum dtype a, enum dtype b)
{
    enum dtype common = dtype_kind(a) > dtype_kind(b) ? a : b;
    enum dtype number = common == DTYPE_BOOL ? DTYPE_INT128 : common;
    switch (op) {
    case OP_EQUAL:
    case OP_NOT_EQUAL:
        return DTYPE_BOOL;
    case OP_LESS:
    case OP_LESS_EQUAL:
        return dtype_is_complex(common) ? DTYPE_NONE : DTYPE_BOOL;
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return dtype_is_inexact(common) ? DTYPE_NONE : common;
    case OP_GCD:
    case OP_INVERT:
    case OP_LEFT_SHIFT:
    case OP_RIGHT_SHIFT:
        return dtype_is_inexact(common) ? DTYPE_NONE : number;
    case OP_FLOOR_DIVIDE:
    case OP_REMAINDER:
    case OP_MINIMUM:
    case OP_MAXIMUM:
        return dtype_is_complex(common) ? DTYPE_NONE : number;
    case OP_DIVIDE:
        return dtype_is_inexact(common) ? common : DTYPE_FLOAT64;
    case OP_REAL:
    case OP_IMAG:
        return dtype_real_part(number);
    default:
        return number;
    }
}

enum dtype weak_power_type(struct weak a, struct weak b)
{
    enum dtype type = weak_result_type(OP_POWER, a.type, b.type);
    if (type == DTYPE_INT128 && b.value.i128 < 0)
        return DTYPE_FLOAT64;
    double base = real_of(a);
    double exponent = real_of(b);
    if (base < 0 && isfinite(base) && isfinite(exponent) && exponent != floor(exponent))
        return DTYPE_COMPLEX128;
    return type;
}

/* Negative, zero or positive as a is to b; NaN where they have no order. */
static double order(struct weak a, struct weak b)
{
    if (weak_is_int(a) && weak_is_int(b))
        return (a.value.i128 > b.value.i128) - (a.value.i128 < b.value.i128);
    if (imaginary_of(a) != imaginary_of(b))
        return NAN;
    if (real_of(a) != real_of(b))
        return real_of(a) - real_of(b);
    /* An int may differ from the float that it rounds to. */
    struct weak whole = weak_is_int(a) ? a : b;
    if (!weak_is_int(whole))
        return 0;
    double rounded = real_of(whole);
    double excess = rounded == 0x1p127 ? -1 : (double)(whole.value.i128 - (int128_t)rounded);
    return weak_is_int(a) ? excess : -excess;
}

static bool compare(enum op op, struct weak a, struct weak b)
{
    double difference = order(a, b);
    if (op == OP_LESS)
        return difference < 0;
    if (op == OP_LESS_EQUAL)
        return difference <= 0;
    return (difference == 0) == (op == OP_EQUAL);
}

/* These return true where the result overflows. */

static bool int_power(int128_t base, int128_t exponent, int128_t *result)
{
    *result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return true;
    }
    return false;
}

static bool int_divide(enum op op, int128_t a, int128_t b, int128_t *result)
{
    if (b == -1)
        return __builtin_mul_overflow(a, op == OP_REMAINDER ? 0 : -1, result);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = op == OP_REMAINDER ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return false;
}

static bool int_shift(enum op op, int128_t a, int128_t count, int128_t *result)
{
    int bits = count > 127 ? 127 : (int)count;
    *result = op == OP_RIGHT_SHIFT ? a >> bits : (int128_t)((uint128_t)a << bits);
    return op == OP_LEFT_SHIFT && a != 0 && (count > 127 || *result >> bits != a);
}

static bool int_gcd(int128_t a, int128_t b, int128_t *result)
{
    while (b != 0) {
        int128_t rest = b == -1 ? 0 : a % b;
        a = b;
        b = rest;
    }
    return __builtin_mul_overflow(a, a < 0 ? -1 : 1, result);
}

static bool int_arithmetic(enum op op, int128_t a, int128_t b, int128_t *result)
{
    switch (op) {
    case OP_NEGATIVE:
        return __builtin_sub_overflow(0, a, result);
    case OP_INVERT:
        return __builtin_sub_overflow(-1, a, result);
    case OP_ADD:
        return __builtin_add_overflow(a, b, result);
    case OP_SUBTRACT:
        return __builtin_sub_overflow(a, b, result);
    case OP_MULTIPLY:
        return __builtin_mul_overflow(a, b, result);
    case OP_POWER:
        return int_power(a, b, result);
    case OP_FLOOR_DIVIDE:
    case OP_REMAINDER:
        return int_divide(op, a, b, result);
    case OP_LEFT_SHIFT:
    case OP_RIGHT_SHIFT:
        return int_shift(op, a, b, result);
    case OP_GCD:
        return int_gcd(a, b, result);
    case OP_AND:
        *result = a & b;
        return false;
    case OP_OR:
        *result = a | b;
        return false;
    case OP_XOR:
        *result = a ^ b;
        return false;
    default:
        *result = op == OP_IMAG ? 0 : a;
        return false;
    }
}

static struct weak compute_int(enum op op, enum dtype type, struct weak a, struct weak b,
                               struct diagnostic *report)
{
    struct weak result = {.type = type};
    if (op == OP_POWER)
        weak_check_exponent(b, report);
    if (!weak_is_int(a)) {
        if (fabs(real_of(a)) < 0x1p127)
            return weak_int((int128_t)real_of(a));
        report_mistake(report, "%g cannot be made an integer of 128 bits", real_of(a));
    } else if ((op == OP_LEFT_SHIFT || op == OP_RIGHT_SHIFT) && b.value.i128 < 0) {
        report_mistake(report, "negative shift count");
    } else if (int_arithmetic(op, a.value.i128, b.value.i128, &result.value.i128)) {
        report_mistake(report, "integer overflow: the result is past 128 bits; use a float");
    }
    return result;
}

static double float_divide(enum op op, double a, double b)
{
    double rest = fmod(a, b);
    bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if (op == OP_REMAINDER)
        return rounded_up ? rest + b : copysign(rest, b);
    double quotient = rint((a - rest) / b - rounded_up);
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static double float_arithmetic(enum op op, double a, double b)
{
    switch (op) {
    case OP_NEGATIVE:
        return -a;
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_POWER:
        return pow(a, b);
    case OP_FLOOR_DIVIDE:
    case OP_REMAINDER:
        return float_divide(op, a, b);
    default:
        return a;
    }
}

static struct weak compute_float(enum op op, struct weak a, struct weak b,
                                 struct diagnostic *report)
{
    if (op == OP_IMAG)
        return weak_float(imaginary_of(a));
    double result = float_arithmetic(op, real_of(a), real_of(b));
    if (op == OP_POWER && weak_power_type(a, b) == DTYPE_COMPLEX128)
        report_mistake(report, "a negative scalar to a fractional power is complex; add 0j to it");
    if (op == OP_POWER && isinf(result) && isfinite(real_of(a)) && isfinite(real_of(b)))
        report_mistake(report, "overflow: the power is too large for a float");
    return weak_float(result);
}

/* Small whole powers are products, so that 1j**2 is exactly -1. */
static double complex complex_power(double complex base, double complex exponent)
{
    double count = fabs(creal(exponent));
    if (cimag(exponent) != 0 || count != floor(count) || count > 100)
        return cpow(base, exponent);
    double complex result = 1;
    for (int rest = (int)count; rest > 0; rest /= 2) {
        if (rest % 2)
            result *= base;
        base *= base;
    }
    return creal(exponent) < 0 ? 1 / result : result;
}

static struct weak compute_complex(enum op op, struct weak a, struct weak b)
{
    if (op != OP_MULTIPLY && op != OP_DIVIDE && op != OP_POWER)
        return weak_complex(float_arithmetic(op, real_of(a), real_of(b)),
                            float_arithmetic(op, imaginary_of(a), imaginary_of(b)));
    double complex x = __builtin_complex(real_of(a), imaginary_of(a));
    double complex y = __builtin_complex(real_of(b), imaginary_of(b));
    double complex result = x * y;
    if (op != OP_MULTIPLY)
        result = op == OP_DIVIDE ? x / y : complex_power(x, y);
    return weak_complex(creal(result), cimag(result));
}

static bool divides_by_zero(enum op op, struct weak a, struct weak b)
{
    if (op == OP_POWER)
        return is_zero(a) && ((real_of(b) < 0 && isfinite(real_of(b))) || imaginary_of(b) != 0);
    return (op == OP_DIVIDE || op == OP_FLOOR_DIVIDE || op == OP_REMAINDER) && is_zero(b);
}

struct weak weak_compute(enum op op, enum dtype type, struct weak a, struct weak b,
                         struct diagnostic *report)
{
    if (op_table[op].result == GIVES_BOOL)
        return weak_bool(compare(op, a, b));
    if (divides_by_zero(op, a, b)) {
        report_mistake(report, "division of a scalar by zero");
        return (struct weak){.type = type};
    }
    if ((op == OP_MINIMUM && order(a, b) > 0) || (op == OP_MAXIMUM && order(a, b) < 0))
        a = b;
    if (type == DTYPE_COMPLEX128)
        return compute_complex(op, a, b);
    if (type == DTYPE_FLOAT64)
        return compute_float(op, a, b, report);
    return compute_int(op, type, a, b, report);
}
