/* The skeleton rows.cuh, which serves SKELETON_ROWS and SKELETON_ROW_PROGRAM. */
#ifndef KILN_CUDA_CODEGEN_ROWS_H
#define KILN_CUDA_CODEGEN_ROWS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

enum {
    ROWS_CROSSWISE_WIDTH = 64 /* that 4 lanes hold, which leaves a warp 8 neighbouring rows */
};

/* How an operand moves along a row. `enum Access` of rows_access.cuh explains each. */
enum row_access {
    ROW_ACCESS_STREAMED,
    ROW_ACCESS_REUSED,
    ROW_ACCESS_STILL,
    ROW_ACCESS_STEPPED,
    ROW_ACCESS_COUNTED,
    ROW_ACCESS_INDEXED,
};

/* The next two are for LEVEL_ELEMENT operands. */
enum row_access row_access_of(const struct phase *phase, const struct operand *operand);
/* Whether a load is made before the first sweep, rather than in each that uses it. */
bool operand_is_held(const struct phase *phase, const struct row_layout *layout,
                     const struct operand *operand);

/* The most bytes of a row that the GPU holds while it works on it. */
uint64_t rows_capacity(const struct gpu_limits *gpu);
/* Whether a call with the operands at `addresses` can take the kernel kiln_aligned. */
bool rows_are_aligned(const struct phase *phase, const struct geometry *geometry,
                      const uint64_t *addresses);

/* For the table in skeletons.c; skeletons.h says what each does. */
struct policy_key rows_policy_key(const struct phase *phase);
void rows_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu);
const char *rows_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t rows_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                         const struct geometry *geometry, bool fed);
uint32_t rows_operand_traits(const struct phase *phase, const struct operand *operand);

#endif
