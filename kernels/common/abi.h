/*
 * The one argument of every kernel, as both the worker and the device see it: a launch_header and
 * a table of calls. Whoever includes this has defined uint32_t and uint64_t. Each call is, in whole
 * 64-bit words, with what a block needs for its first load first:
 *   - how many elements of an aligned body this launch has, or 0; over views, a row's length;
 *   - its operands' addresses; those that step along a contiguous row point at the origin, which
 *     is where the launch's first tile begins once the head is peeled;
 *   - its parameters, and the place for its verdict if it has checks;
 *   - call_tiles, and call_rows if it reduces;
 *   - if it is strided, a call_dimension for each dimension and then each operand's strides.
 */
#ifndef KILN_KERNELS_COMMON_ABI_H
#define KILN_KERNELS_COMMON_ABI_H

/* In host memory that only the worker maps. Zero until the device has written its clock. */
struct launch_report {
    uint64_t started;
    uint64_t ended;
};

struct launch_header {
    uint64_t report;   /* 0 where the worker watches an event instead */
    uint64_t arrived;  /* a counter on the device, zero before and after the launch */
    uint32_t arrivals; /* blocks that will count themselves done; 0 if `report` is */
    uint32_t writes_host;
};

/* A vectorised body holds a multiple of this many elements: whole 16-byte units of any dtype. */
enum {
    BODY_GRAIN = 16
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

/* n / size is (n + high half of n * magic) >> shift, for n below 2^63. */
struct call_dimension {
    uint64_t size;
    uint64_t magic;
    uint64_t shift;
};

#endif
