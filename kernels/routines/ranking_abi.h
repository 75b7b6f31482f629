/* The argument of the kernels that sort and select. Whoever includes this has defined uint32_t and
   uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_RANKING_ABI_H
#define KILN_KERNELS_ROUTINES_RANKING_ABI_H

enum {
    RANKING_ROUNDS_THREADS = 128,
    RANKING_SELECT_THREADS = 1024, /* at most */
    RANKING_SORT_THREADS = 512,    /* likewise */
    RANKING_RECODE_THREADS = 256,
    RANKING_RECODE_PACKETS = 4, /* for each thread */
};

/* One step for a batch of rows. Addresses are those of its first row. */
struct ranking_step {
    uint64_t x;
    uint64_t values, indices; /* k for each row; 0 where they are not wanted */
    uint64_t from;            /* the step before's items, or 0 to make them of x */
    uint64_t to;              /* the next step's items, or 0 to store the results */
    uint32_t rows, width, k;
    uint32_t from_length, to_length; /* of a row */
    uint32_t pieces;                 /* blocks that share a row */
    /* A power of two. For rounds, the lanes that share a row; for sort and merge, a run's items. */
    uint32_t span;
};

#endif
