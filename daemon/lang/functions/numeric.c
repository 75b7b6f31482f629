/* Functions on how numbers are held: a float's parts, and the dtype that PyTorch would give. */
#include "daemon/lang/functions/function.h"

/* The first argument, as an array of real floats. */
static bool read_float(const struct call_site *call, struct value *x)
{
    *x = call->args[0];
    if (!value_as_array(call->front, x, call->name))
        return false;
    if (dtype_is_complex(x->dtype))
        report_mistake(call->front->report, "%s does not take %s", call->name,
                       dtype_name(x->dtype));
    enum dtype dtype = dtype_inexact_for(x->dtype);
    *x = value_array(value_promote(call->front, *x, dtype), dtype);
    return !call->front->report->failed;
}

static struct value call_ldexp(const struct call_site *call)
{
    struct value x;
    struct value exponent = call->args[1];
    if (!call_check_numbers(call, 2) || !read_float(call, &x))
        return (struct value){0};
    if (dtype_is_inexact(exponent.dtype))
        return refuse(call->front, "%s needs an integer exponent, not %s", call->name,
                      dtype_name(exponent.dtype));
    term_id power = value_promote(call->front, exponent, x.dtype);
    return value_array(term_op2(&call->front->graph, OP_LDEXP, x.id, power), x.dtype);
}

static struct value call_frexp(const struct call_site *call)
{
    struct graph *graph = &call->front->graph;
    struct value x;
    if (!read_float(call, &x))
        return (struct value){0};
    /* Or a narrow float's mantissa could round up to 1 when it is stored. */
    term_id rounded = term_cast(graph, x.id, x.dtype);
    term_id exponent = term_op1(graph, OP_EXPONENT, rounded);
    term_id mantissa = term_op2(graph, OP_LDEXP, rounded, term_op1(graph, OP_NEGATIVE, exponent));
    struct value parts[] = {value_array(mantissa, x.dtype),
                            value_array(term_cast(graph, exponent, DTYPE_INT32), DTYPE_INT32)};
    return value_sequence(call->front, VALUE_TUPLE, parts, 2);
}

/* Bool, integer, float, complex. */
static int category(enum dtype dtype)
{
    return dtype_is_integer(dtype) ? KIND_SIGNED : (int)dtype_kind(dtype);
}

/* A number yields to an array of no dimensions, and that to any other array. */
static int priority(const struct call_site *call, struct value x)
{
    return x.kind == VALUE_SCALAR ? 0 : 1 + (term_shape(&call->front->graph, x.id).rank > 0);
}

static enum dtype torch_dtype(struct value x)
{
    static const enum dtype defaults[] = {
        [KIND_BOOL] = DTYPE_BOOL,
        [KIND_SIGNED] = DTYPE_INT64,
        [KIND_FLOAT] = DTYPE_FLOAT32,
        [KIND_COMPLEX] = DTYPE_COMPLEX64,
    };
    return x.kind == VALUE_SCALAR ? defaults[dtype_kind(x.dtype)] : x.dtype;
}

static struct value call_torch_result_type(const struct call_site *call)
{
    if (!call_check_numbers(call, 2))
        return (struct value){0};
    bool swapped = category(call->args[0].dtype) < category(call->args[1].dtype);
    struct value high = call->args[swapped];
    struct value low = call->args[!swapped];
    int lead = priority(call, high) - priority(call, low);
    enum dtype dtype = torch_dtype(high);
    if (category(high.dtype) == category(low.dtype) && lead < 0)
        dtype = torch_dtype(low);
    else if (category(high.dtype) == category(low.dtype) && lead == 0)
        dtype = dtype_promote(dtype, torch_dtype(low));
    else if (dtype_is_inexact(low.dtype) && lead <= 0)
        dtype = dtype_promote(lead < 0 ? DTYPE_COMPLEX64 : dtype, torch_dtype(low));
    return (struct value){.kind = VALUE_DTYPE, .dtype = dtype};
}

const struct function numeric_functions[] = {
    {"ldexp", "x1 x2", 2, call_ldexp, .converts_lists = true, .element_wise = 3},
    {"frexp", "x", 1, .call = call_frexp, .element_wise = 1},
    {"torch_result_type", "a b", 2, .call = call_torch_result_type},
    {0},
};
