#include "daemon/cuda/codegen/geometry.h"

#include "daemon/ir/promotion.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LONG_DIVISION_EFFORT = 2000,
    RESIDENT_TILES = 8, /* of a multiprocessor, about */
};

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

const char *reducer_name(const struct phase *phase, uint32_t index)
{
    const struct node *reduction = &phase->nodes[index], *item = &phase->nodes[reduction->args[0]];
    bool is_narrow = reduction->op == OP_REDUCE_SUM && dtype_is_integer(item->dtype) &&
                     item->op == OP_CAST && dtype_size(phase->nodes[item->args[0]].dtype) <= 2;
    return is_narrow ? "NarrowSum" : op_table[reduction->op].name;
}

/* Whether its state has a position or an exponent beside the value. */
static bool keeps_two_words(const struct node *reduction)
{
    return op_finds_position(reduction->op) ||
           (reduction->op == OP_REDUCE_PROD && dtype_is_inexact(reduction->dtype));
}

/* sizeof(Totals) of totals.cuh. */
static uint32_t totals_bytes(const struct phase *phase)
{
    uint32_t bytes = 0, strictest = 1;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!op_is_reduction(phase->nodes[i].op))
            continue;
        uint32_t alignment = dtype_size(reduction_dtype(phase, i)), size = alignment;
        if (keeps_two_words(&phase->nodes[i])) {
            alignment = MAX(alignment, 4);
            size = roundup(alignment + 8, alignment);
        }
        size *= phase->nodes[i].op == OP_REDUCE_SPREAD ? 4 : 1;
        bytes = roundup(bytes, alignment) + size;
        strictest = MAX(strictest, alignment);
    }
    return roundup(bytes, strictest);
}

/* What loops add to the phase's instructions. Each is priced well under its worst, so that ordinary
   values are not cut into tiny launches. */
static uint32_t loop_effort(const struct phase *phase)
{
    uint32_t effort = 0;
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        uint32_t bits = 8 * dtype_size(node->dtype);
        if (op_table[node->op].cost != COST_LOOP || node->level != LEVEL_ELEMENT)
            continue;
        if (node->op == OP_GCD)
            effort += bits * bits;
        else if (node->dtype == DTYPE_FLOAT64 || node->dtype == DTYPE_INT128)
            effort += LONG_DIVISION_EFFORT;
    }
    return effort;
}

/* For one position, of the operands whose neighbouring elements go unused. */
static double spread_bytes(const struct phase *phase)
{
    double bytes = 0;
    for (const struct operand *x = phase->operands; x < phase->operands + phase->operand_count;
         x++) {
        int64_t nearest = 2 * SECTOR_BYTES;
        for (uint32_t d = 0; d < phase->rank; d++)
            nearest = MIN(nearest, labs(x->strides[d]) * operand_moved_bytes(x));
        if (x->level == LEVEL_ELEMENT && nearest > operand_moved_bytes(x))
            bytes += (double)nearest;
    }
    return bytes;
}

double geometry_cost_bytes(const struct geometry *geometry, const struct phase *phase,
                           const struct gpu_limits *gpu)
{
    double each = MAX((double)geometry->effort / GEOMETRY_EFFORT_PER_BYTE, spread_bytes(phase));
    /* A launch is left tiles enough to fill the GPU, however heavy they are. */
    uint64_t tiles =
        MAX(tiling_count(&geometry->tiling), (uint64_t)RESIDENT_TILES * gpu->multiprocessors);
    return MIN(each * (double)phase->rows * (double)phase->width,
               (double)tiles * GEOMETRY_MAX_TILE_BYTES);
}

static void size_scratch(struct geometry *geometry, const struct phase *phase)
{
    const struct tiling *tiling = &geometry->tiling;
    if (phase_reduces(phase) && !phase->segments.count && tiling->width_tiles > 1) {
        geometry->ticket_bytes = roundup(tiling->row_tiles * sizeof(uint32_t), 256UL);
        geometry->scratch_bytes = geometry->ticket_bytes + tiling_count(tiling) *
                                                               tiling->tile_rows *
                                                               geometry->partial_bytes;
    }
}

static bool has_near_gathers(const struct phase *phase)
{
    for (const struct operand *x = phase->operands; x < phase->operands + phase->operand_count;
         x++) {
        if (x->access == ACCESS_INDEXED &&
            x->index_length > INT32_MAX / MAX(labs(x->index_stride), 1))
            return false;
    }
    return true;
}

static void size_call(struct geometry *geometry, const struct phase *phase)
{
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++)
        geometry->parameter_words += node->op == OP_PARAMETER ? parameter_words(node) : 0;
    geometry->index_words = phase_gathers(phase) ? CALL_INDEX_WORDS * phase->operand_count : 0;
    geometry->parameter_words += geometry->own_words + geometry->index_words;

    geometry->near_gathers = has_near_gathers(phase);
    geometry->checks = phase_checks(phase) || phase_gathers(phase);
    geometry->call = call_layout_make(phase->operand_count, geometry->parameter_words,
                                      geometry->checks, phase_reduces(phase), geometry->rank);
    size_t bytes = geometry->call.words * sizeof(uint64_t);
    geometry->variant.calls = MIN(geometry->variant.calls, MAX((uint32_t)(TABLE_BYTES / bytes), 1));
}

void geometry_begin(struct geometry *geometry, const struct phase *phase, struct variant variant)
{
    *geometry =
        (struct geometry){.cost = phase->order_cost ? phase->order_cost : phase_instructions(phase),
                          .totals_bytes = totals_bytes(phase),
                          .variant = variant};
    geometry->effort = geometry->cost + (phase->order_cost ? 0 : loop_effort(phase));
    /* A Cell of totals.cuh has 12 bytes of totals and a flag. */
    geometry->partial_bytes = 16 * howmany(geometry->totals_bytes, 12);
    /* Many totals need the registers and shared memory that a small block leaves each thread. */
    if (geometry->totals_bytes > 64)
        geometry->variant.threads = MIN(variant.threads, 256);
}

void geometry_finish(struct geometry *geometry, const struct phase *phase)
{
    size_scratch(geometry, phase);
    size_call(geometry, phase);
}
