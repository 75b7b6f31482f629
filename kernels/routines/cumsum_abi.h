/* The arguments of cumsum's kernels. Whoever includes this has defined uint32_t and uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_CUMSUM_ABI_H
#define KILN_KERNELS_ROUTINES_CUMSUM_ABI_H

enum {
    CUMSUM_COUNTER_BYTES = 128, /* a cache line */
    CUMSUM_COLUMN_THREADS = 128,
    CUMSUM_COLUMN_BATCH = 8, /* rows that a thread loads at once */
};

struct cumsum_rows {
    uint64_t x, y;
    uint64_t size;
    uint64_t width;
    uint64_t first_tile;
    uint64_t tile_count; /* of the whole call */
    /* A counter of the tiles that have ended, then a link for each tile, for each whole group of
       those, and so on: all zero at the start. 0 where no row passes from one tile to the next. */
    uint64_t chain;
    uint64_t cleared_bytes; /* of the chain, by the last tile to end; or 0 */
    uint64_t tiles_ahead;   /* of the one that a tile prefetches, or 0 */
};

/* `x` is [outer, length, columns] packets, and `totals` is [outer, spans, columns]. */
struct cumsum_columns {
    uint64_t x;
    uint64_t y; /* 0 to store each span's total; else `totals` holds their running sums */
    uint64_t totals;
    uint64_t length, columns;
    uint64_t span, spans;
    uint64_t first_thread, thread_count;
};

#endif
