/* The functions that tell of dtypes. */
#include "daemon/lang/functions/shorthand.h"

#include <math.h>

/* A dtype, or an array for its own. */
static bool read_dtype(const struct call_site *call, struct value value, enum dtype *dtype)
{
    *dtype = value_is_number(value) ? values_result_dtype(&value, 1) : DTYPE_FLOAT64;
    return value_is_number(value) || value_as_dtype(call->front, value, dtype);
}

static struct value call_result_type(const struct call_site *call)
{
    struct value items[TUPLE_MAX_ITEMS];
    uint32_t count = call->args[0].count;
    if (count == 0)
        return refuse(call->front, "%s needs an array or a dtype", call->name);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = value_item(call->front, call->args[0], i);
        enum dtype dtype = DTYPE_NONE;
        if (!read_dtype(call, items[i], &dtype))
            return (struct value){0};
        if (items[i].kind != VALUE_SCALAR)
            items[i] = value_array(0, dtype);
    }
    return value_dtype(values_result_dtype(items, count));
}

static struct value call_can_cast(const struct call_site *call)
{
    enum dtype from = DTYPE_NONE, to = DTYPE_NONE;
    if (!read_dtype(call, call->args[0], &from) || !read_dtype(call, call->args[1], &to))
        return (struct value){0};
    return value_literal(call->front, weak_bool(dtype_casts_safely(from, to)));
}

static bool is_of_kind(struct front *front, enum dtype dtype, struct value kind)
{
    enum {
        INTEGERS = 1 << KIND_SIGNED | 1 << KIND_UNSIGNED
    };
    static const struct {
        const char *name;
        uint32_t kinds;
    } names[] = {
        {"signed integer", 1 << KIND_SIGNED},
        {"unsigned integer", 1 << KIND_UNSIGNED},
        {"integral", INTEGERS},
        {"real floating", 1 << KIND_FLOAT},
        {"complex floating", 1 << KIND_COMPLEX},
        {"numeric", INTEGERS | 1 << KIND_FLOAT | 1 << KIND_COMPLEX},
    };
    if (kind.kind == VALUE_DTYPE)
        return kind.dtype == dtype;
    for (size_t i = 0; kind.kind == VALUE_STRING && i < sizeof names / sizeof *names; i++)
        if (word_is(value_text(kind), names[i].name))
            return names[i].kinds >> dtype_kind(dtype) & 1;
    report_mistake(front->report,
                   "a kind must be a dtype, 'signed integer', 'unsigned integer', 'integral', "
                   "'real floating', 'complex floating' or 'numeric'");
    return false;
}

static struct value call_isdtype(const struct call_site *call)
{
    enum dtype dtype = DTYPE_NONE;
    bool matches = false;
    if (!read_dtype(call, call->args[0], &dtype))
        return (struct value){0};
    for (uint32_t i = 0; i < value_length(call->args[1]); i++)
        matches |= is_of_kind(call->front, dtype, value_item(call->front, call->args[1], i));
    return value_literal(call->front, weak_bool(matches));
}

/* `options` says whether it takes floats. */
static struct value call_info(const struct call_site *call)
{
    enum dtype dtype = DTYPE_NONE;
    if (!read_dtype(call, call->args[0], &dtype))
        return (struct value){0};
    if (call->function->options ? !dtype_is_inexact(dtype) : !dtype_is_integer(dtype))
        return refuse(call->front, "%s does not take %s", call->name, dtype_name(dtype));
    return (struct value){.kind = VALUE_LIMITS, .dtype = dtype_real_part(dtype)};
}

struct value limits_attribute(struct front *front, enum dtype dtype, struct word name)
{
    const char *names = dtype_is_integer(dtype)
                            ? "dtype bits min max"
                            : "dtype bits min max eps tiny smallest_normal smallest_subnormal";
    int place = word_list_find(names, name);
    if (place < 0)
        return refuse(front, "the limits of %s have no '%.*s', only: %s", dtype_name(dtype),
                      WORD_ARGS(name), names);
    if (place < 2)
        return place ? value_int(front, 8 * (int64_t)dtype_size(dtype)) : value_dtype(dtype);
    if (dtype_is_integer(dtype))
        return value_literal(front,
                             weak_int(place == 2 ? dtype_least(dtype) : dtype_greatest(dtype)));
    struct float_format format = dtype_float_format(dtype);
    double eps = ldexp(1, 1 - format.precision), normal = format.smallest / eps;
    const double limits[] = {-format.greatest, format.greatest, eps,
                             normal,           normal,          format.smallest};
    return value_cast(front, value_literal(front, weak_float(limits[place - 2])), dtype);
}

const struct function dtype_functions[] = {
    {"result_type", "*arrays_and_dtypes", 0, .call = call_result_type},
    {"can_cast", "from_ to", 2, .call = call_can_cast},
    {"isdtype", "dtype kind", 2, .call = call_isdtype},
    {"finfo", "dtype", 1, call_info, .options = true},
    {"iinfo", "int_type", 1, call_info, .options = false},
    {0},
};
