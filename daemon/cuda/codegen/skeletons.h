/*
 * The table of skeletons: the host's side of each kernel in kernels/fused/.
 *
 * This folder is in layers, and a file uses only those below its own:
 *   script                   a phase as the interpreter runs it
 *   planes, sum_order,       its parts
 *   bytecode, opcodes
 *   source, table            a kernel's source, and its argument for one launch
 *   skeletons                this table
 *   pairs, select            which build on runs
 *   contiguous, rows, runs,  each family of skeletons
 *   segments
 *   sweeps, patterns, print  their helpers
 *   geometry                 what all of them fill in and read
 *   policy, call_layout
 */
#ifndef KILN_CUDA_CODEGEN_SKELETONS_H
#define KILN_CUDA_CODEGEN_SKELETONS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

struct skeleton_code {
    struct policy_key (*policy_key)(const struct phase *phase);
    /* Cuts the geometry's variant down to what fits the phase and the GPU. Sets the vector, unroll,
       rank and tiling, and the skeleton's own settings. */
    void (*fit)(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu);
    /* Prints what goes between call.cuh and the skeleton's file, and gives that file's name. */
    const char *(*print)(FILE *out, const struct phase *phase, const struct geometry *geometry);
    /*
     * Completes the call at `words`, whose addresses are already there: writes its body_length,
     * dimensions and strides, and may adjust the addresses and `tiles`. Gives the number of blocks
     * to launch. `fed` is the job's.
     */
    uint32_t (*write_call)(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                           const struct geometry *geometry, bool fed);
    /* Optional, for source_outline(): all that the source takes from the operand's offset and
       strides, or from the phase's shape, other than through the geometry. */
    uint32_t (*operand_traits)(const struct phase *phase, const struct operand *operand);
};

/* SKELETON_ROUTINE has no entry. */
extern const struct skeleton_code skeleton_table[SKELETON_COUNT];

/* Fills `geometry` in. `forced` is NULL, or variant text that overrides the policy's choice. */
enum status skeleton_fit(struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu, const struct policy *policy,
                         const char *forced, struct failure *failure);

#endif
