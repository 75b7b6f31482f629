#include "daemon/cuda/codegen/bytecode.h"

#include "daemon/cuda/codegen/opcodes.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/ir/promotion.h"

#include <string.h>
#include <sys/param.h>

/* The values that stand for one node. Each is 0 until it has been made. */
struct forms {
    uint16_t packed; /* of a load or a gather, as the elements lie in memory */
    uint16_t loose;  /* a narrow integer's high bits may be anything */
    uint16_t exact;
    uint16_t state; /* of a reduction */
};

struct coder {
    struct bytecode *code;
    const struct phase *phase;
    const uint16_t *operand_words;
    bool fetches_first;
    bool has_failed;
    uint32_t awaited; /* the instructions before this one have all their results */
    uint16_t length;  /* the value of a selection's */
    struct forms forms[TASK_MAX_WORDS];
    bool needed[TASK_MAX_WORDS];
};

static uint16_t add_value(struct coder *coder, uint32_t size, bool varies)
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

static bool varies(const struct coder *coder, uint16_t value)
{
    return coder->code->values[value].varies;
}

static void emit(struct coder *coder, struct instruction instruction)
{
    struct bytecode *code = coder->code;
    coder->has_failed |= code->instruction_count == TASK_MAX_WORDS;
    if (coder->has_failed)
        return;
    for (uint32_t i = 0; i < 4; i++) {
        if (instruction.values >> i & 1)
            code->values[instruction.fields[i]].last_use = (uint16_t)code->instruction_count;
    }
    code->instructions[code->instruction_count++] = instruction;
}

static uint16_t operate(struct coder *coder, uint32_t opcode, uint32_t size, bool is_varying,
                        const uint16_t arguments[3])
{
    coder->has_failed |= !opcode;
    for (uint32_t i = 0; i < 3; i++)
        is_varying |= varies(coder, arguments[i]);
    uint16_t result = add_value(coder, size, is_varying);
    emit(coder,
         (struct instruction){
             (uint16_t)opcode, {result, arguments[0], arguments[1], arguments[2]}, 0xf, true});
    return result;
}

static uint32_t held_size(enum dtype dtype)
{
    return dtype_size(held_dtype(dtype));
}

static uint16_t convert(struct coder *coder, uint32_t opcode, enum dtype to, uint16_t value)
{
    return operate(coder, opcode, held_size(to), false, (uint16_t[3]){value});
}

static uint16_t size_bits(const struct operand *operand)
{
    return (uint16_t)__builtin_ctz(dtype_size(operand->dtype));
}

static uint16_t indexed_field(const struct coder *coder, uint32_t operand)
{
    return coder->operand_words[operand] |
           (uint16_t)(size_bits(&coder->phase->operands[operand]) << FIELD_BITS);
}

static struct instruction move(const struct coder *coder, enum task_code code, uint16_t value,
                               uint32_t number)
{
    const struct phase *phase = coder->phase;
    const struct operand *operand = &phase->operands[number];
    bool is_contiguous =
        phase->rank == phase->row_rank + 1 && operand->strides[phase->row_rank] == 1;
    return (struct instruction){
        code, {value, coder->operand_words[number], size_bits(operand), is_contiguous}, 1, false};
}

/* ---- A node's forms, which are made when they are first asked for ---- */

static void start_load(struct coder *coder, uint32_t index)
{
    const struct phase *phase = coder->phase;
    uint32_t number = phase->nodes[index].index;
    const struct operand *operand = &phase->operands[number];
    bool moves = false;
    for (uint32_t d = phase->row_rank; d < phase->rank; d++)
        moves |= operand->strides[d] != 0;

    struct forms *forms = &coder->forms[index];
    if (operand_gives_place(operand)) {
        forms->loose = forms->exact = add_value(coder, sizeof(int64_t), moves);
        emit(coder, move(coder, CODE_PLACE, forms->exact, number));
    } else {
        forms->packed = add_value(coder, dtype_size(operand->dtype), moves);
        emit(coder, move(coder, CODE_FETCH, forms->packed, number));
    }
}

static uint16_t packed_form(struct coder *coder, uint32_t index)
{
    if (!coder->forms[index].packed)
        start_load(coder, index);
    uint16_t packed = coder->forms[index].packed;
    if (packed && coder->code->values[packed].first_use >= coder->awaited) {
        emit(coder, (struct instruction){.code = CODE_AWAIT});
        coder->awaited = coder->code->instruction_count;
    }
    return packed;
}

/* DTYPE_NONE for a node that reads no elements. */
static enum dtype stored_dtype(const struct phase *phase, uint32_t index)
{
    const struct node *node = &phase->nodes[index];
    if (node->op == OP_GATHER)
        return phase->operands[gathered_operand(phase, node)].dtype;
    bool loads = node->op == OP_LOAD && !operand_gives_place(&phase->operands[node->index]);
    return loads ? phase->operands[node->index].dtype : DTYPE_NONE;
}

static uint16_t loose_form(struct coder *coder, uint32_t index)
{
    struct forms *forms = &coder->forms[index];
    if (forms->loose || coder->has_failed)
        return forms->loose;
    uint16_t packed = packed_form(coder, index);
    enum dtype stored = stored_dtype(coder->phase, index);
    if (packed && dtype_size(stored) < 4)
        packed = convert(coder, opcode_of_unpacking(stored), stored, packed);
    if (packed)
        forms->loose = forms->exact = packed;
    return forms->loose;
}

static uint16_t exact_form(struct coder *coder, uint32_t index)
{
    struct forms *forms = &coder->forms[index];
    enum dtype dtype = coder->phase->nodes[index].dtype;
    uint16_t loose = loose_form(coder, index);
    if (!forms->exact)
        forms->exact = convert(coder, opcode_of_cast(DTYPE_UINT32, dtype), dtype, loose);
    return forms->exact;
}

/* A narrow float that node_is_moved(), as the integer of its bits. */
/* NOLINTNEXTLINE(misc-no-recursion): node_is_moved() bounds it */
static uint16_t moved_bits(struct coder *coder, uint32_t index, enum dtype bits)
{
    const struct node *node = &coder->phase->nodes[index];
    if (node->op != OP_WHERE)
        return convert(coder, opcode_of_unpacking(bits), bits, packed_form(coder, index));
    uint16_t arguments[3] = {exact_form(coder, node->args[0])};
    for (uint32_t i = 1; i < 3; i++)
        arguments[i] = moved_bits(coder, node->args[i], bits);
    return operate(coder, opcode_of(OP_WHERE, bits), held_size(bits), false, arguments);
}

/* The node as an operand's elements. A packed value has too few copies to stand for every item. */
static uint16_t stored_form(struct coder *coder, uint32_t index, const struct operand *operand)
{
    enum dtype dtype = operand->dtype, from = coder->phase->nodes[index].dtype;
    bool is_varying = operand->level == LEVEL_ELEMENT;
    if (dtype_size(dtype) >= 4)
        return loose_form(coder, index);
    if (dtype != DTYPE_BOOL && stored_dtype(coder->phase, index) == dtype &&
        varies(coder, packed_form(coder, index)))
        return packed_form(coder, index);

    bool is_moved = node_is_moved(coder->phase, index, dtype);
    if (is_moved)
        from = dtype = dtype_size(dtype) == 1 ? DTYPE_UINT8 : DTYPE_UINT16;
    uint16_t value = is_moved ? moved_bits(coder, index, dtype) : loose_form(coder, index);
    return operate(coder, opcode_of_packing(from, dtype), dtype_size(dtype), is_varying,
                   (uint16_t[3]){value});
}

/* ---- Nodes ---- */

static uint16_t immediate(struct coder *coder, uint32_t index)
{
    uint16_t value = add_value(coder, held_size(coder->phase->nodes[index].dtype), false);
    if (value) {
        coder->code->values[value].is_immediate = true;
        coder->code->values[value].node = (uint16_t)index;
        coder->code->values[value].place = (uint16_t)coder->code->immediate_count++;
    }
    return value;
}

static bool is_narrow_integer(enum dtype dtype)
{
    return dtype_is_integer(dtype) && dtype_size(dtype) < 4;
}

static uint16_t code_cast(struct coder *coder, const struct node *node)
{
    enum dtype from = coder->phase->nodes[node->args[0]].dtype, to = node->dtype;
    bool keeps_bits = !dtype_is_inexact(from) && dtype_is_integer(to);
    uint16_t value = keeps_bits && dtype_size(to) <= dtype_size(from)
                         ? loose_form(coder, node->args[0])
                         : exact_form(coder, node->args[0]);
    if (from == to || (keeps_bits && held_size(from) == held_size(to)))
        return value;
    return convert(coder, opcode_of_cast(from, keeps_bits ? held_dtype(to) : to), to, value);
}

static uint16_t code_gather(struct coder *coder, const struct node *node)
{
    uint32_t operand = gathered_operand(coder->phase, node);
    uint16_t place = exact_form(coder, node->args[0]), index = exact_form(coder, node->args[1]);
    uint16_t result = add_value(coder, dtype_size(coder->phase->operands[operand].dtype),
                                varies(coder, place) || varies(coder, index));
    emit(coder, (struct instruction){
                    CODE_GATHER, {result, place, index, indexed_field(coder, operand)}, 7, false});
    return result;
}

static uint16_t code_operation(struct coder *coder, const struct node *node)
{
    enum dtype dtype = coder->phase->nodes[node->args[op_arity(node->op) - 1]].dtype;
    uint16_t arguments[3] = {0};
    for (uint32_t i = 0; i < op_arity(node->op); i++)
        arguments[i] = op_table[node->op].is_modular || node->op == OP_WHERE
                           ? loose_form(coder, node->args[i])
                           : exact_form(coder, node->args[i]);
    /* A bool is held as the integer 0 or 1. */
    enum op op = node->op == OP_INVERT && dtype == DTYPE_BOOL ? OP_EQUAL : node->op;
    if (op != node->op) {
        arguments[1] = immediate(coder, node->args[0]);
        coder->code->values[arguments[1]].node = BYTECODE_ZERO;
    }
    return operate(coder, opcode_of(op, dtype), held_size(node->dtype), false, arguments);
}

static uint16_t code_value(struct coder *coder, const struct node *node)
{
    uint16_t value;
    switch (node->op) {
    case OP_CAST:
        return code_cast(coder, node);
    case OP_REINTERPRET:
        return loose_form(coder, node->args[0]);
    case OP_NARROW:
        value = exact_form(coder, node->args[0]);
        value =
            operate(coder, opcode_of_packing(coder->phase->nodes[node->args[0]].dtype, node->index),
                    dtype_size(node->index), false, (uint16_t[3]){value});
        return convert(coder, opcode_of_unpacking(node->index), node->dtype, value);
    case OP_REQUIRE:
        value = exact_form(coder, node->args[0]);
        emit(coder, (struct instruction){CODE_REQUIRE, {value, (uint16_t)node->index}, 1, false});
        return value;
    default:
        return code_operation(coder, node);
    }
}

static void set_value(struct coder *coder, uint32_t index, uint16_t value)
{
    coder->forms[index].loose = value;
    coder->forms[index].exact = is_narrow_integer(coder->phase->nodes[index].dtype) ? 0 : value;
}

/* Its arguments have been coded. Loads wait until they are used, and scatters for their stores. */
static void code_node(struct coder *coder, uint32_t index)
{
    const struct node *node = &coder->phase->nodes[index];
    struct forms *forms = &coder->forms[index];
    if (forms->loose || forms->packed || node->op == OP_LOAD || node->op == OP_SCATTER)
        return;
    if (node->op == OP_CONSTANT || node->op == OP_PARAMETER)
        forms->loose = forms->exact = immediate(coder, index);
    else if (node->op == OP_GATHER)
        forms->packed = code_gather(coder, node);
    else
        set_value(coder, index, code_value(coder, node));
}

/* Codes the nodes that are marked as needed, and all that they need. */
static void code_needed(struct coder *coder)
{
    const struct phase *phase = coder->phase;
    for (uint32_t i = phase->node_count; i--;) {
        coder->needed[i] &= !coder->forms[i].loose && !coder->forms[i].packed;
        for (uint32_t a = 0; coder->needed[i] && a < op_arity(phase->nodes[i].op); a++)
            coder->needed[phase->nodes[i].args[a]] = true;
    }
    for (uint32_t i = 0; coder->fetches_first && i < phase->node_count; i++) {
        if (coder->needed[i] && phase->nodes[i].op == OP_LOAD && stored_dtype(phase, i))
            start_load(coder, i);
    }
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (coder->needed[i])
            code_node(coder, i);
        coder->needed[i] = false;
    }
}

/* ---- Sections ---- */

static void mark_stores(struct coder *coder, enum level level)
{
    for (uint32_t i = 0; i < coder->phase->store_count; i++) {
        const struct store *store = &coder->phase->stores[i];
        coder->needed[store->node] |= coder->phase->operands[store->operand].level == level;
    }
}

/* Every value is ready before the first store, which may overwrite an input. */
static void code_stores(struct coder *coder, enum level level)
{
    const struct phase *phase = coder->phase;
    struct instruction puts[PHASE_MAX_OPERANDS];
    uint32_t count = 0;
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        const struct operand *operand = &phase->operands[store->operand];
        const struct node *node = &phase->nodes[store->node];
        if (operand->level != level)
            continue;
        struct instruction *put = &puts[count++];
        if (node->op == OP_SCATTER) {
            *put =
                (struct instruction){.code = (uint16_t)(CODE_SCATTER + node->index), .values = 7};
            put->fields[0] = stored_form(coder, node->args[2], operand);
            put->fields[1] = exact_form(coder, node->args[0]);
            put->fields[2] = exact_form(coder, node->args[1]);
            put->fields[3] = indexed_field(coder, store->operand);
        } else if (phase->skeleton == SKELETON_SELECT && level == LEVEL_ROW) {
            *put = move(coder, CODE_PUT_ROW, coder->length, store->operand);
        } else {
            enum task_code code = phase->skeleton == SKELETON_SELECT ? CODE_PUT_KEPT : CODE_PUT;
            *put = move(coder, level == LEVEL_ROW ? CODE_PUT_ROW : code,
                        stored_form(coder, store->node, operand), store->operand);
        }
    }
    for (uint32_t i = 0; i < count; i++)
        emit(coder, puts[i]);
}

static void code_mask(struct coder *coder)
{
    const struct phase *phase = coder->phase;
    coder->needed[phase->mask] = true;
    code_needed(coder);
    uint16_t mask = exact_form(coder, phase->mask);
    coder->length = add_value(coder, sizeof(int64_t), false);
    emit(coder, (struct instruction){
                    CODE_KEEP, {coder->length, mask, (uint16_t)phase->lack_of_room}, 3, false});
    code_stores(coder, LEVEL_ROW);
}

static bool is_in_round(const struct node *node, uint32_t round)
{
    return op_is_reduction(node->op) && node->round == round;
}

static uint16_t reducer_of(struct coder *coder, const struct node *node)
{
    uint32_t opcode = opcode_of(node->op, coder->phase->nodes[node->args[0]].dtype);
    coder->has_failed |= !opcode;
    return (uint16_t)(opcode - 1);
}

static void forget_from(const struct bytecode *code, uint16_t *value, uint32_t start)
{
    if (!code->values[*value].is_immediate && code->values[*value].first_use >= start)
        *value = 0;
}

/* A sweep runs many times. What it takes from earlier sections must last until its end, and what
   it makes lasts no longer. */
static void end_sweep(struct coder *coder, uint32_t start)
{
    struct bytecode *code = coder->code;
    for (uint32_t v = 1; v < code->value_count; v++) {
        if (code->values[v].first_use < start && code->values[v].last_use >= start)
            code->values[v].last_use = (uint16_t)code->instruction_count;
    }
    for (struct forms *forms = coder->forms; forms < coder->forms + coder->phase->node_count;
         forms++) {
        forget_from(code, &forms->packed, start);
        forget_from(code, &forms->loose, start);
        forget_from(code, &forms->exact, start);
    }
    emit(coder, (struct instruction){.code = CODE_END});
}

/* Feeds the reductions of `round`. The sweep after the last round stores instead. */
static void code_sweep(struct coder *coder, uint32_t round)
{
    const struct phase *phase = coder->phase;
    uint32_t start = coder->code->instruction_count;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!is_in_round(&phase->nodes[i], round))
            continue;
        coder->needed[phase->nodes[i].args[0]] = true;
        coder->forms[i].state = add_value(coder, CELL_BYTES, false);
        coder->code->values[coder->forms[i].state].least_planes = 2;
    }
    if (round > phase->rounds)
        mark_stores(coder, LEVEL_ELEMENT);
    code_needed(coder);

    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (is_in_round(node, round))
            emit(coder,
                 (struct instruction){CODE_TAKE,
                                      {coder->forms[i].state, exact_form(coder, node->args[0]), 0,
                                       reducer_of(coder, node)},
                                      3,
                                      false});
    }
    if (round > phase->rounds)
        code_stores(coder, LEVEL_ELEMENT);
    end_sweep(coder, start);
}

static void code_folds(struct coder *coder, uint32_t round)
{
    const struct phase *phase = coder->phase;
    uint16_t number = 0;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (!is_in_round(node, round))
            continue;
        set_value(coder, i, add_value(coder, held_size(node->dtype), false));
        emit(coder, (struct instruction){CODE_FOLD,
                                         {coder->forms[i].loose, coder->forms[i].state, number++,
                                          reducer_of(coder, node)},
                                         3,
                                         false});
    }
    coder->code->reduction_count = MAX(coder->code->reduction_count, number);
    emit(coder, (struct instruction){.code = CODE_END_PASS});

    /* `all` of an empty row is the least of no 32-bit words. */
    for (uint32_t i = 0; !phase->width && i < phase->node_count; i++) {
        if (is_in_round(&phase->nodes[i], round) && phase->nodes[i].dtype == DTYPE_BOOL)
            set_value(coder, i,
                      convert(coder, opcode_of_cast(DTYPE_UINT32, DTYPE_BOOL), DTYPE_BOOL,
                              coder->forms[i].loose));
    }
}

/* False if there was nothing to do. */
static bool code_row_section(struct coder *coder, uint32_t round)
{
    const struct phase *phase = coder->phase;
    uint32_t start = coder->code->instruction_count;
    if (round)
        code_folds(coder, round);
    for (uint32_t i = 0; i < phase->node_count; i++)
        coder->needed[i] = phase->nodes[i].level == LEVEL_ROW && phase->nodes[i].round == round;
    if (round == phase->rounds)
        mark_stores(coder, LEVEL_ROW);
    code_needed(coder);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (phase->nodes[i].level == LEVEL_ROW && phase->nodes[i].round == round)
            loose_form(coder, i);
    }
    if (round == phase->rounds)
        code_stores(coder, LEVEL_ROW);
    if (coder->code->instruction_count == start)
        return false;
    emit(coder, (struct instruction){.code = CODE_END});
    return true;
}

bool bytecode_make(struct bytecode *code, const struct phase *phase, const uint16_t *operand_words,
                   bool fetches_first)
{
    if (phase->node_count > TASK_MAX_WORDS)
        return false;
    struct coder coder = {code, phase, operand_words, .fetches_first = fetches_first};
    memset(code, 0, offsetof(struct bytecode, instructions));
    add_value(&coder, 0, false);

    code->has_row_code = phase->rounds && code_row_section(&coder, 0);
    for (uint32_t round = 1; round <= phase->rounds; round++) {
        code_sweep(&coder, round);
        code_row_section(&coder, round);
    }
    for (uint32_t i = 0; i < phase->store_count; i++)
        code->has_last_sweep |= phase->operands[phase->stores[i].operand].level == LEVEL_ELEMENT;
    if (phase->skeleton == SKELETON_SELECT)
        code_mask(&coder);
    if (code->has_last_sweep || !phase->rounds)
        code_sweep(&coder, phase->rounds + 1);
    return !coder.has_failed;
}
