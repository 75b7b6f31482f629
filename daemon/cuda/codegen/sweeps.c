#include "daemon/cuda/codegen/sweeps.h"

#include "daemon/cuda/codegen/geometry.h"

#include <string.h>

/* What computing a node again would take. */
struct ancestry {
    uint128_t streams; /* a bit for each streamed operand, which would have to be held */
    bool slow;
};

static bool is_worth_keeping(const struct phase *phase, const struct node *node,
                             struct ancestry ancestry)
{
    uint32_t loads = 0, bytes = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        loads += (ancestry.streams >> i & 1) != 0;
        bytes += ancestry.streams >> i & 1 ? dtype_size(phase->operands[i].dtype) : 0;
    }
    /* Even a bool takes a register. */
    uint32_t own = (dtype_size(node->dtype) + 3) / 4 * 4;
    return node->op != OP_LOAD && (ancestry.slow || own < bytes || (own == bytes && loads > 1));
}

static void choose_keepers(const struct phase *phase, bool *keepers)
{
    struct ancestry ancestries[PHASE_MAX_FUSED_NODES] = {0};
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (node->level != LEVEL_ELEMENT)
            continue;
        struct ancestry *own = &ancestries[i];
        own->slow = op_is_slow(node->op);
        if (node->op == OP_LOAD && operand_streams(phase, &phase->operands[node->index]))
            own->streams = (uint128_t)1 << node->index;
        for (uint32_t k = 0; k < op_arity(node->op); k++) {
            own->streams |= ancestries[node->args[k]].streams;
            own->slow |= ancestries[node->args[k]].slow;
        }
        keepers[i] = is_worth_keeping(phase, node, *own);
    }
}

static void plan_sweep(struct sweep_plan *sweeps, const struct phase *phase, uint32_t sweep,
                       const bool *keepers)
{
    uint16_t bit = (uint16_t)(1U << sweep);
    for (uint32_t i = 0; sweep == phase->rounds && i < phase->store_count; i++)
        if (phase->operands[phase->stores[i].operand].level == LEVEL_ELEMENT)
            sweeps->uses[phase->stores[i].node] |= bit;

    for (uint32_t i = phase->node_count; i-- > 0;) {
        const struct node *node = &phase->nodes[i];
        if (op_is_reduction(node->op) && node->round == sweep + 1)
            sweeps->uses[node->args[0]] |= bit;
        if (node->level != LEVEL_ELEMENT)
            sweeps->uses[i] = 0;
        if (!(sweeps->uses[i] & bit) || (keepers && keepers[i] && sweeps->computes[i]))
            continue;
        sweeps->computes[i] |= bit;
        for (uint32_t k = 0; k < op_arity(node->op); k++)
            sweeps->uses[node->args[k]] |= bit;
    }
}

void sweeps_init(struct sweep_plan *sweeps, const struct phase *phase, bool keeps)
{
    bool keepers[PHASE_MAX_FUSED_NODES] = {0};
    keeps = keeps && phase->skeleton == SKELETON_ROW_PROGRAM;
    if (keeps)
        choose_keepers(phase, keepers);
    memset(sweeps, 0, sizeof *sweeps);
    for (uint32_t sweep = 0; sweep <= phase->rounds; sweep++)
        plan_sweep(sweeps, phase, sweep, keeps ? keepers : NULL);
}
