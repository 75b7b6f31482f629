#include "daemon/cuda/codegen/table.h"

#include "daemon/cuda/codegen/select.h"
#include "daemon/cuda/codegen/skeletons.h"

#include <string.h>

uint64_t operand_address(const struct operand *operand, const struct job *job,
                         const struct call_memory *memory)
{
    if (operand->access == ACCESS_COUNTER)
        return (uint64_t)operand->offset / sizeof(int64_t);
    uint64_t start =
        operand->home == HOME_ARGUMENT ? job->addresses[operand->argument] : memory->temporaries;
    uint64_t address = start + operand_start(operand, job->parameters);
    return operand->access == ACCESS_INDEXED ? address / dtype_size(operand->dtype) : address;
}

static void write_parameters(uint64_t *words, uint32_t count, const struct phase *phase,
                             const struct job *job)
{
    const uint64_t *end = words + count;
    for (const struct node *node = phase->nodes; words < end; node++) {
        if (node->op == OP_PARAMETER) {
            memcpy(words, &job->parameters[node->index], sizeof *words * parameter_words(node));
            words += parameter_words(node);
        }
    }
}

static void write_indices(uint64_t *words, const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->operand_count; i++, words += CALL_INDEX_WORDS) {
        words[0] = (uint64_t)phase->operands[i].index_length - 1;
        words[1] = (uint64_t)phase->operands[i].index_stride;
    }
}

uint32_t table_write_call(uint64_t *words, const struct part *part, const struct phase *phase,
                          const struct geometry *geometry, const struct call_memory *memory)
{
    const struct call_layout *at = &geometry->call;
    const struct job *job = part->job;
    struct call_tiles tiles = {part->first_tile, phase->width, (uint32_t)part->tile_count, 0};

    for (uint32_t i = 0; i < phase->operand_count; i++)
        words[at->addresses + i] = operand_address(&phase->operands[i], job, memory);
    uint32_t before_indices = geometry->parameter_words - geometry->index_words;
    write_parameters(words + at->parameters, before_indices - geometry->own_words, phase, job);
    if (geometry->index_words)
        write_indices(words + at->parameters + before_indices, phase);
    if (geometry->checks)
        words[at->verdict] = memory->verdict;
    if (phase->skeleton == SKELETON_SELECT)
        select_write_own(words, phase, geometry, memory->scratch);
    if (phase_reduces(phase)) {
        struct call_rows rows = {
            .rows = phase->rows,
            .tile_width = geometry->tiling.tile_width,
            .tickets = memory->scratch,
            .partials = memory->scratch + geometry->ticket_bytes,
            .width_tiles = (uint32_t)geometry->tiling.width_tiles,
        };
        if (geometry->work_bytes)
            rows.partials = memory->temporaries + job->executable->plan->temporary_bytes;
        memcpy(words + at->rows, &rows, sizeof rows);
    }

    uint32_t blocks =
        skeleton_table[phase->skeleton].write_call(words, &tiles, phase, geometry, job->fed);
    memcpy(words + at->tiles, &tiles, sizeof tiles);
    return blocks;
}
