#include "daemon/ir/phase.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    CACHED_TABLE_BYTES = 32 << 10
};

/* Whether each of the operand's elements costs a sector. The small tables of a scatter do not. */
static bool strays(const struct phase *phase, const struct operand *operand)
{
    if (operand->access != ACCESS_INDEXED || operand_gathers_runs(phase, operand))
        return false;
    struct byte_range reach = operand_reach(phase, operand);
    return !phase_scatters(phase) || reach.high - reach.low > CACHED_TABLE_BYTES;
}

uint64_t phase_bytes_per_position(const struct phase *phase)
{
    uint64_t bytes = 0;
    bool gathers = phase_gathers(phase);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t own = strays(phase, operand) ? SECTOR_BYTES : operand_moved_bytes(operand);
        /* One index may serve a whole row. */
        if (gathers && operand_is_affine(operand) && !operand->strides[phase->rank - 1])
            own /= (uint32_t)MIN(MAX(phase->shape[phase->rank - 1], 1), SECTOR_BYTES);
        if (operand->level == LEVEL_ELEMENT && operand_elements(phase, operand) > 1)
            bytes += own;
        else
            bytes += own / (phase->width ? phase->width : 1);
    }
    return bytes ? bytes : 1;
}

uint32_t phase_instructions(const struct phase *phase)
{
    uint32_t count = 1;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (node->level == LEVEL_ELEMENT || op_is_reduction(node->op))
            count += op_instructions(node->op, node->dtype);
    }
    return count;
}

enum {
    CACHED_PLANE = 1024 /* elements; a cache turns a matrix that spans fewer */
};

uint32_t phase_crossing(const struct phase *phase)
{
    uint32_t last = phase->rank - 1, best = last;
    uint64_t most = 0;
    for (uint32_t d = 0; phase->shape[last] > NEAR_ELEMENTS && d < last; d++) {
        uint64_t bytes = 0;
        int64_t plane = phase->shape[d] * phase->shape[last];
        bool is_small = phase->shape[d] <= NEAR_ELEMENTS || plane < CROSSING_SIDE * CROSSING_SIDE;
        for (uint32_t i = 0; !is_small && i < phase->operand_count; i++) {
            const struct operand *operand = &phase->operands[i];
            if (operand_crosses(phase, operand, d) &&
                MAX(plane, labs(operand->strides[last]) * phase->shape[last]) >= CACHED_PLANE)
                bytes += operand_elements(phase, operand) * dtype_size(operand->dtype);
        }
        if (bytes > most) {
            most = bytes;
            best = d;
        }
    }
    return best;
}

static void *copy_of(const void *items, uint32_t count, size_t size)
{
    void *copy = reallocarray(NULL, count, size);
    return copy ? memcpy(copy, items, count * size) : NULL;
}

bool phase_copy_lists(struct phase *phase, const struct node *nodes, const struct operand *operands,
                      const struct store *stores)
{
    phase->nodes = copy_of(nodes, phase->node_count, sizeof *nodes);
    phase->operands = copy_of(operands, phase->operand_count, sizeof *operands);
    phase->stores = copy_of(stores, phase->store_count, sizeof *stores);
    return phase->nodes && phase->operands && phase->stores;
}

void phase_release(struct phase *phase)
{
    free(phase->routine);
    free(phase->stores);
    free(phase->operands);
    free(phase->nodes);
}
