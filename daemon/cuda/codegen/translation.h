/* Translates a phase's nodes into sections of the interpreter's instructions. */
#ifndef KILN_CUDA_CODEGEN_TRANSLATION_H
#define KILN_CUDA_CODEGEN_TRANSLATION_H

#include "daemon/cuda/codegen/bytecode.h"

/*
 * `operand_words` has each operand's word in the task. With `fetches_first`, a section starts all
 * its loads together, which takes more planes. False if the interpreter cannot run the phase.
 */
bool bytecode_make(struct bytecode *code, const struct phase *phase, const uint16_t *operand_words,
                   bool fetches_first);

#endif
