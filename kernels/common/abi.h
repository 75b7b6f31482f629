/*
 * The one argument of a skeleton's kernel, as both the worker and the device see it: a
 * launch_header and then a table of calls. Whoever includes this has defined the stdint.h types.
 */
#ifndef KILN_KERNELS_COMMON_ABI_H
#define KILN_KERNELS_COMMON_ABI_H

/* In host memory that only the worker maps. Zero until the device has written its clock. */
struct launch_report {
    uint64_t started;
    uint64_t ended;
    uint32_t is_over; /* set by the stream, where the blocks do not count themselves */
};

struct launch_header {
    uint64_t report;    /* 0 where a pair of events times the launch */
    uint64_t arrived;   /* a counter on the device, zero before and after the launch */
    uint32_t arrivals;  /* blocks that will count themselves done; 0 where the stream reports */
    uint16_t reporters; /* so many of each call's last blocks report; 0 if `report` is */
    uint8_t writes_host;
    uint8_t backwards; /* a contiguous phase may then take its tiles from the last to the first */
};

/* A vectorised body holds a multiple of this many elements: whole 16-byte units of any dtype. */
enum {
    BODY_GRAIN = 16
};

/* Where a phase gathers, its parameters end with this many words for each operand: its last index,
   and the stride of its index. */
enum {
    CALL_INDEX_WORDS = 2
};

struct call_tiles {
    uint64_t first_tile;
    uint64_t width;
    uint32_t tile_count;
    /* Elements before the aligned body, or CALL_UNALIGNED for no such body. Over views, the
       run_mode of runs_abi.h. */
    uint32_t head;
};

#define CALL_UNALIGNED 0xffffffffU

struct call_rows {
    uint64_t rows;
    uint64_t tile_width;
    uint64_t tickets;  /* a counter for each row of tiles; zero before and after the call */
    uint64_t partials; /* likewise zero */
    uint32_t width_tiles;
};

/* Partial results of so many cells that a thread polls at once. With one tile for each
   multiprocessor, enough for a warp to take them all. With more tiles, fewer, as the registers are
   better spent on resident blocks. */
#define PARTIALS_AT_ONCE(cells, one_wave) ((cells) > 2 ? 1 : ((one_wave) ? 6 : 3) - (cells))

/* A column's batch of so many items has its spread found in groups of a power of two. */
enum {
    LARGEST_SPREAD_GROUP = 8
};
#define SPREAD_GROUP(batch) (((batch) | LARGEST_SPREAD_GROUP) & -((batch) | LARGEST_SPREAD_GROUP))

/* n / size is (n + high half of n * magic) >> shift, for n below 2^63. */
struct call_dimension {
    uint64_t size;
    uint64_t magic;
    uint64_t shift;
};

/*
 * The fields of a call in the table, as X(whether it is there, type, name, array bounds). The
 * device makes its struct Call from this list, and the worker its struct call_layout. What a block
 * needs for its first load comes first.
 *
 *   body_length  the elements of the aligned body that this launch takes, or 0. Over views, the
 *                length of the dimension that the runs lie along. In a scatter, a tile's width.
 *   addresses    of each operand. In a contiguous phase, those that vary along the row point at the
 *                launch's first tile, after the head.
 *   verdict      the address of the byte that a failed check sets.
 *   strides      in elements.
 */
#define CALL_FIELDS(X, operands, has_parameters, parameter_words, checks, reduces, has_strides, \
                    rank)                                                                       \
    X(1, uint64_t, body_length, )                                                               \
    X(1, uint64_t, addresses, [operands])                                                       \
    X(has_parameters, uint64_t, parameters, [parameter_words])                                  \
    X(checks, uint64_t, verdict, )                                                              \
    X(1, struct call_tiles, tiles, )                                                            \
    X(reduces, struct call_rows, rows, )                                                        \
    X(has_strides, struct call_dimension, dimensions, [rank])                                   \
    X(has_strides, int64_t, strides, [operands][rank])

#endif
