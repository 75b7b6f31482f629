/* The products' kernels' arguments. Whoever includes this has defined uint32_t and uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_PRODUCTS_ABI_H
#define KILN_KERNELS_ROUTINES_PRODUCTS_ABI_H

enum {
    OPERAND_THREADS = 256,
    UNPACK_SIDE = 128, /* a block takes this many rows and columns of packed bytes */
    MERGE_THREADS = 256,
    MERGE_VECTORS = 32, /* of 4 floats, for each block */
};

struct convert_call {
    uint64_t from, to;
    uint64_t count;
};

struct unpack_call {
    uint64_t packed;  /* [quarter, columns] */
    uint64_t weights; /* [columns rounded up to 4, 4 * quarter] */
    uint32_t quarter, columns;
};

/* One step of linear attention: products of m by k and k by n. */
struct linear_call {
    uint64_t features; /* keys or queries */
    uint64_t other;    /* values or summaries */
    uint64_t result;
    uint32_t first_block;
    uint32_t m, n, k;
    uint32_t pitch; /* of a summary, whose totals are 8 from the end */
    uint32_t splits;
    uint32_t split_depth;
    float eps;
};

struct merge_call {
    uint64_t partials; /* [matrices, splits, vectors] */
    uint64_t sums;     /* [matrices, vectors] */
    uint64_t matrices;
    uint64_t vectors;
    uint32_t splits;
};

/* A product of float32 matrices that is summed in float64. */
enum {
    WIDE_SIDE = 64, /* of a block's results */
    WIDE_THREADS = 128,
    WIDE_RESIDENT = 4, /* blocks on a multiprocessor */
    WIDE_STAGES = 4,
    WIDE_STAGE_BYTES = 9216,
};

struct wide_call {
    uint64_t a, b, c;
    uint64_t a_stride, b_stride; /* in elements, from one matrix to the next */
    uint64_t first_block;
    uint32_t m, n, k;
    uint32_t down, across; /* blocks, in one matrix */
};

#endif
