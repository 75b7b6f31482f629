/* The struct stateful_fold of a product of floats. It keeps a power of two apart from a number in
   double precision, so that no order of the factors overflows or underflows on the way. The
   includer defines TYPE_NAME and TYPE, those of an element; WIDE, which is double or its complex
   type; and WIDE_TIMES. */

#include <complex.h>
#include <string.h>
#include <sys/param.h>

/* value * 2^exponent. The exponent is signed, but loops also run over stray bits. */
typedef struct {
    WIDE value;
    uint64_t exponent;
} TYPED(scaled_t);

static inline double TYPED(power_of_two)(uint64_t biased_exponent)
{
    uint64_t bits = biased_exponent << 52;
    double power;

    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The biased exponent, less its last two bits. */
static inline uint64_t TYPED(coarse_exponent)(double part)
{
    uint64_t bits;

    memcpy(&bits, &part, sizeof bits);
    return bits >> 52 & 0x7fc;
}

/* Brings a normal number to between 1 and 16, and a subnormal one to at least 2^-51. The factor is
   always normal, so zeros, infinities and NaN stay as they are. */
static inline TYPED(scaled_t) TYPED(rescaled)(WIDE value, uint64_t exponent)
{
    uint64_t coarse =
        MAX(TYPED(coarse_exponent)(creal(value)), TYPED(coarse_exponent)(cimag(value)));

    return (TYPED(scaled_t)){value * TYPED(power_of_two)(2046 - coarse), exponent + coarse - 1023};
}

static inline TYPED(scaled_t) TYPED(scaled_times)(TYPED(scaled_t) a, TYPED(scaled_t) b)
{
    return TYPED(rescaled)(WIDE_TIMES(a.value, b.value), a.exponent + b.exponent);
}

/* NumPy starts a product from 1, which spreads a complex infinity as NaN. The power takes two
   steps, since no one double spans the range; only the second can round. */
static inline WIDE TYPED(unscaled)(TYPED(scaled_t) a)
{
    uint64_t biased = (uint64_t)MIN(MAX((int64_t)a.exponent, -2044), 2046) + 2046;

    return WIDE_TIMES(1, a.value) * TYPED(power_of_two)(biased / 2) *
           TYPED(power_of_two)(biased - biased / 2);
}

/* So many factors keep a rescaled number normal. Single precision's are at least 2^-149 as they
   are, and the others at least 2^-51 once they are rescaled themselves. */
#define IS_SINGLE (sizeof(TYPE) < sizeof(WIDE))
#define FACTORS_AT_ONCE (IS_SINGLE ? 6 : 16)

/* A lane is a state whose two parts lie in separate arrays, so that its loops vectorise. */
static inline void TYPED(start_lanes)(WIDE *restrict values, uint64_t *restrict exponents,
                                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = 1;
        exponents[i] = 0;
    }
}

static inline void TYPED(rescale_lanes)(WIDE *restrict values, uint64_t *restrict exponents,
                                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        TYPED(scaled_t) lane = TYPED(rescaled)(values[i], exponents[i]);
        values[i] = lane.value;
        exponents[i] = lane.exponent;
    }
}

static inline void TYPED(multiply_lanes)(WIDE *restrict values, uint64_t *restrict exponents,
                                         const TYPE *restrict factors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (IS_SINGLE) {
            values[i] = WIDE_TIMES(values[i], factors[i]);
        } else {
            TYPED(scaled_t) factor = TYPED(rescaled)(factors[i], exponents[i]);
            values[i] = WIDE_TIMES(values[i], factor.value);
            exponents[i] = factor.exponent;
        }
    }
}

static inline TYPED(scaled_t) TYPED(product_of_lanes)(const TYPE *in, size_t turns)
{
    WIDE values[FOLD_LANES];
    uint64_t exponents[FOLD_LANES];
    TYPED(scaled_t) total = {1, 0};

    TYPED(start_lanes)(values, exponents, FOLD_LANES);
    for (size_t turn = 0; turn < turns;) {
        for (size_t end = MIN(turn + FACTORS_AT_ONCE, turns); turn < end; turn++)
            TYPED(multiply_lanes)(values, exponents, in + turn * FOLD_LANES, FOLD_LANES);
        TYPED(rescale_lanes)(values, exponents, FOLD_LANES);
    }
    for (size_t i = 0; i < FOLD_LANES; i++) {
        total.value = WIDE_TIMES(total.value, values[i]);
        total.exponent += exponents[i];
    }
    return total;
}

static inline TYPED(scaled_t) TYPED(product_of_row)(const TYPE *in, size_t width)
{
    size_t turns = width / FOLD_LANES;
    TYPED(scaled_t) total = turns ? TYPED(product_of_lanes)(in, turns) : (TYPED(scaled_t)){1, 0};

    in += turns * FOLD_LANES;
    for (size_t i = 0; i < width % FOLD_LANES; i++) {
        if (i == FACTORS_AT_ONCE)
            total = TYPED(rescaled)(total.value, total.exponent);
        TYPED(multiply_lanes)(&total.value, &total.exponent, in + i, 1);
    }
    return TYPED(rescaled)(total.value, total.exponent);
}

static void TYPED(product_of_rows)(void *out, const void *in, size_t rows, size_t width)
{
    for (size_t row = 0; row < rows; row++)
        ((TYPED(scaled_t) *)out)[row] =
            TYPED(product_of_row)((const TYPE *)in + row * width, width);
}

static void TYPED(product_take_block)(void *values, uint64_t *exponents, const void *in,
                                      size_t count, size_t block)
{
    if (block == 0)
        TYPED(start_lanes)(values, exponents, count);
    else if (block % FACTORS_AT_ONCE == 0)
        TYPED(rescale_lanes)(values, exponents, count);
    TYPED(multiply_lanes)(values, exponents, in, count);
}

static void TYPED(product_join_blocks)(void *out, const void *values, const uint64_t *exponents,
                                       size_t count, size_t rows)
{
    TYPED(scaled_t) *totals = out;

    for (size_t first = 0; first < count; first += rows) {
        for (size_t row = 0, i = first; row < rows; row++, i++) {
            TYPED(scaled_t) lane = TYPED(rescaled)(((const WIDE *)values)[i], exponents[i]);
            totals[row] = first ? TYPED(scaled_times)(totals[row], lane) : lane;
        }
    }
}

UNARY(TYPED(product_leave), TYPE, TYPED(scaled_t), TYPED(unscaled)(a))
PAIRWISE_FOLD(TYPED(product_fold), TYPED(scaled_t), TYPED(scaled_times))

static const struct stateful_fold TYPED(product) = {
    .state_size = sizeof(TYPED(scaled_t)),
    .fold_rows = TYPED(product_of_rows),
    .take_block = TYPED(product_take_block),
    .join_blocks = TYPED(product_join_blocks),
    .fold = TYPED(product_fold),
    .leave = TYPED(product_leave),
};

#undef IS_SINGLE
#undef FACTORS_AT_ONCE
#undef TYPE_NAME
#undef TYPE
