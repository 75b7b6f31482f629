/* Cuts a batch of products into tiles, each of which multiplies panels in its thread's scratch. */
#ifndef KILN_CPU_ROUTINES_BLOCKS_H
#define KILN_CPU_ROUTINES_BLOCKS_H

#include "daemon/cpu/routine.h"
#include "daemon/cpu/routines/blas.h"
#include "daemon/ir/routines/products.h"

enum {
    BLOCK_MAX_SIDE = 256
};

/* A rectangle of one matrix of the batch. */
struct block {
    const struct routine_tile *tile;
    const struct product *product;
    int64_t matrix;
    int64_t row, rows;
    int64_t column, columns;
};

struct blocked_product {
    struct product product;
    enum dtype dtype; /* of panels and sums: one that BLAS takes, uint32 or uint64 */
    /* Whether each panel of b has one more column, and so has each block of sums. */
    bool extra_column;
    /* These give a panel of a or b. They may make it in `room`, which has space for it. */
    struct blas_matrix (*left)(const struct block *block, void *room);
    struct blas_matrix (*right)(const struct block *block, void *room);
    /* Takes a contiguous block of sums, which it may change. */
    void (*store)(const struct block *block, void *sums);
};

void blocks_cut(const struct blocked_product *whole, struct routine_cut *cut);
void blocks_run(const struct blocked_product *whole, const struct routine_tile *tile);

/* These are for one of the routine's arrays, taken as matrices of `height` by `width`. The
   block's own rows are `stride` elements of `dtype` apart. */
struct matrices {
    uint32_t array;
    int64_t height, width;
};

void *block_address(const struct block *block, struct matrices matrices);
void block_read(const struct block *block, struct matrices from, void *to, enum dtype dtype,
                int64_t stride);
void block_write(const struct block *block, struct matrices to, const void *from, enum dtype dtype,
                 int64_t stride);

static inline struct block block_transposed(struct block block)
{
    return (struct block){block.tile,    block.product, block.matrix, block.column,
                          block.columns, block.row,     block.rows};
}

#endif
