#include "daemon/worker/estimates.h"

#include <sys/param.h>

enum {
    NODES_PER_BYTE = 2,   /* about as much arithmetic as takes the time of moving a byte */
    INSTRUCTION_COST = 5, /* operations of a matrix product that take as long as one of pairs */
    SEGMENT_COST = 4,     /* positions that take about as long as a segment's bounds and result */
    LONG_ROW = 128, /* a device's memory is about this much faster than its link to the host */
};

static double cost_in_bytes(const struct phase *phase, double operations_per_byte)
{
    if (phase->routine)
        return routine_bytes(phase->routine) + phase->routine->operations / operations_per_byte;
    if (phase->skeleton == SKELETON_PAIRS) /* its inputs come from memory once for many pairs */
        return (double)phase->rows *
               (sizeof(double) + (double)phase->width * INSTRUCTION_COST *
                                     phase_instructions(phase) / operations_per_byte);
    uint64_t moved = phase_bytes_per_position(phase);
    uint64_t computed = phase->node_count / NODES_PER_BYTE;
    double positions = (double)MAX(phase->width, 1) + SEGMENT_COST * (double)phase->segments.count;
    return (double)MAX(moved, computed) * (double)phase->rows * positions;
}

/* The totals of long rows are so few that the link to the host keeps up with them. */
static uint64_t heavy_arguments(const struct phase *phase)
{
    uint64_t heavy = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        bool is_total = operand->stored && operand->level == LEVEL_ROW && !phase->segments.count;
        if (operand->home == HOME_ARGUMENT && (!is_total || phase->width < LONG_ROW))
            heavy |= UINT64_C(1) << operand->argument;
    }
    return heavy;
}

static uint32_t find_in_place_pairs(const struct phase *phase, struct argument_pair *pairs)
{
    const struct routine *routine = phase->routine;
    if (!routine)
        return 0;
    for (uint32_t k = 0; k < routine->output_count; k++) {
        const struct operand *input = &phase->operands[k], *output = input + routine->input_count;
        if (input->home != HOME_ARGUMENT || output->home != HOME_ARGUMENT ||
            !operands_start_alike(input, output))
            return 0;
        pairs[k] = (struct argument_pair){input->argument, output->argument};
    }
    return routine->output_count;
}

struct phase_cost estimate_cost(const struct phase *phase, double operations_per_byte)
{
    struct phase_cost cost = {.bytes = cost_in_bytes(phase, operations_per_byte),
                              .heavy_arguments = heavy_arguments(phase)};
    cost.in_place_count = find_in_place_pairs(phase, cost.in_place);
    return cost;
}
