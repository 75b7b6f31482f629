/* The products' kernels' arguments. Whoever includes this has defined uint32_t and uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_PRODUCTS_ABI_H
#define KILN_KERNELS_ROUTINES_PRODUCTS_ABI_H

enum {
    OPERAND_THREADS = 256,
    CONVERT_ELEMENTS = 8, /* for each thread */
    UNPACK_SIDE = 128,    /* a block takes this many rows and columns of packed bytes */
    MERGE_THREADS = 256,
    MERGE_VECTORS = 32, /* of 4 floats, for each block */
};

struct convert_side {
    uint64_t address;
    uint32_t rows, columns; /* of each matrix */
};

/* Matrices are cut down, or padded with zeros. The two sides are the same memory, or apart. */
struct convert_call {
    struct convert_side from, to;
    uint64_t bias;
    uint64_t count; /* of the elements to store */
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

/* Where a product's sums go. Only those that are summed in float64 have a bias or shares. */
struct product_sums {
    uint64_t results, bias;
    uint64_t partials; /* float64 [shares, count] */
    uint64_t count;
    uint32_t columns;
    uint32_t shares, share_depth;
    uint32_t merge_lanes; /* a power of two */
};

enum {
    SHARES_MERGE_THREADS = 256
};

/* A product of float32 or float64 matrices that is summed in float64, block by block. */
enum {
    WIDE_SIDE = 64, /* of a block's results */
    WIDE_THREADS = 128,
    WIDE_STAGES = 4,
    WIDE_STAGE_ELEMENTS = 2304,
};

/* For that, and for a product of integers. */
struct blocks_call {
    struct product_sums sums;
    uint64_t a, b;
    uint64_t a_stride, b_stride; /* in elements, from one matrix to the next */
    uint64_t first_block;
    uint32_t m, n, k;
    uint32_t down, across; /* blocks, in one matrix */
    uint32_t first_step;   /* along k, for integers; past 0, the launch adds to the results */
};

enum {
    INTEGER_SIDE = 64, /* of a block's results */
    INTEGER_THREADS = 128,
    INTEGER_DEPTH = 4096, /* that one launch takes */
};

/* A product with a short side. */
enum {
    THIN_THREADS = 128,
    THIN_RESIDENT = 4,
};

struct thin_call {
    struct product_sums sums;
    uint64_t a, b;
    uint64_t a_stride, b_stride;
    uint32_t m, n, k;
    uint32_t down, across; /* jobs, in one share of one matrix */
    uint32_t first_job, end_job;
};

/* A product of 16-bit floats with a bias, on sm_90. */
enum {
    BIASED_ROWS = 128, /* of a block's results */
    BIASED_PANEL = 64, /* the elements in a row of anything that is copied */
    BIASED_WARP_ROWS = 16,
    BIASED_THREADS = 288, /* eight warps multiply, and one copies */
    BIASED_SHARED_BYTES = (224 << 10) + 128,
};

/* What the driver makes, for the GPU's copy engine. */
struct matrix_map {
    __attribute__((aligned(128))) uint64_t words[16];
};

struct biased_call {
    struct matrix_map a, b, c;
    uint64_t bias;
    uint32_t first_job, end_job;
    uint32_t n, k;
    uint32_t down, across; /* jobs */
};

#endif
