#include "daemon/plan/emit.h"

#include "daemon/plan/arrange.h"
#include "daemon/plan/fuse.h"
#include "daemon/plan/temporaries.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_VISITS = 262144, /* over all phases, which bounds a plan's time and memory */
};

/* A term as one phase sees it. */
struct visit {
    struct index_map map; /* from the phase's space to the term */
    term_id term;
    enum level level;
    uint64_t node;
};

/* A visit that waits for those of its arguments. */
struct visit_frame {
    struct visit visit;
    uint32_t done;
    uint32_t args[3];
};

struct emitter {
    const struct graph *graph;
    const struct passes *passes;
    struct diagnostic *report;
    struct plan *plan;
    struct interner *temporaries; /* the terms that have one, by its number */
    /* As many as there are terms, since a chain of them may be that long. */
    struct visit_frame *frames;
    uint32_t visit_count;

    /* Of the phase in hand. */
    uint32_t pass;
    struct interner visits;
    struct interner nodes;
    uint32_t operand_count;
    uint32_t store_count;
    struct operand operands[PHASE_MAX_OPERANDS];
    struct store stores[PHASE_MAX_OPERANDS];
};

static const struct node *node_at(const struct emitter *emitter, uint32_t id)
{
    return interner_at(&emitter->nodes, id);
}

static uint32_t add_node(struct emitter *emitter, const struct node *node)
{
    uint32_t id = 0;
    if (!interner_add(&emitter->nodes, node, &id))
        report_no_memory(emitter->report);
    if (id >= PHASE_MAX_NODES)
        report_failure(emitter->report, STATUS_LIMIT,
                       "the program is past the limit of %d operations in one pass over its data",
                       PHASE_MAX_NODES);
    return id;
}

static bool same_operand(const struct operand *a, const struct operand *b)
{
    return operands_walk_alike(a, b) && a->level == b->level && a->stored == b->stored;
}

/* Completes `operand` as a walk through `map` over an array with `strides`. */
static uint32_t add_operand(struct emitter *emitter, struct operand operand,
                            const struct index_map *map, const int64_t strides[LIMIT_DIMS])
{
    operand.offset += index_map_apply(map, strides, operand.strides) * dtype_size(operand.dtype);
    for (uint32_t i = 0; i < emitter->operand_count; i++)
        if (same_operand(&emitter->operands[i], &operand))
            return i;
    if (emitter->operand_count == PHASE_MAX_OPERANDS) {
        report_failure(emitter->report, STATUS_LIMIT,
                       "the program is past the limit of %d arrays and views of them in one pass "
                       "over its data",
                       PHASE_MAX_OPERANDS);
        return 0;
    }
    emitter->operands[emitter->operand_count] = operand;
    return emitter->operand_count++;
}

static enum dtype stored_dtype(const struct term *term)
{
    return term->stored ? term->stored : term->dtype;
}

static uint32_t temporary_of(struct emitter *emitter, term_id id)
{
    uint64_t key = id;
    uint32_t number = 0;
    if (!interner_add(emitter->temporaries, &key, &number))
        report_no_memory(emitter->report);
    return number;
}

static struct operand argument_home(const struct emitter *emitter, uint32_t index)
{
    return (struct operand){.argument = index,
                            .dtype = emitter->plan->arguments[index].layout.dtype};
}

/* One term for all that lie in the same memory. */
static term_id memory_of(const struct graph *graph, term_id id)
{
    return graph_term(graph, id)->kind == TERM_UPDATE ? term_storage_of(graph, id) : id;
}

/* Where the first element of a term that is loaded lies. */
static struct operand home_of(struct emitter *emitter, term_id id)
{
    const struct passes *passes = emitter->passes;
    id = memory_of(emitter->graph, id);
    const struct term *term = graph_term(emitter->graph, id);
    for (const struct placed_result *r = passes->results;
         r < passes->results + passes->result_count; r++)
        if (r->is_direct && memory_of(emitter->graph, r->term) == id)
            return argument_home(emitter, r->argument);
    if (term->kind == TERM_INPUT)
        return argument_home(emitter, term->index);
    if (term->kind == TERM_COUNTER)
        return (struct operand){.home = HOME_NONE, .access = ACCESS_COUNTER, .dtype = DTYPE_INT64};
    return (struct operand){.home = HOME_TEMPORARIES,
                            .argument = temporary_of(emitter, id),
                            .dtype = stored_dtype(term)};
}

/* Where a gather's or a scatter's first element lies, and how its index moves that. */
static struct operand gathered_home(struct emitter *emitter, const struct term *term)
{
    const struct gather *gather = graph_gather(emitter->graph, term);
    struct operand operand = home_of(emitter, term->args[0]);
    operand.stored = term->kind == TERM_UPDATE;
    operand.offset = gather->first * dtype_size(operand.dtype);
    operand.index_length = gather->length;
    operand.index_stride = gather->stride;
    if (term_slides(emitter->graph, term))
        operand.index_parameter = graph_term(emitter->graph, term->args[1])->index;
    else
        operand.access = ACCESS_INDEXED;
    return operand;
}

static uint32_t gathered_operand_of(struct emitter *emitter, const struct visit *visit)
{
    const struct term *term = graph_term(emitter->graph, visit->term);
    struct operand operand = gathered_home(emitter, term);
    operand.level = visit->level;
    return add_operand(emitter, operand, &visit->map, graph_gather(emitter->graph, term)->strides);
}

static uint32_t term_operand(struct emitter *emitter, const struct visit *visit, bool stored)
{
    struct operand operand = home_of(emitter, visit->term);
    operand.level = visit->level;
    operand.stored = stored;
    int64_t strides[LIMIT_DIMS];
    term_strides(emitter->graph, visit->term, strides);
    return add_operand(emitter, operand, &visit->map, strides);
}

/* The load that is the first argument of a gather, or of an update's scatter. */
static uint32_t add_place(struct emitter *emitter, const struct visit *visit)
{
    struct node node = {.op = OP_LOAD, .dtype = DTYPE_INT64, .level = visit->level};
    node.index = gathered_operand_of(emitter, visit);
    return add_node(emitter, &node);
}

static uint32_t result_operand(struct emitter *emitter, const struct placed_result *result,
                               const struct visit *visit)
{
    struct operand operand = argument_home(emitter, result->argument);
    operand.level = result->is_length ? LEVEL_ROW : visit->level;
    operand.stored = true;
    int64_t strides[LIMIT_DIMS] = {0};
    if (result->mask)
        return add_operand(emitter, operand, &visit->map,
                           result->is_length ? strides : result->strides);
    if (result->in_order)
        shape_contiguous_strides(&graph_term(emitter->graph, result->term)->shape, strides);
    else
        argument_strides(&emitter->plan->arguments[result->argument], strides);
    return add_operand(emitter, operand, &visit->map, strides);
}

static bool reduces(const struct term *term)
{
    return term->kind == TERM_REDUCTION || term->kind == TERM_SEGMENTS;
}

/* Those that are nodes too. */
static uint32_t visited_arguments(const struct term *term)
{
    return reduces(term) ? 1 : term->arg_count;
}

static bool is_loaded(const struct emitter *emitter, term_id id)
{
    const struct placement *placement = &emitter->passes->placements[id];
    const struct term *term = graph_term(emitter->graph, id);
    enum term_kind kind = term->kind;
    return kind == TERM_INPUT || kind == TERM_COUNTER || kind == TERM_UPDATE ||
           term_slides(emitter->graph, term) ||
           (kind != TERM_VIEW && placement->materialised && placement->after <= emitter->pass);
}

static struct visit argument_visit(const struct emitter *emitter, const struct visit *visit,
                                   uint32_t which)
{
    const struct term *term = graph_term(emitter->graph, visit->term);
    const struct shape *source = &graph_term(emitter->graph, term->args[which])->shape;
    struct visit next = {.term = term->args[which], .level = visit->level};
    if (reduces(term)) {
        next.map = index_map_in_order(&emitter->passes->list[emitter->pass].space, source);
        next.level = LEVEL_ELEMENT;
    } else if (term->kind == TERM_VIEW) {
        next.map = index_map_compose(&visit->map, graph_map(emitter->graph, term));
    } else if (source->rank && shape_equal(&term->shape, source) && !shape_unit_axes(source)) {
        next.map = visit->map;
    } else if (source->rank) {
        struct index_map broadcast = index_map_broadcast(&term->shape, source);
        next.map = index_map_compose(&visit->map, &broadcast);
    }
    return next;
}

/* A formula's mistake stops here, and not in a backend's compiler. */
static void check_dtype(const struct emitter *emitter, const struct term *term)
{
    enum dtype dtype = term_dtype(emitter->graph, term->args[visited_arguments(term) - 1]);
    if (!op_takes(term->op, dtype))
        report_mistake(emitter->report, "the primitive '%s' does not take %s",
                       op_table[term->op].name, dtype_name(dtype));
}

/* The nodes of the term's arguments are there. */
static uint32_t finish_visit(struct emitter *emitter, const struct visit_frame *frame)
{
    const struct visit *visit = &frame->visit;
    const struct term *term = graph_term(emitter->graph, visit->term);
    struct node node = {.dtype = term->dtype, .level = visit->level};
    if (is_loaded(emitter, visit->term)) {
        node.op = OP_LOAD;
        node.index = term_slides(emitter->graph, term) ? gathered_operand_of(emitter, visit)
                                                       : term_operand(emitter, visit, false);
        return add_node(emitter, &node);
    }
    if (term->kind == TERM_VIEW || term->kind == TERM_COPY)
        return frame->args[0];

    if (term->arg_count)
        check_dtype(emitter, term);
    node.op = term->op;
    memcpy(node.args, frame->args, sizeof node.args);
    node.round = reduces(term);
    for (uint32_t i = 0; i < visited_arguments(term); i++)
        node.round |= node_at(emitter, node.args[i])->round;
    if (term->kind == TERM_OPERATION) {
        node.value = term->value;
        node.index = term->index;
        node.level = LEVEL_CALL;
        for (uint32_t i = 0; i < term->arg_count; i++)
            if (node_at(emitter, node.args[i])->level != LEVEL_CALL)
                node.level = visit->level;
    }
    return add_node(emitter, &node);
}

static void remember(struct emitter *emitter, const struct visit *visit)
{
    uint32_t id = 0;
    if (!interner_add(&emitter->visits, visit, &id))
        report_no_memory(emitter->report);
    report_work(emitter->report, 1);
    if (++emitter->visit_count > MAX_VISITS)
        report_failure(emitter->report, STATUS_LIMIT,
                       "the program is past the limit of %d operations over all its passes",
                       MAX_VISITS);
}

static bool recall(const struct emitter *emitter, const struct visit *visit, uint32_t *node)
{
    uint32_t id = 0;
    if (!interner_find(&emitter->visits, visit, &id))
        return false;
    *node = (uint32_t)((const struct visit *)interner_at(&emitter->visits, id))->node;
    return true;
}

/* Depth first and left to right, on a stack of its own. */
static uint32_t emit_term(struct emitter *emitter, const struct visit *root)
{
    uint32_t node = 0;
    if (recall(emitter, root, &node))
        return node;
    uint32_t depth = 0;
    emitter->frames[depth++] = (struct visit_frame){.visit = *root};
    while (depth > 0 && !emitter->report->failed) {
        struct visit_frame *top = &emitter->frames[depth - 1];
        term_id id = top->visit.term;
        const struct term *term = graph_term(emitter->graph, id);
        if (!is_loaded(emitter, id) && top->done < visited_arguments(term)) {
            if (term->kind == TERM_GATHER && top->done == 0)
                top->args[top->done++] = add_place(emitter, &top->visit);
            struct visit next = argument_visit(emitter, &top->visit, top->done);
            if (recall(emitter, &next, &top->args[top->done]))
                top->done++;
            else
                emitter->frames[depth++] = (struct visit_frame){.visit = next};
            continue;
        }
        top->visit.node = node = finish_visit(emitter, top);
        remember(emitter, &top->visit);
        depth--;
    }
    return node;
}

/* For a term that has one element for each of the pass's rows, or in a map each position. */
static struct visit stored_visit(const struct emitter *emitter, term_id term)
{
    const struct pass *pass = &emitter->passes->list[emitter->pass];
    struct shape rows = pass->space;
    for (uint32_t d = 0; d < rows.rank; d++)
        if (pass->reduced >> d & 1)
            rows.dims[d] = pass->starts ? term_shape(emitter->graph, pass->starts).dims[0] : 1;
    return (struct visit){
        .map = index_map_in_order(&rows, &graph_term(emitter->graph, term)->shape),
        .term = term,
        .level = pass->kind == PASS_REDUCE ? LEVEL_ROW : LEVEL_ELEMENT,
    };
}

static void add_store(struct emitter *emitter, uint32_t node, uint32_t operand)
{
    if (!emitter->report->failed)
        emitter->stores[emitter->store_count++] = (struct store){node, operand};
}

static void emit_update(struct emitter *emitter, term_id id)
{
    const struct term *term = graph_term(emitter->graph, id);
    const struct gather *place = graph_gather(emitter->graph, term);
    struct visit visit = stored_visit(emitter, term->args[1]);
    uint32_t node = emit_term(emitter, &visit);
    struct operand operand = home_of(emitter, id);
    operand.level = visit.level;
    operand.stored = true;
    operand.offset = place->first * dtype_size(operand.dtype);
    if (index_slides(emitter->graph, term->args[2])) {
        operand.index_length = place->length;
        operand.index_stride = place->stride;
        operand.index_parameter = graph_term(emitter->graph, term->args[2])->index;
    }
    add_store(emitter, node, add_operand(emitter, operand, &visit.map, place->strides));
}

static void emit_scatter(struct emitter *emitter, term_id id)
{
    const struct graph *graph = emitter->graph;
    const struct term *term = graph_term(graph, id);
    struct visit items = stored_visit(emitter, term->args[1]), place = items, index = items;
    struct index_map broadcast = index_map_broadcast(&graph_term(graph, items.term)->shape,
                                                     &graph_term(graph, term->args[2])->shape);
    place.term = id;
    index.term = term->args[2];
    index.map = index_map_compose(&items.map, &broadcast);
    struct node node = {.op = OP_SCATTER,
                        .dtype = term->dtype,
                        .level = LEVEL_ELEMENT,
                        .index = update_combination(term)};
    node.args[0] = add_place(emitter, &place);
    node.args[1] = emit_term(emitter, &index);
    node.args[2] = emit_term(emitter, &items);
    uint32_t scatter = add_node(emitter, &node);
    if (!emitter->report->failed)
        add_store(emitter, scatter, node_at(emitter, node.args[0])->index);
}

static void emit_updates(struct emitter *emitter)
{
    for (term_id id = 0; id < emitter->graph->terms.count; id++) {
        const struct placement *placement = &emitter->passes->placements[id];
        if (placement->live && placement->pass == emitter->pass &&
            graph_term(emitter->graph, id)->kind == TERM_UPDATE)
            (emitter->passes->list[emitter->pass].scatters ? emit_scatter : emit_update)(emitter,
                                                                                         id);
    }
}

static void emit_stores(struct emitter *emitter)
{
    const struct passes *passes = emitter->passes;
    if (passes->list[emitter->pass].kind == PASS_UPDATE) {
        emit_updates(emitter);
        return;
    }
    for (uint32_t i = 0; i < passes->result_count; i++) {
        if (passes->results[i].pass != emitter->pass)
            continue;
        struct visit visit = stored_visit(emitter, passes->results[i].term);
        uint32_t node = emit_term(emitter, &visit);
        add_store(emitter, node, result_operand(emitter, &passes->results[i], &visit));
    }
    for (uint32_t i = 0; i < emitter->temporaries->count; i++) {
        term_id id = (term_id) * (const uint64_t *)interner_at(emitter->temporaries, i);
        if (passes->placements[id].after != emitter->pass + 1)
            continue;
        struct visit visit = stored_visit(emitter, id);
        uint32_t node = emit_term(emitter, &visit);
        add_store(emitter, node, term_operand(emitter, &visit, true));
    }
}

/* Before the phase has any other node. */
static void emit_mask(struct emitter *emitter, struct phase *phase)
{
    const struct passes *passes = emitter->passes;
    struct visit visit = stored_visit(emitter, passes->list[emitter->pass].mask);
    phase->skeleton = SKELETON_SELECT;
    phase->mask = emit_term(emitter, &visit);
    for (const struct placed_result *r = passes->results;
         r < passes->results + passes->result_count; r++) {
        if (r->pass == emitter->pass && (!phase->unit || (uint64_t)r->room < phase->room)) {
            phase->room = (uint64_t)r->room;
            phase->unit = (uint64_t)r->unit;
            phase->lack_of_room = r->lack_of_room;
        }
    }
}

static void emit_segments(struct emitter *emitter, struct phase *phase)
{
    const struct pass *pass = &emitter->passes->list[emitter->pass];
    const struct term *starts = graph_term(emitter->graph, pass->starts);
    bool is_view = starts->kind == TERM_VIEW;
    term_id base = is_view ? starts->args[0] : pass->starts;
    struct index_map map = is_view ? *graph_map(emitter->graph, starts)
                                   : index_map_in_order(&starts->shape, &starts->shape);
    int64_t whole[LIMIT_DIMS], strides[LIMIT_DIMS];
    term_strides(emitter->graph, base, whole);

    struct operand operand = home_of(emitter, base);
    operand.access = ACCESS_INDEXED;
    operand.level = LEVEL_ROW;
    operand.offset = index_map_apply(&map, whole, strides) * dtype_size(operand.dtype);
    operand.index_length = starts->shape.dims[0];
    operand.index_stride = strides[0];
    uint32_t number = add_operand(emitter, operand, &(struct index_map){0}, whole);
    phase->skeleton = SKELETON_SEGMENTS;
    phase->segments = (struct segments){
        .count = operand.index_length,
        .axis = (uint32_t)__builtin_ctz(pass->reduced),
        .starts = number,
        .verdict = pass->verdict,
    };
}

static void fill_phase(const struct emitter *emitter, struct phase *phase)
{
    const struct pass *pass = &emitter->passes->list[emitter->pass];
    phase->rank = pass->space.rank;
    memcpy(phase->shape, pass->space.dims, sizeof phase->shape);
    phase->node_count = emitter->nodes.count;
    phase->operand_count = emitter->operand_count;
    phase->store_count = emitter->store_count;
    if (!phase_copy_lists(phase, node_at(emitter, 0), emitter->operands, emitter->stores))
        report_no_memory(emitter->report);
    else if (pass->fixed_order)
        phase->order_cost = MAX(phase_instructions(phase), phase->node_count);
    phase->rounds = pass->kind == PASS_REDUCE;
}

static void emit_routine(struct emitter *emitter, term_id id, struct phase *phase)
{
    const struct routine *routine = graph_routine(emitter->graph, id);
    *phase = (struct phase){
        .skeleton = SKELETON_ROUTINE,
        .rank = 1,
        .shape = {1},
        .rows = 1,
        .width = 1,
        .operand_count = routine->input_count + routine->output_count,
        .operands = calloc(ROUTINE_MAX_ARRAYS, sizeof *phase->operands),
        .routine = malloc(sizeof *routine),
    };
    if (!phase->operands || !phase->routine) {
        report_no_memory(emitter->report);
        return;
    }
    *phase->routine = *routine;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        bool stored = i >= routine->input_count;
        struct contiguous_span span = {0};
        term_id window = 0;
        if (stored)
            span.base = routine_result(id, i - routine->input_count);
        else
            term_is_sliding_span(emitter->graph, graph_term(emitter->graph, id)->args[i], &span,
                                 &window);
        struct operand *operand = &phase->operands[i];
        *operand = window ? gathered_home(emitter, graph_term(emitter->graph, window))
                          : home_of(emitter, span.base);
        operand->level = LEVEL_ELEMENT;
        operand->stored = stored;
        operand->offset = span.first * dtype_size(operand->dtype);
        phase->routine->arrays[i].unread = !emitter->passes->placements[span.base].live;
        if (operand->home == HOME_ARGUMENT)
            emitter->plan->routine_arguments |= (uint64_t)1 << operand->argument;
    }
}

static void finish_phases(const struct emitter *emitter, struct row_limits limits)
{
    struct plan *plan = emitter->plan;
    uint32_t reduced[PLAN_MAX_PHASES];
    for (uint32_t p = 0; p < plan->phase_count; p++)
        reduced[p] = emitter->passes->list[p].reduced;
    fuse_phases(plan, reduced, limits, emitter->graph->has_updates, emitter->report);
    if (emitter->report->failed)
        return;
    for (uint32_t p = 0; p < plan->phase_count; p++)
        if (!plan->phases[p].routine)
            phase_arrange(&plan->phases[p], reduced[p]);
    temporaries_place(plan, emitter->temporaries->count, emitter->report);
}

void emit_phases(struct plan *plan, const struct graph *graph, const struct passes *passes,
                 struct row_limits limits, struct interner *temporaries)
{
    struct emitter emitter = {
        .graph = graph,
        .passes = passes,
        .report = graph->report,
        .plan = plan,
        .temporaries = temporaries,
        .frames = reallocarray(NULL, graph->terms.count, sizeof *emitter.frames),
        .visits = INTERNER_UP_TO(struct visit, node),
        .nodes = INTERNER_OF(struct node),
    };
    plan->phases = calloc(passes->pass_count + 1, sizeof *plan->phases);
    if (!plan->phases || !emitter.frames) {
        report_no_memory(graph->report);
        free(emitter.frames);
        return;
    }
    plan->phase_count = passes->pass_count;

    /* Backwards, so that each pass knows which of its values the later ones load. */
    for (uint32_t pass = plan->phase_count; pass-- > 0 && !graph->report->failed;) {
        if (passes->list[pass].kind == PASS_ROUTINE) {
            emit_routine(&emitter, passes->list[pass].routine, &plan->phases[pass]);
            continue;
        }
        emitter.pass = pass;
        emitter.operand_count = emitter.store_count = 0;
        if (passes->list[pass].mask)
            emit_mask(&emitter, &plan->phases[pass]);
        emit_stores(&emitter);
        if (passes->list[pass].starts)
            emit_segments(&emitter, &plan->phases[pass]);
        if (!graph->report->failed)
            fill_phase(&emitter, &plan->phases[pass]);
        interner_clear(&emitter.nodes);
        interner_clear(&emitter.visits);
    }
    finish_phases(&emitter, limits);
    free(emitter.frames);
}
