#include "daemon/lang/keyed.h"

#include "daemon/ir/promotion.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>

enum {
    FRACTION_BITS = DBL_MANT_DIG - 1,
    EXPONENT_BIAS = DBL_MAX_EXP - 1,
    EXPONENT_OF_INFINITY = 2 * DBL_MAX_EXP - 1,
    /* A rank is twice a value's biased exponent, plus its sign; 0 stands for no value. */
    RANK_OF_INFINITY = 2 * EXPONENT_OF_INFINITY,
    RANK_OF_NAN = RANK_OF_INFINITY + 2,
    MAX_DIGIT_BITS = FRACTION_BITS - 2, /* so that adding ROUNDER rounds a digit */
    GUARD_BITS = 6,                     /* that the digits have beyond the result's precision */
};

/* A number that is added to this is rounded to an integer, which lies in the sum's low bits. */
static const double ROUNDER = 0x1.8p52;

static term_id with(struct graph *graph, enum op op, term_id a, double number)
{
    return term_op2(graph, op, a, term_number(graph, a, number));
}

static term_id choose(struct graph *graph, term_id condition, double number, term_id otherwise)
{
    return term_op3(graph, OP_WHERE, condition, term_number(graph, otherwise, number), otherwise);
}

struct shape keys_meeting_shape(const struct keys *keys)
{
    struct shape shape = keys->shape;
    for (uint32_t d = 0; d < shape.rank; d++)
        shape.dims[d] = keys->gather.strides[d] ? 1 : shape.dims[d];
    return shape;
}

term_id keyed_totals(struct graph *graph, const struct keys *keys, term_id items,
                     enum combination combination)
{
    enum dtype dtype = term_dtype(graph, items);
    struct gather whole = {0};
    items = term_broadcast(graph, items, &keys->shape);
    /* Its id tags the memory, so that only equal totals share any. */
    term_id model = term_update(graph, term_storage(graph, dtype, &keys->table, 0), items,
                                keys->index, &keys->gather, combination);
    term_id table = term_storage(graph, dtype, &keys->table, ~model);
    shape_contiguous_strides(&keys->table, whole.strides);
    table = term_update(graph, table, term_filled(graph, dtype, &keys->table, 0), 0, &whole,
                        COMBINE_NONE);
    return term_update(graph, table, items, keys->index, &keys->gather, combination);
}

term_id keyed_look_up(struct graph *graph, const struct keys *keys, term_id table)
{
    return term_indexed(graph, table, keys->index, &keys->shape, &keys->gather);
}

static enum dtype word_for(enum dtype dtype)
{
    return dtype_size(dtype) > sizeof(uint32_t) ? DTYPE_UINT64 : DTYPE_UINT32;
}

static term_id add_integers(struct graph *graph, const struct keys *keys, term_id base,
                            term_id values)
{
    enum dtype dtype = term_dtype(graph, base);
    term_id sums =
        keyed_totals(graph, keys, term_cast(graph, values, word_for(dtype)), COMBINE_ADD);
    return term_op2(graph, OP_ADD, base, term_cast(graph, sums, dtype));
}

/* Each extreme is the greatest of some unsigned codes. A code is a number's bits, of which some are
   flipped. No float's code is 0, and that of NaN is the greatest. */
static term_id find_extremes(struct graph *graph, const struct keys *keys, enum op op, term_id base,
                             term_id values)
{
    enum dtype dtype = term_dtype(graph, base), word = word_for(dtype);
    uint64_t all = UINT64_MAX >> (64 - 8 * dtype_size(word)), top = all - (all >> 1);
    term_id ones = term_constant(graph, word, (union scalar){.words = {all}});
    term_id sign = term_constant(graph, word, (union scalar){.words = {top}});
    term_id none = term_number(graph, ones, 0), reverse = op == OP_MINIMUM ? ones : none;

    if (!dtype_is_inexact(dtype)) {
        term_id least = dtype_kind(dtype) == KIND_SIGNED ? sign : none;
        term_id flip = term_op2(graph, OP_XOR, least, reverse);
        term_id best =
            keyed_totals(graph, keys, term_op2(graph, OP_XOR, term_cast(graph, values, word), flip),
                         COMBINE_MAX);
        term_id found = term_cast(graph, term_op2(graph, OP_XOR, best, flip), dtype);
        found = dtype == DTYPE_BOOL
                    ? term_op2(graph, op == OP_MINIMUM ? OP_AND : OP_OR, base, found)
                    : term_op2(graph, op, base, found);
        return term_op3(graph, OP_WHERE, with(graph, OP_EQUAL, best, 0), base, found);
    }
    term_id bits = term_reinterpret(graph, values, word);
    term_id flip = term_op3(graph, OP_WHERE, term_op2(graph, OP_LESS, bits, sign), sign, ones);
    term_id code = term_op2(graph, OP_XOR, term_op2(graph, OP_XOR, bits, flip), reverse);
    code = term_op3(graph, OP_WHERE, term_op2(graph, OP_EQUAL, values, values), code, ones);
    term_id best = keyed_totals(graph, keys, code, COMBINE_MAX);

    code = term_op2(graph, OP_XOR, best, reverse);
    flip = term_op3(graph, OP_WHERE, term_op2(graph, OP_LESS, code, sign), ones, sign);
    term_id found = term_reinterpret(graph, term_op2(graph, OP_XOR, code, flip), dtype);
    return term_op3(graph, OP_WHERE, with(graph, OP_EQUAL, best, 0), base,
                    term_op2(graph, op, base, found));
}

/* The float64 with this biased exponent, and no fraction. */
static term_id power_of_two(struct graph *graph, term_id exponent)
{
    term_id bits =
        with(graph, OP_LEFT_SHIFT, term_cast(graph, exponent, DTYPE_UINT64), FRACTION_BITS);
    return term_reinterpret(graph, bits, DTYPE_FLOAT64);
}

/* Of a float64. A subnormal number or +0 ranks with the least normal ones. -0 changes no sum, not
   even one of -0, so it counts as no value. */
static term_id rank_of(struct graph *graph, term_id x)
{
    term_id word = term_reinterpret(graph, x, DTYPE_UINT64);
    term_id bits = term_cast(graph, with(graph, OP_RIGHT_SHIFT, word, FRACTION_BITS), DTYPE_UINT32);
    term_id minus_zero = term_constant(graph, DTYPE_UINT64, (union scalar){.words = {1ULL << 63}});
    term_id exponent = with(graph, OP_MAXIMUM, with(graph, OP_AND, bits, EXPONENT_OF_INFINITY), 1);
    term_id sign = with(graph, OP_RIGHT_SHIFT, bits, 64 - 1 - FRACTION_BITS);
    term_id rank = term_op2(graph, OP_OR, with(graph, OP_LEFT_SHIFT, exponent, 1), sign);
    rank = choose(graph, term_op2(graph, OP_EQUAL, word, minus_zero), 0, rank);
    return choose(graph, term_op2(graph, OP_NOT_EQUAL, x, x), RANK_OF_NAN, rank);
}

/* As wide as lets the digits of all the positions that can meet be added in an int64. */
static int digit_bits(const struct keys *keys)
{
    struct shape meeting = keys_meeting_shape(keys);
    return MIN(__builtin_clzll((uint64_t)shape_size(&meeting)) - 1, MAX_DIGIT_BITS);
}

/* A float64 sum that is exact in fixed point, and so the same in any order. */
struct fixed_point {
    term_id ranks; /* the table of each key's highest */
    term_id radix; /* a power of two, which no digit exceeds */
    uint32_t digit_count;
};

/* In units of its key's first digit. Beside an infinity it is 1 for +inf, and otherwise 0. */
static term_id scale_down(struct graph *graph, const struct keys *keys,
                          const struct fixed_point *fixed, term_id x)
{
    term_id rank = keyed_look_up(graph, keys, fixed->ranks);
    term_id inverse = term_op2(graph, OP_SUBTRACT, term_number(graph, rank, EXPONENT_OF_INFINITY),
                               with(graph, OP_RIGHT_SHIFT, rank, 1));
    term_id below_four = term_op2(graph, OP_MULTIPLY, x, power_of_two(graph, inverse));
    term_id scaled =
        term_op2(graph, OP_MULTIPLY, below_four, with(graph, OP_MULTIPLY, fixed->radix, 0.25));
    term_id counted = term_cast(graph, with(graph, OP_EQUAL, x, INFINITY), DTYPE_FLOAT64);
    return term_op3(graph, OP_WHERE, with(graph, OP_LESS, rank, RANK_OF_INFINITY), scaled, counted);
}

/* The table of sums, in the units of `scaled`. */
static term_id add_digits(struct graph *graph, const struct keys *keys,
                          const struct fixed_point *fixed, term_id scaled)
{
    term_id rounder = term_number(graph, scaled, ROUNDER), total = 0;
    term_id unit = term_number(graph, scaled, 1);
    term_id shrink = term_op2(graph, OP_DIVIDE, unit, fixed->radix);
    for (uint32_t k = 0; k < fixed->digit_count; k++) {
        term_id rounded = term_op2(graph, OP_ADD, scaled, rounder);
        term_id digit = term_op2(graph, OP_SUBTRACT, term_reinterpret(graph, rounded, DTYPE_UINT64),
                                 term_reinterpret(graph, rounder, DTYPE_UINT64));
        term_id sums = term_cast(graph, keyed_totals(graph, keys, digit, COMBINE_ADD), DTYPE_INT64);
        sums = term_cast(graph, sums, DTYPE_FLOAT64);
        total = k ? term_op3(graph, OP_FMA, sums, unit, total) : sums;

        term_id rest =
            term_op2(graph, OP_SUBTRACT, scaled, term_op2(graph, OP_SUBTRACT, rounded, rounder));
        scaled = term_op2(graph, OP_MULTIPLY, rest, fixed->radix);
        unit = term_op2(graph, OP_MULTIPLY, unit, shrink);
    }
    return total;
}

/* In one step, since the total may be beyond float64 though its sum with `start` is not. */
static term_id scale_up_and_add(struct graph *graph, const struct fixed_point *fixed, term_id total,
                                term_id start)
{
    term_id ranks = fixed->ranks;
    term_id step = term_op2(graph, OP_DIVIDE, term_number(graph, total, 2), fixed->radix);
    term_id sum = term_op3(graph, OP_FMA, term_op2(graph, OP_MULTIPLY, total, step),
                           power_of_two(graph, with(graph, OP_RIGHT_SHIFT, ranks, 1)), start);
    term_id only_negative = term_op2(graph, OP_AND, with(graph, OP_LESS, ranks, RANK_OF_NAN),
                                     with(graph, OP_EQUAL, total, 0));
    term_id special = choose(graph, only_negative, -INFINITY, term_number(graph, total, NAN));
    special = choose(graph, with(graph, OP_EQUAL, ranks, RANK_OF_INFINITY), INFINITY, special);
    return term_op3(graph, OP_WHERE, with(graph, OP_LESS, ranks, RANK_OF_INFINITY), sum,
                    term_op2(graph, OP_ADD, start, special));
}

/* One pass finds each key's greatest exponent. A second adds its values as multiples of a unit that
   suits that exponent, so a key with tiny values loses nothing to one with huge ones. */
static term_id add_floats(struct scalars *scalars, const struct keys *keys, term_id base,
                          term_id values, enum dtype rounded)
{
    struct graph *graph = scalars->graph;
    int bits = digit_bits(keys);
    int precision = dtype_real_part(rounded) == DTYPE_FLOAT64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    term_id x = term_cast(graph, values, DTYPE_FLOAT64);
    struct fixed_point fixed = {
        .ranks = keyed_totals(graph, keys, rank_of(graph, x), COMBINE_MAX),
        .radix = power_of_two(graph, scalars_size_term(scalars, EXPONENT_BIAS + bits, keys->index)),
        .digit_count = (uint32_t)howmany(precision + GUARD_BITS, bits),
    };
    term_id total = add_digits(graph, keys, &fixed, scale_down(graph, keys, &fixed, x));
    term_id sum = scale_up_and_add(graph, &fixed, total, term_cast(graph, base, DTYPE_FLOAT64));
    return term_op3(graph, OP_WHERE, with(graph, OP_EQUAL, fixed.ranks, 0), base,
                    term_cast(graph, sum, term_dtype(graph, base)));
}

static term_id add_parts(struct scalars *scalars, const struct keys *keys, enum op part,
                         term_id base, term_id values, enum dtype rounded)
{
    struct graph *graph = scalars->graph;
    term_id own = term_op1(graph, part, base);
    return add_floats(scalars, keys, own, term_op1(graph, part, values), rounded);
}

term_id keyed_reduce(struct scalars *scalars, const struct keys *keys, enum op op, term_id base,
                     term_id values, enum dtype rounded)
{
    struct graph *graph = scalars->graph;
    enum dtype dtype = term_dtype(graph, base);
    if (graph->report->failed)
        return 0;
    if (op != OP_ADD || dtype == DTYPE_BOOL)
        return find_extremes(graph, keys, op == OP_ADD ? OP_MAXIMUM : op, base, values);
    if (!dtype_is_inexact(dtype))
        return add_integers(graph, keys, base, values);
    if (!dtype_is_complex(dtype))
        return add_floats(scalars, keys, base, values, rounded);
    term_id real = add_parts(scalars, keys, OP_REAL, base, values, rounded);
    return term_op2(graph, OP_COMPLEX, real,
                    add_parts(scalars, keys, OP_IMAG, base, values, rounded));
}
