#include "daemon/ir/routines/products.h"

#include "daemon/lang/functions/masks.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* A row of matmul_int8() this long cannot overflow an int32. */
    PACKED_MAX_DEPTH = 1 << 23,
    /* Tensor cores take float8 where k and n are multiples of this. */
    FLOAT8_GRAIN = 16,
    /* A formula does this many multiply-adds in the time that a routine takes to start. */
    FEW_OPERATIONS = 1 << 15,
    /* Routines work on blocks, which they would leave nearly empty with sides as short as these. */
    TINY_SIDE = 4,
    THIN_SIDE = 8,
    INTEGER_LEAST_SIDE = 8,
    INTEGER_LEAST_RESULTS = 1 << 16,
    /* In one program, since one pass may load the two views of each. */
    MOST_SPELT_TERMS = PHASE_MAX_OPERANDS / 4,
};

/* An argument as a stack of matrices. */
struct stack {
    struct value value;
    struct shape shape; /* as it was given */
    struct shape batch;
    int64_t rows, columns;
};

/* A vector counts as one row. */
static bool stack_init(struct stack *x, const struct call_site *call, uint32_t place,
                       uint32_t least_rank)
{
    *x = (struct stack){.value = call->args[place]};
    if (!value_as_array(call->front, &x->value, call->name))
        return false;
    x->shape = term_shape(&call->front->graph, x->value.id);
    uint32_t rank = x->shape.rank;
    if (rank < least_rank) {
        report_mistake(call->front->report,
                       "argument %u of %s needs at least %u dimension%s, but its shape is %s",
                       place + 1, call->name, least_rank, least_rank == 1 ? "" : "s",
                       shape_format(&x->shape).text);
        return false;
    }
    x->batch = shape_without(&x->shape, rank == 1 ? 1 : 3U << (rank - 2));
    x->rows = rank == 1 ? 1 : x->shape.dims[rank - 2];
    x->columns = x->shape.dims[rank - 1];
    return true;
}

static struct shape with_dimension(struct shape shape, int64_t size)
{
    shape.dims[shape.rank++] = size;
    return shape;
}

static struct shape with_matrix(struct shape batch, int64_t rows, int64_t columns)
{
    return with_dimension(with_dimension(batch, rows), columns);
}

static bool join_batches(const struct call_site *call, const struct stack *a, const struct stack *b,
                         struct shape *batch)
{
    if (!shape_broadcast(&a->batch, &b->batch, batch))
        report_mistake(call->front->report,
                       "%s cannot broadcast the leading dimensions of shapes %s and %s", call->name,
                       shape_format(&a->shape).text, shape_format(&b->shape).text);
    return !call->front->report->failed;
}

static void spread(struct front *front, struct stack *x, const struct shape *batch)
{
    if (x->shape.rank == 1 || shape_equal(&x->batch, batch))
        return;
    struct shape shape = with_matrix(*batch, x->rows, x->columns);
    x->value.id = term_broadcast(&front->graph, x->value.id, &shape);
    x->batch = *batch;
}

static struct value transposed(const struct call_site *call, struct value x)
{
    return call_within_unary(call, "matrix_transpose", x);
}

static int64_t longest_side(const struct product *p)
{
    return MAX(p->m, MAX(p->n, p->k));
}

static struct value apply(const struct call_site *call, struct application *application,
                          const struct product *product)
{
    int64_t longest = longest_side(product);
    if (longest > INT32_MAX)
        report_failure(call->front->report, STATUS_LIMIT,
                       "%s takes matrices of up to %d rows and columns, not %" PRId64, call->name,
                       INT32_MAX, longest);
    if (!graph_check_size(&call->front->graph, &application->outputs[0].shape))
        return (struct value){0};
    memcpy(application->options, product, sizeof *product);
    application->operations =
        (double)product->batch * (double)product->m * (double)product->n * (double)product->k;
    return routine_apply(call->front, application);
}

/* As a reduction, which is exact for integers, and reads two vectors only once. */
static struct value sum_of_products(const struct call_site *call, struct stack *a, struct stack *b)
{
    struct front *front = call->front;
    if (b->shape.rank > 1) {
        if (a->shape.rank > 1)
            b->value =
                call_within(call, "expand_dims", b->value, value_literal(front, weak_int(-3)));
        a->value = call_within(call, "expand_dims", a->value, value_literal(front, weak_int(-1)));
    }
    struct value terms = call_within(call, "multiply", a->value, b->value);
    if (front->report->failed)
        return terms;
    uint32_t axis = term_shape(&front->graph, terms.id).rank - (b->shape.rank > 1 ? 2 : 1);
    enum op op = terms.dtype == DTYPE_BOOL ? OP_REDUCE_MAX : OP_REDUCE_SUM;
    return value_array(term_reduce(&front->graph, op, terms.id, 1U << axis), terms.dtype);
}

/* Each result is one expression, which is several times faster than so short a reduction. It is
   stored, or each view of it would be as many views again of the factors. */
static struct value spelt_out(struct front *front, const struct stack *a, const struct stack *b)
{
    struct value sum = value_int(front, 0);
    for (int64_t k = 0; k < b->rows; k++)
        sum = FORMULA(front, "sum a b k", "sum + a[..., k, None] * b[..., k, None, :]", sum,
                      a->value, b->value, value_int(front, k));
    front->spelt_terms += b->rows;
    sum = value_cast(front, sum, sum.dtype);
    return value_array(term_copy_as(&front->graph, sum.id, sum.dtype), sum.dtype);
}

static bool has_few_operations(const struct product *p)
{
    return p->batch * p->m * p->n <= FEW_OPERATIONS / p->k;
}

static bool must_be_routine(const struct front *front, enum dtype dtype, const struct product *p)
{
    bool is_tiny = has_few_operations(p) || longest_side(p) <= TINY_SIDE;
    return front->prefers_products && dtype_is_inexact(dtype) && !is_tiny;
}

static bool suits_spelling(const struct front *front, enum dtype dtype, const struct product *p)
{
    return dtype != DTYPE_BOOL && !has_few_operations(p) && p->k > 1 && p->k <= THIN_SIDE &&
           MIN(p->m, p->n) > 1 && MIN(p->m, p->n) <= THIN_SIDE &&
           front->spelt_terms + p->k <= MOST_SPELT_TERMS;
}

static bool suits_reduction(enum dtype dtype, const struct product *p)
{
    int64_t results = p->batch * p->m * p->n, narrowest = MIN(p->m, p->n);
    if (longest_side(p) > INT32_MAX)
        return !dtype_is_inexact(dtype);
    if (narrowest == 1 || p->k == 1 || has_few_operations(p))
        return true;
    if (!dtype_is_inexact(dtype))
        return narrowest < INTEGER_LEAST_SIDE || results < INTEGER_LEAST_RESULTS;
    return MAX(p->m, p->n) <= TINY_SIDE;
}

/* A factor is rounded as it would be for a routine. Where each of its elements serves several
   results, one that is computed is stored. So is one in the host's memory, if they are many. */
static struct value as_factor(struct front *front, const struct stack *x, const struct product *p)
{
    struct graph *graph = &front->graph;
    const struct term *term = graph_term(graph, x->value.id);
    if (term->kind == TERM_VIEW)
        term = graph_term(graph, term->args[0]);
    if (term_slides(graph, term))
        term = graph_term(graph, term->args[0]);
    enum dtype dtype = x->value.dtype;
    int64_t uses =
        has_few_operations(p) ? 1 : p->batch * p->m * p->n / (shape_size(&x->shape) / p->k);
    bool is_at_hand =
        term->stored == dtype || (term->kind == TERM_REDUCTION && term->dtype == dtype);
    if (is_at_hand && term->kind == TERM_INPUT && uses > THIN_SIDE) {
        is_at_hand = !(graph->copied_arguments >> term->index & 1);
        graph->reused_arguments |= (uint64_t)is_at_hand << term->index;
    }
    if (is_at_hand)
        return x->value;
    return uses > 1 ? value_array(term_copy_as(graph, x->value.id, dtype), dtype)
                    : value_cast(front, x->value, dtype);
}

static bool is_stored_transposed(const struct call_site *call, const struct stack *x)
{
    return x->shape.rank > 1 && dtype_is_inexact(x->value.dtype) &&
           !routine_reads_in_place(call->front, x->value) &&
           routine_reads_in_place(call->front, transposed(call, x->value));
}

/* Neighbours in the batch that meet the same matrix of b are rows of one taller matrix. */
static void stack_rows(struct product *product, struct shape *batch, struct shape *other_batch)
{
    while (batch->rank > 0 && batch->dims[batch->rank - 1] <= INT32_MAX / product->m &&
           (other_batch->rank == 0 || other_batch->dims[other_batch->rank - 1] == 1)) {
        int64_t *count = &batch->dims[--batch->rank];
        product->m *= *count;
        product->batch /= *count;
        *count = 0;
        if (other_batch->rank > 0)
            other_batch->dims[--other_batch->rank] = 0;
    }
}

static struct value multiply_stacks(const struct call_site *call, struct stack *a, struct stack *b,
                                    const struct shape *batch, const struct shape *shape, bool tf32)
{
    struct front *front = call->front;
    enum dtype dtype = a->value.dtype;
    struct product product = {shape_size(batch), a->rows, b->columns, b->rows,
                              .tf32 = tf32 && dtype == DTYPE_FLOAT32};
    bool wants_depth_last = dtype == DTYPE_FLOAT8_E4M3FN && product.k % FLOAT8_GRAIN == 0 &&
                            product.n % FLOAT8_GRAIN == 0;

    product.a.shared = shape_size(&a->batch) == 1;
    if (!product.a.shared)
        spread(front, a, batch);
    product.a.transposed = !wants_depth_last && is_stored_transposed(call, a);

    struct shape outer = *batch;
    struct shape other_outer = b->batch;
    if (!product.a.shared && !product.a.transposed)
        stack_rows(&product, &outer, &other_outer);
    product.b.shared = shape_size(&b->batch) == 1;
    if (!product.b.shared) {
        while (outer.rank < batch->rank)
            outer = with_dimension(outer, 1);
        spread(front, b, &outer);
    }
    product.b.transposed = wants_depth_last || is_stored_transposed(call, b);

    struct application application = {
        .kind = dtype_is_inexact(dtype) ? ROUTINE_MATMUL : ROUTINE_INTEGER_MATMUL,
        .inputs = {product.a.transposed ? transposed(call, a->value) : a->value,
                   product.b.transposed ? transposed(call, b->value) : b->value},
        .outputs = {{dtype, *shape}},
    };
    return apply(call, &application, &product);
}

static struct value call_matmul(const struct call_site *call)
{
    struct front *front = call->front;
    struct stack a, b;
    struct shape batch;
    bool tf32 = false;
    if (!value_as_flag(front, call->args[2], "tf32", &tf32))
        return (struct value){0};
    if (call_has_selected_vectors(call))
        return selections_dot(call, call->args[0], call->args[1], (struct value){0});
    if (!stack_init(&a, call, 0, 1) || !stack_init(&b, call, 1, 1))
        return (struct value){0};
    if (b.shape.rank == 1) {
        b.rows = b.columns;
        b.columns = 1;
    }
    if (a.columns != b.rows)
        return refuse(front, "%s cannot multiply shapes %s and %s: %" PRId64 " is not %" PRId64,
                      call->name, shape_format(&a.shape).text, shape_format(&b.shape).text,
                      a.columns, b.rows);
    if (!join_batches(call, &a, &b, &batch))
        return (struct value){0};
    struct shape shape = a.shape.rank > 1 ? with_dimension(batch, a.rows) : batch;
    if (b.shape.rank > 1)
        shape = with_dimension(shape, b.columns);
    if (!graph_check_size(&front->graph, &shape))
        return (struct value){0};

    enum dtype dtype = dtype_promote(a.value.dtype, b.value.dtype);
    if (shape_size(&shape) == 0 || a.columns == 0)
        return value_zeros(front, dtype, &shape);
    a.value = value_convert(front, a.value, dtype);
    b.value = value_convert(front, b.value, dtype);
    /* A formula needs one more dimension, and would not saturate. */
    bool has_formula = dtype != DTYPE_FLOAT8_E4M3FN && shape.rank < LIMIT_DIMS;
    if (dtype_size(dtype) > sizeof(int64_t) && dtype_is_integer(dtype))
        return sum_of_products(call, &a, &b);
    if (has_formula && a.rows == 1 && b.columns == 1)
        return sum_of_products(call, &a, &b);
    struct product sizes = {shape_size(&batch), a.rows, b.columns, .k = b.rows};
    /* Single rows that meet one wide matrix are a matrix too. */
    if (a.rows == 1 && b.columns > THIN_SIDE && shape_size(&b.batch) == 1)
        sizes = (struct product){1, sizes.batch, sizes.n, .k = sizes.k};
    bool is_spelt = suits_spelling(front, dtype, &sizes);
    if (has_formula && !must_be_routine(front, dtype, &sizes) &&
        (is_spelt || suits_reduction(dtype, &sizes))) {
        a.value = as_factor(front, &a, &sizes);
        b.value = as_factor(front, &b, &sizes);
        return is_spelt ? spelt_out(front, &a, &b)
                        : value_cast(front, sum_of_products(call, &a, &b), dtype);
    }
    return multiply_stacks(call, &a, &b, &batch, &shape, tf32);
}

static struct value call_matmul_int8(const struct call_site *call)
{
    struct front *front = call->front;
    struct stack x, packed;
    if (!stack_init(&x, call, 0, 1) || !stack_init(&packed, call, 1, 2))
        return (struct value){0};
    if (x.value.dtype != DTYPE_INT8 || packed.value.dtype != DTYPE_UINT8)
        return refuse(front, "%s takes int8 and uint8, not %s and %s", call->name,
                      dtype_name(x.value.dtype), dtype_name(packed.value.dtype));
    if (packed.shape.rank > 2 || x.columns != WEIGHTS_PER_BYTE * packed.rows)
        return refuse(front, "%s takes shapes (..., K) and (K / 4, N), not %s and %s", call->name,
                      shape_format(&x.shape).text, shape_format(&packed.shape).text);
    if (x.columns > PACKED_MAX_DEPTH)
        report_failure(front->report, STATUS_LIMIT, "%s takes a K of up to %d, not %" PRId64,
                       call->name, PACKED_MAX_DEPTH, x.columns);
    struct shape rows = shape_without(&x.shape, 1U << (x.shape.rank - 1));
    struct shape shape = with_dimension(rows, packed.columns);
    if (!graph_check_size(&front->graph, &shape))
        return (struct value){0};
    if (shape_size(&shape) == 0 || x.columns == 0)
        return value_zeros(front, DTYPE_INT32, &shape);

    struct application application = {
        .kind = ROUTINE_PACKED_MATMUL,
        .inputs = {x.value, packed.value},
        .outputs = {{DTYPE_INT32, with_dimension(rows, packed_pitch(packed.columns))}},
    };
    struct product product = {1, shape_size(&rows), packed.columns, .k = x.columns};
    return routine_first_columns(front, apply(call, &application, &product), &shape);
}

/* elu(x) + 1 */
static struct value features(const struct call_site *call, struct value x)
{
    struct value zero = value_literal(call->front, weak_int(0));
    return call_within(call, "add", call_within(call, "maximum", x, zero),
                       call_within_unary(call, "exp", call_within(call, "minimum", x, zero)));
}

/* Linear attention spelt as products, for float64 and empty arrays, which the routine does not
   take. */
static struct value attend_by_products(const struct call_site *call, struct value query,
                                       struct value key, struct value value, struct value eps)
{
    struct value last = value_literal(call->front, weak_int(-1));
    query = features(call, query);
    key = transposed(call, features(call, key));
    struct value totals =
        call_within(call, "expand_dims", call_within(call, "sum", key, last), last);
    struct value summary = call_within(call, "matmul", key, value);
    struct value weights =
        call_within(call, "add", call_within(call, "matmul", query, totals), eps);
    return call_within(call, "divide", call_within(call, "matmul", query, summary), weights);
}

static struct value attend(const struct call_site *call, struct stack *query, struct stack *key,
                           struct stack *value, struct value eps, bool tf32)
{
    struct front *front = call->front;
    struct application summarise = {
        .kind = ROUTINE_LINEAR_ATTENTION,
        .inputs = {key->value, value->value},
        .outputs = {{DTYPE_FLOAT32,
                     with_matrix(key->batch, key->columns, summary_pitch(value->columns))}},
    };
    struct product product = {
        shape_size(&key->batch), key->columns, value->columns, key->rows, tf32,
        .step = LINEAR_SUMMARISE};
    struct stack summary = {apply(call, &summarise, &product), summarise.outputs[0].shape,
                            key->batch, key->columns, summary_pitch(value->columns)};
    if (front->report->failed)
        return (struct value){0};

    product = (struct product){
        shape_size(&query->batch), query->rows, value->columns, query->columns, tf32,
        .step = LINEAR_ANSWER};
    spread(front, &summary, &query->batch);
    struct application answer = {
        .kind = ROUTINE_LINEAR_ATTENTION,
        .inputs = {query->value, summary.value},
        .outputs = {{query->value.dtype, with_matrix(query->batch, query->rows, value->columns)}},
        .numbers = {eps},
    };
    return apply(call, &answer, &product);
}

static struct value call_linear_attention(const struct call_site *call)
{
    struct front *front = call->front;
    struct stack query, key, value;
    bool tf32 = false;
    struct value eps =
        value_is_given(call->args[3]) ? call->args[3] : value_literal(front, weak_float(1e-6));
    if (!stack_init(&query, call, 0, 2) || !stack_init(&key, call, 1, 2) ||
        !stack_init(&value, call, 2, 2) || !value_as_flag(front, call->args[4], "tf32", &tf32) ||
        !check_real_scalar(front, eps, "eps"))
        return (struct value){0};
    enum dtype dtype = query.value.dtype;
    if (!dtype_is_float16_or_wider(dtype) || key.value.dtype != dtype || value.value.dtype != dtype)
        return refuse(
            front, "%s takes three arrays of one float dtype of 16 bits or more, not %s, %s and %s",
            call->name, dtype_name(dtype), dtype_name(key.value.dtype),
            dtype_name(value.value.dtype));
    if (query.columns != key.columns || key.rows != value.rows)
        return refuse(front,
                      "%s takes shapes (..., M, D), (..., L, D) and (..., L, E), not %s, %s and %s",
                      call->name, shape_format(&query.shape).text, shape_format(&key.shape).text,
                      shape_format(&value.shape).text);

    struct shape batch;
    if (!join_batches(call, &key, &value, &batch))
        return (struct value){0};
    spread(front, &key, &batch);
    spread(front, &value, &batch);
    if (!join_batches(call, &query, &key, &batch))
        return (struct value){0};
    spread(front, &query, &batch);
    if (front->report->failed)
        return (struct value){0};
    if (dtype == DTYPE_FLOAT64 || shape_size(&query.shape) == 0 || shape_size(&value.shape) == 0 ||
        shape_size(&key.shape) == 0)
        return attend_by_products(call, query.value, key.value, value.value, eps);
    return attend(call, &query, &key, &value, eps, tf32);
}

const struct function matmul_functions[] = {
    {"matmul", "x1 x2 tf32", 2, .call = call_matmul},
    {0},
};

/* matmul() chooses this routine itself. */
const struct function integer_matmul_functions[] = {{0}};

const struct function packed_matmul_functions[] = {
    {"matmul_int8", "x packed", 2, .call = call_matmul_int8},
    {0},
};

const struct function linear_attention_functions[] = {
    {"linear_attention", "query key value eps tf32", 3, .call = call_linear_attention},
    {0},
};
