/*
 * The geometry of the skeletons over views: strided maps, transposes and column reductions. See
 * kernels/fused/runs_abi.h. Knows nothing of the driver.
 */
#ifndef KILN_CUDA_CODEGEN_RUNS_H
#define KILN_CUDA_CODEGEN_RUNS_H

#include "daemon/cuda/codegen/policy.h"

#include "kernels/common/abi.h"
#include "kernels/fused/runs_abi.h"

#include <stdio.h>

struct geometry;
struct gpu_limits;

struct runs {
    /* What the source depends on, besides the geometry's vector and unroll. */
    uint32_t rank; /* of the call's table */
    uint32_t fold;
    uint32_t shifted_unroll;
    uint32_t patch_x, patch_y; /* 0 unless some operand is turned */
    uint32_t tile_runs;        /* of a column reduction */
    bool narrow;               /* 32 bits hold every index and offset */
    bool alignable;            /* with aligned arguments, a launch is RUNS_ALIGNED */
    bool in_order;             /* then a block takes exactly the positions of its tile */
    struct run_pattern patterns[PHASE_MAX_OPERANDS];

    /* Dimensions of the phase. */
    uint32_t along;
    uint32_t across; /* that of the turned operands' runs */
    uint32_t folded; /* its innermost `fold` positions go to one thread */
};

static inline bool phase_has_runs(const struct phase *phase)
{
    return phase->skeleton == SKELETON_STRIDED_MAP || phase->skeleton == SKELETON_TRANSPOSE ||
           phase->skeleton == SKELETON_COLUMNS;
}

/* Counts only the operands that pass through about once, as the others stay in a cache. */
struct policy_key runs_policy_key(const struct phase *phase);

/*
 * Each sets the geometry's vector, unroll, runs and tiling, and takes from its variant what does
 * not fit. `copies` of the program are as many as a kernel should have.
 */
void runs_fit_map(struct geometry *geometry, const struct phase *phase,
                  const struct gpu_limits *gpu, uint32_t copies);
void runs_fit_columns(struct geometry *geometry, const struct phase *phase,
                      const struct gpu_limits *gpu, uint32_t copies, uint32_t totals_bytes);

/* Prints the settings of runs.cuh, and gives the name of the skeleton's file. */
const char *runs_print(FILE *out, const struct phase *phase, const struct geometry *geometry);

/*
 * Writes the call's dimensions and strides, turns `tiles` into what the skeleton takes,
 * with a tile for each block, and gives the call's body_length. With `exact`, each tile touches
 * only its own positions; all parts of a job must agree on that.
 */
uint64_t runs_write(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                    const struct geometry *geometry, const uint64_t *addresses, bool exact);

#endif
