/* The interpreter's operations, which the table of ops gives, and their codes. */
#ifndef KILN_CUDA_CODEGEN_OPCODES_H
#define KILN_CUDA_CODEGEN_OPCODES_H

#include "daemon/ir/ops.h"

/* The dtype in which the interpreter holds a computed value: none is narrower than 32 bits. */
enum dtype held_dtype(enum dtype dtype);

/* These give 0 for what the interpreter lacks. */

/* Of an element-wise op on arguments of a computed dtype, or 1 more than the number of a reducer.
 */
uint32_t opcode_of(enum op op, enum dtype argument);
/* Of a modular op on packed integers of 8 or 16 bits. */
uint32_t opcode_of_packed(enum op op, enum dtype argument);
/* Of the reducer that adds narrower integers up in 64 bits, counted likewise. */
uint32_t opcode_of_wide_sum(enum dtype items);
/* A float becomes an integer of any width. An integer becomes a narrow one only from 32 bits. */
uint32_t opcode_of_cast(enum dtype from, enum dtype to);
/* From the elements of an array, where they are narrower than 32 bits, and to them. */
uint32_t opcode_of_unpacking(enum dtype stored);
uint32_t opcode_of_packing(enum dtype from, enum dtype stored);

/* The interpreter's source, which the caller frees; NULL when out of memory. */
char *interpreter_source(void);

#endif
