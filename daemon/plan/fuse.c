#include "daemon/plan/fuse.h"

#include "daemon/lang/interner.h"
#include "daemon/plan/passes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FARTHEST_PARTNER = 8,           /* phases on, which bounds the search */
    LEAST_CROSSWISE_ROWS = 1 << 15, /* to fill a GPU, with few threads for each */
};

_Static_assert(sizeof(struct node) == 8 * sizeof(uint32_t) + sizeof(union scalar), "it is a key");

struct fuser {
    struct plan *plan;
    uint32_t *reduced;
    struct row_limits limits;
    bool has_updates;
    struct diagnostic *report;
};

/* Two phases as they become one. */
struct draft {
    struct shape space;
    uint32_t reduced;
    struct interner nodes;
    uint32_t operand_count;
    uint32_t store_count;
    uint32_t rounds;
    uint32_t savings; /* loads of the second phase that are no longer made */
    struct operand operands[PHASE_MAX_OPERANDS];
    struct store stores[PHASE_MAX_OPERANDS];
    uint32_t renumbered[2][PHASE_MAX_FUSED_NODES];
};

/* A narrow float would have been rounded on its way through memory. */
static bool takes_place_of(const struct operand *store, const struct operand *load)
{
    return store->stored && !load->stored && operands_walk_alike(store, load) &&
           dtype_computed_as(load->dtype) == load->dtype;
}

/* Whether phase `later` must come after an earlier phase's access to `operand`. With `in_step`, a
   load does not count if the stored node could take its place. */
static bool must_follow_operand(const struct phase *later, const struct phase *earlier,
                                const struct operand *operand, bool in_step)
{
    for (uint32_t i = 0; i < later->operand_count; i++) {
        const struct operand *own = &later->operands[i];
        if ((own->stored || operand->stored) && operands_may_meet(earlier, operand, later, own) &&
            !(in_step && takes_place_of(operand, own)))
            return true;
    }
    return false;
}

static bool must_follow(const struct phase *later, const struct phase *earlier, bool in_step)
{
    for (uint32_t i = 0; i < earlier->operand_count; i++)
        if (must_follow_operand(later, earlier, &earlier->operands[i], in_step))
            return true;
    return false;
}

/* The joined phase takes the place of `first` or of `second`, whichever lets the other move past
   the phases between them. False if neither does. */
static bool find_place(const struct fuser *fuser, uint32_t first, uint32_t second, uint32_t *place)
{
    const struct phase *phases = fuser->plan->phases;
    bool second_rises = true;
    bool first_sinks = true;
    for (uint32_t between = first + 1; between < second; between++) {
        second_rises = second_rises && !must_follow(&phases[second], &phases[between], false);
        first_sinks = first_sinks && !must_follow(&phases[between], &phases[first], false);
    }
    *place = second_rises ? first : second;
    return second_rises || first_sinks;
}

/* A bit for each dimension along which the operand moves. */
static uint32_t motion_of(const struct operand *operand, const struct shape *space)
{
    uint32_t motion = 0;
    for (uint32_t d = 0; d < space->rank; d++)
        motion |= (uint32_t)(operand->strides[d] != 0) << d;
    return motion;
}

/* Whether the operand's nearest elements lie along a row, if it moves along one at all. */
static bool lies_along_row(const struct operand *operand, const struct draft *draft)
{
    int64_t nearest[2] = {INT64_MAX, INT64_MAX};
    for (uint32_t d = 0; d < draft->space.rank; d++) {
        int64_t *distance = &nearest[draft->reduced >> d & 1];
        if (operand->strides[d] != 0)
            *distance = MIN(*distance, labs(operand->strides[d]));
    }
    return !operand_is_affine(operand) || nearest[1] == INT64_MAX || nearest[1] <= nearest[0];
}

static bool gathers_rows(const struct operand *operand, const struct draft *draft)
{
    for (uint32_t d = 0; operand->access == ACCESS_INDEXED && d < draft->space.rank; d++)
        if (draft->reduced >> d & 1 && operand->strides[d] == 1)
            return true;
    return false;
}

static uint32_t count_reductions(const struct phase *phase)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < phase->node_count; i++)
        count += op_is_reduction(phase->nodes[i].op);
    return count;
}

/* Its merge is not symmetric, so the threads that share a row would disagree on its result. */
static bool has_spread(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->node_count; i++)
        if (phase->nodes[i].op == OP_REDUCE_SPREAD)
            return true;
    return false;
}

static uint32_t most_reductions(const struct fuser *fuser, const struct phase *phase)
{
    struct shape space = {.rank = phase->rank};
    memcpy(space.dims, phase->shape, sizeof space.dims);
    return pass_is_kept_small(fuser->has_updates, &space) ? SMALL_PASS_REDUCTIONS
                                                          : PHASE_MAX_REDUCTIONS;
}

static bool are_partners(const struct fuser *fuser, uint32_t first, uint32_t second)
{
    const struct phase *a = &fuser->plan->phases[first];
    const struct phase *b = &fuser->plan->phases[second];
    return memcmp(a->shape, b->shape, sizeof a->shape) == 0 && !phase_scatters(b) &&
           b->skeleton != SKELETON_SELECT && !a->segments.count && !b->segments.count &&
           (fuser->reduced[second] == 0 || fuser->reduced[second] == fuser->reduced[first]) &&
           a->node_count + b->node_count <= PHASE_MAX_FUSED_NODES &&
           a->operand_count + b->operand_count <= PHASE_MAX_OPERANDS &&
           count_reductions(a) + count_reductions(b) <= most_reductions(fuser, a) &&
           !has_spread(a) && !has_spread(b) && !must_follow(b, a, true);
}

static uint32_t add_operand(struct draft *draft, struct operand operand)
{
    if (!operand.stored) {
        bool moves = motion_of(&operand, &draft->space) & draft->reduced;
        operand.level = moves ? LEVEL_ELEMENT : LEVEL_ROW;
    }
    for (uint32_t i = 0; i < draft->operand_count; i++)
        if (!operand.stored && !draft->operands[i].stored &&
            operands_walk_alike(&draft->operands[i], &operand))
            return i;
    draft->operands[draft->operand_count] = operand;
    return draft->operand_count++;
}

/* Gives the node its arguments' new numbers, and the level and round that follow from them. */
static void link_node(const struct draft *draft, struct node *node, const uint32_t *renumbered)
{
    node->level = LEVEL_CALL;
    node->round = 0;
    for (uint32_t k = 0; k < op_arity(node->op); k++) {
        node->args[k] = renumbered[node->args[k]];
        const struct node *argument = interner_at(&draft->nodes, node->args[k]);
        if (argument->level != LEVEL_CALL && node->level != LEVEL_ELEMENT)
            node->level = argument->level;
        node->round = MAX(node->round, argument->round);
    }
    if (op_is_reduction(node->op)) {
        node->level = LEVEL_ROW;
        node->round++;
    }
}

/* The node that `first` stores where `load` would have found it. */
static bool find_stored(const struct draft *draft, const struct phase *first,
                        const struct operand *load, uint32_t *id)
{
    for (uint32_t i = 0; i < first->store_count; i++) {
        if (takes_place_of(&first->operands[first->stores[i].operand], load)) {
            *id = draft->renumbered[0][first->stores[i].node];
            return true;
        }
    }
    return false;
}

/* `first` is the phase that the draft has already, or NULL. False when out of memory. */
static bool add_nodes(struct draft *draft, const struct phase *phase, const struct phase *first)
{
    uint32_t *renumbered = draft->renumbered[first != NULL];
    uint32_t known = draft->nodes.count;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        struct node node = phase->nodes[i];
        link_node(draft, &node, renumbered);
        if (node.op == OP_LOAD) {
            if (first && find_stored(draft, first, &phase->operands[node.index], &renumbered[i])) {
                draft->savings++;
                continue;
            }
            node.index = add_operand(draft, phase->operands[node.index]);
            node.level = draft->operands[node.index].level;
        }
        if (!interner_add(&draft->nodes, &node, &renumbered[i]))
            return false;
        draft->savings +=
            node.op == OP_LOAD && node.level == LEVEL_ELEMENT && renumbered[i] < known;
        draft->rounds = MAX(draft->rounds, node.round);
    }
    return true;
}

/* The draft has its loads. The second phase's stores are not among its operands yet. */
static bool is_worth_it(const struct fuser *fuser, const struct draft *draft,
                        const struct phase *second)
{
    uint128_t bytes = 0;
    bool along = true;
    for (uint32_t i = 0; i < draft->operand_count; i++) {
        const struct operand *operand = &draft->operands[i];
        along &= lies_along_row(operand, draft);
        if (gathers_rows(operand, draft) ||
            (operand_moved_bytes(operand) &&
             motion_of(operand, &draft->space) == shape_all_axes(&draft->space)))
            bytes += dtype_size(dtype_computed_as(operand->dtype));
    }
    for (uint32_t i = 0; i < second->store_count; i++)
        along &= lies_along_row(&second->operands[second->stores[i].operand], draft);
    struct shape row = shape_without(&draft->space, ~draft->reduced);
    bytes *= (uint64_t)shape_size(&row);
    bool may_cross = shape_size(&row) <= fuser->limits.crosswise_width &&
                     shape_size(&draft->space) >= shape_size(&row) * LEAST_CROSSWISE_ROWS;
    return (along || may_cross) && bytes > 0 && bytes <= fuser->limits.bytes &&
           draft->savings > 0 && draft->rounds <= PHASE_MAX_ROUNDS;
}

static void add_store(struct draft *draft, const struct phase *phase, struct store store,
                      const uint32_t *renumbered)
{
    draft->stores[draft->store_count++] =
        (struct store){renumbered[store.node], add_operand(draft, phase->operands[store.operand])};
}

static void add_stores(const struct fuser *fuser, struct draft *draft, uint32_t first,
                       uint32_t second)
{
    const struct phase *phase = &fuser->plan->phases[first];
    for (uint32_t i = 0; i < phase->store_count; i++) {
        const struct operand *store = &phase->operands[phase->stores[i].operand];
        bool needed = store->home != HOME_TEMPORARIES;
        for (uint32_t p = first + 1; p < fuser->plan->phase_count && !needed; p++)
            needed =
                p != second && must_follow_operand(&fuser->plan->phases[p], phase, store, false);
        if (needed)
            add_store(draft, phase, phase->stores[i], draft->renumbered[0]);
    }
    phase = &fuser->plan->phases[second];
    for (uint32_t i = 0; i < phase->store_count; i++)
        add_store(draft, phase, phase->stores[i], draft->renumbered[1]);
}

/* The draft takes the place of phase `kept`, and phase `gone` leaves the plan. */
static void adopt(struct fuser *fuser, const struct draft *draft, uint32_t kept, uint32_t gone)
{
    struct phase *phases = fuser->plan->phases;
    phase_release(&phases[kept]);
    phase_release(&phases[gone]);
    phases[kept] = (struct phase){
        .skeleton = SKELETON_ROW_PROGRAM,
        .rank = draft->space.rank,
        .rounds = draft->rounds,
        .node_count = draft->nodes.count,
        .operand_count = draft->operand_count,
        .store_count = draft->store_count,
    };
    memcpy(phases[kept].shape, draft->space.dims, sizeof draft->space.dims);
    if (!phase_copy_lists(&phases[kept], interner_at(&draft->nodes, 0), draft->operands,
                          draft->stores))
        report_no_memory(fuser->report);
    fuser->reduced[kept] = draft->reduced;

    size_t after = --fuser->plan->phase_count - gone;
    memmove(&phases[gone], &phases[gone + 1], after * sizeof *phases);
    memmove(&fuser->reduced[gone], &fuser->reduced[gone + 1], after * sizeof *fuser->reduced);
}

static bool try_to_join(struct fuser *fuser, uint32_t first, uint32_t second)
{
    uint32_t place = 0;
    if (!are_partners(fuser, first, second) || !find_place(fuser, first, second, &place))
        return false;
    const struct phase *phases = fuser->plan->phases;
    struct draft draft = {.space.rank = phases[first].rank,
                          .reduced = fuser->reduced[first],
                          .nodes = INTERNER_OF(struct node)};
    memcpy(draft.space.dims, phases[first].shape, sizeof draft.space.dims);
    if (!add_nodes(&draft, &phases[first], NULL) ||
        !add_nodes(&draft, &phases[second], &phases[first]))
        report_no_memory(fuser->report);
    bool joins = !fuser->report->failed && is_worth_it(fuser, &draft, &phases[second]);
    if (joins) {
        add_stores(fuser, &draft, first, second);
        adopt(fuser, &draft, place, first + second - place);
    }
    interner_clear(&draft.nodes);
    return joins;
}

static bool join_a_partner(struct fuser *fuser, uint32_t first)
{
    uint32_t end = MIN(first + 1 + FARTHEST_PARTNER, fuser->plan->phase_count);
    if (!fuser->reduced[first])
        return false;
    for (uint32_t second = first + 1; second < end && !fuser->plan->phases[second].routine;
         second++)
        if (try_to_join(fuser, first, second))
            return true;
    return false;
}

void fuse_phases(struct plan *plan, uint32_t *reduced, struct row_limits limits, bool has_updates,
                 struct diagnostic *report)
{
    struct fuser fuser = {plan, reduced, limits, has_updates, report};
    for (uint32_t first = 0; limits.bytes && first < plan->phase_count && !report->failed;)
        first += !join_a_partner(&fuser, first);
}
