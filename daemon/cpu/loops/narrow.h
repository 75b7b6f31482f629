/* Floats narrower than float32, converted with selects alone so that loops over them vectorise. */
#ifndef KILN_CPU_LOOPS_NARROW_H
#define KILN_CPU_LOOPS_NARROW_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

struct narrow_format {
    uint32_t exponent_bits;
    uint32_t fraction_bits;
    bool has_infinity; /* otherwise the top exponent holds numbers too, and all ones is NaN */
};

#define NARROW_E4M3FN ((struct narrow_format){4, 3, false})
#define NARROW_E5M2 ((struct narrow_format){5, 2, true})
#define NARROW_FLOAT16 ((struct narrow_format){5, 10, true})

enum {
    FLOAT_FRACTION_BITS = 23,
    FLOAT_BIAS = 127,
    FLOAT_MAGNITUDE = 0x7fffffff,
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_NAN = 0x7fc00000,
};

union float_bits {
    float value;
    uint32_t bits;
};

static inline uint32_t bits_of_float(float value)
{
    return (union float_bits){.value = value}.bits;
}

static inline float float_of_bits(uint32_t bits)
{
    return (union float_bits){.bits = bits}.value;
}

/* Drops `shift` bits, rounding to the nearest, and ties to even. */
static inline uint32_t shift_rounding(uint32_t bits, uint32_t shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/* What turns the format's exponent into float32's. */
static inline uint32_t narrow_rebias(struct narrow_format format)
{
    return (FLOAT_BIAS + 1 - (1U << (format.exponent_bits - 1))) << FLOAT_FRACTION_BITS;
}

static inline uint32_t narrow_least_normal(struct narrow_format format)
{
    return narrow_rebias(format) + (1U << FLOAT_FRACTION_BITS);
}

/* The least magnitude that is not a finite number. */
static inline uint32_t narrow_overflow(struct narrow_format format)
{
    uint32_t ones = (1U << (format.exponent_bits + format.fraction_bits)) - 1;

    return format.has_infinity ? ones >> format.fraction_bits << format.fraction_bits : ones;
}

static inline float narrow_unpack(uint32_t bits, struct narrow_format format)
{
    uint32_t width = format.exponent_bits + format.fraction_bits;
    uint32_t magnitude = bits & ((1U << width) - 1);
    uint32_t aligned = magnitude << (FLOAT_FRACTION_BITS - format.fraction_bits);
    uint32_t least = narrow_least_normal(format);

    /* A subnormal is read with an implicit one, which is then taken away. */
    uint32_t subnormal = bits_of_float(float_of_bits(least + aligned) - float_of_bits(least));
    uint32_t special = format.has_infinity ? FLOAT_INFINITY | aligned : FLOAT_NAN;
    uint32_t result = aligned + narrow_rebias(format);

    result = magnitude < 1U << format.fraction_bits ? subnormal : result;
    result = magnitude >= narrow_overflow(format) ? special : result;
    return float_of_bits(result | bits >> width << 31);
}

/* Keeps the top of a NaN's payload, so that a narrow NaN comes back unchanged. */
static inline uint32_t narrow_payload(uint32_t bits, uint32_t fraction_bits)
{
    uint32_t payload = bits >> (FLOAT_FRACTION_BITS - fraction_bits) & ((1U << fraction_bits) - 1);

    return payload ? payload : 1U << (fraction_bits - 1);
}

static inline uint32_t narrow_pack(float value, struct narrow_format format)
{
    uint32_t shift = FLOAT_FRACTION_BITS - format.fraction_bits;
    uint32_t magnitude = bits_of_float(value) & FLOAT_MAGNITUDE;
    uint32_t least = narrow_least_normal(format);
    uint32_t overflow = narrow_overflow(format);

    /* Adding a number whose last place is the format's least step makes the hardware round. */
    uint32_t anchor = least + (shift << FLOAT_FRACTION_BITS);
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + float_of_bits(anchor)) - anchor;
    uint32_t nan = overflow | narrow_payload(magnitude, format.fraction_bits);
    uint32_t result = shift_rounding(magnitude - narrow_rebias(format), shift);

    result = result < overflow ? result : overflow;
    result = magnitude < least ? subnormal : result;
    result = magnitude > FLOAT_INFINITY ? nan : result;
    return result | bits_of_float(value) >> 31 << (format.exponent_bits + format.fraction_bits);
}

static inline float bfloat16_unpack(uint32_t bits)
{
    return float_of_bits(bits << 16);
}

static inline uint32_t bfloat16_pack(float value)
{
    uint32_t bits = bits_of_float(value);
    uint32_t nan = bits >> 16 | narrow_payload(bits, 7);

    return (bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY ? nan : shift_rounding(bits, 16);
}

/* Truncates, and sets the last bit if anything was lost. Rounding the result to a narrow float
   then gives what rounding `value` itself would. */
static inline float round_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t truncated = bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));

    return float_of_bits(truncated | ((double)nearest != value));
}

#endif
