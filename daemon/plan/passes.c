#include "daemon/plan/passes.h"

#include "daemon/plan/order.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_JOINED_OPERANDS = 32 /* of several updates in one pass */
};

static bool starts_a_pass(const struct term *term)
{
    return term->kind == TERM_REDUCTION || term->kind == TERM_COPY || term->kind == TERM_ROUTINE ||
           term->kind == TERM_UPDATE || term->kind == TERM_SEGMENTS;
}

static void mark_live(struct passes *passes, const struct graph *graph)
{
    for (uint32_t i = 0; i < passes->result_count; i++) {
        passes->placements[passes->results[i].term].live = true;
        passes->placements[passes->results[i].mask].live |= passes->results[i].mask != 0;
    }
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
        /* An update would rather wait than take a launch of its own. */
        bool suits = wanted.kind == PASS_UPDATE
                         ? pass->depth >= wanted.depth &&
                               pass->operands + wanted.operands <= MOST_JOINED_OPERANDS
                         : pass->depth == wanted.depth;
        if (pass->kind == wanted.kind && suits && pass->scatters == wanted.scatters &&
            pass->routine == wanted.routine && pass->reduced == wanted.reduced &&
            pass->mask == wanted.mask && pass->unit == wanted.unit &&
            pass->starts == wanted.starts && pass->members < PHASE_MAX_REDUCTIONS &&
            pass->held + wanted.held <= SMALL_PASS_BYTES &&
            shape_equal(&pass->space, &wanted.space)) {
            pass->members++;
            pass->held += wanted.held;
            pass->operands += wanted.operands;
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
    if (term->kind == TERM_UPDATE)
        return (struct pass){.kind = PASS_UPDATE,
                             .scatters =
                                 term->args[2] && (!index_slides(graph, term->args[2]) ||
                                                   update_combination(term) != COMBINE_NONE),
                             .depth = depth,
                             .space = shape_squeezed(&graph_term(graph, term->args[1])->shape)};
    struct shape source = term_shape(graph, term->args[0]);
    struct pass pass = {.kind = term->kind == TERM_COPY ? PASS_COPY : PASS_REDUCE, .depth = depth};
    for (uint32_t d = 0; d < source.rank; d++) {
        if (source.dims[d] == 1)
            continue;
        pass.reduced |= (term->index >> d & 1) << pass.space.rank;
        pass.space.dims[pass.space.rank++] = source.dims[d];
    }
    if (term->kind == TERM_SEGMENTS) {
        pass.starts = term->args[1];
        pass.verdict = (uint32_t)term->value.words[0];
    }
    return pass;
}

/* The placement has the depth of the term's arguments. */
static void find_pass(struct passes *passes, struct ordering *ordering, term_id id)
{
    const struct graph *graph = ordering->survey.graph;
    struct placement *placement = &passes->placements[id];
    struct pass wanted = pass_for(graph, id, placement->depth + 1);
    if (graph->has_updates) {
        wanted.depth = ordering_least_depth(ordering, id, wanted.depth);
        wanted.operands = ordering->operand_count;
    }
    uint32_t size = dtype_size(term_dtype(graph, id));
    if (pass_is_kept_small(graph->has_updates, &wanted.space))
        wanted.held = wanted.kind == PASS_REDUCE
                          ? MAX(2 * size, SMALL_PASS_BYTES / SMALL_PASS_REDUCTIONS)
                          : MAX(size, 4);
    placement->after = join_pass(passes, wanted, graph->report);
    ordering_settle(ordering, passes->list[placement->after].depth);
    /* What reads an updated array waits only for the updates of the elements that it reads. */
    placement->depth = wanted.kind == PASS_UPDATE ? 0 : wanted.depth;
}

/* Each reduction or copy runs as early as it can. For now, `after` is its pass's number. */
static void gather_passes(struct passes *passes, const struct graph *graph)
{
    struct ordering ordering = {.survey.graph = graph};
    for (term_id id = 0; id < graph->terms.count && !graph->report->failed; id++) {
        const struct term *term = graph_term(graph, id);
        struct placement *placement = &passes->placements[id];
        if (!placement->live)
            continue;
        for (uint32_t i = 0; i < term->arg_count; i++)
            if (passes->placements[term->args[i]].depth > placement->depth)
                placement->depth = passes->placements[term->args[i]].depth;
        if (starts_a_pass(term))
            find_pass(passes, &ordering, id);
    }
    ordering_release(&ordering);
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
                arg->materialised &&
                term_keeps_order(graph, term, graph_term(graph, term->args[i]));
    }
}

static void place_terms(struct passes *passes, const struct graph *graph)
{
    uint32_t numbers[PLAN_MAX_PHASES] = {0};
    sort_passes(passes, numbers);
    for (term_id id = 0; id < graph->terms.count; id++) {
        struct placement *placement = &passes->placements[id];
        const struct term *term = graph_term(graph, id);
        if (placement->live && starts_a_pass(term)) {
            placement->pass = numbers[placement->after];
            placement->after = placement->pass + 1;
            if (term->kind == TERM_UPDATE)
                placement->after = MAX(placement->after, passes->placements[term->args[0]].after);
            placement->materialised = true;
        } else if (placement->live) {
            place_term(passes, graph, id);
            placement->materialised |= term->kind == TERM_RESULT;
        }
    }
}

static void place_results(struct passes *passes, const struct graph *graph)
{
    for (uint32_t i = 0; i < passes->result_count; i++) {
        struct placed_result *result = &passes->results[i];
        const struct placement *placement = &passes->placements[result->term];
        struct pass map = {.kind = PASS_RESULTS,
                           .space = shape_squeezed(&graph_term(graph, result->term)->shape),
                           .mask = result->mask,
                           .unit = result->unit};
        if (result->is_direct || (!result->mask && placement->materialised &&
                                  passes->list[placement->after - 1].kind == PASS_REDUCE))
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
