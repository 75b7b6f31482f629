#include "daemon/plan/share.h"

#include "daemon/plan/emit.h"

#include <stdlib.h>
#include <sys/param.h>

/* Costs are in instructions. They are the same for every machine, as they can decide a sum's order.
 */
enum {
    BYTE_COST = 10,
    PHASE_COST = BYTE_COST << 22, /* a launch takes as long as moving some megabytes */
    STORED_MOVES = 3,             /* a shared value is written once and read at least twice */
};

/* Storing must clearly pay, and cost little to the calls that cannot store. */
static const double MOST_IF_STORED = 0.8, MOST_IF_RECOMPUTED = 1.25;

/* How the passes use a term that they compute for themselves. */
struct term_use {
    uint32_t first, end; /* the passes that do lie in [first, end); end is 0 if there are none */
    uint32_t users;      /* terms that have it as an argument */
    bool forks;          /* one of its users is needed by fewer passes than itself */
    bool checks;         /* it has a `require`, which holds only where the value is used */
    bool is_stored;
    bool reads_stored;
    double cost; /* of one element; what several terms use is divided among them */
};

struct sharing {
    const struct graph *graph;
    struct passes
        passes; /* a copy, in which those that would read a stored value get a fixed order */
    struct term_use *uses;
};

static void add_use(struct term_use *use, uint32_t first, uint32_t end)
{
    use->forks |= use->end && (first != use->first || end != use->end);
    use->first = use->end ? MIN(use->first, first) : first;
    use->end = MAX(use->end, end);
    use->users++;
}

static void find_uses(struct sharing *sharing)
{
    const struct passes *passes = &sharing->passes;
    for (const struct placed_result *r = passes->results;
         r < passes->results + passes->result_count; r++) {
        add_use(&sharing->uses[r->term], r->pass, r->pass + 1);
        if (r->mask)
            add_use(&sharing->uses[r->mask], r->pass, r->pass + 1);
    }

    for (term_id id = sharing->graph->terms.count; id-- > 0;) {
        const struct term *term = graph_term(sharing->graph, id);
        const struct placement *placement = &passes->placements[id];
        const struct term_use *use = &sharing->uses[id];
        for (uint32_t i = 0; placement->live && i < term->arg_count; i++) {
            struct term_use *arg = &sharing->uses[term->args[i]];
            if (placement->materialised)
                add_use(arg, placement->after - 1, placement->after);
            else
                add_use(arg, use->first, use->end);
            /* A view is free, so what is stored is the value under it. */
            arg->forks |= term->kind == TERM_VIEW && use->forks;
        }
    }
}

/* Says whether it chose any. */
static bool choose_values(struct sharing *sharing)
{
    bool any = false;
    for (term_id id = 0; id < sharing->graph->terms.count; id++) {
        const struct term *term = graph_term(sharing->graph, id);
        const struct placement *placement = &sharing->passes.placements[id];
        struct term_use own = sharing->uses[id];
        if (!placement->live)
            continue;
        for (uint32_t i = 0; i < term->arg_count; i++) {
            const struct term_use *arg = &sharing->uses[term->args[i]];
            own.cost += arg->is_stored ? 0 : arg->cost / arg->users;
            own.checks |= arg->checks;
            own.reads_stored |= arg->is_stored || arg->reads_stored;
        }
        if (placement->materialised) {
            struct pass *pass = &sharing->passes.list[placement->after - 1];
            pass->fixed_order |= own.reads_stored && pass->kind == PASS_REDUCE;
            continue;
        }
        own.checks |= term->kind == TERM_OPERATION && term->op == OP_REQUIRE;
        if (term->kind == TERM_OPERATION && shape_size(&term->shape) > 1) {
            own.cost += op_instructions(term->op, term->dtype);
            own.is_stored = own.forks && own.end > own.first + 1 && !own.checks &&
                            own.cost > STORED_MOVES * BYTE_COST * dtype_size(term->dtype);
        }
        any |= own.is_stored;
        sharing->uses[id] = own;
    }
    return any;
}

/* Appends what stores the values that pass `first` is the first to use. False if it does not fit.
 */
static bool add_storing_passes(const struct sharing *sharing, uint32_t first, struct passes *to)
{
    uint32_t before = to->pass_count;
    for (term_id id = 0; id < sharing->graph->terms.count; id++) {
        if (!sharing->uses[id].is_stored || sharing->uses[id].first != first)
            continue;
        struct shape space = shape_squeezed(&graph_term(sharing->graph, id)->shape);
        if (to->pass_count == before || !shape_equal(&to->list[to->pass_count - 1].space, &space)) {
            if (to->pass_count + sharing->passes.pass_count - first == PLAN_MAX_PHASES)
                return false;
            to->list[to->pass_count++] = (struct pass){.kind = PASS_COPY, .space = space};
        }
        to->placements[id] =
            (struct placement){.live = true, .after = to->pass_count, .materialised = true};
    }
    return true;
}

/* The passes in their old order with the storing ones between them. `numbers` gets their places. */
static bool insert_passes(const struct sharing *sharing, struct passes *to, uint32_t *numbers)
{
    const struct passes *from = &sharing->passes;
    to->pass_count = 0;
    for (uint32_t p = 0; p < from->pass_count; p++) {
        if (!add_storing_passes(sharing, p, to))
            return false;
        numbers[p] = to->pass_count;
        to->list[to->pass_count++] = from->list[p];
    }
    for (term_id id = 0; id < sharing->graph->terms.count; id++) {
        if (sharing->uses[id].is_stored)
            continue;
        to->placements[id] = from->placements[id];
        if (from->placements[id].after)
            to->placements[id].after = numbers[from->placements[id].after - 1] + 1;
    }
    for (uint32_t i = 0; i < from->result_count; i++)
        to->results[i].pass = numbers[from->results[i].pass];
    return true;
}

/* The dimension along which a reduction takes one element after another. */
static uint32_t nearest_dimension(const struct phase *phase)
{
    return (phase->skeleton == SKELETON_COLUMNS ? phase->row_rank : phase->rank) - 1;
}

/* What a reduction wastes on loads whose neighbours in memory it does not take next. */
static uint64_t wasted_bytes(const struct phase *phase)
{
    uint32_t nearest = nearest_dimension(phase);
    uint64_t bytes = 0;
    for (uint32_t i = 0; phase->rounds && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->level == LEVEL_ELEMENT && operand_is_affine(operand) &&
            labs(operand->strides[nearest]) > NEAR_ELEMENTS)
            bytes += SECTOR_BYTES;
    }
    return bytes;
}

/* Arithmetic and traffic overlap, so a phase costs the greater. Routines count only as launches. */
static double plan_cost(const struct plan *plan)
{
    double cost = (double)plan->phase_count * PHASE_COST;
    for (const struct phase *p = plan->phases; p < plan->phases + plan->phase_count; p++) {
        uint64_t traffic = BYTE_COST * (phase_bytes_per_position(p) + wasted_bytes(p));
        cost += (double)p->rows * (double)p->width * (double)MAX(phase_instructions(p), traffic);
    }
    return cost;
}

/* Emits with no fusion, as a row program has an order of its own. A plan that is past a limit is
   no failure of the program's, and only gives false. */
static bool try_phases(struct plan *plan, const struct graph *graph, const struct passes *passes,
                       struct interner *temporaries)
{
    struct failure failure;
    struct diagnostic report = {.failure = &failure};
    struct graph quiet = *graph;
    quiet.report = &report;
    emit_phases(plan, &quiet, passes, (struct row_limits){0}, temporaries);
    if (report.failed && failure.status == STATUS_NO_MEMORY)
        report_no_memory(graph->report);
    return !report.failed;
}

static struct plan without_phases(struct plan plan)
{
    plan.phases = NULL;
    plan.phase_count = 0;
    return plan;
}

static bool is_transposed_or_reversed(const struct phase *phase, const struct operand *operand)
{
    int64_t nearest = labs(operand->strides[nearest_dimension(phase)]), before = INT64_MAX;
    for (uint32_t d = 0; d < phase->rank; d++) {
        int64_t stride = operand->strides[d];
        before = d == phase->row_rank ? INT64_MAX : before;
        if (stride && (stride > before || stride < nearest))
            return true;
        before = stride ? stride : before;
    }
    return false;
}

/* A fixed order jumps about in such an input, which could then not be fed in pieces. */
static bool spoils_a_feed(const struct phase *phase)
{
    for (uint32_t i = 0; phase->order_cost && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home == HOME_ARGUMENT && operand->level == LEVEL_ELEMENT &&
            operand_is_affine(operand) && is_transposed_or_reversed(phase, operand))
            return true;
    }
    return false;
}

static uint32_t count_reductions(const struct phase *phase)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < phase->node_count; i++)
        count += op_is_reduction(phase->nodes[i].op);
    return count;
}

/* Two reductions may be one node only where the value is computed again, and tiles go by their
   number. Segments have no fixed order. */
static bool may_be_twins(const struct plan *recomputing, const struct plan *storing,
                         const uint32_t *numbers)
{
    for (uint32_t p = 0; p < recomputing->phase_count; p++) {
        const struct phase *phase = &recomputing->phases[p];
        if (spoils_a_feed(phase) || (phase->order_cost && phase->segments.count) ||
            count_reductions(phase) != count_reductions(&storing->phases[numbers[p]]))
            return false;
    }
    return true;
}

/* The two plans then differ only in how they come by the stored values. */
static void adopt_twins(struct plan *plan, struct plan *recomputing, struct plan *storing,
                        const uint32_t *numbers)
{
    for (uint32_t p = 0; p < recomputing->phase_count; p++)
        storing->phases[numbers[p]].order_cost = recomputing->phases[p].order_cost;
    plan_release_phases(plan);
    *plan = *recomputing;
    plan->storing = storing;
}

static void try_twins(const struct sharing *sharing, struct plan *plan, struct passes *with_stores)
{
    const struct graph *graph = sharing->graph;
    struct plan recomputing = without_phases(*plan);
    struct plan *storing = malloc(sizeof *storing);
    uint32_t numbers[PLAN_MAX_PHASES] = {0};
    double cost = plan_cost(plan);
    if (!storing) {
        report_no_memory(graph->report);
        return;
    }
    *storing = recomputing;
    /* Numbered once for both, so that their passes list the same reductions in the same order. */
    struct interner temporaries = INTERNER_OF(uint64_t);
    bool pays = try_phases(&recomputing, graph, &sharing->passes, &temporaries) &&
                plan_cost(&recomputing) <= MOST_IF_RECOMPUTED * cost &&
                insert_passes(sharing, with_stores, numbers) &&
                try_phases(storing, graph, with_stores, &temporaries) &&
                plan_cost(storing) < MOST_IF_STORED * cost;
    interner_clear(&temporaries);
    if (pays && may_be_twins(&recomputing, storing, numbers)) {
        adopt_twins(plan, &recomputing, storing, numbers);
        return;
    }
    plan_release_phases(&recomputing);
    plan_release_phases(storing);
    free(storing);
}

void share_values(struct plan *plan, const struct graph *graph, const struct passes *passes)
{
    /* A stored value would have to be placed among the updates of what it reads. */
    if (plan->phase_count < 2 || graph->has_updates)
        return;
    struct sharing sharing = {graph, *passes, calloc(graph->terms.count, sizeof *sharing.uses)};
    struct passes with_stores = *passes;
    with_stores.placements = calloc(graph->terms.count, sizeof *with_stores.placements);
    if (sharing.uses && with_stores.placements) {
        find_uses(&sharing);
        if (choose_values(&sharing))
            try_twins(&sharing, plan, &with_stores);
    } else {
        report_no_memory(graph->report);
    }
    passes_release(&with_stores);
    free(sharing.uses);
}
