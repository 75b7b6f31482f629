/* The argument of index_copy's kernel. Whoever includes this has included abi.h. */
#ifndef KILN_KERNELS_ROUTINES_INDEX_COPY_ABI_H
#define KILN_KERNELS_ROUTINES_INDEX_COPY_ABI_H

/* Sizes are in units, which one instruction moves. */
struct index_copy_part {
    uint64_t from, to;
    uint64_t first, end;
    uint64_t rows; /* of `to` */
    struct call_dimension width;
    uint32_t blocks;
};

struct index_copy_call {
    struct index_copy_part parts[2];
    uint64_t index; /* 0 for a plain copy */
    uint64_t verdict;
    uint32_t first_verdict;
};

#endif
