#include "daemon/lang/gather.h"

#include "daemon/lang/sizes.h"

#include <stdlib.h>

enum {
    MOST_GATHERED_TERMS = 48, /* of a source that is computed only where it is picked */
    MOST_REPEATS = 4,         /* of each of its elements, on average */
};

/* Where a gather's positions and indices lead in one term of its source. */
struct route {
    struct index_map positions;
    struct index_map indices; /* dimension k stands for index k */
};

struct gathering {
    struct scalars *scalars;
    struct graph *graph;
    const struct shape *shape;
    uint32_t count;
    term_id indices[LIMIT_DIMS];
    int64_t lengths[LIMIT_DIMS];
    bool is_window;
};

/* An index below `length`, each step of which is `stride` elements. */
struct movement {
    term_id index;
    int64_t length;
    int64_t stride;
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return labs(a);
}

/* `sum` is 0 for none yet. */
static term_id add_multiple(const struct gathering *gathering, term_id sum, term_id index,
                            int64_t factor)
{
    if (factor != 1)
        index = term_op2(gathering->graph, OP_MULTIPLY, index,
                         scalars_size_term(gathering->scalars, factor, index));
    return sum ? term_op2(gathering->graph, OP_ADD, sum, index) : index;
}

/* Adds indices up before the call. False unless they all follow from its scalars alone. */
static bool join_parameters(struct scalars *scalars, const struct movement *movements,
                            uint32_t count, int64_t stride, int64_t below, term_id *joined)
{
    uint32_t sum = scalars_literal(scalars, weak_int(below));
    for (uint32_t k = 0; k < count; k++) {
        uint32_t index = 0;
        if (!scalars_of_term(scalars, movements[k].index, &index))
            return false;
        uint32_t factor = scalars_literal(scalars, weak_int(movements[k].stride / stride));
        if (movements[k].stride != stride)
            index = scalars_compute(scalars, OP_MULTIPLY, DTYPE_INT128, index, factor);
        sum = k || below ? scalars_compute(scalars, OP_ADD, DTYPE_INT128, sum, index) : index;
    }
    *joined = scalars_term(scalars, sum, DTYPE_INT64, false);
    return true;
}

/* Makes one index of several. It counts from the lowest element that they can reach. */
static term_id join_movements(const struct gathering *gathering, const struct movement *movements,
                              uint32_t count, struct gather *gather)
{
    if (count == 1) {
        gather->length = movements->length;
        gather->stride = movements->stride;
        return movements->index;
    }
    for (uint32_t k = 0; k < count; k++)
        gather->stride = common_divisor(gather->stride, movements[k].stride);
    term_id sum = 0;
    int64_t below = 0;
    gather->length = 1;
    for (uint32_t k = 0; k < count; k++) {
        int64_t factor = movements[k].stride / gather->stride;
        int64_t reach = labs(factor) * (movements[k].length - 1);
        gather->length += reach;
        below += factor < 0 ? reach : 0;
    }
    gather->first -= below * gather->stride;
    if (gathering->is_window &&
        join_parameters(gathering->scalars, movements, count, gather->stride, below, &sum))
        return sum;
    for (uint32_t k = 0; k < count; k++)
        sum =
            add_multiple(gathering, sum, movements[k].index, movements[k].stride / gather->stride);
    if (!below)
        return sum;
    return term_op2(gathering->graph, OP_ADD, sum,
                    scalars_size_term(gathering->scalars, below, sum));
}

/* Gives the number of the indices that move through an array with these strides. */
static uint32_t find_movements(const struct gathering *gathering, const struct route *route,
                               const int64_t strides[LIMIT_DIMS], struct movement *movements)
{
    int64_t steps[LIMIT_DIMS];
    uint32_t count = 0;
    index_map_apply(&route->indices, strides, steps);
    for (uint32_t k = 0; k < gathering->count; k++)
        if (steps[k])
            movements[count++] =
                (struct movement){gathering->indices[k], gathering->lengths[k], steps[k]};
    return count;
}

static struct route route_through(const struct route *route, const struct index_map *map)
{
    return (struct route){index_map_compose(&route->positions, map),
                          index_map_compose(&route->indices, map)};
}

static term_id pick(const struct gathering *gathering, term_id id, const struct route *route);

/* NOLINTNEXTLINE(misc-no-recursion): is_small() bounds it */
static term_id pick_argument(const struct gathering *gathering, const struct term *term,
                             uint32_t which, const struct route *route)
{
    struct shape source = term_shape(gathering->graph, term->args[which]);
    struct index_map map = term->kind == TERM_VIEW ? *graph_map(gathering->graph, term)
                                                   : index_map_broadcast(&term->shape, &source);
    struct route next = route_through(route, &map);
    return pick(gathering, term->args[which], &next);
}

/* From a counter, an array in memory, or another gather. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static term_id pick_from_leaf(const struct gathering *gathering, term_id id,
                              const struct route *route)
{
    struct graph *graph = gathering->graph;
    struct term term = *graph_term(graph, id);
    struct gather inner = {0}, gather = {0};
    if (term.kind == TERM_GATHER)
        inner = *graph_gather(graph, &term);
    else
        term_strides(graph, id, inner.strides);

    struct movement movements[LIMIT_DIMS + 1];
    uint32_t count = find_movements(gathering, route, inner.strides, movements);
    if (term.kind == TERM_GATHER) {
        movements[count++] = (struct movement){pick_argument(gathering, &term, 1, route),
                                               inner.length, inner.stride};
        id = term.args[0];
    } else if (count == 0 || term.kind == TERM_COUNTER) {
        id = term_view(graph, id, gathering->shape, &route->positions);
        for (uint32_t k = 0; k < count; k++)
            id = add_multiple(gathering, id, movements[k].index, movements[k].stride);
        return id;
    }
    gather.first = inner.first + index_map_apply(&route->positions, inner.strides, gather.strides);
    term_id index = join_movements(gathering, movements, count, &gather);
    return term_indexed(graph, id, index, gathering->shape, &gather);
}

/* The result broadcasts to the gather's shape. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static term_id pick(const struct gathering *gathering, term_id id, const struct route *route)
{
    struct term term = *graph_term(gathering->graph, id);
    if (term.shape.rank == 0 || gathering->graph->report->failed)
        return id;
    if (term.kind == TERM_VIEW)
        return pick_argument(gathering, &term, 0, route);
    if (term.kind != TERM_OPERATION)
        return pick_from_leaf(gathering, id, route);
    term_id args[3] = {0};
    for (uint32_t i = 0; i < term.arg_count; i++)
        args[i] = pick_argument(gathering, &term, i, route);
    return term_with_arguments(gathering->graph, id, args);
}

/* Whether pick() would meet no more terms than the budget, which it lowers. Sets `*computes` if an
   element takes more than a load. */
/* NOLINTNEXTLINE(misc-no-recursion): the budget bounds it */
static bool is_small(const struct graph *graph, term_id id, uint32_t *budget, bool *computes)
{
    const struct term *term = graph_term(graph, id);
    bool has_parts =
        term->kind == TERM_OPERATION || term->kind == TERM_VIEW || term->kind == TERM_GATHER;
    if (term->shape.rank == 0 || !has_parts)
        return true;
    if (*budget == 0)
        return false;
    --*budget;
    *computes |= term->kind == TERM_OPERATION;
    for (uint32_t i = 0; i < term->arg_count; i++)
        if (!is_small(graph, term->args[i], budget, computes))
            return false;
    return true;
}

static term_id gather_from(struct scalars *scalars, term_id source, const struct shape *shape,
                           const struct index_map *map, const struct gather_index *indices,
                           uint32_t count, bool may_recompute)
{
    struct graph *graph = scalars->graph;
    if (!graph_check_size(graph, shape))
        return 0;
    if (shape_size(shape) == 0)
        return term_filled(graph, term_dtype(graph, source), shape, 0);

    struct shape whole = term_shape(graph, source);
    struct gathering gathering = {scalars, graph, shape, .count = count};
    struct route route = {.positions = *map};
    for (uint32_t k = 0; k < shape->rank; k++)
        if (shape->dims[k] == 1)
            index_map_follow(&route.positions, k, 0, 0);
    for (uint32_t k = 0; k < count; k++) {
        gathering.indices[k] = indices[k].term;
        gathering.lengths[k] = whole.dims[indices[k].axis];
        index_map_follow(&route.indices, k, indices[k].axis, gathering.lengths[k] > 1);
    }

    uint32_t budget = MOST_GATHERED_TERMS;
    bool computes = false;
    if (!is_small(graph, source, &budget, &computes) ||
        (computes && !may_recompute && shape_size(shape) > MOST_REPEATS * shape_size(&whole)))
        source = term_copy_as(graph, source, term_dtype(graph, source));
    term_id picked = pick(&gathering, source, &route);
    return graph->report->failed ? 0 : term_broadcast(graph, picked, shape);
}

term_id term_gather(struct scalars *scalars, term_id source, const struct shape *shape,
                    const struct index_map *map, const struct gather_index *indices, uint32_t count)
{
    return gather_from(scalars, source, shape, map, indices, count, false);
}

bool gather_along_axis(struct graph *graph, term_id source, struct gather_index *index,
                       struct shape *shape, struct index_map *map)
{
    struct shape whole = term_shape(graph, source), own = term_shape(graph, index->term);
    uint32_t rank = whole.rank - 1 + own.rank;
    if (rank > LIMIT_DIMS)
        report_failure(graph->report, STATUS_LIMIT, "%u dimensions are past the limit of %d", rank,
                       LIMIT_DIMS);
    if (graph->report->failed)
        return false;
    *shape = (struct shape){0};
    *map = (struct index_map){0};
    for (uint32_t d = 0; d < whole.rank; d++) {
        for (uint32_t k = 0; d == index->axis && k < own.rank; k++)
            shape->dims[shape->rank++] = own.dims[k];
        if (d != index->axis) {
            index_map_follow(map, shape->rank, d, 1);
            shape->dims[shape->rank++] = whole.dims[d];
        }
    }
    index->term = term_with_unit_axes(graph, index->term, whole.rank - 1 - index->axis);
    return !graph->report->failed;
}

term_id term_take(struct scalars *scalars, term_id source, term_id index, uint32_t axis)
{
    struct gather_index along = {index, axis};
    struct shape shape;
    struct index_map map;
    if (!gather_along_axis(scalars->graph, source, &along, &shape, &map))
        return 0;
    return gather_from(scalars, source, &shape, &map, &along, 1, true);
}

bool term_has_windows(const struct graph *graph, term_id source)
{
    uint32_t budget = MOST_GATHERED_TERMS;
    bool computes = false;
    return is_small(graph, source, &budget, &computes);
}

term_id term_window(struct scalars *scalars, term_id source, uint32_t axis, uint32_t start,
                    int64_t step, int64_t count)
{
    struct graph *graph = scalars->graph;
    struct shape whole = term_shape(graph, source), shape = whole;
    shape.dims[axis] = count;
    if (graph->report->failed || shape_size(&shape) == 0)
        return term_filled(graph, term_dtype(graph, source), &shape, 0);

    /* The index is the window's lowest place. */
    int64_t reach = (count - 1) * labs(step);
    struct route route = {.positions = index_map_broadcast(&shape, &shape)};
    index_map_follow(&route.positions, axis, axis, count > 1 ? step : 0);
    index_map_follow(&route.indices, 0, axis, 1);
    if (step < 0) {
        route.positions.start[axis] = reach;
        start = scalars_compute(scalars, OP_SUBTRACT, DTYPE_INT128, start,
                                scalars_literal(scalars, weak_int(reach)));
    }
    struct gathering gathering = {
        scalars,
        graph,
        &shape,
        .count = 1,
        .indices = {scalars_term(scalars, start, DTYPE_INT64, false)},
        .lengths = {whole.dims[axis] - reach},
        .is_window = true,
    };
    term_id picked = pick(&gathering, source, &route);
    return graph->report->failed ? 0 : term_broadcast(graph, picked, &shape);
}
