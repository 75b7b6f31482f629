#include "daemon/cuda/codegen/translation.h"

#include "daemon/cuda/codegen/coder.h"
#include "daemon/cuda/codegen/opcodes.h"
#include "daemon/ir/promotion.h"

#include <string.h>
#include <sys/param.h>

/* ---- Nodes ---- */

static bool is_immediate(const struct node *node)
{
    return node->op == OP_CONSTANT || node->op == OP_PARAMETER;
}

static uint16_t immediate(struct coder *coder, uint32_t index, uint32_t size)
{
    uint16_t value = coder_add_value(coder, size, false);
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
    return coder_convert(coder, opcode_of_cast(from, keeps_bits ? held_dtype(to) : to), to, value);
}

static uint16_t code_gather(struct coder *coder, const struct node *node)
{
    uint32_t operand = gathered_operand(coder->phase, node);
    uint16_t place = exact_form(coder, node->args[0]), index = exact_form(coder, node->args[1]);
    uint16_t result = coder_add_value(coder, dtype_size(coder->phase->operands[operand].dtype),
                                      coder_varies(coder, place) || coder_varies(coder, index));
    coder_emit(
        coder,
        (struct instruction){
            CODE_GATHER, {result, place, index, coder_indexed_field(coder, operand)}, 7, false});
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
        arguments[1] = immediate(coder, BYTECODE_ZERO, held_size(dtype));
    }
    return coder_operate(coder, opcode_of(op, dtype), held_size(node->dtype), false, arguments);
}

/* Whether the node is a narrow integer that varies, with a packed form or a load to give one. */
static bool comes_packed(const struct coder *coder, uint32_t index)
{
    const struct node *node = &coder->phase->nodes[index];
    uint16_t packed = coder->forms[index].packed;
    if (!is_narrow_integer(node->dtype))
        return false;
    return packed ? coder_varies(coder, packed)
                  : node->op == OP_LOAD && moves_along_row(coder->phase, node->index);
}

static bool may_stay_packed(const struct coder *coder, const struct node *node)
{
    uint32_t packed = 0, immediates = 0;
    for (uint32_t i = 0; op_table[node->op].is_modular && i < op_arity(node->op); i++) {
        packed += comes_packed(coder, node->args[i]);
        immediates += is_immediate(&coder->phase->nodes[node->args[i]]);
    }
    return packed && packed + immediates == op_arity(node->op);
}

static uint16_t code_packed(struct coder *coder, const struct node *node)
{
    uint32_t size = dtype_size(node->dtype);
    uint16_t arguments[3] = {0};
    for (uint32_t i = 0; i < op_arity(node->op); i++)
        arguments[i] = comes_packed(coder, node->args[i]) ? packed_form(coder, node->args[i])
                                                          : immediate(coder, node->args[i], size);
    return coder_operate(coder, opcode_of_packed(node->op, node->dtype), size, true, arguments);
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
        value = coder_operate(
            coder, opcode_of_packing(coder->phase->nodes[node->args[0]].dtype, node->index),
            dtype_size(node->index), false, (uint16_t[3]){value});
        return coder_convert(coder, opcode_of_unpacking(node->index), node->dtype, value);
    case OP_REQUIRE:
        value = exact_form(coder, node->args[0]);
        coder_emit(coder,
                   (struct instruction){CODE_REQUIRE, {value, (uint16_t)node->index}, 1, false});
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
    if (is_immediate(node))
        forms->loose = forms->exact = immediate(coder, index, held_size(node->dtype));
    else if (may_stay_packed(coder, node))
        forms->packed = code_packed(coder, node);
    else if (node->op == OP_GATHER)
        forms->packed = code_gather(coder, node);
    else
        set_value(coder, index, code_value(coder, node));
}

/* ---- Sections ---- */

static enum level level_of(const struct phase *phase, const struct store *store)
{
    return phase->operands[store->operand].level;
}

static struct instruction code_put(struct coder *coder, const struct store *store)
{
    const struct operand *operand = &coder->phase->operands[store->operand];
    const struct node *node = &coder->phase->nodes[store->node];
    bool selects = coder->phase->skeleton == SKELETON_SELECT;
    if (node->op == OP_SCATTER) {
        struct instruction put = {.code = (uint16_t)(CODE_SCATTER + node->index), .values = 7};
        put.fields[0] = stored_form(coder, node->args[2], operand);
        put.fields[1] = exact_form(coder, node->args[0]);
        put.fields[2] = exact_form(coder, node->args[1]);
        put.fields[3] = coder_indexed_field(coder, store->operand);
        return put;
    }
    bool is_of_row = operand->level == LEVEL_ROW;
    uint16_t value =
        selects && is_of_row ? coder->length : stored_form(coder, store->node, operand);
    enum task_code code = selects ? CODE_PUT_KEPT : CODE_PUT;
    return coder_move(coder, is_of_row ? CODE_PUT_ROW : code, value, store->operand);
}

/* The stores of one level that have not been made, whose nodes lie before `end`. A store may
   overwrite an input, so all the loads come first. */
static void code_stores(struct coder *coder, enum level level, uint32_t end)
{
    const struct phase *phase = coder->phase;
    struct instruction puts[PHASE_MAX_OPERANDS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < phase->store_count; i++) {
        const struct store *store = &phase->stores[i];
        if (!coder->is_stored[i] && level_of(phase, store) == level && store->node < end) {
            coder->is_stored[i] = true;
            puts[count++] = code_put(coder, store);
        }
    }
    if (count)
        coder_await_loads(coder);
    for (uint32_t i = 0; i < count; i++)
        coder_emit(coder, puts[i]);
}

/* Codes the nodes that are marked as needed, all that they need, and the stores of one level.
   LEVEL_CALL has none. */
static void code_needed(struct coder *coder, enum level stored)
{
    const struct phase *phase = coder->phase;
    uint32_t last_load = 0;
    for (uint32_t i = 0; i < phase->store_count; i++)
        coder->needed[phase->stores[i].node] |= level_of(phase, &phase->stores[i]) == stored;
    for (uint32_t i = phase->node_count; i--;) {
        coder->needed[i] &= !coder->forms[i].loose && !coder->forms[i].packed;
        for (uint32_t a = 0; coder->needed[i] && a < op_arity(phase->nodes[i].op); a++)
            coder->needed[phase->nodes[i].args[a]] = true;
    }
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!coder->needed[i] || !reads_elements(phase, i))
            continue;
        if (phase->nodes[i].op == OP_GATHER)
            last_load = i;
        else if (coder->fetches_first)
            coder_start_load(coder, i);
    }
    /* A value that is stored early gives up its planes. */
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (coder->needed[i])
            code_node(coder, i);
        if (coder->needed[i] && coder->fetches_first && i >= last_load)
            code_stores(coder, stored, i + 1);
        coder->needed[i] = false;
    }
    code_stores(coder, stored, phase->node_count);
}

static void code_mask(struct coder *coder)
{
    const struct phase *phase = coder->phase;
    coder->needed[phase->mask] = true;
    code_needed(coder, LEVEL_CALL);
    uint16_t mask = exact_form(coder, phase->mask);
    coder->length = coder_add_value(coder, sizeof(int64_t), false);
    coder_emit(coder,
               (struct instruction){
                   CODE_KEEP, {coder->length, mask, (uint16_t)phase->lack_of_room}, 3, false});
    code_stores(coder, LEVEL_ROW, phase->node_count);
}

static bool is_in_round(const struct node *node, uint32_t round)
{
    return op_is_reduction(node->op) && node->round == round;
}

static uint8_t state_cells(const struct node *reduction)
{
    return reduction->op == OP_REDUCE_SPREAD && reduction->dtype == DTYPE_FLOAT64 ? 2 : 1;
}

/* The reduction's argument, unless that only widens the integers of a sum. */
static uint32_t taken_node(const struct phase *phase, const struct node *reduction)
{
    const struct node *cast = &phase->nodes[reduction->args[0]];
    if (reduction->op != OP_REDUCE_SUM || cast->op != OP_CAST || !dtype_is_integer(cast->dtype) ||
        dtype_size(cast->dtype) != 8)
        return reduction->args[0];
    enum dtype from = phase->nodes[cast->args[0]].dtype;
    return dtype_is_inexact(from) || dtype_size(from) > 4 ? reduction->args[0] : cast->args[0];
}

static void code_take(struct coder *coder, uint32_t index)
{
    const struct node *reduction = &coder->phase->nodes[index];
    uint32_t taken = taken_node(coder->phase, reduction);
    enum dtype dtype = coder->phase->nodes[taken].dtype;
    bool widens = taken != reduction->args[0], is_packed = widens && comes_packed(coder, taken);
    uint32_t opcode = widens ? opcode_of_wide_sum(is_packed ? dtype : held_dtype(dtype))
                             : opcode_of(reduction->op, dtype);
    uint16_t items = is_packed ? packed_form(coder, taken) : exact_form(coder, taken);
    struct forms *forms = &coder->forms[index];
    coder->has_failed |= !opcode;
    forms->reducer = (uint16_t)(opcode - 1);
    coder_emit(coder,
               (struct instruction){CODE_TAKE, {forms->state, items, 0, forms->reducer}, 3, false});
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
    coder_emit(coder, (struct instruction){.code = CODE_END});
}

/* Feeds the reductions of `round`. The sweep after the last round stores instead. */
static void code_sweep(struct coder *coder, uint32_t round)
{
    const struct phase *phase = coder->phase;
    uint32_t start = coder->code->instruction_count;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!is_in_round(&phase->nodes[i], round))
            continue;
        coder->needed[taken_node(phase, &phase->nodes[i])] = true;
        coder->forms[i].state = coder_add_value(coder, CELL_BYTES, false);
        coder->code->values[coder->forms[i].state].least_planes = 2 * state_cells(&phase->nodes[i]);
    }
    code_needed(coder, round > phase->rounds ? LEVEL_ELEMENT : LEVEL_CALL);

    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (is_in_round(&phase->nodes[i], round))
            code_take(coder, i);
    }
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
        set_value(coder, i, coder_add_value(coder, held_size(node->dtype), false));
        coder_emit(coder, (struct instruction){state_cells(node) > 1 ? CODE_FOLD_WIDE : CODE_FOLD,
                                               {coder->forms[i].loose, coder->forms[i].state,
                                                number, coder->forms[i].reducer},
                                               3,
                                               false});
        number += state_cells(node);
    }
    coder->code->reduction_count = MAX(coder->code->reduction_count, number);
    coder_emit(coder, (struct instruction){.code = CODE_END_PASS});

    /* `all` of an empty row is the least of no 32-bit words. */
    for (uint32_t i = 0; !phase->width && i < phase->node_count; i++) {
        if (is_in_round(&phase->nodes[i], round) && phase->nodes[i].dtype == DTYPE_BOOL)
            set_value(coder, i,
                      coder_convert(coder, opcode_of_cast(DTYPE_UINT32, DTYPE_BOOL), DTYPE_BOOL,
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
    code_needed(coder, round == phase->rounds ? LEVEL_ROW : LEVEL_CALL);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (phase->nodes[i].level == LEVEL_ROW && phase->nodes[i].round == round)
            loose_form(coder, i);
    }
    if (coder->code->instruction_count == start)
        return false;
    coder_emit(coder, (struct instruction){.code = CODE_END});
    return true;
}

bool bytecode_make(struct bytecode *code, const struct phase *phase, const uint16_t *operand_words,
                   bool fetches_first)
{
    if (phase->node_count > TASK_MAX_WORDS)
        return false;
    struct coder coder = {code, phase, operand_words, .fetches_first = fetches_first};
    memset(code, 0, offsetof(struct bytecode, instructions));
    coder_add_value(&coder, 0, false);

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
