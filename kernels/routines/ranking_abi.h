/* The argument of the kernels that sort and select. Whoever includes this has defined uint32_t and
   uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_RANKING_ABI_H
#define KILN_KERNELS_ROUTINES_RANKING_ABI_H

enum {
    RANKING_ROUNDS_THREADS = 128,
    RANKING_SELECT_THREADS = 1024, /* at most */
    RANKING_SORT_THREADS = 512,    /* likewise */
    RANKING_DIGITS = 256,          /* of a radix sort, which takes a byte at a time */
};

/* A radix sort's, for a batch of rows. The counts of each row's digits follow, and are zero at the
   start too. Then come two links for each tile. */
struct ranking_tally {
    uint32_t tickets[32];   /* for each pass, the tiles that have started */
    uint32_t even_rows[32]; /* and the rows in which all items have the same digit */
};

/* A warp's, in a pass's shared memory, before the tile's items. */
struct ranking_ranks {
    uint32_t places[RANKING_DIGITS]; /* among those items, of its next one with each digit */
    uint32_t lanes[RANKING_DIGITS];  /* a bit for each lane that has one in hand */
};

/* One step for a batch of rows. Addresses are those of its first row. */
struct ranking_step {
    uint64_t x;
    uint64_t values, indices; /* k for each row; 0 where they are not wanted */
    uint64_t from;            /* the step before's items, or 0 to make them of x */
    uint64_t to;              /* the next step's items, or 0 to store the results */
    uint64_t tally;           /* of a radix sort, whose passes go either way between those two */
    uint32_t first_block;     /* of this launch */
    uint32_t rows, width, k;
    uint32_t from_length, to_length; /* of a row */
    uint32_t pieces;                 /* blocks that share a row */
    /* For rounds, the lanes that share a row, and for sort and merge, a run's items: powers of two.
       For count, a block's tiles. For radix, the number of the pass. */
    uint32_t span;
};

#endif
