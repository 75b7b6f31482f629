/* Moves a range of an iteration space between a strided array and consecutive elements. */
#ifndef KILN_CPU_WALK_H
#define KILN_CPU_WALK_H

#include "daemon/ir/phase.h"

/* One operand's dimensions, the fastest first, merged as far as its own strides allow. */
struct walk {
    uint32_t rank; /* at least 1; the dimensions past it have length 1 */
    uint32_t element_size;
    bool counts; /* it gives int64 addresses, counted in elements */
    uint64_t shape[LIMIT_DIMS];
    uint64_t strides[LIMIT_DIMS]; /* in bytes, modulo 2^64 as a fed array's address is */
};

/* Positions of a walk that starts at `base`. */
struct walk_range {
    uint64_t base;
    uint64_t first;
    size_t count; /* above 0 */
};

static inline void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): a job has only these */
}

/* `dims` lists `rank` dimensions of the phase, the slowest first. */
void walk_init(struct walk *walk, const struct phase *phase, const struct operand *operand,
               const uint32_t *dims, uint32_t rank);

/* Where the range lies if its elements are consecutive in memory, or else NULL. */
void *walk_find(const struct walk *walk, struct walk_range range);
void walk_gather(const struct walk *walk, struct walk_range range, void *to);
void walk_scatter(const struct walk *walk, struct walk_range range, const void *from);
/* OP_GATHER, with the places that walk_gather() gives for the operand. Reads each index once. */
void walk_pick(const struct operand *operand, const uint64_t *places, const uint64_t *indices,
               size_t count, void *to);

/* Copies `count` elements. A `from_stride` of 0 repeats one. */
void copy_strided(void *to, size_t to_stride, const void *from, size_t from_stride, size_t count,
                  uint32_t element_size);

#endif
