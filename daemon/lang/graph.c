#include "daemon/lang/graph.h"

#include "daemon/ir/promotion.h"
#include "daemon/lang/weak.h"

#include <stdio.h>
#include <stdlib.h>

struct as_result {
    uint64_t id, better;
};

bool graph_check_size(struct graph *graph, const struct shape *shape)
{
    if (!shape_within_limit(shape))
        report_failure(graph->report, STATUS_LIMIT, "shape %s is past the limit of 2^%d elements",
                       shape_format(shape).text, SHAPE_MAX_SIZE_LOG2);
    return !graph->report->failed;
}

static term_id add(struct graph *graph, const struct term *term)
{
    term_id id = 0;
    report_work(graph->report, 1);
    if (!graph_check_size(graph, &term->shape))
        return 0;
    if (!interner_add(&graph->terms, term, &id))
        report_no_memory(graph->report);
    else if (id >= GRAPH_MAX_TERMS)
        report_failure(graph->report, STATUS_LIMIT,
                       "the program is past the limit of %d operations", GRAPH_MAX_TERMS);
    return graph->report->failed ? 0 : id;
}

void graph_init(struct graph *graph, const struct plan_argument *arguments,
                struct diagnostic *report)
{
    *graph = (struct graph){
        .report = report,
        .arguments = arguments,
        .terms = INTERNER_UP_TO(struct term, joints),
        .maps = INTERNER_OF(struct index_map),
        .routines = INTERNER_OF(struct routine),
        .gathers = INTERNER_OF(struct gather),
        .as_results = INTERNER_UP_TO(struct as_result, better),
    };
    term_constant(graph, DTYPE_BOOL, (union scalar){0});
}

void graph_release(struct graph *graph)
{
    free(graph->verdicts);
    interner_clear(&graph->as_results);
    interner_clear(&graph->gathers);
    interner_clear(&graph->routines);
    interner_clear(&graph->maps);
    interner_clear(&graph->terms);
}

void argument_strides(const struct plan_argument *argument, int64_t strides[LIMIT_DIMS])
{
    const struct layout *layout = &argument->layout;
    for (uint32_t d = 0; d < LIMIT_DIMS; d++) {
        bool moves = argument->high > 0 && d < layout->rank && layout->shape[d] > 1;
        strides[d] = moves ? layout->strides[d] / dtype_size(layout->dtype) : 0;
    }
}

void term_strides(const struct graph *graph, term_id id, int64_t strides[LIMIT_DIMS])
{
    const struct term *term = graph_term(graph, id);
    if (term->kind == TERM_UPDATE)
        term = graph_term(graph, term_storage_of(graph, id));
    if (term->kind == TERM_INPUT)
        argument_strides(&graph->arguments[term->index], strides);
    else
        shape_contiguous_strides(&term->shape, strides);
}

int64_t term_viewed_strides(const struct graph *graph, term_id id, int64_t strides[LIMIT_DIMS])
{
    const struct term *term = graph_term(graph, id);
    if (term->kind != TERM_VIEW) {
        term_strides(graph, id, strides);
        return 0;
    }
    int64_t whole[LIMIT_DIMS];
    term_strides(graph, term->args[0], whole);
    return index_map_apply(graph_map(graph, term), whole, strides);
}

term_id term_input(struct graph *graph, uint32_t argument)
{
    const struct layout *layout = &graph->arguments[argument].layout;
    struct term term = {
        .kind = TERM_INPUT,
        .dtype = dtype_computed_as(layout->dtype),
        .stored = layout->dtype,
        .index = argument,
        .shape = shape_of_layout(layout),
    };
    int64_t strides[LIMIT_DIMS];
    argument_strides(&graph->arguments[argument], strides);
    term.joints = joints_of_strides(&term.shape, strides);
    return add(graph, &term);
}

term_id term_counter(struct graph *graph, int64_t length)
{
    struct term term = {
        .kind = TERM_COUNTER, .dtype = DTYPE_INT64, .shape = {.dims = {length}, .rank = 1}};
    term.joints = joints_of_strides(&term.shape, (int64_t[LIMIT_DIMS]){length > 1});
    return add(graph, &term);
}

term_id term_parameter(struct graph *graph, enum dtype dtype, uint32_t index)
{
    return add(graph, &(struct term){.op = OP_PARAMETER, .dtype = dtype, .index = index});
}

term_id term_constant(struct graph *graph, enum dtype dtype, union scalar value)
{
    return add(graph, &(struct term){.op = OP_CONSTANT, .dtype = dtype, .value = value});
}

static term_id number_of(struct graph *graph, enum dtype dtype, double number)
{
    if (graph->report->failed)
        return 0;
    struct weak weak = dtype_is_inexact(dtype) ? weak_float(number) : weak_int((int128_t)number);
    return term_constant(graph, dtype, weak_as_element(weak, dtype));
}

term_id term_number(struct graph *graph, term_id like, double number)
{
    return number_of(graph, term_dtype(graph, like), number);
}

term_id term_filled(struct graph *graph, enum dtype dtype, const struct shape *shape, double number)
{
    return term_broadcast(graph, number_of(graph, dtype, number), shape);
}

/* Those that hold in `arg` as it broadcasts to `shape`. */
static uint64_t broadcast_joints(const struct shape *shape, const struct term *arg)
{
    if (shape->rank < 2) /* a reshape looks only at joints of different dimensions */
        return UINT64_MAX;
    struct index_map map = index_map_broadcast(shape, &arg->shape);
    return joints_of_view(shape, &map, &arg->shape, arg->joints);
}

/* Works out the rest of a term that has its op and arguments. */
static term_id add_operation(struct graph *graph, struct term *term)
{
    term->arg_count = op_arity(term->op);
    if (term->dtype == DTYPE_NONE)
        term->dtype = op_result_dtype(term->op, term_dtype(graph, term->args[term->arg_count - 1]));
    for (uint32_t i = 0; i < term->arg_count; i++) {
        const struct shape *shape = &graph_term(graph, term->args[i])->shape;
        if (!shape_broadcast(&term->shape, shape, &term->shape)) {
            report_mistake(graph->report, "shapes %s and %s do not broadcast together",
                           shape_format(&term->shape).text, shape_format(shape).text);
            return 0;
        }
    }
    term->joints = UINT64_MAX;
    for (uint32_t i = 0; i < term->arg_count; i++)
        term->joints &= broadcast_joints(&term->shape, graph_term(graph, term->args[i]));
    return add(graph, term);
}

term_id term_op1(struct graph *graph, enum op op, term_id a)
{
    return term_op3(graph, op, a, 0, 0);
}

term_id term_op2(struct graph *graph, enum op op, term_id a, term_id b)
{
    return term_op3(graph, op, a, b, 0);
}

term_id term_op3(struct graph *graph, enum op op, term_id a, term_id b, term_id c)
{
    return add_operation(graph, &(struct term){.op = op, .args = {a, b, c}});
}

term_id term_with_arguments(struct graph *graph, term_id like, const term_id args[3])
{
    struct term term = *graph_term(graph, like);
    term.shape = (struct shape){0};
    memcpy(term.args, args, 3 * sizeof *args);
    return add_operation(graph, &term);
}

static term_id cast_to_computed(struct graph *graph, term_id a, enum dtype dtype)
{
    if (term_dtype(graph, a) == dtype)
        return a;
    return add_operation(graph, &(struct term){.op = OP_CAST, .dtype = dtype, .args = {a}});
}

term_id term_cast(struct graph *graph, term_id a, enum dtype dtype)
{
    if (!dtype_is_narrow(dtype))
        return cast_to_computed(graph, a, dtype);
    /* By way of a float that holds the value, so that it is rounded only once. */
    enum dtype wide = dtype_real_part(dtype_promote(term_dtype(graph, a), DTYPE_FLOAT32));
    struct term term = {.op = OP_NARROW, .dtype = DTYPE_FLOAT32, .index = dtype};
    term.args[0] = cast_to_computed(graph, a, wide);
    return add_operation(graph, &term);
}

term_id term_reinterpret(struct graph *graph, term_id a, enum dtype dtype)
{
    return add_operation(graph, &(struct term){.op = OP_REINTERPRET, .dtype = dtype, .args = {a}});
}

static uint64_t view_joints(const struct graph *graph, term_id id, const struct shape *shape,
                            const struct index_map *map)
{
    const struct term *source = graph_term(graph, id);
    if (source->kind != TERM_INPUT && !term_storage_of(graph, id))
        return joints_of_view(shape, map, &source->shape, source->joints);
    int64_t whole[LIMIT_DIMS];
    int64_t strides[LIMIT_DIMS];
    term_strides(graph, id, whole);
    index_map_apply(map, whole, strides);
    return joints_of_strides(shape, strides);
}

term_id term_view(struct graph *graph, term_id a, const struct shape *shape,
                  const struct index_map *map)
{
    if (!graph_check_size(graph, shape))
        return 0;
    struct index_map whole = *map;
    for (uint32_t k = 0; k < shape->rank; k++)
        if (shape->dims[k] <= 1)
            index_map_follow(&whole, k, 0, 0);
    const struct term *source = graph_term(graph, a);
    if (source->kind == TERM_VIEW) {
        whole = index_map_compose(&whole, graph_map(graph, source));
        a = source->args[0];
        source = graph_term(graph, a);
    }
    struct index_map identity = index_map_in_order(shape, shape);
    if (shape_equal(shape, &source->shape) && memcmp(&whole, &identity, sizeof whole) == 0)
        return a;

    struct term term = {
        .kind = TERM_VIEW,
        .dtype = source->dtype,
        .shape = *shape,
        .arg_count = 1,
        .args = {a},
        .joints = view_joints(graph, a, shape, &whole),
    };
    if (!interner_add(&graph->maps, &whole, &term.index))
        report_no_memory(graph->report);
    return add(graph, &term);
}

term_id term_broadcast(struct graph *graph, term_id a, const struct shape *shape)
{
    struct index_map map = index_map_broadcast(shape, &graph_term(graph, a)->shape);
    return term_view(graph, a, shape, &map);
}

term_id term_with_unit_axes(struct graph *graph, term_id a, uint32_t count)
{
    struct shape source = term_shape(graph, a), shape = source;
    while (shape.rank < source.rank + count)
        shape.dims[shape.rank++] = 1;
    struct index_map map = index_map_in_order(&shape, &source);
    return term_view(graph, a, &shape, &map);
}

term_id term_indexed(struct graph *graph, term_id source, term_id index, const struct shape *shape,
                     const struct gather *gather)
{
    struct term term = {
        .kind = TERM_GATHER,
        .op = OP_GATHER,
        .dtype = term_dtype(graph, source),
        .shape = *shape,
        .arg_count = 2,
        .args = {source, index},
        .joints = joints_of_strides(shape, gather->strides) &
                  broadcast_joints(shape, graph_term(graph, index)),
    };
    if (!interner_add(&graph->gathers, gather, &term.index))
        report_no_memory(graph->report);
    return add(graph, &term);
}

term_id term_storage(struct graph *graph, enum dtype stored, const struct shape *shape,
                     uint32_t tag)
{
    struct term term = {
        .kind = TERM_STORAGE,
        .dtype = dtype_computed_as(stored),
        .stored = stored,
        .shape = *shape,
        .index = tag,
    };
    int64_t strides[LIMIT_DIMS];
    shape_contiguous_strides(shape, strides);
    term.joints = joints_of_strides(shape, strides);
    return add(graph, &term);
}

term_id term_update(struct graph *graph, term_id before, term_id values, term_id index,
                    const struct gather *place, enum combination combination)
{
    const struct term *array = graph_term(graph, before);
    struct term term = {
        .kind = TERM_UPDATE,
        .value.words = {term_storage_of(graph, before), combination},
        .dtype = array->dtype,
        .stored = array->stored,
        .shape = array->shape,
        .arg_count = index ? 3 : 2,
        .args = {before, values, index},
        .joints = array->joints,
    };
    if (!interner_add(&graph->gathers, place, &term.index))
        report_no_memory(graph->report);
    graph->has_updates = true;
    return add(graph, &term);
}

term_id term_storage_of(const struct graph *graph, term_id id)
{
    const struct term *term = graph_term(graph, id);
    if (term->kind == TERM_UPDATE)
        return (term_id)term->value.words[0];
    bool is_in_place = term->kind == TERM_INPUT && graph->updated_in_place >> term->index & 1;
    return term->kind == TERM_STORAGE || is_in_place ? id : 0;
}

bool term_keeps_order(const struct graph *graph, const struct term *term, const struct term *arg)
{
    struct shape own = shape_squeezed(&term->shape);
    struct shape source = shape_squeezed(&arg->shape);
    if (!shape_equal(&own, &source))
        return false;
    struct index_map in_order = index_map_in_order(&term->shape, &arg->shape);
    return term->kind != TERM_VIEW ||
           memcmp(graph_map(graph, term), &in_order, sizeof in_order) == 0;
}

term_id term_reshape(struct graph *graph, term_id a, const struct shape *shape)
{
    if (!graph_check_size(graph, shape))
        return 0;
    if (shape_size(shape) == 0)
        return term_filled(graph, term_dtype(graph, a), shape, 0);
    struct shape source = term_shape(graph, a);
    struct index_map map;
    if (!index_map_reshape(shape, &source, graph_term(graph, a)->joints, &map)) {
        a = term_copy_as(graph, a, term_dtype(graph, a));
        index_map_reshape(shape, &source, UINT64_MAX, &map);
    }
    return term_view(graph, a, shape, &map);
}

/* For a term that later phases find in a temporary. */
static term_id add_contiguous(struct graph *graph, struct term *term)
{
    int64_t strides[LIMIT_DIMS];
    shape_contiguous_strides(&term->shape, strides);
    term->joints = joints_of_strides(&term->shape, strides);
    term->arg_count = term->arg_count ? term->arg_count : 1;
    return add(graph, term);
}

term_id term_copy_as(struct graph *graph, term_id a, enum dtype stored)
{
    struct term term = {
        .kind = TERM_COPY,
        .stored = stored,
        .dtype = term_dtype(graph, a),
        .shape = term_shape(graph, a),
        .args = {a},
    };
    return add_contiguous(graph, &term);
}

term_id term_reduce(struct graph *graph, enum op op, term_id a, uint32_t axes)
{
    struct shape source = term_shape(graph, a);
    struct shape row = shape_without(&source, ~axes);
    struct term term = {
        .kind = TERM_REDUCTION,
        .op = op,
        .dtype = op_result_dtype(op, term_dtype(graph, a)),
        .index = axes,
        .shape = shape_without(&source, axes),
        .args = {a},
    };
    /* Rows of no element or of one need no phase, which could lack a dimension to give them. */
    if (shape_size(&row) == 0)
        return term_filled(graph, term.dtype, &term.shape, op_table[op].identity);
    if (shape_size(&row) > 1)
        return add_contiguous(graph, &term);
    if (op_finds_position(op))
        return term_filled(graph, term.dtype, &term.shape, 0);
    if (op == OP_REDUCE_SUM) /* starts from 0, which takes the sign off -0.0 */
        a = term_op2(graph, OP_ADD, a, term_number(graph, a, 0));
    return term_reshape(graph, a, &term.shape);
}

void graph_prefer_as_result(struct graph *graph, term_id id, term_id better)
{
    uint32_t place = 0;
    if (!interner_add(&graph->as_results, &(struct as_result){id, better}, &place))
        report_no_memory(graph->report);
}

term_id term_as_result(const struct graph *graph, term_id id)
{
    uint32_t place = 0;
    if (!interner_find(&graph->as_results, &(uint64_t){id}, &place))
        return id;
    return (term_id)((const struct as_result *)interner_at(&graph->as_results, place))->better;
}

uint32_t graph_add_verdict(struct graph *graph, struct word message)
{
    if (!graph->verdicts)
        graph->verdicts = calloc(PLAN_MAX_VERDICTS, sizeof *graph->verdicts);
    if (!graph->verdicts)
        report_no_memory(graph->report);
    else if (graph->verdict_count == PLAN_MAX_VERDICTS)
        report_failure(graph->report, STATUS_LIMIT, "the program is past the limit of %d checks",
                       PLAN_MAX_VERDICTS);
    else
        (void)snprintf(graph->verdicts[graph->verdict_count++].message, sizeof(struct verdict),
                       "%.*s", WORD_ARGS(message));
    return graph->verdict_count;
}

term_id term_require(struct graph *graph, term_id condition, struct word message)
{
    struct term term = {
        .op = OP_REQUIRE, .index = graph_add_verdict(graph, message), .args = {condition}};
    return add_operation(graph, &term);
}

static uint32_t verdict_as_before(struct graph *graph, struct word message)
{
    for (uint32_t v = 1; v <= graph->verdict_count; v++)
        if (word_is(message, graph->verdicts[v - 1].message))
            return v;
    return graph_add_verdict(graph, message);
}

term_id term_require_as_before(struct graph *graph, term_id condition, struct word message)
{
    struct term term = {
        .op = OP_REQUIRE, .index = verdict_as_before(graph, message), .args = {condition}};
    return add_operation(graph, &term);
}

term_id term_segments(struct graph *graph, enum op op, term_id a, uint32_t axis, term_id starts,
                      struct word out_of_range)
{
    const struct term *base = graph_term(graph, starts);
    if (base->kind == TERM_VIEW)
        base = graph_term(graph, base->args[0]);
    if (base->kind != TERM_INPUT && base->kind != TERM_COPY && base->kind != TERM_RESULT)
        starts = term_copy_as(graph, starts, term_dtype(graph, starts));

    struct term term = {
        .kind = TERM_SEGMENTS,
        .op = op,
        .dtype = term_dtype(graph, a),
        .index = 1U << axis,
        .value.words = {verdict_as_before(graph, out_of_range)},
        .shape = term_shape(graph, a),
        .arg_count = 2,
        .args = {a, starts},
    };
    term.shape.dims[axis] = term_shape(graph, starts).dims[0];
    return graph_check_size(graph, &term.shape) ? add_contiguous(graph, &term) : 0;
}

term_id term_routine(struct graph *graph, const struct routine *routine, const term_id *args)
{
    struct term term = {.kind = TERM_ROUTINE, .arg_count = routine->input_count};
    memcpy(term.args, args, routine->input_count * sizeof *args);
    if (!interner_add(&graph->routines, routine, &term.index))
        report_no_memory(graph->report);
    term_id id = add(graph, &term);
    for (uint32_t i = 0; i < routine->output_count; i++) {
        const struct routine_array *output = routine_output(routine, i);
        struct term result = {
            .kind = TERM_RESULT,
            .dtype = dtype_computed_as(output->dtype),
            .stored = output->dtype,
            .index = i,
            .shape = output->shape,
            .args = {id},
        };
        if (graph_check_size(graph, &result.shape))
            add_contiguous(graph, &result);
    }
    return graph->report->failed ? 0 : id;
}

bool term_is_span(const struct graph *graph, term_id id, struct contiguous_span *span)
{
    const struct term *term = graph_term(graph, id);
    *span = (struct contiguous_span){.base = term->kind == TERM_VIEW ? term->args[0] : id};
    const struct term *base = graph_term(graph, span->base);
    if (base->kind != TERM_INPUT && base->kind != TERM_COPY && base->kind != TERM_RESULT &&
        base->kind != TERM_UPDATE)
        return false;

    span->first = term_viewed_strides(graph, id, span->strides);
    return strides_are_c_order(span->strides, term->shape.dims, term->shape.rank, 1);
}

bool term_is_sliding_span(const struct graph *graph, term_id id, struct contiguous_span *span,
                          term_id *window)
{
    const struct term *term = graph_term(graph, id);
    *window = term->kind == TERM_VIEW ? term->args[0] : id;
    const struct term *moved = graph_term(graph, *window);
    if (!term_slides(graph, moved)) {
        *window = 0;
        return term_is_span(graph, id, span);
    }
    const struct gather *gather = graph_gather(graph, moved);
    *span = (struct contiguous_span){moved->args[0], .first = gather->first};
    memcpy(span->strides, gather->strides, sizeof span->strides);
    if (term->kind == TERM_VIEW)
        span->first += index_map_apply(graph_map(graph, term), gather->strides, span->strides);
    return graph_term(graph, span->base)->stored &&
           strides_are_c_order(span->strides, term->shape.dims, term->shape.rank, 1);
}
