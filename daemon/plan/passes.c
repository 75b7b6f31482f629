#include "daemon/plan/passes.h"

#include <stdlib.h>

static bool starts_a_pass(const struct term *term)
{
    return term->kind == TERM_REDUCTION || term->kind == TERM_COPY || term->kind == TERM_ROUTINE;
}

static void mark_live(struct schedule *schedule, const struct graph *graph)
{
    for (uint32_t i = 0; i < schedule->result_count; i++)
        schedule->placements[schedule->results[i].term].live = true;
    for (term_id id = graph->terms.count; id-- > 0;) {
        const struct term *term = graph_term(graph, id);
        for (uint32_t i = 0; schedule->placements[id].live && i < term->arg_count; i++)
            schedule->placements[term->args[i]].live = true;
    }
}

/* Returns the number of a pass like `wanted` that has room, making one if need be. */
static uint32_t join_pass(struct schedule *schedule, struct pass wanted, struct report *report)
{
    for (uint32_t i = 0; i < schedule->pass_count; i++) {
        struct pass *pass = &schedule->passes[i];
        if (pass->kind == wanted.kind && pass->depth == wanted.depth &&
            pass->routine == wanted.routine && pass->reduced == wanted.reduced &&
            pass->members < PHASE_MAX_REDUCTIONS && shape_equal(&pass->space, &wanted.space)) {
            pass->members++;
            return i;
        }
    }
    if (schedule->pass_count == PLAN_MAX_PHASES) {
        report_failure(report, STATUS_LIMIT,
                       "the program is past the limit of %d passes over its data", PLAN_MAX_PHASES);
        return 0;
    }
    wanted.members = 1;
    schedule->passes[schedule->pass_count] = wanted;
    return schedule->pass_count++;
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
static void gather_passes(struct schedule *schedule, const struct graph *graph)
{
    for (term_id id = 0; id < graph->terms.count && !graph->report->failed; id++) {
        const struct term *term = graph_term(graph, id);
        struct placement *placement = &schedule->placements[id];
        if (!placement->live)
            continue;
        for (uint32_t i = 0; i < term->arg_count; i++)
            if (schedule->placements[term->args[i]].depth > placement->depth)
                placement->depth = schedule->placements[term->args[i]].depth;
        if (starts_a_pass(term))
            placement->after =
                join_pass(schedule, pass_for(graph, id, ++placement->depth), graph->report);
    }
}

/* By depth, and otherwise as they were. Gives each one's new number. */
static void sort_passes(struct schedule *schedule, uint32_t numbers[PLAN_MAX_PHASES])
{
    struct pass unsorted[PLAN_MAX_PHASES];
    memcpy(unsorted, schedule->passes, schedule->pass_count * sizeof unsorted[0]);
    for (uint32_t i = 0; i < schedule->pass_count; i++) {
        numbers[i] = 0;
        for (uint32_t j = 0; j < schedule->pass_count; j++)
            numbers[i] += unsorted[j].depth < unsorted[i].depth ||
                          (unsorted[j].depth == unsorted[i].depth && j < i);
        schedule->passes[numbers[i]] = unsorted[i];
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

static void place_term(struct schedule *schedule, const struct graph *graph, term_id id)
{
    const struct term *term = graph_term(graph, id);
    struct placement *placement = &schedule->placements[id];
    for (uint32_t i = 0; i < term->arg_count; i++)
        if (schedule->placements[term->args[i]].after > placement->after)
            placement->after = schedule->placements[term->args[i]].after;
    placement->held =
        placement->after > 0 && schedule->passes[placement->after - 1].kind == PASS_REDUCE;
    for (uint32_t i = 0; placement->held && i < term->arg_count; i++) {
        const struct placement *arg = &schedule->placements[term->args[i]];
        if (arg->after == placement->after)
            placement->held =
                arg->held && keeps_rows(graph, term, graph_term(graph, term->args[i]));
    }
}

static void place_terms(struct schedule *schedule, const struct graph *graph)
{
    uint32_t numbers[PLAN_MAX_PHASES] = {0};
    sort_passes(schedule, numbers);
    for (term_id id = 0; id < graph->terms.count; id++) {
        struct placement *placement = &schedule->placements[id];
        if (placement->live && starts_a_pass(graph_term(graph, id))) {
            placement->after = numbers[placement->after] + 1;
            placement->held = true;
        } else if (placement->live) {
            place_term(schedule, graph, id);
            placement->held |= graph_term(graph, id)->kind == TERM_RESULT;
        }
    }
}

static void place_results(struct schedule *schedule, const struct graph *graph)
{
    for (uint32_t i = 0; i < schedule->result_count; i++) {
        struct scheduled_result *result = &schedule->results[i];
        const struct placement *placement = &schedule->placements[result->term];
        struct pass map = {.kind = PASS_RESULTS,
                           .space = shape_squeezed(&graph_term(graph, result->term)->shape)};
        if (result->is_direct ||
            (placement->held && schedule->passes[placement->after - 1].kind == PASS_REDUCE))
            result->pass = placement->after - 1;
        else
            result->pass = join_pass(schedule, map, graph->report);
    }
}

void schedule_make(struct schedule *schedule, const struct graph *graph)
{
    schedule->placements = calloc(graph->terms.count, sizeof *schedule->placements);
    if (!schedule->placements) {
        report_no_memory(graph->report);
        return;
    }
    mark_live(schedule, graph);
    gather_passes(schedule, graph);
    if (graph->report->failed)
        return;
    place_terms(schedule, graph);
    place_results(schedule, graph);
}

void schedule_release(struct schedule *schedule)
{
    free(schedule->placements);
}
