/*
 * Random numbers. An element's bits are Philox of its position, its draw's number and the seed, so
 * a draw is an element-wise value like any other. The key is the seed's low half. The counter has
 * the position in its low 48 bits and the draw's number above, all xored with a multiple of the
 * seed's high half.
 */
#include "daemon/lang/functions/function.h"

#include <math.h>

/* A generator's items. Its names all share them, so a draw through any one advances it. */
enum {
    GENERATOR_SEED,  /* a uint64 array of no dimensions */
    GENERATOR_DRAWS, /* in `count` */
    GENERATOR_ITEMS,
};

/* Each draw adds a term, so their numbers fit above the positions. */
_Static_assert(GRAPH_MAX_TERMS <= 1 << (64 - SHAPE_MAX_SIZE_LOG2), "draws could share counters");

static term_id word(struct graph *graph, uint64_t value)
{
    return term_constant(graph, DTYPE_UINT64, (union scalar){.words = {value}});
}

static term_id shifted_down(struct graph *graph, term_id x, int bits)
{
    return term_op2(graph, OP_RIGHT_SHIFT, x, term_number(graph, x, bits));
}

static term_id high_half(struct graph *graph, term_id bits)
{
    return term_cast(graph, shifted_down(graph, bits, 32), DTYPE_UINT32);
}

static term_id scaled(struct graph *graph, term_id integer, enum dtype dtype, double factor)
{
    term_id x = term_cast(graph, integer, dtype);
    return term_op2(graph, OP_MULTIPLY, x, term_number(graph, x, factor));
}

/* The next draw of the call's generator: a uint64 for each element. */
static term_id draw_bits(const struct call_site *call, const struct shape *shape)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    struct graph *graph = &call->front->graph;
    struct value *state = &call->front->items[call->args[0].id];
    term_id seed = state[GENERATOR_SEED].id;
    uint64_t number = state[GENERATOR_DRAWS].count++;
    if (!graph_check_size(graph, shape))
        return 0;

    term_id stream =
        term_op2(graph, OP_MULTIPLY, shifted_down(graph, seed, 32), word(graph, golden_ratio));
    stream = term_op2(graph, OP_XOR, stream, word(graph, number << SHAPE_MAX_SIZE_LOG2));
    term_id position = term_reshape(graph, term_counter(graph, shape_size(shape)), shape);
    if (shape_size(shape) <= UINT32_MAX) /* spares each element the arithmetic of a high word */
        position = term_cast(graph, position, DTYPE_UINT32);
    term_id counter = term_op2(graph, OP_XOR, term_cast(graph, position, DTYPE_UINT64), stream);
    return term_op2(graph, OP_PHILOX, counter, seed);
}

static term_id draw_fraction(const struct call_site *call, const struct shape *shape,
                             enum dtype dtype)
{
    struct graph *graph = &call->front->graph;
    term_id bits = draw_bits(call, shape);
    if (dtype == DTYPE_FLOAT32)
        return scaled(graph, shifted_down(graph, high_half(graph, bits), 8), dtype, 0x1p-24);
    return scaled(graph, shifted_down(graph, bits, 11), dtype, 0x1p-53);
}

static term_id draw_normal(const struct call_site *call, const struct shape *shape,
                           enum dtype dtype)
{
    struct graph *graph = &call->front->graph;
    bool is_single = dtype == DTYPE_FLOAT32;
    double step = is_single ? 0x1p-32 : 0x1p-64;
    term_id bits = draw_bits(call, shape);
    term_id turn = is_single ? term_cast(graph, bits, DTYPE_INT32)
                             : term_cast(graph, draw_bits(call, shape), DTYPE_INT64);
    term_id steps = term_cast(graph, is_single ? high_half(graph, bits) : bits, dtype);
    /* Half a step more, so that it is never 0. */
    term_id fraction = term_op3(graph, OP_FMA, steps, term_number(graph, steps, step),
                                term_number(graph, steps, step / 2));
    return term_op2(graph, OP_BOX_MULLER, fraction, scaled(graph, turn, dtype, 2 * M_PI * step));
}

/* The whole part of `count` times a fraction of two digits, each as wide as any result can be. */
static term_id draw_below(const struct call_site *call, const struct shape *shape, term_id count,
                          enum dtype digit)
{
    struct graph *graph = &call->front->graph;
    enum dtype wide = digit == DTYPE_UINT32 ? DTYPE_UINT64 : DTYPE_INT128;
    term_id bits = draw_bits(call, shape), carry = 0;
    term_id digits[] = {term_cast(graph, bits, digit),
                        digit == DTYPE_UINT32 ? high_half(graph, bits) : draw_bits(call, shape)};
    for (int i = 0; i < 2; i++) {
        term_id product = term_op2(graph, OP_MULTIPLY, term_cast(graph, digits[i], wide),
                                   term_cast(graph, count, wide));
        if (i > 0)
            product = term_op2(graph, OP_ADD, product, term_cast(graph, carry, wide));
        carry = term_cast(graph, shifted_down(graph, product, 8 * (int)dtype_size(digit)), digit);
    }
    return carry;
}

/* As the operator would: weak scalars give one, so that literals are checked before the call. */
static struct value operate(const struct call_site *call, enum op op, struct value a,
                            struct value b)
{
    if (a.kind == VALUE_SCALAR && b.kind == VALUE_SCALAR)
        return value_compute(call->front, op, call->name, a, b);
    return call_within(call, op_table[op].name, a, b);
}

/* `x`, whose use fails the call unless `condition` holds. */
static term_id provided(const struct call_site *call, term_id x, struct value condition,
                        const char *message)
{
    struct graph *graph = &call->front->graph;
    struct value text = {.kind = VALUE_STRING, .count = (uint32_t)strlen(message), .text = message};
    struct value held = call_within(call, "require", condition, text);
    if (held.kind != VALUE_ARRAY)
        return x;
    return term_op3(graph, OP_WHERE, held.id, x, term_number(graph, x, 0));
}

/* A distribution's parameter, in int128 or float64. A weak scalar stays weak. */
static struct value read_parameter(const struct call_site *call, struct value value,
                                   struct weak otherwise)
{
    struct front *front = call->front;
    if (value.kind == VALUE_MISSING)
        return value_literal(front, otherwise);
    if (value.kind != VALUE_SCALAR && !value_as_array(front, &value, call->name))
        return (struct value){0};
    if (dtype_is_complex(value.dtype))
        return refuse(front, "%s does not take complex numbers", call->name);
    if (value.kind == VALUE_ARRAY)
        return value_convert(front, value, otherwise.type);
    return value_scalar(
        front, scalars_compute(&front->scalars, OP_CAST, otherwise.type, value.id, value.id));
}

/* A draw has the shape `size`, or else that of its `parameters`. False after any failure. */
static bool read_size(const struct call_site *call, struct value size, term_id parameters,
                      struct shape *shape)
{
    struct graph *graph = &call->front->graph;
    struct value spread = value_array(parameters, term_dtype(graph, parameters));
    if (value_is_given(size))
        spread = call_within(call, "broadcast_to", spread, size);
    *shape = term_shape(graph, spread.id);
    return !call->front->report->failed;
}

static struct value call_standard(const struct call_site *call)
{
    struct front *front = call->front;
    enum dtype dtype = DTYPE_FLOAT64;
    struct shape shape;
    if (!value_as_dtype(front, call->args[2], &dtype) ||
        !read_size(call, call->args[1], word(&front->graph, 0), &shape))
        return (struct value){0};
    if (dtype != DTYPE_FLOAT32 && dtype != DTYPE_FLOAT64)
        return refuse(front, "%s draws float32 or float64, not %s; cast the result", call->name,
                      dtype_name(dtype));
    bool is_normal = call->function->op == OP_BOX_MULLER;
    return value_array((is_normal ? draw_normal : draw_fraction)(call, &shape, dtype), dtype);
}

/* uniform() and normal(): a standard draw, stretched and moved. */
static struct value call_stretched(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    bool is_normal = call->function->op == OP_BOX_MULLER;
    struct value zero = value_literal(front, weak_float(0));
    struct value origin = read_parameter(call, call->args[1], weak_float(0));
    struct value scale = read_parameter(call, call->args[2], weak_float(1));
    if (!is_normal)
        scale = operate(call, OP_SUBTRACT, scale, origin);
    if (front->report->failed)
        return (struct value){0};

    term_id start = value_promote(front, origin, DTYPE_FLOAT64);
    term_id factor = value_promote(front, scale, DTYPE_FLOAT64);
    struct value is_valid = operate(call, OP_LESS_EQUAL, zero, scale);
    if (is_normal) {
        is_valid = operate(call, OP_OR, is_valid, operate(call, OP_NOT_EQUAL, scale, scale));
        factor = provided(call, factor, is_valid, "normal() takes no negative scale");
    } else {
        struct value infinity = value_literal(front, weak_float(INFINITY));
        is_valid = operate(call, OP_AND, is_valid, operate(call, OP_LESS, scale, infinity));
        factor = provided(call, factor, is_valid,
                          "uniform() needs high - low to be finite and not negative");
    }
    struct shape shape;
    if (!read_size(call, call->args[3], term_op2(graph, OP_ADD, start, factor), &shape))
        return (struct value){0};
    term_id x = (is_normal ? draw_normal : draw_fraction)(call, &shape, DTYPE_FLOAT64);
    x = term_op2(graph, OP_ADD, start, term_op2(graph, OP_MULTIPLY, factor, x));
    return value_array(x, DTYPE_FLOAT64);
}

/* How many integers lie from `low` up to `end`, as an int128. */
static term_id count_choices(const struct call_site *call, struct value low, struct value end,
                             enum dtype dtype)
{
    struct front *front = call->front;
    bool is_bool = dtype == DTYPE_BOOL;
    struct value least = value_literal(front, weak_int(is_bool ? 0 : dtype_least(dtype)));
    struct value limit = value_literal(front, weak_int(is_bool ? 2 : dtype_greatest(dtype) + 1));
    struct value fits = operate(call, OP_AND, operate(call, OP_LESS_EQUAL, least, low),
                                operate(call, OP_LESS_EQUAL, end, limit));
    struct value difference = operate(call, OP_SUBTRACT, end, low);
    if (front->report->failed)
        return 0;
    term_id count = provided(call, value_promote(front, difference, DTYPE_INT128), fits,
                             "the bounds of integers() do not fit its dtype");
    return provided(call, count, operate(call, OP_LESS, low, end),
                    "integers() has nothing to draw between low and high");
}

static struct value call_integers(const struct call_site *call)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    bool has_low = value_is_given(call->args[2]), has_endpoint = false;
    struct value low =
        read_parameter(call, has_low ? call->args[1] : (struct value){0}, weak_int(0));
    struct value end = read_parameter(call, call->args[has_low ? 2 : 1], weak_int(0));
    enum dtype dtype = DTYPE_INT64;
    if (!value_as_dtype(front, call->args[4], &dtype) ||
        !value_as_flag(front, call->args[5], "endpoint", &has_endpoint))
        return (struct value){0};
    if (dtype_is_inexact(dtype) || dtype == DTYPE_INT128)
        return refuse(front, "%s draws bool or integers up to 64 bits, not %s", call->name,
                      dtype_name(dtype));
    if (has_endpoint)
        end = operate(call, OP_ADD, end, value_literal(front, weak_int(1)));

    struct shape shape;
    term_id count = count_choices(call, low, end, dtype);
    if (!read_size(call, call->args[3], count, &shape))
        return (struct value){0};
    enum dtype digit = dtype_size(dtype) <= 4 ? DTYPE_UINT32 : DTYPE_UINT64;
    term_id first = term_cast(graph, value_promote(front, low, DTYPE_INT128), digit);
    term_id x = term_op2(graph, OP_ADD, first, draw_below(call, &shape, count, digit));
    return value_array(term_cast(graph, x, dtype), dtype);
}

/* Philox is one to one, so no two of the bits that are sorted tie. */
static struct value call_permutation(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[1];
    struct shape line = {.rank = 1};
    uint32_t axis = 0;
    if (x.kind != VALUE_SCALAR && !value_as_array(front, &x, call->name))
        return (struct value){0};
    if (x.kind == VALUE_SCALAR) {
        if (!value_as_integer(front, x, "the length of permutation()", &line.dims[0]))
            return (struct value){0};
        line.dims[0] = line.dims[0] > 0 ? line.dims[0] : 0;
    } else {
        struct shape shape = term_shape(&front->graph, x.id);
        struct value given = call->args[2];
        if (!value_as_axis(front, given.kind ? given : value_literal(front, weak_int(0)),
                           shape.rank, &axis))
            return (struct value){0};
        line.dims[0] = shape.dims[axis];
    }
    struct value bits = value_array(draw_bits(call, &line), DTYPE_UINT64);
    struct value order = call_within_unary(call, "argsort", bits);
    if (x.kind == VALUE_SCALAR || front->report->failed)
        return order;

    struct value index[LIMIT_DIMS];
    for (uint32_t d = 0; d < axis; d++)
        index[d] = value_sequence(front, VALUE_SLICE, (struct value[3]){0}, 3);
    index[axis] = order;
    struct value tuple = value_sequence(front, VALUE_TUPLE, index, axis + 1);
    return front->report->failed ? tuple : value_subscript(front, x, tuple);
}

static struct value call_default_rng(const struct call_site *call)
{
    struct front *front = call->front;
    struct value seed = call->args[0];
    if (seed.kind == VALUE_GENERATOR)
        return seed;
    if (!value_is_given(seed))
        return refuse(front, "%s needs a seed; pass a new one as an input for new numbers",
                      call->name);
    if (!value_is_number(seed) || dtype_is_inexact(seed.dtype) ||
        (seed.kind == VALUE_ARRAY && term_shape(&front->graph, seed.id).rank > 0))
        return refuse(front, "the seed of %s must be one int, not %s", call->name,
                      value_description(seed));
    struct value items[GENERATOR_ITEMS] = {
        [GENERATOR_SEED] = value_array(value_promote(front, seed, DTYPE_UINT64), DTYPE_UINT64)};
    return value_sequence(front, VALUE_GENERATOR, items, GENERATOR_ITEMS);
}

const struct function random_functions[] = {
    {"random.default_rng", "seed", 0, .call = call_default_rng},
    {0},
};

static const struct function methods[] = {
    {"random", "self size dtype out", 1, .call = call_standard},
    {"standard_normal", "self size dtype out", 1, call_standard, .op = OP_BOX_MULLER},
    {"uniform", "self low high size", 1, .call = call_stretched},
    {"normal", "self loc scale size", 1, call_stretched, .op = OP_BOX_MULLER},
    {"integers", "self low high size dtype endpoint", 2, .call = call_integers},
    {"permutation", "self x axis", 2, .call = call_permutation},
    {0},
};

struct value generator_method(struct front *front, struct word name)
{
    for (const struct function *method = methods; method->names; method++)
        if (word_is(name, method->names))
            return (struct value){.kind = VALUE_FUNCTION, .function = method};
    return refuse(front,
                  "a generator has no method '%.*s' here; it has random, uniform, integers, "
                  "normal, standard_normal and permutation",
                  WORD_ARGS(name));
}
