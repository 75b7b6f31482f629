/* Norms and covariances. */
#include "daemon/lang/functions/formulas.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/selection.h"

struct norm {
    const struct call_site *call;
    struct value x, ord, axis;
    struct value keepdims; /* true only for a selection, whose reduction must put its axes back */
};

/* Whether `ord`, a real number, is the one that `test` asks for. */
static bool has_order(const struct norm *norm, const char *test)
{
    struct front *front = norm->call->front;
    bool holds = false;
    value_as_flag(front, FORMULA(front, "ord", test, norm->ord), "ord", &holds);
    return holds;
}

static struct value euclidean_norm(const struct norm *norm)
{
    struct front *front = norm->call->front;
    struct value squares = value_array(term_squared_magnitude(&front->graph, norm->x.id),
                                       dtype_real_part(norm->x.dtype));
    if (norm->x.kind == VALUE_SELECTION)
        squares = value_selected(front, squares, norm->x.mask);
    return FORMULA(front, "squares axis k", "sqrt(sum(squares, axis, keepdims=k))", squares,
                   norm->axis, norm->keepdims);
}

static struct value vector_norm(const struct norm *norm)
{
    static const char *const orders[][2] = {
        {"ord == inf", "max(abs(x), axis, keepdims=k, initial=0)"},
        {"ord == -inf", "min(abs(x), axis, keepdims=k)"},
        {"ord == 0", "count_nonzero(x, axis, keepdims=k).astype(x.real.dtype)"},
        {"ord == 1", "sum(abs(x), axis, keepdims=k)"},
        {"True", "sum(abs(x)**ord, axis, keepdims=k)**(1/ord)"},
    };
    struct front *front = norm->call->front;
    if (!value_is_given(norm->ord))
        return euclidean_norm(norm);
    if (norm->ord.kind != VALUE_SCALAR || dtype_is_complex(norm->ord.dtype))
        return refuse(front, "the ord of a vector must be an int or a float, not %s",
                      value_description(norm->ord));
    if (has_order(norm, "ord == 2"))
        return euclidean_norm(norm);
    size_t i = 0;
    while (!has_order(norm, orders[i][0]) && !front->report->failed)
        i++;
    return FORMULA(front, "x ord axis k", orders[i][1], norm->x, norm->ord, norm->axis,
                   norm->keepdims);
}

static struct value matrix_norm(const struct norm *norm)
{
    static const char *const orders[][2] = {
        {"ord == 1", "max(sum(abs(x), -2), -1, initial=0)"},
        {"ord == -1", "min(sum(abs(x), -2), -1)"},
        {"ord == inf", "max(sum(abs(x), -1), -1, initial=0)"},
        {"ord == -inf", "min(sum(abs(x), -1), -1)"},
    };
    struct front *front = norm->call->front;
    if (!value_is_given(norm->ord) ||
        (norm->ord.kind == VALUE_STRING && word_is(value_text(norm->ord), "fro")))
        return euclidean_norm(norm);
    if (!value_check_number(front, norm->x, norm->call->name))
        return (struct value){0};
    struct value x = FORMULA(front, "x axis", "moveaxis(x, axis, (-2, -1))", norm->x, norm->axis);
    for (size_t i = 0; norm->ord.kind == VALUE_SCALAR && i < sizeof orders / sizeof *orders; i++)
        if (has_order(norm, orders[i][0]))
            return FORMULA(front, "x", orders[i][1], x);
    return refuse(front, "the ord of a matrix must be 'fro', 1, -1, inf or -inf; Kiln has no "
                         "singular values");
}

/* Without a `kind`, the number of axes decides it. */
static struct value take_norm(struct norm norm, struct value keepdims,
                              struct value (*kind)(const struct norm *))
{
    struct front *front = norm.call->front;
    uint32_t axes = 0;
    bool keeps = false;
    bool is_selection = norm.x.kind == VALUE_SELECTION;
    if (!is_selection && !value_as_array(front, &norm.x, norm.call->name))
        return (struct value){0};
    struct shape shape = is_selection ? selection_shape(front, norm.x) : value_shape(front, norm.x);
    if (!value_as_axes(front, norm.axis, shape.rank, &axes) ||
        !value_as_flag(front, keepdims, "keepdims", &keeps))
        return (struct value){0};
    if (!dtype_is_inexact(norm.x.dtype))
        norm.x = FORMULA(front, "x", "float64(x)", norm.x);
    norm.keepdims = value_literal(front, weak_bool(keeps && is_selection));
    int count = __builtin_popcount(axes);
    if (!kind && (count == 1 || (!value_is_given(norm.axis) && !value_is_given(norm.ord)))) {
        kind = vector_norm;
    } else if (!kind && count == 2) {
        kind = matrix_norm;
        norm.axis = value_or(norm.axis, FORMULA(front, "x", "out = 0, 1", norm.x));
    } else if (!kind) {
        return refuse(front, "%s takes 1 or 2 axes, not %d", norm.call->name, count);
    }
    struct value result = kind(&norm);
    return keeps && !is_selection ? value_keeping_axes(front, result, norm.x, axes) : result;
}

static struct value call_norm(const struct call_site *call)
{
    const struct value *args = call->args;
    return take_norm((struct norm){call, args[0], args[1], .axis = args[2]}, args[3],
                     call->function->options ? vector_norm : NULL);
}

static struct value call_matrix_norm(const struct call_site *call)
{
    struct norm norm = {call, call->args[0], .ord = call->args[1]};
    call_read_array(call, &norm.x, 2);
    norm.axis = FORMULA(call->front, "x", "out = -2, -1", norm.x);
    return take_norm(norm, call->args[2], matrix_norm);
}

/* A row for each variable. */
static struct value read_variables(const struct call_site *call, struct value x, bool in_rows)
{
    if (!value_as_array(call->front, &x, call->name))
        return (struct value){0};
    uint32_t rank = value_shape(call->front, x).rank;
    if (rank > 2)
        return refuse(call->front, "%s takes up to 2 dimensions, not %u", call->name, rank);
    if (rank < 2)
        return FORMULA(call->front, "x", "x.reshape(1, x.size)", x);
    return in_rows ? x : call_within_unary(call, "transpose", x);
}

/* 1 where there are none. */
static struct value read_weights(const struct call_site *call, struct value w, struct value x)
{
    struct front *front = call->front;
    if (!value_is_given(w))
        return value_int(front, 1);
    value_as_array(front, &w, call->name);
    return FORMULA(front, "w x",
                   "require(w.shape == x.shape[1:], 'cov() needs a weight for each observation')\n"
                   "w = w.astype(x.real.dtype)\n"
                   "w * require(w >= 0, 'cov(): a weight is negative')",
                   w, x);
}

static struct value call_cov(const struct call_site *call)
{
    struct front *front = call->front;
    const struct value *args = call->args;
    bool in_rows = true, biased = false;
    value_as_flag(front, args[2], "rowvar", &in_rows);
    value_as_flag(front, args[3], "bias", &biased);
    struct value x = read_variables(call, args[0], in_rows);
    if (value_is_given(args[1])) {
        struct value y =
            read_variables(call, args[1], in_rows || value_shape(front, args[1]).dims[0] == 1);
        x = FORMULA(front, "x y",
                    "require(x.shape[1] == y.shape[1], 'cov() needs as many observations in y as "
                    "in m'); concatenate([x, y])",
                    x, y);
    }
    struct value ddof = value_or(args[4], value_int(front, !biased));
    if (!value_check_int(front, ddof, "ddof"))
        return (struct value){0};
    enum dtype dtype = dtype_promote(x.dtype, DTYPE_FLOAT64);
    if (value_as_dtype(front, args[7], &dtype) && !dtype_is_inexact(dtype))
        return refuse(front, "%s needs a float dtype, not %s", call->name, dtype_name(dtype));
    x = value_convert(front, x, dtype);
    if (!value_is_given(args[5]) && !value_is_given(args[6]))
        return FORMULA(front, "x ddof",
                       "d = x - mean(x, 1, keepdims=True); n = x.shape[1] - ddof\n"
                       "squeeze(d @ d.conj().T / (n * (n > 0)))",
                       x, ddof);
    struct value frequencies = read_weights(call, args[5], x);
    return FORMULA(front, "x ddof f a",
                   "w = f*a; total = sum(w); d = x - sum(x*w, 1, keepdims=True) / total\n"
                   "squeeze(d @ (d*w).conj().T / maximum(total - ddof*sum(w*a) / total, 0))",
                   x, ddof, frequencies, read_weights(call, args[6], x));
}

const struct function statistics_functions[] = {
    {"linalg.norm", "x ord axis keepdims", 1, call_norm, .options = false},
    {"linalg.vector_norm", "x ord axis keepdims", 1, call_norm, .options = true},
    {"linalg.matrix_norm", "x ord keepdims", 1, .call = call_matrix_norm},
    {"cov", "m y rowvar bias ddof fweights aweights dtype", 1, .call = call_cov},
    {0},
};
