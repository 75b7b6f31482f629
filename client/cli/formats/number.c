#include "client/cli/formats/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A float narrower than 32 bits. The last three are bit patterns with no sign. */
struct narrow_encoding {
    int fraction_bits;
    int bias;
    uint32_t largest, overflow, nan;
};

static const struct narrow_encoding narrow_formats[DTYPE_COUNT] = {
    [DTYPE_FLOAT8_E4M3FN] = {3, 7, 0x7e, 0x7f, 0x7f},
    [DTYPE_FLOAT8_E5M2] = {2, 15, 0x7b, 0x7c, 0x7e},
    [DTYPE_FLOAT16] = {10, 15, 0x7bff, 0x7c00, 0x7e00},
    [DTYPE_BFLOAT16] = {7, 127, 0x7f7f, 0x7f80, 0x7fc0},
};

static uint32_t sign_bit(enum dtype dtype)
{
    return dtype_size(dtype) == 1 ? 0x80 : 0x8000;
}

static double narrow_magnitude(const struct narrow_encoding *format, uint32_t bits)
{
    if (bits > format->largest)
        return bits == format->overflow && bits != format->nan ? INFINITY : NAN;
    uint32_t one = 1U << format->fraction_bits;
    int exponent = (int)(bits / one);
    uint32_t significand = exponent ? one + bits % one : bits;
    return ldexp(significand, (exponent ? exponent : 1) - format->bias - format->fraction_bits);
}

static uint32_t narrow_bits(const struct narrow_encoding *format, double magnitude)
{
    if (!isfinite(magnitude))
        return isnan(magnitude) ? format->nan : format->overflow;
    int lowest = 1 - format->bias;
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    /* A significand that rounds up to 2 carries into the exponent. */
    uint32_t bits = ((uint32_t)(exponent - lowest) << format->fraction_bits) +
                    (uint32_t)nearbyint(ldexp(magnitude, format->fraction_bits - exponent));
    return bits > format->largest ? format->overflow : bits;
}

double float_load(enum dtype dtype, const void *element)
{
    union scalar value = {{0}};
    memcpy(&value, element, dtype_size(dtype));
    if (dtype == DTYPE_FLOAT64 || dtype == DTYPE_FLOAT32)
        return dtype == DTYPE_FLOAT64 ? value.f64 : value.f32;
    double magnitude = narrow_magnitude(&narrow_formats[dtype], value.u16 & ~sign_bit(dtype));
    return value.u16 & sign_bit(dtype) ? -magnitude : magnitude;
}

void float_store(enum dtype dtype, double value, void *element)
{
    union scalar stored = {{0}};
    if (dtype == DTYPE_FLOAT64)
        stored.f64 = value;
    else if (dtype == DTYPE_FLOAT32)
        stored.f32 = (float)value;
    else
        stored.u32 = narrow_bits(&narrow_formats[dtype], fabs(value)) |
                     (signbit(value) ? sign_bit(dtype) : 0);
    memcpy(element, &stored, dtype_size(dtype));
}

enum dtype dtype_of_parts(enum dtype dtype)
{
    if (dtype_kind(dtype) != KIND_COMPLEX)
        return dtype;
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

struct decimal {
    uint64_t digits;
    int exponent; /* of the last digit */
};

static struct decimal nearest_decimal(double magnitude, int digit_count)
{
    char text[40];
    (void)snprintf(text, sizeof text, "%.*e", digit_count - 1, magnitude);
    struct decimal decimal = {0};
    const char *c = text;
    for (; *c != 'e'; c++) {
        if (*c != '.')
            decimal.digits = decimal.digits * 10 + (uint64_t)(*c - '0');
    }
    decimal.exponent = (int)strtol(c + 1, NULL, 10) - (digit_count - 1);
    return decimal;
}

static bool reads_back(struct decimal decimal, enum dtype dtype, double magnitude)
{
    char text[40];
    (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    union scalar stored;
    float_store(dtype, strtod(text, NULL), &stored);
    return float_load(dtype, &stored) == magnitude;
}

static struct decimal shortest_decimal(enum dtype dtype, double magnitude)
{
    /*
     * Up to these digit counts, any shorter form that reads back is this one without its trailing
     * zeros, so the search can start there.
     */
    int count = 1;
    if (dtype == DTYPE_FLOAT64 && magnitude >= DBL_MIN)
        count = DBL_DIG;
    else if (dtype == DTYPE_FLOAT32 && magnitude >= FLT_MIN)
        count = FLT_DIG;

    int exponent = 0;
    bool power_of_two = frexp(magnitude, &exponent) == 0.5;
    for (;; count++) {
        struct decimal decimal = nearest_decimal(magnitude, count);
        if (count == DBL_DECIMAL_DIG || reads_back(decimal, dtype, magnitude))
            return decimal;
        /* Floats are spaced wider above a power of two, so the next decimal up may read back. */
        decimal.digits++;
        if (power_of_two && reads_back(decimal, dtype, magnitude))
            return decimal;
    }
}

enum {
    REAL_TEXT_BYTES = 44
};

/* As Python's repr() lays a float out. `whole_suffix` follows a whole number. */
static void format_finite(char *out, enum dtype dtype, double value, const char *whole_suffix)
{
    if (fabs(value) < 1e16 && value == trunc(value)) {
        (void)snprintf(out, REAL_TEXT_BYTES, "%.0f%s", value, whole_suffix);
        return;
    }
    struct decimal decimal = shortest_decimal(dtype, fabs(value));
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;
    char digits[21];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int point = count + decimal.exponent;
    const char *sign = value < 0 ? "-" : "";
    if (point < -3 || point >= count)
        (void)snprintf(out, REAL_TEXT_BYTES, "%s%c%s%se%+03d", sign, digits[0],
                       count > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        (void)snprintf(out, REAL_TEXT_BYTES, "%s0.%.*s%s", sign, -point, "000", digits);
    else
        (void)snprintf(out, REAL_TEXT_BYTES, "%s%.*s.%s", sign, point, digits, digits + point);
}

static void format_real(char *out, enum dtype dtype, const void *element, enum notation notation,
                        const char *whole_suffix)
{
    double value = float_load(dtype, element);
    if (isfinite(value)) {
        format_finite(out, dtype, value, whole_suffix);
        return;
    }
    const char *quote = notation == NOTATION_JSON ? "\"" : "";
    (void)snprintf(out, REAL_TEXT_BYTES, "%s%s%s%s", quote, value < 0 ? "-" : "",
                   isnan(value) ? "nan" : "inf", quote);
}

static void format_complex(struct number_text *out, enum dtype dtype, const char *element,
                           enum notation notation)
{
    enum dtype part = dtype_of_parts(dtype);
    const char *whole_suffix = notation == NOTATION_JSON ? ".0" : "";
    char real[REAL_TEXT_BYTES];
    char imag[REAL_TEXT_BYTES];
    format_real(real, part, element, notation, whole_suffix);
    format_real(imag, part, element + dtype_size(part), notation, whole_suffix);
    if (notation == NOTATION_JSON)
        (void)snprintf(out->text, sizeof out->text, "[%s, %s]", real, imag);
    else
        (void)snprintf(out->text, sizeof out->text, "(%s%s%sj)", real, imag[0] == '-' ? "" : "+",
                       imag);
}

static void format_integer(struct number_text *out, enum dtype dtype, const void *element)
{
    uint32_t size = dtype_size(dtype);
    bool negative = dtype_kind(dtype) == KIND_SIGNED && ((const int8_t *)element)[size - 1] < 0;
    uint128_t bits = negative ? ~(uint128_t)0 : 0;
    memcpy(&bits, element, size);
    uint128_t magnitude = negative ? -bits : bits;

    char digits[42] = {0};
    char *first = digits + sizeof digits - 1;
    do {
        *--first = (char)('0' + (int)(magnitude % 10));
        magnitude /= 10;
    } while (magnitude);
    if (negative)
        *--first = '-';
    memcpy(out->text, first, (size_t)(digits + sizeof digits - first));
}

struct number_text format_element(enum dtype dtype, const void *element, enum notation notation)
{
    static const struct number_text truths[][2] = {
        [NOTATION_PYTHON] = {{"False"}, {"True"}},
        [NOTATION_JSON] = {{"false"}, {"true"}},
    };
    struct number_text out = {""};
    switch (dtype_kind(dtype)) {
    case KIND_BOOL:
        return truths[notation][*(const uint8_t *)element != 0];
    case KIND_SIGNED:
    case KIND_UNSIGNED:
        format_integer(&out, dtype, element);
        break;
    case KIND_FLOAT:
        format_real(out.text, dtype, element, notation, ".0");
        break;
    case KIND_COMPLEX:
        format_complex(&out, dtype, element, notation);
        break;
    }
    return out;
}
