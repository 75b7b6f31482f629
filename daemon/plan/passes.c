#include "daemon/plan/passes.h"

#include <stdlib.h>

static bool starts_a_pass(const struct term *term)
{
    return term->kind == TERM_REDUCTION || term->kind == TERM_COPY || term->kind == TERM_ROUTINE;
}

static void mark_live(struct passes *passes, const struct graph *graph)
{
    for (uint32_t i = 0; i < passes->result_count; i++)
        passes->placements[passes->results[i].term].live = true;
    for (term_id id = graph->terms.count; id-- > 0;) {
        const struct term *term = graph_term(graph, id);
        for (uint32_t i = 0; passes->placements[id].live && i < term->arg_count; i++)
            passes->placements[term->args[i]].live = true;
    }
}

/* Returns the number of a pass like `wanted` that has room, making one if need be. */
static uint32_t join_pass(struct passes *passes, struct pass wanted, struct diagnostic *report)
{
    for (uint32_t i = 0; i < passes->pass_count; i++) {
        struct pass *pass = &passes->list[i];
        if (pass->kind == wanted.kind && pass->depth == wanted.depth &&
            pass->routine == wanted.routine && pass->reduced == wanted.reduced &&
            pass->members < PHASE_MAX_REDUCTIONS && shape_equal(&pass->space, &wanted.space)) {
            pass->members++;
            return i;
        }
    }
    if (passes->pass_count == PLAN_MAX_PHASES) {
        report_failure(report, STATUS_LIMIT,
                       "the program is past the limit of %d passes over its data", PLAN_MAX_PHASES);
        return 0;
    }
    wanted.members = 1;
    passes->list[passes->pass_count] = wanted;
    return passes->pass_count++;
}

static struct pass pass_for(const struct graph *graph, term_id id, uint32_t depth)
{
    const struct term *term = graph_term(graph, id);
    if (term->kind == TERM_ROUTINE)
        return (struct pass){.kind = PASS_ROUTINE, .depth = depth, .routine = id};
    struct shape source = term_shape(graph, term->args[0]);
    struct pass pass = {.kind = term->kind == TERM_COPY ? PASS_COPY : PASS_REDUCE, .depth = depth};
    for (uint32_t d = 0; d < source.rank; d++) {
        if (source.dims[d] == 1)
            continue;
        pass.reduced |= (term->index >> d & 1) << pass.space.rank;
        pass.space.dims[pass.space.rank++] = source.dims[d];
    }
    return pass;
}

/* Each reduction or copy runs as early as it can. For now, `after` is its pass's number. */
static void gather_passes(struct passes *passes, const struct graph *graph)
{
    for (term_id id = 0; id < graph->terms.count && !graph->report->failed; id++) {
        const struct term *term = graph_term(graph, id);
        struct placement *placement = &passes->placements[id];
        if (!placement->live)
            continue;
        for (uint32_t i = 0; i < term->arg_count; i++)
            if (passes->placements[term->args[i]].depth > placement->depth)
                placement->depth = passes->placements[term->args[i]].depth;
        if (starts_a_pass(term))
            placement->after =
                join_pass(passes, pass_for(graph, id, ++placement->depth), graph->report);
    }
}

/* By depth, and otherwise as they were. Gives each one's new number. */
static void sort_passes(struct passes *passes, uint32_t numbers[PLAN_MAX_PHASES])
{
    struct pass unsorted[PLAN_MAX_PHASES];
    memcpy(unsorted, passes->list, passes->pass_count * sizeof unsorted[0]);
    for (uint32_t i = 0; i < passes->pass_count; i++) {
        numbers[i] = 0;
        for (uint32_t j = 0; j < passes->pass_count; j++)
            numbers[i] += unsorted[j].depth < unsorted[i].depth ||
                          (unsorted[j].depth == unsorted[i].depth && j < i);
        passes->list[numbers[i]] = unsorted[i];
    }
}

/* Whether the term has its argument's elements, each once and in the same order. */
static bool keeps_rows(const struct graph *graph, const struct term *term, const struct term *arg)
{
    struct shape own = shape_squeezed(&term->shape);
    struct shape source = shape_squeezed(&arg->shape);
    if (!shape_equal(&own, &source))
        return false;
    struct index_map in_order = index_map_in_order(&term->shape, &arg->shape);
    return term->kind != TERM_VIEW ||
           memcmp(graph_map(graph, term), &in_order, sizeof in_order) == 0;
}

static void place_term(struct passes *passes, const struct graph *graph, term_id id)
{
    const struct term *term = graph_term(graph, id);
    struct placement *placement = &passes->placements[id];
    for (uint32_t i = 0; i < term->arg_count; i++)
        if (passes->placements[term->args[i]].after > placement->after)
            placement->after = passes->placements[term->args[i]].after;
    placement->materialised =
        placement->after > 0 && passes->list[placement->after - 1].kind == PASS_REDUCE;
    /* A gather may want any row of its source, so it waits for them all. */
    if (term->kind == TERM_GATHER && passes->placements[term->args[0]].after == placement->after)
        placement->materialised = false;
    for (uint32_t i = 0; placement->materialised && i < term->arg_count; i++) {
        const struct placement *arg = &passes->placements[term->args[i]];
        if (arg->after == placement->after)
            placement->materialised =
                arg->materialised && keeps_rows(graph, term, graph_term(graph, term->args[i]));
    }
}

static void place_terms(struct passes *passes, const struct graph *graph)
{
    uint32_t numbers[PLAN_MAX_PHASES] = {0};
    sort_passes(passes, numbers);
    for (term_id id = 0; id < graph->terms.count; id++) {
        struct placement *placement = &passes->placements[id];
        if (placement->live && starts_a_pass(graph_term(graph, id))) {
            placement->after = numbers[placement->after] + 1;
            placement->materialised = true;
        } else if (placement->live) {
            place_term(passes, graph, id);
            placement->materialised |= graph_term(graph, id)->kind == TERM_RESULT;
        }
    }
}

static void place_results(struct passes *passes, const struct graph *graph)
{
    for (uint32_t i = 0; i < passes->result_count; i++) {
        struct placed_result *result = &passes->results[i];
        const struct placement *placement = &passes->placements[result->term];
        struct pass map = {.kind = PASS_RESULTS,
                           .space = shape_squeezed(&graph_term(graph, result->term)->shape)};
        if (result->is_direct ||
            (placement->materialised && passes->list[placement->after - 1].kind == PASS_REDUCE))
            result->pass = placement->after - 1;
        else
            result->pass = join_pass(passes, map, graph->report);
    }
}

void passes_make(struct passes *passes, const struct graph *graph)
{
    passes->placements = calloc(graph->terms.count, sizeof *passes->placements);
    if (!passes->placements) {
        report_no_memory(graph->report);
        return;
    }
    mark_live(passes, graph);
    gather_passes(passes, graph);
    if (graph->report->failed)
        return;
    place_terms(passes, graph);
    place_results(passes, graph);
}

void passes_release(struct passes *passes)
{
    free(passes->placements);
}
