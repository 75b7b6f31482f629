/* Prints a phase as CUDA source. Only numbers and Kiln's own names go into it, never user text. */
#ifndef KILN_CUDA_CODEGEN_SOURCE_H
#define KILN_CUDA_CODEGEN_SOURCE_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* An element's type, as kernels/common/types.cuh names it. */
static inline const char *stored_type(enum dtype dtype)
{
    return dtype == DTYPE_BOOL ? "stored_bool" : dtype_name(dtype);
}

/* The caller frees it. NULL when out of memory. */
char *source_generate(const struct phase *phase, const struct geometry *geometry);

/* Parts of it, for skeletons that print settings and functions of their own. */
struct source_setting {
    const char *name; /* NULL ends a table */
    uint32_t value;
};
void source_print_settings(FILE *out, const struct source_setting *settings);
const char *source_operand_type(const struct operand *operand);
/* Defines n`index`, from the nodes before it and from `values` and `call`. */
void source_print_node(FILE *out, const struct node *node, const char *type, uint32_t index,
                       uint32_t parameter_word);

#endif
