/* A bytecode in the making: its values and instructions, and the forms that each node takes. After
   a failure, which sets `has_failed`, values are 0 and nothing more is emitted. */
#ifndef KILN_CUDA_CODEGEN_CODER_H
#define KILN_CUDA_CODEGEN_CODER_H

#include "daemon/cuda/codegen/bytecode.h"

/* The values that stand for one node. Each is 0 until it has been made. */
struct forms {
    uint16_t packed; /* as elements lie in memory */
    uint16_t loose;  /* a narrow integer's high bits may be anything */
    uint16_t exact;
    uint16_t state, reducer; /* of a reduction; the second is a number in a table */
};

struct coder {
    struct bytecode *code;
    const struct phase *phase;
    const uint16_t *operand_words;
    bool fetches_first;
    bool has_failed;
    bool has_loads_in_flight;
    uint32_t awaited; /* the instructions before this one have all their results */
    uint16_t length;  /* the value of a selection's */
    struct forms forms[TASK_MAX_WORDS];
    bool needed[TASK_MAX_WORDS];
    bool is_stored[PHASE_MAX_OPERANDS];
};

uint32_t held_size(enum dtype dtype);
bool moves_along_row(const struct phase *phase, uint32_t operand);
bool reads_elements(const struct phase *phase, uint32_t index);

uint16_t coder_add_value(struct coder *coder, uint32_t size, bool varies);
bool coder_varies(const struct coder *coder, uint16_t value);
void coder_emit(struct coder *coder, struct instruction instruction);
/* These give the result. An opcode of 0 is a failure. */
uint16_t coder_operate(struct coder *coder, uint32_t opcode, uint32_t size, bool is_varying,
                       const uint16_t arguments[3]);
uint16_t coder_convert(struct coder *coder, uint32_t opcode, enum dtype to, uint16_t value);

/* The last field of a gather or a scatter. */
uint16_t coder_indexed_field(const struct coder *coder, uint32_t operand);
/* An instruction between a value and the operand of that number, for the caller to emit. */
struct instruction coder_move(const struct coder *coder, enum task_code code, uint16_t value,
                              uint32_t number);
void coder_start_load(struct coder *coder, uint32_t index);
void coder_await_loads(struct coder *coder);

/* A node's forms are made when they are first asked for. */
uint16_t packed_form(struct coder *coder, uint32_t index);
uint16_t loose_form(struct coder *coder, uint32_t index);
uint16_t exact_form(struct coder *coder, uint32_t index);
/* As the operand's elements. */
uint16_t stored_form(struct coder *coder, uint32_t index, const struct operand *operand);

#endif
