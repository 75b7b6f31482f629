#include "daemon/cpu/program.h"

#include "daemon/cpu/routine_phase.h"
#include "daemon/cpu/sweeps.h"

#include <stdlib.h>

enum {
    SHORT_ROW = 16
};

/* Whether each input that moves from one row to the next has its neighbouring elements there. */
static bool lies_across_rows(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->level == LEVEL_ELEMENT && labs(operand->strides[phase->row_rank - 1]) > 1)
            return false;
    }
    return true;
}

/* Rows too short to fill a vector are better reduced side by side, though that takes a gather. */
static bool goes_by_columns(const struct phase *phase)
{
    if (phase->skeleton == SKELETON_PAIRS)
        return phase->width < SHORT_ROW || lies_across_rows(phase);
    if (phase->skeleton == SKELETON_ROWS)
        return phase->width < SHORT_ROW && phase->rows >= LOOP_GRAIN;
    return phase->skeleton == SKELETON_COLUMNS;
}

static void init_walks(struct program *program)
{
    const struct phase *phase = program->phase;
    uint32_t slowest = program->by_columns ? phase->row_rank : 0;
    uint32_t row_dims[LIMIT_DIMS] = {0};
    uint32_t element_dims[LIMIT_DIMS] = {0};

    for (uint32_t i = 0; i < phase->rank; i++) {
        row_dims[i] = i;
        element_dims[i] = (slowest + i) % phase->rank;
    }
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];

        if (operand->level == LEVEL_ROW && !phase->segments.count)
            walk_init(&program->walks[i], phase, operand, row_dims, phase->row_rank);
        else
            walk_init(&program->walks[i], phase, operand, element_dims, phase->rank);
    }
}

enum status program_build(struct program *program, const struct phase *phase,
                          const struct loops *loops, struct failure *failure)
{
    *program = (struct program){.phase = phase, .by_columns = goes_by_columns(phase)};
    if (phase->routine)
        return routine_phase_build(program, failure);
    if (phase->skeleton == SKELETON_ROW_PROGRAM)
        return sweeps_build(program, loops, failure);
    program->walks = calloc(phase->operand_count, sizeof *program->walks);
    if (!program->walks)
        return fail_no_memory(failure);
    init_walks(program);

    enum status status = program_translate(program, loops, failure);
    if (status != STATUS_OK)
        return status;
    program_shape(program);
    if (runner_bytes(program) > SCRATCH_BYTES) {
        return fail(failure, STATUS_LIMIT, "the program keeps too many values alive at once (%u)",
                    program->register_count);
    }
    return STATUS_OK;
}

void program_free(struct program *program)
{
    sweeps_free(program->sweeps);
    free(program->steps);
    free(program->reductions);
    free(program->walks);
}
