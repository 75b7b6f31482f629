/* How each operand lies in a thread's runs, and what follows from that for any skeleton. */
#ifndef KILN_CUDA_CODEGEN_PATTERNS_H
#define KILN_CUDA_CODEGEN_PATTERNS_H

#include "daemon/cuda/codegen/geometry.h"

/* Whether it is memory that the phase reads or writes about once, so that caching it gains
   little. */
bool operand_is_streamed(const struct phase *phase, const struct operand *operand);
/* Whether 32 bits hold every index and offset. */
bool phase_is_narrow(const struct phase *phase);

/* For split_off() of places.cuh. */
static inline struct call_dimension call_dimension_for(uint64_t size, bool narrow)
{
    struct call_dimension dimension = call_dimension_make(size);
    if (narrow && dimension.magic)
        dimension.magic = ((dimension.magic - 1) >> 32) + 1;
    return dimension;
}

/* The dimension along which operand `index` is moved. */
static inline uint32_t pattern_dimension(const struct runs *runs, uint32_t index)
{
    return runs->patterns[index].role == RUN_TURNED ? runs->across : runs->along;
}

/* Gives the operands their roles, and starts with runs along `along` and no fold. */
void patterns_begin(struct geometry *geometry, const struct phase *phase, uint32_t along);
/* How many positions, over all of a thread's runs, its registers and the program's size allow. */
uint32_t patterns_most_positions(const struct geometry *geometry, const struct phase *phase);
/* The longest run that the variant wants, of at most `most` positions. */
uint32_t patterns_vector(const struct geometry *geometry, const struct phase *phase, uint32_t most);
/* How many runs a thread needs in flight to meet the variant's `flight`. The caller limits it. */
uint32_t patterns_unroll(const struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu);
/* Once the vector, the unroll and the fold are settled, fills in the rest. */
void patterns_finish(struct geometry *geometry, const struct phase *phase);

/* Whether every window starts at a multiple of its piece, given each operand's first address. */
bool patterns_aligned(const struct geometry *geometry, const struct phase *phase,
                      const uint64_t *addresses);

#endif
