#include "daemon/cuda/codegen/coder.h"

#include "daemon/cuda/codegen/opcodes.h"
#include "daemon/cuda/codegen/print.h"

uint16_t coder_add_value(struct coder *coder, uint32_t size, bool varies)
{
    struct bytecode *code = coder->code;
    coder->has_failed |= code->value_count == BYTECODE_MAX_VALUES;
    if (coder->has_failed)
        return 0;
    code->values[code->value_count] = (struct bytecode_value){
        .first_use = (uint16_t)code->instruction_count,
        .size = (uint8_t)size,
        .least_planes = 1,
        .varies = varies,
    };
    return (uint16_t)code->value_count++;
}

bool coder_varies(const struct coder *coder, uint16_t value)
{
    return coder->code->values[value].varies;
}

void coder_emit(struct coder *coder, struct instruction instruction)
{
    struct bytecode *code = coder->code;
    coder->has_failed |= code->instruction_count == TASK_MAX_WORDS;
    if (coder->has_failed)
        return;
    for (uint32_t i = 0; i < 4; i++) {
        if (instruction.values >> i & 1)
            code->values[instruction.fields[i]].last_use = (uint16_t)code->instruction_count;
    }
    coder->has_loads_in_flight |= instruction.code == CODE_FETCH || instruction.code == CODE_GATHER;
    code->instructions[code->instruction_count++] = instruction;
}

uint16_t coder_operate(struct coder *coder, uint32_t opcode, uint32_t size, bool is_varying,
                       const uint16_t arguments[3])
{
    coder->has_failed |= !opcode;
    for (uint32_t i = 0; i < 3; i++)
        is_varying |= coder_varies(coder, arguments[i]);
    uint16_t result = coder_add_value(coder, size, is_varying);
    coder_emit(coder, (struct instruction){(uint16_t)opcode,
                                           {result, arguments[0], arguments[1], arguments[2]},
                                           0xf,
                                           true});
    return result;
}

uint32_t held_size(enum dtype dtype)
{
    return dtype_size(held_dtype(dtype));
}

uint16_t coder_convert(struct coder *coder, uint32_t opcode, enum dtype to, uint16_t value)
{
    return coder_operate(coder, opcode, held_size(to), false, (uint16_t[3]){value});
}

static uint16_t size_bits(const struct operand *operand)
{
    return (uint16_t)__builtin_ctz(dtype_size(operand->dtype));
}

uint16_t coder_indexed_field(const struct coder *coder, uint32_t operand)
{
    return coder->operand_words[operand] |
           (uint16_t)(size_bits(&coder->phase->operands[operand]) << FIELD_BITS);
}

static uint16_t move_traits(const struct phase *phase, const struct operand *operand)
{
    uint64_t steps = CELL_BYTES;
    for (uint32_t d = phase->row_rank; d < phase->rank - 1; d++)
        steps |= (uint64_t)operand->strides[d];
    return (uint16_t)((operand->strides[phase->rank - 1] == 1 ? __builtin_ctzll(steps) : 0) |
                      (phase->rank == phase->row_rank + 1 ? MOVE_ALONG_LINE : 0));
}

struct instruction coder_move(const struct coder *coder, enum task_code code, uint16_t value,
                              uint32_t number)
{
    const struct operand *operand = &coder->phase->operands[number];
    uint16_t traits = move_traits(coder->phase, operand);
    return (struct instruction){
        code, {value, coder->operand_words[number], size_bits(operand), traits}, 1, false};
}

/* ---- A node's forms ---- */

bool moves_along_row(const struct phase *phase, uint32_t operand)
{
    bool moves = false;
    for (uint32_t d = phase->row_rank; d < phase->rank; d++)
        moves |= phase->operands[operand].strides[d] != 0;
    return moves;
}

void coder_start_load(struct coder *coder, uint32_t index)
{
    const struct phase *phase = coder->phase;
    uint32_t number = phase->nodes[index].index;
    const struct operand *operand = &phase->operands[number];
    bool moves = moves_along_row(phase, number);

    struct forms *forms = &coder->forms[index];
    if (operand_gives_place(operand)) {
        forms->loose = forms->exact = coder_add_value(coder, sizeof(int64_t), moves);
        coder_emit(coder, coder_move(coder, CODE_PLACE, forms->exact, number));
    } else {
        forms->packed = coder_add_value(coder, dtype_size(operand->dtype), moves);
        coder_emit(coder, coder_move(coder, CODE_FETCH, forms->packed, number));
    }
}

bool reads_elements(const struct phase *phase, uint32_t index)
{
    const struct node *node = &phase->nodes[index];
    return node->op == OP_GATHER ||
           (node->op == OP_LOAD && !operand_gives_place(&phase->operands[node->index]));
}

/* That of the node's packed form; DTYPE_NONE if it has none. */
static enum dtype packed_dtype(const struct coder *coder, uint32_t index)
{
    const struct phase *phase = coder->phase;
    const struct node *node = &phase->nodes[index];
    if (!reads_elements(phase, index))
        return coder->forms[index].packed ? node->dtype : DTYPE_NONE;
    return phase->operands[node->op == OP_LOAD ? node->index : gathered_operand(phase, node)].dtype;
}

void coder_await_loads(struct coder *coder)
{
    if (coder->has_loads_in_flight) {
        struct instruction *last = &coder->code->instructions[coder->code->instruction_count - 1];
        if (last->code == CODE_FETCH)
            last->fields[3] |= MOVE_AWAITS;
        else
            coder_emit(coder, (struct instruction){.code = CODE_AWAIT});
    }
    coder->has_loads_in_flight = false;
    coder->awaited = coder->code->instruction_count;
}

uint16_t packed_form(struct coder *coder, uint32_t index)
{
    if (!coder->forms[index].packed)
        coder_start_load(coder, index);
    uint16_t packed = coder->forms[index].packed;
    if (packed && coder->code->values[packed].first_use >= coder->awaited &&
        reads_elements(coder->phase, index))
        coder_await_loads(coder);
    return packed;
}

uint16_t loose_form(struct coder *coder, uint32_t index)
{
    struct forms *forms = &coder->forms[index];
    if (forms->loose || coder->has_failed)
        return forms->loose;
    uint16_t packed = packed_form(coder, index);
    enum dtype stored = packed_dtype(coder, index);
    if (packed && dtype_size(stored) < 4)
        packed = coder_convert(coder, opcode_of_unpacking(stored), stored, packed);
    if (packed)
        forms->loose = forms->exact = packed;
    return forms->loose;
}

uint16_t exact_form(struct coder *coder, uint32_t index)
{
    struct forms *forms = &coder->forms[index];
    enum dtype dtype = coder->phase->nodes[index].dtype;
    uint16_t loose = loose_form(coder, index);
    if (!forms->exact)
        forms->exact = coder_convert(coder, opcode_of_cast(DTYPE_UINT32, dtype), dtype, loose);
    return forms->exact;
}

/* A narrow float that node_is_moved(), as the integer of its bits. */
/* NOLINTNEXTLINE(misc-no-recursion): node_is_moved() bounds it */
static uint16_t moved_bits(struct coder *coder, uint32_t index, enum dtype bits)
{
    const struct node *node = &coder->phase->nodes[index];
    if (node->op != OP_WHERE)
        return coder_convert(coder, opcode_of_unpacking(bits), bits, packed_form(coder, index));
    uint16_t arguments[3] = {exact_form(coder, node->args[0])};
    for (uint32_t i = 1; i < 3; i++)
        arguments[i] = moved_bits(coder, node->args[i], bits);
    return coder_operate(coder, opcode_of(OP_WHERE, bits), held_size(bits), false, arguments);
}

/* A packed value has too few copies to stand for every item. */
uint16_t stored_form(struct coder *coder, uint32_t index, const struct operand *operand)
{
    enum dtype dtype = operand->dtype, from = coder->phase->nodes[index].dtype;
    bool is_varying = operand->level == LEVEL_ELEMENT;
    if (dtype_size(dtype) >= 4)
        return loose_form(coder, index);
    if (dtype != DTYPE_BOOL && packed_dtype(coder, index) == dtype &&
        coder_varies(coder, packed_form(coder, index)))
        return packed_form(coder, index);

    bool is_moved = node_is_moved(coder->phase, index, dtype);
    if (is_moved)
        from = dtype = dtype_size(dtype) == 1 ? DTYPE_UINT8 : DTYPE_UINT16;
    uint16_t value = is_moved ? moved_bits(coder, index, dtype) : loose_form(coder, index);
    return coder_operate(coder, opcode_of_packing(from, dtype), dtype_size(dtype), is_varying,
                         (uint16_t[3]){value});
}
