/* The counting kernel's argument. Whoever includes this has defined uint32_t and uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_HISTOGRAM_ABI_H
#define KILN_KERNELS_ROUTINES_HISTOGRAM_ABI_H

enum {
    HISTOGRAM_THREADS = 1024,
    HISTOGRAM_SLOT_BITS = 12, /* of the table that stands in for bins too many for shared memory */
};

struct histogram_call {
    uint64_t x, size; /* this launch's part */
    uint64_t edges, ends;
    uint64_t y; /* the counts, which each launch adds to */
    uint64_t verdict;
    uint32_t first_verdict;
    uint32_t bins;
    uint32_t first_checked, end_checked; /* the bins whose edges this launch checks */
    uint32_t equal_widths;
};

#endif
