#include "daemon/cuda/codegen/table.h"

#include <string.h>
#include <sys/param.h>

/* Elements to peel until a map's output, or a reduction's input, is aligned. The narrowest operand
   leads, as it needs the most elements. */
static uint32_t find_head(const struct phase *phase, uint32_t threads, const uint64_t *addresses)
{
    bool map = phase->skeleton == SKELETON_MAP;
    uint32_t head = 0, narrowest = UINT32_MAX;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t size = dtype_size(operand->dtype);
        if (operand_varies(phase, operand) && operand->stored == map && size < narrowest) {
            narrowest = size;
            /* Half of a reduction's threads take an element of the head each. */
            uint32_t alignment = map ? LINE_BYTES : MIN(LINE_BYTES, threads / 2 * size);
            head = (uint32_t)(-addresses[i] & (alignment - 1)) / size;
        }
    }
    return (uint32_t)MIN(head, phase->width);
}

static bool aligns_all(const struct phase *phase, uint64_t head, const uint64_t *addresses)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand_varies(phase, operand) &&
            (addresses[i] + head * dtype_size(operand->dtype)) % VECTOR_ALIGNMENT)
            return false;
    }
    return head < phase->width;
}

/* Finds the head, moves the addresses to the origin, and gives the length of the launch's body. */
static uint64_t place_body(const struct phase *phase, const struct geometry *geometry,
                           struct call_tiles *tiles, uint64_t *addresses)
{
    uint64_t tile_width = geometry->tiling.tile_width, before = tiles->first_tile * tile_width;
    tiles->head = find_head(phase, geometry->variant.threads, addresses);
    bool aligned = aligns_all(phase, tiles->head, addresses);
    /* A map keeps its head, and shifts the inputs that are out of step. */
    if (geometry->variant.algorithm == ALGORITHM_PLAIN || (!aligned && phase_reduces(phase)))
        tiles->head = CALL_UNALIGNED;
    uint64_t head = tiles->head == CALL_UNALIGNED ? 0 : tiles->head;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (operand_varies(phase, &phase->operands[i]))
            addresses[i] += (before + head) * dtype_size(phase->operands[i].dtype);
    }
    uint64_t length = (tiles->width - head) / BODY_GRAIN * BODY_GRAIN;
    if (tiles->head == CALL_UNALIGNED || !aligned || before >= length)
        return 0;
    return MIN(length - before, tiles->tile_count * tile_width);
}

uint64_t operand_address(const struct operand *operand, const struct job *job,
                         const struct call_memory *memory)
{
    if (operand->access == ACCESS_COUNTER)
        return (uint64_t)operand->offset / sizeof(int64_t);
    uint64_t start =
        operand->home == HOME_ARGUMENT ? job->addresses[operand->argument] : memory->temporaries;
    return start + (uint64_t)operand->offset;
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

uint32_t table_write_call(uint64_t *words, const struct part *part, const struct phase *phase,
                          const struct geometry *geometry, const struct call_memory *memory)
{
    const struct call_layout *at = &geometry->call;
    const struct job *job = part->job;
    struct call_tiles tiles = {part->first_tile, phase->width, (uint32_t)part->tile_count, 0};

    for (uint32_t i = 0; i < phase->operand_count; i++)
        words[at->addresses + i] = operand_address(&phase->operands[i], job, memory);
    write_parameters(words + at->parameters, geometry->parameter_words, phase, job);
    if (geometry->checks)
        words[at->verdict] = memory->verdict;
    if (phase_reduces(phase)) {
        struct call_rows rows = {
            .rows = phase->rows,
            .tile_width = geometry->tiling.tile_width,
            .tickets = memory->scratch,
            .partials = memory->scratch + geometry->ticket_bytes,
            .width_tiles = (uint32_t)geometry->tiling.width_tiles,
        };
        memcpy(words + at->rows, &rows, sizeof rows);
    }

    if (phase_is_contiguous(phase)) {
        words[at->body_length] = place_body(phase, geometry, &tiles, words + at->addresses);
    } else if (phase_has_runs(phase)) {
        words[at->body_length] =
            runs_write(words, &tiles, phase, geometry, words + at->addresses, job->fed);
    } else {
        words[at->body_length] = 0;
        for (uint32_t d = 0; d < phase->rank; d++)
            call_write_dimension(words, at, d, call_dimension_make((uint64_t)phase->shape[d]));
        for (uint32_t i = 0; i < phase->operand_count; i++)
            memcpy(words + at->strides + i * phase->rank, phase->operands[i].strides,
                   sizeof(int64_t) * phase->rank);
    }
    memcpy(words + at->tiles, &tiles, sizeof tiles);

    if (geometry->rows.cluster)
        return tiles.tile_count * geometry->rows.cluster;
    bool has_edges = phase->skeleton == SKELETON_MAP && tiles.head != CALL_UNALIGNED &&
                     (tiles.head || phase->width % BODY_GRAIN);
    return tiles.tile_count + has_edges;
}
