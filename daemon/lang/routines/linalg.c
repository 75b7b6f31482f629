/* cholesky(), solve() and inv(). As NumPy's do, they work in double precision for any dtype. */
#include "daemon/ir/routines/linalg.h"

#include "daemon/ir/promotion.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/apply.h"

/* Widens `*dtype` to that of a result which the array is part of. False after any failure. */
static bool read_operand(const struct call_site *call, struct value *x, uint32_t least_rank,
                         enum dtype *dtype)
{
    if (!call_read_array(call, x, least_rank))
        return false;
    if (dtype_is_narrow(x->dtype) && dtype_is_inexact(x->dtype))
        report_mistake(call->front->report, "%s does not take %s; cast it to float32", call->name,
                       dtype_name(x->dtype));
    *dtype = dtype_promote(*dtype, dtype_is_inexact(x->dtype) ? x->dtype : DTYPE_FLOAT64);
    return !call->front->report->failed;
}

static bool read_square(const struct call_site *call, struct value *a, enum dtype *dtype)
{
    *dtype = DTYPE_FLOAT32;
    if (!read_operand(call, a, 2, dtype))
        return false;
    struct shape shape = value_shape(call->front, *a);
    if (shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        report_mistake(call->front->report, "%s needs square matrices, but the shape is %s",
                       call->name, shape_format(&shape).text);
    return !call->front->report->failed;
}

static struct value transposed(struct front *front, struct value x)
{
    return FORMULA(front, "x", "x.mT", x);
}

/* A step that starts from `x`, for a result of this dtype. */
static struct application step_from(struct front *front, enum linalg_step step, struct value x,
                                    enum dtype dtype)
{
    enum dtype wide = dtype_promote(dtype, DTYPE_FLOAT64);
    return (struct application){.kind = ROUTINE_LINALG,
                                .inputs = {value_convert(front, x, wide)},
                                .outputs = {{wide, value_shape(front, x)}},
                                .options = {[LINALG_STEP] = step}};
}

static struct value call_cholesky(const struct call_site *call)
{
    struct front *front = call->front;
    struct value a = call->args[0];
    enum dtype dtype;
    bool is_upper = false;
    if (!read_square(call, &a, &dtype) || !value_as_flag(front, call->args[1], "upper", &is_upper))
        return (struct value){0};
    struct shape shape = value_shape(front, a);
    if (shape_size(&shape) == 0)
        return value_zeros(front, dtype, &shape);

    /* The lower triangle by columns is the upper one by rows. */
    struct application factor =
        step_from(front, LINALG_CHOLESKY, is_upper ? a : transposed(front, a), dtype);
    factor.checks[0] = "linalg.cholesky(): a matrix is not positive definite";
    return FORMULA(front, "u t", is_upper ? "triu(u).astype(t)" : "tril(u.mT).astype(t)",
                   routine_apply(front, &factor), value_dtype(dtype));
}

/*
 * `b` has the result's shape, and elements. Its columns are gathered by the matrix of `a` that they
 * go with, so that a matrix which is broadcast is factorised once, and is not copied.
 */
static struct value solve_stack(struct front *front, struct value a, struct value b,
                                enum dtype dtype, const char *if_singular)
{
    struct shape stack = value_shape(front, a), shape = value_shape(front, b);
    struct application factor = step_from(front, LINALG_LU, transposed(front, a), dtype);
    factor.outputs[1].dtype = DTYPE_INT32;
    factor.outputs[1].shape = stack;
    factor.outputs[1].shape.dims[stack.rank - 1] = 1;
    factor.checks[0] = if_singular;
    struct value factors = routine_apply(front, &factor);
    if (front->report->failed)
        return factors;

    /* First the axes of a's stack, then b's others and its columns, and last the rows. */
    struct shape gathered = {0};
    struct index_map there = {0}, back = {0};
    uint32_t rows = shape.rank - 2, extra = shape.rank - stack.rank;
    for (int group = 0; group < 3; group++)
        for (uint32_t d = 0; d < shape.rank; d++) {
            bool is_of_stack = d >= extra && d < rows && stack.dims[d - extra] > 1;
            if (group != (is_of_stack ? 0 : d == rows ? 2 : 1))
                continue;
            index_map_follow(&there, gathered.rank, d, 1);
            index_map_follow(&back, d, gathered.rank, 1);
            gathered.dims[gathered.rank++] = shape.dims[d];
        }
    b = value_array(term_view(&front->graph, b.id, &gathered, &there), b.dtype);
    struct application substitute = step_from(front, LINALG_SUBSTITUTE, b, dtype);
    substitute.inputs[LINALG_FACTORS] = value_item(front, factors, 0);
    substitute.inputs[LINALG_PIVOTS] = value_item(front, factors, 1);
    struct value x = routine_apply(front, &substitute);
    if (front->report->failed)
        return x;
    x = value_array(term_view(&front->graph, x.id, &shape, &back), x.dtype);
    return value_convert(front, x, dtype);
}

static struct value call_solve(const struct call_site *call)
{
    struct front *front = call->front;
    struct value a = call->args[0], b = call->args[1];
    enum dtype dtype;
    if (!read_square(call, &a, &dtype) || !read_operand(call, &b, 1, &dtype))
        return (struct value){0};
    const struct shape square = value_shape(front, a), given = value_shape(front, b);
    if (given.rank == 1)
        b = FORMULA(front, "b", "b[:, None]", b);
    struct shape wanted = square, columns = value_shape(front, b), shape;
    if (front->report->failed)
        return (struct value){0};
    wanted.dims[wanted.rank - 1] = 1;
    if (columns.dims[columns.rank - 2] != square.dims[square.rank - 1] ||
        !shape_broadcast(&wanted, &columns, &shape))
        return refuse(front, "%s cannot pair matrices of shape %s with right sides of shape %s",
                      call->name, shape_format(&square).text, shape_format(&given).text);

    struct value x = value_zeros(front, dtype, &shape);
    if (!front->report->failed && shape_size(&shape) > 0)
        x = solve_stack(front, a, value_array(term_broadcast(&front->graph, b.id, &shape), b.dtype),
                        dtype, "linalg.solve(): a matrix is singular");
    return given.rank == 1 ? FORMULA(front, "x", "x[..., 0]", x) : x;
}

static struct value call_inv(const struct call_site *call)
{
    struct front *front = call->front;
    struct value a = call->args[0];
    enum dtype dtype;
    if (!read_square(call, &a, &dtype))
        return (struct value){0};
    struct shape shape = value_shape(front, a);
    if (shape_size(&shape) == 0)
        return value_zeros(front, dtype, &shape);
    return solve_stack(front, a, FORMULA(front, "a", "broadcast_to(eye(a.shape[-1]), a.shape)", a),
                       dtype, "linalg.inv(): a matrix is singular");
}

const struct function linalg_functions[] = {
    {"linalg.cholesky", "a upper", 1, .call = call_cholesky},
    {"linalg.solve", "a b", 2, .call = call_solve},
    {"linalg.inv", "a", 1, .call = call_inv},
    {0},
};
