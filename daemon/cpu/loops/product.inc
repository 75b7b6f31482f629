/* The loops of struct scaled_product. The includer defines TYPE_NAME, TYPE as double or its complex
   type, and TYPED(times). */

#include <complex.h>
#include <string.h>
#include <sys/param.h>

/* value * 2^exponent. The exponent is signed, but loops also run over stray bits. */
typedef struct {
    TYPE value;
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
static inline TYPED(scaled_t) TYPED(rescaled)(TYPE value, uint64_t exponent)
{
    uint64_t coarse =
        MAX(TYPED(coarse_exponent)(creal(value)), TYPED(coarse_exponent)(cimag(value)));

    return (TYPED(scaled_t)){value * TYPED(power_of_two)(2046 - coarse), exponent + coarse - 1023};
}

static inline TYPED(scaled_t) TYPED(scaled_times)(TYPED(scaled_t) a, TYPED(scaled_t) b)
{
    return TYPED(rescaled)(TYPED(times)(a.value, b.value), a.exponent + b.exponent);
}

/* NumPy starts a product from 1, which spreads a complex infinity as NaN. The power takes two
   steps, since no one double spans the range; only the second can round. */
static inline TYPE TYPED(unscaled)(TYPED(scaled_t) a)
{
    uint64_t biased = (uint64_t)MIN(MAX((int64_t)a.exponent, -2044), 2046) + 2046;

    return TYPED(times)(1, a.value) * TYPED(power_of_two)(biased / 2) *
           TYPED(power_of_two)(biased - biased / 2);
}

_Static_assert(51 * FOLD_LEAF / FOLD_LANES < 1022, "a lane's share of a leaf cannot underflow");

static inline TYPED(scaled_t) TYPED(product_of_lanes)(const TYPE *in, size_t width)
{
    TYPE values[FOLD_LANES];
    uint64_t exponents[FOLD_LANES] = {0};
    TYPED(scaled_t) total = {1, 0};

    for (size_t lane = 0; lane < FOLD_LANES; lane++)
        values[lane] = 1;
    for (size_t i = 0; i < width;) {
        for (size_t end = MIN(i + FOLD_LEAF, width); i < end; i += FOLD_LANES) {
            for (size_t lane = 0; lane < FOLD_LANES; lane++) {
                TYPED(scaled_t) factor = TYPED(rescaled)(in[i + lane], exponents[lane]);
                values[lane] = TYPED(times)(values[lane], factor.value);
                exponents[lane] = factor.exponent;
            }
        }
        for (size_t lane = 0; lane < FOLD_LANES; lane++) {
            TYPED(scaled_t) partial = TYPED(rescaled)(values[lane], exponents[lane]);
            values[lane] = partial.value;
            exponents[lane] = partial.exponent;
        }
    }
    for (size_t lane = 0; lane < FOLD_LANES; lane++) {
        total.value = TYPED(times)(total.value, values[lane]);
        total.exponent += exponents[lane];
    }
    return total;
}

static void TYPED(product_of_elements)(void *out, const void *in, size_t rows, size_t width)
{
    size_t body = width - width % FOLD_LANES;

    for (size_t row = 0; row < rows; row++) {
        const TYPE *elements = (const TYPE *)in + row * width;
        TYPED(scaled_t) total = TYPED(product_of_lanes)(elements, body);

        for (size_t i = body; i < width; i++) {
            TYPED(scaled_t) factor = TYPED(rescaled)(elements[i], total.exponent);
            total = (TYPED(scaled_t)){TYPED(times)(total.value, factor.value), factor.exponent};
        }
        ((TYPED(scaled_t) *)out)[row] = TYPED(rescaled)(total.value, total.exponent);
    }
}

UNARY(TYPED(product_enter), TYPED(scaled_t), TYPE, TYPED(rescaled)(a, 0))
UNARY(TYPED(product_leave), TYPE, TYPED(scaled_t), TYPED(unscaled)(a))
BINARY(TYPED(product_combine), TYPED(scaled_t), TYPED(scaled_t), TYPED(scaled_times)(a, b))
PAIRWISE_FOLD(TYPED(product_fold), TYPED(scaled_t), TYPED(scaled_times))

static const struct scaled_product TYPED(product) = {
    .state_size = sizeof(TYPED(scaled_t)),
    .enter = TYPED(product_enter),
    .leave = TYPED(product_leave),
    .combine = TYPED(product_combine),
    .fold = TYPED(product_fold),
    .fold_elements = TYPED(product_of_elements),
};

#undef TYPE_NAME
#undef TYPE
