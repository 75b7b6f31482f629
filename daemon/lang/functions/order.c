/* The functions that pick from sorted arrays. */
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/ranking.h"

enum {
    /* Up to here, isin() compares with every element and sorts none. */
    MAX_COMPARED_ELEMENTS = 8
};

static bool read_real(const struct call_site *call, struct value *x)
{
    if (value_as_array(call->front, x, call->name) && dtype_is_complex(x->dtype))
        report_mistake(call->front->report, "%s takes real numbers, not %s", call->name,
                       dtype_name(x->dtype));
    return !call->front->report->failed;
}

struct sample {
    struct value x;
    struct value rows;   /* whose last axis is all of `axes` */
    struct value sorted; /* along that, by the caller */
    uint32_t axes;
    int64_t count;
    bool keepdims;
};

static bool sample_init(struct sample *s, const struct call_site *call, struct value axis,
                        struct value keepdims)
{
    struct front *front = call->front;
    *s = (struct sample){.x = call->args[0]};
    if (!read_real(call, &s->x) || !value_as_flag(front, keepdims, "keepdims", &s->keepdims))
        return false;
    struct shape source = value_shape(front, s->x), shape = {0};
    struct index_map map = {0};
    if (!value_as_axes(front, axis, source.rank, &s->axes))
        return false;
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (uint32_t d = 0; d < source.rank; d++)
            if ((s->axes >> d & 1) == reduced) {
                index_map_follow(&map, shape.rank, d, 1);
                shape.dims[shape.rank++] = source.dims[d];
            }
    term_id rows = term_view(&front->graph, s->x.id, &shape, &map);
    struct shape row = shape_without(&source, ~s->axes);
    s->count = shape_size(&row);
    shape = shape_without(&source, s->axes);
    if (!front_check_rank(front, shape.rank + 1))
        return false;
    shape.dims[shape.rank++] = s->count;
    rows = term_reshape(&front->graph, rows, &shape);
    s->rows = value_array(rows, s->x.dtype);
    return !front->report->failed;
}

static struct value sample_result(struct front *front, const struct sample *s, struct value result)
{
    if (dtype_is_inexact(s->x.dtype) && s->count > 0) /* a NaN is sorted last */
        result = FORMULA(front, "s y", "where(isnan(s[..., -1]), nan, y)", s->sorted, result);
    return s->keepdims ? value_keeping_axes(front, result, s->x, s->axes) : result;
}

static struct value call_median(const struct call_site *call)
{
    struct sample s;
    if (!sample_init(&s, call, call->args[1], call->args[4]))
        return (struct value){0};
    static const char *const middles[] = {"(s[..., i]/1 + s[..., i + 1]/1) / 2", "s[..., i]/1"};
    s.sorted = value_about_median(call, s.rows);
    struct shape shape = value_shape(call->front, s.sorted);
    bool is_whole = call->front->report->failed || shape.dims[shape.rank - 1] == s.count;
    return sample_result(call->front, &s,
                         FORMULA(call->front, "s i", s.count ? middles[s.count % 2] : "mean(s, -1)",
                                 s.sorted,
                                 value_int(call->front, is_whole ? (s.count - 1) / 2 : 0)));
}

/* `options` is the q of the greatest element. */
static struct value call_quantile(const struct call_site *call)
{
    enum {
        LINEAR,
        MIDPOINT,
        LOWER
    };
    static const char methods[] = "linear midpoint lower higher nearest";
    static const char *const weights[] = {"at - floor(at)", "(at > floor(at)) / 2"};
    static const char *const picks[] = {"s[int64(floor(at))]", "s[int64(ceil(at))]",
                                        "s[int64(rint(at))]"};
    struct front *front = call->front;
    struct value q = call->args[1];
    struct sample s;
    uint32_t method = LINEAR;
    if (!sample_init(&s, call, call->args[2], call->args[6]) || !read_real(call, &q) ||
        !value_as_choice(front, call->args[5], "method", methods, &method))
        return (struct value){0};
    if (s.count == 0)
        return refuse(front, "%s has no answer along an empty axis", call->name);

    s.sorted = call_within_unary(call, "sort", s.rows);
    if (method == LINEAR && call->function->options == 1 && !dtype_is_inexact(q.dtype))
        method = LOWER; /* which keeps the dtype, as NumPy does for a q of 0 or 1 */
    q = call->args[1].kind == VALUE_SCALAR ? call->args[1] : q;
    q = FORMULA(front, "q most", "q / most", q, value_int(front, call->function->options));
    struct value sorted = FORMULA(front, "s", "moveaxis(s, -1, 0)", s.sorted);
    struct value at = FORMULA(front, "q s",
                              "valid = require((q >= 0) & (q <= 1), 'a quantile must be from 0 to "
                              "1, and a percentile from 0 to 100')\n"
                              "where(valid, (len(s) - 1) * float64(q), 0)",
                              q, sorted);
    if (method >= LOWER)
        return sample_result(front, &s, FORMULA(front, "s at", picks[method - LOWER], sorted, at));

    enum dtype dtype = values_result_dtype((struct value[]){s.x, q}, 2);
    struct value t = FORMULA(front, "at", weights[method], at);
    struct shape shape = value_shape(front, t);
    uint32_t rank = shape.rank + value_shape(front, sorted).rank - 1;
    if (!front_check_rank(front, rank))
        return (struct value){0};
    while (shape.rank < rank)
        shape.dims[shape.rank++] = 1;
    t = value_array(term_reshape(&front->graph, value_promote(front, t, dtype), &shape), dtype);
    return sample_result(
        front, &s,
        FORMULA(front, "s at t",
                "a = t.dtype(s[int64(floor(at))]); b = t.dtype(s[int64(ceil(at))])\n"
                "where(t < 0.5, a + (b - a)*t, b - (b - a)*(1 - t))",
                sorted, at, t));
}

/* A binary search with a fixed number of steps, so that it is element-wise. */
static struct value call_searchsorted(const struct call_site *call)
{
    static const char *const comes_before[2][2] = {
        {"a < v", "a <= v"},
        {"~((a >= v) | isnan(a))", "(a <= v) | isnan(v)"},
    };
    struct front *front = call->front;
    struct value a = call->args[0], v = call->args[1];
    uint32_t side = 0;
    if (!read_real(call, &a) || !read_real(call, &v) ||
        !value_as_choice(front, call->args[2], "side", "left right", &side))
        return (struct value){0};
    struct shape shape = value_shape(front, a);
    if (shape.rank != 1)
        return refuse(front, "%s searches 1 dimension, not shape %s", call->name,
                      shape_format(&shape).text);
    if (value_is_given(call->args[3]))
        a = FORMULA(front, "a sorter",
                    "require(shape(sorter) == a.shape, 'sorter needs an index for each element')\n"
                    "take(a, sorter)",
                    a, call->args[3]);
    if (shape.dims[0] == 0)
        return FORMULA(front, "v", "zeros_like(v, int64)", v);

    const char *test = comes_before[dtype_is_inexact(a.dtype) || dtype_is_inexact(v.dtype)][side];
    enum dtype dtype = shape.dims[0] > UINT32_MAX ? DTYPE_INT64 : DTYPE_UINT32;
    struct value found = value_zeros(front, dtype, &(struct shape){0});
    /* Steps that were powers of two would lead a GPU's threads to the same bank of its cache. */
    for (int64_t left = shape.dims[0] + 1; left > 1 && !front->report->failed; left -= left / 2) {
        term_id half = scalars_size_term(&front->scalars, left / 2, found.id);
        struct value next = FORMULA(front, "found half", "found + found.dtype(half)", found,
                                    value_array(half, DTYPE_INT64));
        struct value last = value_pick(front, a, 0, FORMULA(front, "next", "next - 1", next));
        found = FORMULA(front, "passed next found", "where(passed, next, found)",
                        FORMULA(front, "a v", test, last, v), next, found);
    }
    return value_cast(front, found, DTYPE_INT64);
}

static struct value call_isin(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], set = call_within_unary(call, "ravel", call->args[1]);
    bool unique = false, inverts = false;
    if (!value_as_array(front, &x, call->name) || !value_as_array(front, &set, call->name) ||
        !value_as_flag(front, call->args[2], "assume_unique", &unique) ||
        !value_as_flag(front, call->args[3], "invert", &inverts))
        return (struct value){0};
    int64_t count = value_shape(front, set).dims[0];
    struct value found = FORMULA(front, "x", "zeros_like(x, bool)", x);
    if (count <= MAX_COMPARED_ELEMENTS)
        for (int64_t i = 0; i < count; i++)
            found = FORMULA(front, "found x s i", "found | (x == s[i])", found, x, set,
                            value_int(front, i));
    else if (dtype_is_complex(x.dtype) || dtype_is_complex(set.dtype))
        found = FORMULA(front, "x s", "any(x[..., None] == s, -1)", x, set);
    else
        found = FORMULA(front, "x s", "s = sort(s); s[searchsorted(s[:-1], x)] == x", x, set);
    return inverts ? call_within_unary(call, "invert", found) : found;
}

const struct function order_functions[] = {
    {"median", "a axis out overwrite_input keepdims", 1, .call = call_median},
    {"quantile", "a q axis out overwrite_input method keepdims", 2, call_quantile, .options = 1},
    {"percentile", "a q axis out overwrite_input method keepdims", 2, call_quantile,
     .options = 100},
    {"searchsorted", "a v side sorter", 2, .call = call_searchsorted, .element_wise = 2},
    {"isin", "element test_elements assume_unique invert", 2, .call = call_isin, .element_wise = 1},
    {0},
};
