#include "daemon/lang/crossing.h"

#include <stdlib.h>

enum {
    MOST_SEARCHED_TERMS = 64,
    LEAST_STEPPED_ELEMENTS = 1 << 20, /* fewer take less time than a second launch */
};

struct search {
    const struct graph *graph;
    struct shape shape;
    uint32_t budget;
};

static uint32_t nearest_axis(const struct shape *shape, const int64_t strides[LIMIT_DIMS])
{
    uint32_t found = 0;
    int64_t least = INT64_MAX;
    for (uint32_t d = 0; d < shape->rank; d++) {
        if (shape->dims[d] == 1)
            continue;
        if (strides[d] == 0)
            return 0;
        if (labs(strides[d]) < least) {
            least = labs(strides[d]);
            found = 1U << d;
        }
    }
    return found;
}

/* `map` leads from the search's shape to the term. */
/* NOLINTNEXTLINE(misc-no-recursion): the budget bounds it */
static uint32_t search_term(struct search *search, term_id id, const struct index_map *map)
{
    const struct term *term = graph_term(search->graph, id);
    if (term->shape.rank == 0 || term->kind == TERM_COUNTER || search->budget == 0)
        return 0;
    search->budget--;
    if (term->kind != TERM_OPERATION && term->kind != TERM_VIEW) {
        int64_t own[LIMIT_DIMS], strides[LIMIT_DIMS];
        if (term->kind == TERM_GATHER)
            memcpy(own, graph_gather(search->graph, term)->strides, sizeof own);
        else
            term_strides(search->graph, id, own);
        index_map_apply(map, own, strides);
        return nearest_axis(&search->shape, strides);
    }
    uint32_t axes = 0;
    for (uint32_t i = 0; i < term->arg_count; i++) {
        struct shape source = term_shape(search->graph, term->args[i]);
        struct index_map step = term->kind == TERM_VIEW
                                    ? *graph_map(search->graph, term)
                                    : index_map_broadcast(&term->shape, &source);
        step = index_map_compose(map, &step);
        axes |= search_term(search, term->args[i], &step);
    }
    return axes;
}

uint32_t term_nearest_axes(const struct graph *graph, term_id id)
{
    struct search search = {graph, term_shape(graph, id), MOST_SEARCHED_TERMS};
    struct index_map identity = index_map_in_order(&search.shape, &search.shape);
    return search_term(&search, id, &identity);
}

term_id term_reduce_in_steps(struct graph *graph, enum op op, term_id a, uint32_t axes)
{
    struct shape shape = term_shape(graph, a);
    /* A partial product could overflow, and the others' results are not reduced as elements are. */
    if (shape_size(&shape) < LEAST_STEPPED_ELEMENTS || op == OP_REDUCE_PROD ||
        op == OP_REDUCE_SPREAD || op_finds_position(op))
        return term_reduce(graph, op, a, axes);

    uint32_t nearest = term_nearest_axes(graph, a) & axes, kept = LIMIT_DIMS;
    for (uint32_t d = 0; d < shape.rank; d++) {
        if (nearest >> d & 1 && (kept == LIMIT_DIMS || shape.dims[d] < shape.dims[kept]))
            kept = d;
    }
    if (__builtin_popcount(nearest) < 2 || shape.dims[kept] < CROSSING_SIDE)
        return term_reduce(graph, op, a, axes);
    uint32_t place = (uint32_t)__builtin_popcount(~axes & ((1U << kept) - 1));
    return term_reduce(graph, op, term_reduce(graph, op, a, axes & ~(1U << kept)), 1U << place);
}
