/* Attention as the workers and the device see it. Whoever includes this has defined uint32_t and
   uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_ATTENTION_ABI_H
#define KILN_KERNELS_ROUTINES_ATTENTION_ABI_H

enum attention_check {
    ATTENTION_CHECK_STARTS,
    ATTENTION_CHECK_COLUMNS,
};

/* In elements, from one to the next. `batch` serves all of the dimensions before the heads. */
struct attention_strides {
    uint64_t batch, head, row;
};

/* Query head h, counted through the whole batch, reads key head h / group. It has the layout
   h % heads % layouts. Dense attention is a single block that holds every query and key. */
struct attention_sizes {
    uint64_t key_heads; /* in the whole batch */
    uint64_t group;
    uint64_t heads;
    uint64_t key_heads_each; /* of one member of the batch */
    struct attention_strides query, key, value, output;
    uint64_t layouts;
    uint64_t starts_stride; /* from one layout to the next; 0 where they share the array */
    uint64_t columns_stride;
    uint64_t column_count;
    uint32_t queries;
    uint32_t keys;
    uint32_t key_width;
    uint32_t value_width;
    uint32_t block;
    uint32_t causal;
};

/* The mask's shape. Each extent is that of the scores, or 1 where the mask is broadcast. */
struct attention_mask_sizes {
    uint64_t batches; /* all of the dimensions before the heads */
    uint64_t heads;
    uint32_t queries;
    uint32_t keys;
};

struct attention_call {
    struct attention_sizes sizes;
    uint64_t query, key, value, output, row_starts, columns;
    uint64_t first_job; /* that of the launch's first block of threads */
    uint64_t verdict;
    double scale;
    uint32_t first_verdict;
    uint32_t pieces; /* of one head's queries */
    uint64_t mask;
    struct attention_mask_sizes mask_sizes;
    /* Jobs that are too few to fill a GPU, or too long, have their keys cut into shares. */
    uint64_t partials;
    uint32_t shares;
    uint32_t share_keys;
    uint32_t job_count;   /* of the launch */
    uint32_t merge_lanes; /* a power of two, up to 32 */
};

enum {
    ATTENTION_MASK_SHARED_BYTES = 48, /* three words for each of up to four warps */
    ATTENTION_PARTIAL_EXTRA = 4,      /* numbers after a partial row's totals */
    ATTENTION_MERGE_THREADS = 256,
};

/* The kernel for any dtype and width. */
enum {
    ATTENTION_PLAIN_THREADS = 128,
    ATTENTION_PLAIN_QUERIES = 32,
    ATTENTION_PLAIN_COLUMNS = 128, /* of the output, for each block of threads */
};

#endif
