#include "daemon/lang/routines/bias.h"

#include "daemon/ir/routines/products.h"
#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"

static bool is_operation(const struct term *term, enum op op)
{
    return term->kind == TERM_OPERATION && term->op == op;
}

static const struct term *argument_of(const struct graph *graph, const struct term *term,
                                      uint32_t which)
{
    return graph_term(graph, term->args[which]);
}

/* The x of maximum(x, 0), or NULL. */
static const struct term *rectified_term(const struct graph *graph, const struct term *term)
{
    for (uint32_t i = 0; is_operation(term, OP_MAXIMUM) && i < 2; i++) {
        const struct term *floor = argument_of(graph, term, i);
        if (is_operation(floor, OP_CONSTANT) && floor->value.words[0] == 0)
            return argument_of(graph, term, !i);
    }
    return NULL;
}

static bool is_plain_product(const struct graph *graph, const struct term *term, enum dtype dtype)
{
    if (term->kind != TERM_RESULT || term->stored != dtype)
        return false;
    const struct routine *routine = graph_routine(graph, term->args[0]);
    return routine->kind == ROUTINE_MATMUL && !product_of(routine).biased;
}

/* Gives 0 unless argument `which` of the sum is such a product, and the other its bias. */
static term_id apply_with_bias(struct front *front, const struct term *sum, uint32_t which,
                               enum dtype dtype, bool rectified)
{
    const struct graph *graph = &front->graph;
    const struct term *result = argument_of(graph, sum, which);
    if (!is_plain_product(graph, result, dtype) || !shape_equal(&result->shape, &sum->shape))
        return 0;
    const struct routine *routine = graph_routine(graph, result->args[0]);
    struct product product = product_of(routine);
    struct value bias = value_array(sum->args[!which], dtype);
    struct shape row = term_shape(graph, bias.id);
    if (row.rank == 0 || row.dims[row.rank - 1] != product.n || shape_size(&row) != product.n ||
        !routine_reads_in_place(front, bias))
        return 0;

    const term_id *factors = argument_of(graph, result, 0)->args;
    struct application application = {
        .kind = ROUTINE_MATMUL,
        .inputs = {value_array(factors[PRODUCT_LEFT], dtype),
                   value_array(factors[PRODUCT_RIGHT], dtype), bias},
        .outputs = {{dtype, sum->shape}},
        .operations = routine->operations,
    };
    product.biased = true;
    product.rectified = rectified;
    memcpy(application.options, &product, sizeof product);
    return routine_apply(front, &application).id;
}

term_id bias_absorb(struct front *front, term_id id, enum dtype dtype)
{
    struct graph *graph = &front->graph;
    /* An update may have changed the factors since they were multiplied. */
    if (front->keeps_biases_apart || graph->has_updates || !dtype_is_float16_or_wider(dtype))
        return id;
    struct term whole = *graph_term(graph, id);
    const struct term *term = whole.kind == TERM_VIEW ? argument_of(graph, &whole, 0) : &whole;
    const struct term *rectified = rectified_term(graph, term);
    struct term sum = rectified ? *rectified : *term;

    term_id result = 0;
    for (uint32_t i = 0; is_operation(&sum, OP_ADD) && !result && i < 2; i++)
        result = apply_with_bias(front, &sum, i, dtype, rectified != NULL);
    if (!result || whole.kind != TERM_VIEW)
        return result ? result : id;
    struct index_map map = *graph_map(graph, &whole);
    return term_view(graph, result, &whole.shape, &map);
}

bool bias_repeats_product(const struct graph *graph, term_id first, term_id second)
{
    const struct routine *one = graph_routine(graph, first), *other = graph_routine(graph, second);
    return one->kind == ROUTINE_MATMUL && other->kind == ROUTINE_MATMUL &&
           (product_of(one).biased || product_of(other).biased) &&
           memcmp(graph_term(graph, first)->args, graph_term(graph, second)->args,
                  PRODUCT_BIAS * sizeof(term_id)) == 0;
}
