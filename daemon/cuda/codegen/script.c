#include "daemon/cuda/codegen/script.h"

#include "daemon/cuda/codegen/planes.h"
#include "daemon/cuda/codegen/select.h"
#include "daemon/cuda/codegen/sum_order.h"
#include "daemon/cuda/codegen/translation.h"

#include "kernels/fused/select_abi.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* With more than this for its values, a block leaves a multiprocessor too few others. */
    ROOMY_BYTES = 72 << 10,
    /* Positions and rows are counted in 32 bits, with room for a grid's step past the last. */
    MAX_POSITIONS = 1 << 30,
    MAX_PAIRED_WIDTH = 4096,
    MAX_PAIRED_POSITION_BITS = 34,
};

#define WORDS_OF(type) ((uint32_t)howmany(sizeof(type), sizeof(uint64_t)))

struct parameter_place {
    uint16_t node;
    uint16_t word;
    uint8_t size;
};

/* A script, and the task that each call starts from. */
struct draft {
    struct script script;
    uint32_t line, padded_line; /* of a map: its last dimension, and that in whole vectors */
    uint32_t parameter_count;
    struct parameter_place *parameters;
    uint16_t *operand_words;
    uint64_t words[];
};

/* What script_make() works on. */
struct drafting {
    const struct phase *phase;
    struct script_target target;
    struct task_header header;
    struct task_order order;
    uint32_t line, padded_line;
    uint32_t plane_count;
    uint32_t first_immediate; /* a word */
    uint16_t operand_words[PHASE_MAX_OPERANDS];
    struct bytecode code;
};

static bool is_map(const struct phase *phase)
{
    return phase->skeleton <= SKELETON_SCATTER;
}

static bool is_selection(const struct phase *phase)
{
    return phase->skeleton == SKELETON_SELECT;
}

static void lay_out_operands(struct drafting *drafting)
{
    const struct phase *phase = drafting->phase;
    uint32_t word = WORDS_OF(struct task_header) + phase->rank - 1;
    if (!is_map(phase)) {
        drafting->header.order = (uint8_t)word;
        word += is_selection(phase) ? WORDS_OF(struct call_select) : WORDS_OF(struct task_order);
    }
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        drafting->operand_words[i] = (uint16_t)word;
        word += 1 + phase->rank + (phase->operands[i].access == ACCESS_INDEXED ? 2 : 0);
    }
    drafting->first_immediate = roundup(word, 2U);
}

/* A map's vector is a cell of its widest contiguous operand, unless that would pad short lines, or
 * a selection's. */
static void choose_map_vector(struct drafting *drafting)
{
    const struct phase *phase = drafting->phase;
    uint32_t widest = 0, line = (uint32_t)phase->shape[phase->rank - 1];
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand_is_affine(operand) && operand->strides[phase->rank - 1] == 1)
            widest = MAX(widest, dtype_size(operand->dtype));
    }
    uint32_t vector = widest ? CELL_BYTES / widest : 1;
    while (phase->rank > 1 && line % vector && (line < 4 * vector || is_selection(phase)))
        vector /= 2;
    drafting->header.vector_bits = (uint8_t)__builtin_ctz(vector);
    drafting->line = line;
    drafting->padded_line = phase->rank > 1 ? roundup(line, vector) : line;
    if (is_map(phase))
        drafting->header.length = drafting->padded_line == line ? 0 : line;
}

static uint32_t padded_position(uint32_t line, uint32_t padded_line, uint64_t position)
{
    return (uint32_t)(line == padded_line ? position
                                          : position / line * padded_line + position % line);
}

/* The items that a thread would have, if it ran the code just once for each tile. */
static uint64_t items_wanted(const struct drafting *drafting)
{
    const struct phase *phase = drafting->phase;
    if (!phase_reduces(phase))
        return howmany(padded_position(drafting->line, drafting->padded_line, phase->width),
                       (uint64_t)drafting->target.blocks * INTERPRETER_THREADS);
    uint64_t width = MIN(drafting->order.tile_width, phase->width);
    return howmany(width, 1ULL << drafting->order.lanes.bits);
}

static uint32_t tile_rows_of(const struct task_order *order)
{
    return 1U << MAX(INTERPRETER_THREAD_BITS - order->lanes.bits, order->side_bits);
}

static bool fills_gpu(const struct drafting *drafting)
{
    const struct task_order *order = &drafting->order;
    if (!phase_reduces(drafting->phase))
        return items_wanted(drafting) > MOST_ITEMS;
    return howmany(drafting->phase->rows, tile_rows_of(order)) * order->width_tiles >
           drafting->target.blocks;
}

static bool choose_items(struct drafting *drafting)
{
    const struct task_order *order = &drafting->order;
    bool has_heads = order->lanes.bits > order->lanes.low_bits ||
                     order->gatherers.bits > order->gatherers.low_bits;
    uint32_t reserved = has_heads ? drafting->code.reduction_count : is_selection(drafting->phase);
    uint32_t fewest = MAX(MAX(FEWEST_ITEMS, 1U << drafting->header.vector_bits), order->group);
    uint32_t items = fewest;
    while (items < MIN(items_wanted(drafting), MOST_ITEMS))
        items *= 2;

    for (; items >= fewest; items /= 2) {
        uint32_t room = MIN(drafting->target.plane_bytes, PLANES_MAX * PLANE_BYTES);
        if (items > MAX(fewest, 8) && fills_gpu(drafting))
            room = MIN(room, ROOMY_BYTES);
        drafting->header.items = (uint8_t)items;
        drafting->plane_count = planes_assign(&drafting->code, items, reserved);
        if (drafting->plane_count * PLANE_BYTES <= room)
            return true;
    }
    return false;
}

static bool make_code(struct drafting *drafting, bool fetches_first)
{
    struct bytecode *code = &drafting->code;
    if (!bytecode_make(code, drafting->phase, drafting->operand_words, fetches_first))
        return false;
    uint32_t start = drafting->first_immediate + 2 * code->immediate_count;
    uint32_t words = roundup(start + code->instruction_count, 2U);
    drafting->header.code = (uint16_t)start;
    drafting->header.word_count = (uint16_t)words;
    return words <= TASK_MAX_WORDS && choose_items(drafting);
}

/* A map that is short of planes can do with a shorter vector, which a reduction's order fixes. */
static bool fit_code(struct drafting *drafting)
{
    if (make_code(drafting, true))
        return true;
    if (!phase_reduces(drafting->phase))
        drafting->header.vector_bits = MIN(drafting->header.vector_bits, 2);
    return make_code(drafting, true) || make_code(drafting, false);
}

static void cut_into_tiles(struct drafting *drafting, struct script *script)
{
    const struct phase *phase = drafting->phase;
    struct task_order *order = &drafting->order;
    if (!phase_reduces(phase)) {
        uint64_t step = (uint64_t)drafting->header.items * INTERPRETER_THREADS;
        uint64_t width = step * drafting->line / drafting->padded_line;
        script->tiling = tiling_make(phase, 1, width - width % INTERPRETER_THREADS);
        script->scratch_bytes = is_selection(phase) ? select_scratch_bytes(&script->tiling) : 0;
        return;
    }
    script->tiling = tiling_make(phase, tile_rows_of(order), order->tile_width);
    script->tiling.rows_first = order->rows_first;
    script->tiling.slack = phase->skeleton == SKELETON_REDUCE ? LINE_BYTES : 0;
    order->rows = (uint32_t)phase->rows;
    order->row_tiles = (uint32_t)script->tiling.row_tiles;
    order->reduction_count = (uint8_t)drafting->code.reduction_count;
    order->has_row_code = drafting->code.has_row_code;
    order->has_last_sweep = drafting->code.has_last_sweep;
    if (order->width_tiles > 1) {
        order->partials_offset = roundup(order->row_tiles * 4, 256U);
        script->scratch_bytes = order->partials_offset + phase->rows * order->width_tiles *
                                                             order->reduction_count *
                                                             PARTIAL_SLOT_BYTES;
    }
}

/* Fills a cell with copies of the scalar, each of `size` bytes. */
static void write_immediate(uint64_t *cell, enum dtype dtype, uint32_t size,
                            const union scalar *scalar)
{
    bool is_signed = dtype_kind(dtype) == KIND_SIGNED;
    uint64_t word = scalar->words[0];
    if (dtype_size(dtype) == 1)
        word = is_signed ? (uint64_t)scalar->i8 : scalar->u8;
    else if (dtype_size(dtype) == 2)
        word = is_signed ? (uint64_t)scalar->i16 : scalar->u16;
    for (uint32_t bits = 8 * size; bits < 64; bits *= 2)
        word = word << bits | (word & ((1ULL << bits) - 1));
    cell[0] = word;
    cell[1] = size <= 8 ? cell[0] : scalar->words[1];
}

static void write_shape(struct draft *draft, const struct phase *phase)
{
    for (uint32_t d = 1; d < phase->rank; d++) {
        bool is_padded = is_map(phase) && d == phase->rank - 1;
        struct call_dimension wide =
            call_dimension_make(is_padded ? draft->padded_line : (uint64_t)phase->shape[d]);
        struct task_dimension dimension = {(uint32_t)wide.size,
                                           wide.magic ? (uint32_t)((wide.magic - 1) >> 32) + 1 : 0};
        memcpy(draft->words + WORDS_OF(struct task_header) + d - 1, &dimension, sizeof dimension);
    }
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint64_t *strides = draft->words + draft->operand_words[i] + 1;
        memcpy(strides, operand->strides, phase->rank * sizeof *strides);
        if (operand->access == ACCESS_INDEXED) {
            strides[phase->rank] = (uint64_t)operand->index_length - 1;
            strides[phase->rank + 1] = (uint64_t)operand->index_stride;
        }
    }
}

static void write_code(struct draft *draft, const struct drafting *drafting)
{
    const struct bytecode *code = &drafting->code;
    for (const struct bytecode_value *value = code->values;
         value < code->values + code->value_count; value++) {
        if (!value->is_immediate || value->node == BYTECODE_ZERO)
            continue;
        const struct node *node = &drafting->phase->nodes[value->node];
        uint16_t word = (uint16_t)(drafting->first_immediate + 2U * value->place);
        if (node->op == OP_PARAMETER)
            draft->parameters[draft->parameter_count++] =
                (struct parameter_place){value->node, word, value->size};
        else
            write_immediate(draft->words + word, node->dtype, value->size, &node->value);
    }
    for (uint32_t i = 0; i < code->instruction_count; i++)
        draft->words[drafting->header.code + i] =
            planes_encode(code, i, drafting->first_immediate / 2);
}

static struct script *write_draft(struct drafting *drafting)
{
    const struct phase *phase = drafting->phase;
    uint32_t words = drafting->header.word_count, immediates = drafting->code.immediate_count;
    struct draft *draft = calloc(1, sizeof *draft + words * sizeof(uint64_t) +
                                        immediates * sizeof *draft->parameters +
                                        phase->operand_count * sizeof(uint16_t));
    if (!draft)
        return NULL;
    draft->script.plane_bytes = drafting->plane_count * PLANE_BYTES;
    draft->script.word_count = words;
    draft->line = drafting->line;
    draft->padded_line = drafting->padded_line;
    draft->parameters = (struct parameter_place *)(draft->words + words);
    draft->operand_words = (uint16_t *)(draft->parameters + immediates);
    memcpy(draft->operand_words, drafting->operand_words, phase->operand_count * sizeof(uint16_t));

    cut_into_tiles(drafting, &draft->script);
    memcpy(draft->words, &drafting->header, sizeof drafting->header);
    if (phase_reduces(phase))
        memcpy(draft->words + drafting->header.order, &drafting->order, sizeof drafting->order);
    write_shape(draft, phase);
    write_code(draft, drafting);
    return &draft->script;
}

static bool plan_draft(struct drafting *drafting, const struct geometry *geometry)
{
    const struct phase *phase = drafting->phase;
    drafting->header.rank = (uint8_t)phase->rank;
    drafting->header.row_rank = (uint8_t)phase->row_rank;
    drafting->header.rounds = (uint8_t)phase->rounds;
    lay_out_operands(drafting);
    drafting->header.length = (uint32_t)phase->width;
    if (!phase_reduces(phase)) {
        choose_map_vector(drafting);
        return fit_code(drafting);
    }
    return sum_order_describe(&drafting->header, &drafting->order, phase, geometry,
                              drafting->operand_words, drafting->target.blocks) &&
           fit_code(drafting);
}

/* A thread takes a pair's whole row, and shares no load. Past these limits, a tile would outlast a
   slice by far, or the phase its compile. */
static bool is_worth_a_wait(const struct phase *phase)
{
    return phase->skeleton == SKELETON_PAIRS &&
           (phase->width > MAX_PAIRED_WIDTH ||
            phase->rows * phase->width > 1ULL << MAX_PAIRED_POSITION_BITS);
}

struct script *script_make(const struct phase *phase, const struct geometry *geometry,
                           struct script_target target)
{
    if (phase->segments.count || phase->routine || is_worth_a_wait(phase) ||
        phase->rows > MAX_POSITIONS || phase->width > MAX_POSITIONS ||
        phase->rows * geometry->tiling.width_tiles > MAX_POSITIONS)
        return NULL;
    struct drafting *drafting = malloc(sizeof *drafting);
    if (!drafting)
        return NULL;
    memset(drafting, 0, offsetof(struct drafting, code));
    drafting->phase = phase;
    drafting->target = target;
    struct script *script = plan_draft(drafting, geometry) ? write_draft(drafting) : NULL;
    free(drafting);
    return script;
}

void script_write_task(uint64_t *words, const struct script *script, const struct part *part,
                       const struct geometry *geometry, const struct call_memory *memory)
{
    const struct draft *draft = (const struct draft *)script;
    const struct job *job = part->job;
    const struct phase *phase = &job->executable->plan->phases[part->phase];
    uint64_t addresses[PHASE_MAX_OPERANDS];

    memcpy(words, draft->words, script->word_count * sizeof *words);
    for (uint32_t i = 0; i < phase->operand_count; i++)
        words[draft->operand_words[i]] = addresses[i] =
            operand_address(&phase->operands[i], job, memory);
    for (uint32_t i = 0; i < draft->parameter_count; i++) {
        const struct node *node = &phase->nodes[draft->parameters[i].node];
        write_immediate(words + draft->parameters[i].word, node->dtype, draft->parameters[i].size,
                        &job->parameters[node->index]);
    }

    struct task_header header;
    uint64_t first = part->first_tile, end = first + part->tile_count;
    memcpy(&header, words, sizeof header);
    header.verdict = memory->verdict;
    if (is_map(phase)) {
        uint64_t width = script->tiling.tile_width;
        first = padded_position(draft->line, draft->padded_line, first * width);
        end = padded_position(draft->line, draft->padded_line, MIN(end * width, phase->width));
    } else if (is_selection(phase)) {
        select_write_chain(words + header.order, phase, &script->tiling, memory->scratch);
    } else {
        struct task_order order;
        memcpy(&order, words + header.order, sizeof order);
        order.tickets = memory->scratch;
        sum_order_adapt(&header, &order, phase, geometry, addresses);
        memcpy(words + header.order, &order, sizeof order);
    }
    header.first = (uint32_t)first;
    header.end = (uint32_t)end;
    memcpy(words, &header, sizeof header);
}

void script_spread_task(uint64_t *words, uint32_t blocks)
{
    struct task_header header;
    memcpy(&header, words, sizeof header);
    uint32_t fewest = MAX(FEWEST_ITEMS, 1U << header.vector_bits);
    while (!header.order && header.items > fewest &&
           header.end - header.first <= header.items / 2 * blocks * INTERPRETER_THREADS)
        header.items /= 2;
    memcpy(words, &header, sizeof header);
}
