/* The geometry and the source of rows.cuh, for SKELETON_ROWS and SKELETON_ROW_PROGRAM. */
#ifndef KILN_CUDA_CODEGEN_ROWS_H
#define KILN_CUDA_CODEGEN_ROWS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* As in rows_access.cuh. */
enum row_access {
    ROW_ACCESS_STREAMED,
    ROW_ACCESS_REUSED,
    ROW_ACCESS_STILL,
    ROW_ACCESS_STEPPED,
    ROW_ACCESS_COUNTED,
    ROW_ACCESS_INDEXED,
};

static inline bool phase_is_by_rows(const struct phase *phase)
{
    return phase->skeleton == SKELETON_ROWS || phase->skeleton == SKELETON_ROW_PROGRAM;
}

/* The next three are for LEVEL_ELEMENT operands. */
enum row_access row_access_of(const struct phase *phase, const struct operand *operand);
/* Whether each of its elements serves one row only. */
bool operand_streams(const struct phase *phase, const struct operand *operand);
/* Whether a load is made before the first sweep, rather than in each that uses it. */
bool operand_is_held(const struct phase *phase, const struct row_layout *layout,
                     const struct operand *operand);

/* The most bytes of a row that the GPU holds while it works on it. */
uint64_t rows_capacity(const struct gpu_limits *gpu);
struct policy_key rows_policy_key(const struct phase *phase);
/* Takes as much of the geometry's variant as fits, and sets its vectors, layout and tiling. `cost`
   is roughly the instructions of one position. */
void rows_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu,
              uint32_t cost);
/* Whether a call with the operands at `addresses` can take the kernel kiln_aligned. */
bool rows_are_aligned(const struct phase *phase, const struct geometry *geometry,
                      const uint64_t *addresses);

/* What comes between call.cuh and rows.cuh. */
void rows_print(FILE *out, const struct phase *phase, const struct geometry *geometry);

#endif
