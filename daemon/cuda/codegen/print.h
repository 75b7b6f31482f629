/* Pieces of CUDA source that the skeletons and routines have in common. */
#ifndef KILN_CUDA_CODEGEN_PRINT_H
#define KILN_CUDA_CODEGEN_PRINT_H

#include "daemon/ir/phase.h"

#include <stdio.h>

/* An element's type, as kernels/common/types.cuh names it. */
static inline const char *stored_type(enum dtype dtype)
{
    return dtype == DTYPE_BOOL ? "stored_bool" : dtype_name(dtype);
}

const char *operand_type(const struct operand *operand);

struct source_setting {
    const char *name; /* NULL ends a table */
    uint32_t value;
};
/* A #define for each. */
void print_defines(FILE *out, const struct source_setting *settings);

/* Closes a stream from open_memstream(text), and gives the text; or NULL if it is not whole. */
char *print_finish(FILE *out, char **text);

/* Whether the node only chooses among loads of the narrow float `dtype`. Their bits can then be
   moved with no conversion, which also keeps a NaN's payload. */
bool node_is_moved(const struct phase *phase, uint32_t index, enum dtype dtype);

/* Defines the variable n`index`, from the nodes before it and from `values` and `call`. A parameter
   is read from call.parameters[parameter_word]. */
void print_node(FILE *out, const struct phase *phase, const char *type, uint32_t index,
                uint32_t parameter_word);
/* Sets the stored operands of one level in `values`, from their nodes. */
void print_outputs(FILE *out, const struct phase *phase, enum level level, bool in_words);
/* The nodes and stores of one level, as the function per_element() or per_row(). With `in_words`,
   it is in_words(), which computes narrow integers in 32 bits. */
void print_function(FILE *out, const struct phase *phase, enum level level, bool in_words);

#endif
