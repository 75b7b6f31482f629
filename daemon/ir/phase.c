#include "daemon/ir/phase.h"

#include <stdlib.h>
#include <string.h>

bool operands_walk_alike(const struct operand *a, const struct operand *b)
{
    return a->home == b->home && a->argument == b->argument && a->dtype == b->dtype &&
           a->offset == b->offset && memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

uint64_t operand_elements(const struct phase *phase, const struct operand *operand)
{
    uint64_t elements = 1;
    for (uint32_t d = 0; d < phase->rank; d++)
        if (operand->strides[d] != 0)
            elements *= (uint64_t)phase->shape[d];
    return elements;
}

uint64_t phase_bytes_per_position(const struct phase *phase)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home == HOME_COUNTER)
            continue;
        if (operand->level == LEVEL_ELEMENT && operand_elements(phase, operand) > 1)
            bytes += dtype_size(operand->dtype);
        else
            bytes += dtype_size(operand->dtype) / (phase->width ? phase->width : 1);
    }
    return bytes ? bytes : 1;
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
