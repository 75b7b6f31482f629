/* A phase's nodes as the interpreter's instructions; see kernels/interpreter/abi.h. */
#ifndef KILN_CUDA_CODEGEN_BYTECODE_H
#define KILN_CUDA_CODEGEN_BYTECODE_H

#include "daemon/ir/phase.h"

#include "kernels/interpreter/abi.h"

enum {
    BYTECODE_MAX_VALUES = 2 * TASK_MAX_WORDS,
    BYTECODE_ZERO = UINT16_MAX, /* in place of a node, for an immediate of 0 */
};

/* What a field names. Number 0 is no value. */
struct bytecode_value {
    uint16_t first_use, last_use; /* instructions; it needs its planes from one to the other */
    uint16_t node;                /* of an immediate: a constant or a parameter */
    uint16_t place;               /* its first plane, or its number among the immediates */
    uint8_t size;                 /* of an item, in bytes */
    uint8_t least_planes;
    bool varies;
    bool is_immediate;
};

struct instruction {
    uint16_t code;
    uint16_t fields[4];
    uint8_t values;   /* a bit for each field that is a value's number */
    bool may_replace; /* its result may take the planes of an argument that is like it */
};

struct bytecode {
    uint32_t instruction_count;
    uint32_t value_count;
    uint32_t immediate_count;
    uint32_t reduction_count; /* in one round, at most */
    bool has_row_code, has_last_sweep;
    struct instruction instructions[TASK_MAX_WORDS];
    struct bytecode_value values[BYTECODE_MAX_VALUES];
};

#endif
