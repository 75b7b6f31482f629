#include "daemon/cuda/codegen/geometry.h"

#include "daemon/cuda/codegen/contiguous.h"
#include "daemon/cuda/codegen/rows.h"

#include <sys/param.h>

enum {
    MAX_COPIED_COST = 2048 /* of all the copies of a program that unrolling makes */
};

/* Roughly, the instructions of one position. */
static uint32_t cost_of(const struct phase *phase)
{
    uint32_t cost = 1;
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        if (node->level == LEVEL_ELEMENT || op_is_reduction(node->op))
            cost += (op_is_slow(node->op) ? 40 : 1) * ((dtype_size(node->dtype) + 3) / 4);
    }
    return cost;
}

enum dtype reduction_dtype(const struct phase *phase, uint32_t index)
{
    const struct node *reduction = &phase->nodes[index];
    enum dtype dtype = phase->nodes[reduction->args[0]].dtype;
    if (reduction->op != OP_REDUCE_SUM || !dtype_is_integer(dtype) || dtype_size(dtype) <= 4)
        return dtype;

    for (uint32_t i = 0; i < phase->store_count; i++) {
        if (phase->stores[i].node == index)
            return dtype;
    }
    for (const struct node *user = reduction; user < phase->nodes + phase->node_count; user++) {
        bool truncates =
            user->op == OP_CAST && dtype_is_integer(user->dtype) && dtype_size(user->dtype) <= 4;
        for (uint32_t i = 0; !truncates && i < op_arity(user->op); i++) {
            if (user->args[i] == index)
                return dtype;
        }
    }
    return DTYPE_UINT32;
}

/* sizeof(Totals) of totals.cuh. */
static uint32_t totals_bytes(const struct phase *phase)
{
    uint32_t bytes = 0, strictest = 1;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!op_is_reduction(phase->nodes[i].op))
            continue;
        uint32_t alignment = dtype_size(reduction_dtype(phase, i)), size = alignment;
        if (op_finds_position(phase->nodes[i].op)) {
            alignment = MAX(alignment, 4);
            size = roundup(alignment + 8, alignment);
        }
        bytes = roundup(bytes, alignment) + size;
        strictest = MAX(strictest, alignment);
    }
    return roundup(bytes, strictest);
}

static void size_scratch(struct geometry *geometry, const struct phase *phase)
{
    const struct tiling *tiling = &geometry->tiling;
    if (phase_reduces(phase) && tiling->width_tiles > 1) {
        geometry->ticket_bytes = roundup(tiling->row_tiles * sizeof(uint32_t), 256UL);
        geometry->scratch_bytes = geometry->ticket_bytes + tiling_count(tiling) *
                                                               tiling->tile_rows *
                                                               geometry->partial_bytes;
    }
}

static void size_call(struct geometry *geometry, const struct phase *phase)
{
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++)
        geometry->parameter_words += node->op == OP_PARAMETER ? parameter_words(node) : 0;

    geometry->checks = phase_checks(phase);
    geometry->call =
        call_layout_make(phase->operand_count, geometry->parameter_words, geometry->checks,
                         phase_reduces(phase), geometry_rank(geometry, phase));
    size_t bytes = geometry->call.words * sizeof(uint64_t);
    geometry->variant.calls = MIN(geometry->variant.calls, MAX((uint32_t)(TABLE_BYTES / bytes), 1));
}

static struct policy_key policy_key_of(const struct phase *phase)
{
    if (phase_is_contiguous(phase))
        return contiguous_policy_key(phase);
    return phase_has_runs(phase) ? runs_policy_key(phase) : rows_policy_key(phase);
}

enum status geometry_init(struct geometry *geometry, const struct phase *phase,
                          const struct gpu_limits *gpu, const struct policy *policy,
                          const char *forced, struct failure *failure)
{
    struct policy_key key = policy_key_of(phase);
    *geometry = (struct geometry){.variant = policy_choose(policy, &key)};
    struct variant *variant = &geometry->variant;

    enum status status = forced ? variant_apply(variant, forced, failure) : STATUS_OK;
    if (status)
        return status;
    if (variant->algorithm == ALGORITHM_BULK && gpu->architecture < 90)
        return fail(failure, STATUS_INVALID, "the bulk algorithm needs sm_90; this GPU is sm_%u",
                    gpu->architecture);

    /* Many totals need the registers and shared memory that a small block leaves each thread. */
    uint32_t totals = totals_bytes(phase);
    geometry->partial_bytes = 16 * howmany(totals, 12);
    if (totals > 64)
        variant->threads = MIN(variant->threads, 256);

    uint32_t cost = cost_of(phase), copies = MAX_COPIED_COST / cost;
    if (phase_is_contiguous(phase))
        contiguous_fit(geometry, phase, gpu, copies);
    else if (phase_is_by_rows(phase))
        rows_fit(geometry, phase, gpu, cost);
    else if (phase->skeleton == SKELETON_COLUMNS)
        runs_fit_columns(geometry, phase, gpu, copies, totals);
    else
        runs_fit_map(geometry, phase, gpu, copies);
    size_scratch(geometry, phase);
    size_call(geometry, phase);
    return STATUS_OK;
}
