/* Prints a phase as CUDA source. Only numbers and Kiln's own names go into it, never user text. */
#ifndef KILN_CUDA_CODEGEN_SOURCE_H
#define KILN_CUDA_CODEGEN_SOURCE_H

#include "daemon/cuda/codegen/cubin_store.h"
#include "daemon/cuda/codegen/geometry.h"

/* The caller frees it. NULL when out of memory. */
char *source_generate(const struct phase *phase, const struct geometry *geometry);
/* Digests all that the source depends on, which leaves out most sizes, far faster than it could be
   printed. Equal outlines mean equal sources. False for a skeleton that has none. */
bool source_outline(const struct phase *phase, const struct geometry *geometry,
                    struct digest *outline);

#endif
