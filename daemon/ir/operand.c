#include "daemon/ir/phase.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct byte_range operand_reach(const struct phase *phase, const struct operand *operand)
{
    int64_t size = operand_moved_bytes(operand);
    struct byte_range range = {operand->offset, operand->offset + size};
    if (phase->routine)
        range.high =
            range.low + routine_array_reach(&phase->routine->arrays[operand - phase->operands]);
    for (uint32_t d = 0; d < phase->rank; d++) {
        int64_t bytes = size * operand->strides[d] * (operand_extent(phase, operand, d) - 1);
        if (phase->shape[d] == 0 && operand->level == LEVEL_ELEMENT)
            return (struct byte_range){0};
        *(bytes < 0 ? &range.low : &range.high) += bytes;
    }
    int64_t indexed = size * operand->index_stride * (operand->index_length - 1);
    *(indexed < 0 ? &range.low : &range.high) += indexed;
    return range;
}

uint64_t operand_span(const struct phase *phase, const struct operand *operand)
{
    struct byte_range reach = operand_reach(phase, operand);
    return (uint64_t)(reach.high - reach.low) / dtype_size(operand->dtype);
}

static bool share_an_array(const struct operand *a, const struct operand *b)
{
    return a->home == b->home && a->argument == b->argument;
}

bool operands_may_meet(const struct phase *a_phase, const struct operand *a,
                       const struct phase *b_phase, const struct operand *b)
{
    if (!share_an_array(a, b))
        return false;
    struct byte_range first = operand_reach(a_phase, a), second = operand_reach(b_phase, b);
    return MAX(first.low, second.low) < MIN(first.high, second.high);
}

bool operands_walk_alike(const struct operand *a, const struct operand *b)
{
    return share_an_array(a, b) && a->access == b->access && a->dtype == b->dtype &&
           operands_start_alike(a, b) && memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

uint64_t operand_elements(const struct phase *phase, const struct operand *operand)
{
    if (phase->segments.count && operand == &phase->operands[phase->segments.starts])
        return (uint64_t)phase->segments.count;
    uint64_t elements = 1;
    for (uint32_t d = 0; d < phase->rank; d++)
        if (operand->strides[d] != 0 || (operand->access == ACCESS_INDEXED &&
                                         (operand->level == LEVEL_ELEMENT || d < phase->row_rank)))
            elements *= (uint64_t)operand_extent(phase, operand, d);
    return elements;
}

bool operand_gathers_runs(const struct phase *phase, const struct operand *operand)
{
    for (uint32_t d = 0; operand->access == ACCESS_INDEXED && d < phase->rank; d++)
        if (labs(operand->strides[d]) == 1 && phase->shape[d] > NEAR_ELEMENTS)
            return true;
    return false;
}

bool operand_streams(const struct phase *phase, const struct operand *operand)
{
    for (uint32_t d = 0; d < phase->rank; d++)
        if (operand->strides[d] == 0)
            return false;
    return operand_is_affine(operand);
}

bool operand_crosses(const struct phase *phase, const struct operand *operand, uint32_t d)
{
    return !operand->stored && operand_is_affine(operand) && operand->strides[d] != 0 &&
           labs(operand->strides[d]) <= NEAR_ELEMENTS &&
           labs(operand->strides[phase->rank - 1]) > NEAR_ELEMENTS;
}
