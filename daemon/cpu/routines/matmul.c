/* matmul() and matmul_int8(). */
#include "daemon/cpu/routines/blocks.h"

#include "daemon/ir/promotion.h"

#include <math.h>

/* Up to this depth, every sum of an int8's products with 2-bit weights is exact in a float32. */
enum {
    EXACT_FLOAT32_DEPTH = 1 << 16
};

static enum dtype dtype_of_sums(const struct routine *routine)
{
    enum dtype dtype = routine_output(routine, 0)->dtype;
    if (dtype_is_inexact(dtype))
        return dtype_computed_as(dtype);
    return dtype_size(dtype) <= sizeof(uint32_t) ? DTYPE_UINT32 : DTYPE_UINT64;
}

static struct blas_matrix panel(struct block block, struct matrices from, struct product_side side,
                                void *room)
{
    if (side.shared)
        block.matrix = 0;
    if (side.transposed) {
        block = block_transposed(block);
        from = (struct matrices){from.array, from.width, from.height};
    }
    enum dtype dtype = dtype_of_sums(block.tile->routine);
    if (block.tile->routine->arrays[from.array].dtype == dtype)
        return (struct blas_matrix){block_address(&block, from), from.width, side.transposed};
    block_read(&block, from, room, dtype, block.columns);
    return (struct blas_matrix){room, block.columns, side.transposed};
}

static struct blas_matrix left_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    return panel(*block, (struct matrices){PRODUCT_LEFT, p->m, p->k}, p->a, room);
}

static struct blas_matrix right_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    return panel(*block, (struct matrices){PRODUCT_RIGHT, p->k, p->n}, p->b, room);
}

/* To results that have been stored, and so rounded. By way of float64, each sum rounds as it would
   in its own dtype. */
static void add_bias(const struct block *block, struct matrices results)
{
    double bias[BLOCK_MAX_SIDE], sums[BLOCK_MAX_SIDE];
    struct block row = {block->tile, .rows = 1, .column = block->column, .columns = block->columns};
    block_read(&row, (struct matrices){PRODUCT_BIAS, 1, results.width}, bias, DTYPE_FLOAT64, 0);
    row.matrix = block->matrix;
    for (row.row = block->row; row.row < block->row + block->rows; row.row++) {
        block_read(&row, results, sums, DTYPE_FLOAT64, 0);
        for (int64_t i = 0; i < row.columns; i++) {
            double sum = sums[i] + bias[i];
            sums[i] = block->product->rectified && sum <= 0 ? 0 : sum;
        }
        block_write(&row, results, sums, DTYPE_FLOAT64, 0);
    }
}

static void store_sums(const struct block *block, void *sums)
{
    const struct product *p = block->product;
    const struct routine *routine = block->tile->routine;
    struct matrices results = {routine->input_count, p->m, p->n};
    bool saturates = routine_output(routine, 0)->dtype == DTYPE_FLOAT8_E4M3FN;
    float *floats = sums;
    for (int64_t i = 0; saturates && i < block->rows * block->columns; i++)
        if (fabsf(floats[i]) > FLOAT8_E4M3FN_GREATEST)
            floats[i] = copysignf(FLOAT8_E4M3FN_GREATEST, floats[i]);
    block_write(block, results, sums, dtype_of_sums(routine), block->columns);
    if (p->biased)
        add_bias(block, results);
}

static enum dtype exact_dtype(const struct product *p)
{
    return p->k <= EXACT_FLOAT32_DEPTH ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

static struct blas_matrix int8_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    block_read(block, (struct matrices){PRODUCT_LEFT, p->m, p->k}, room, exact_dtype(p),
               block->columns);
    return (struct blas_matrix){room, block->columns, false};
}

static struct blas_matrix weight_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    int64_t quarter = p->k / WEIGHTS_PER_BYTE;
    bool single = exact_dtype(p) == DTYPE_FLOAT32;
    const uint8_t *packed = block->tile->arrays[PRODUCT_RIGHT];
    for (int64_t row = 0; row < block->rows; row++) {
        const uint8_t *bytes = packed + (block->row + row) % quarter * p->n + block->column;
        int shift = 2 * (int)((block->row + row) / quarter);
        for (int64_t i = 0; i < block->columns; i++) {
            int weight = (bytes[i] >> shift & 3) - 1;
            if (single)
                ((float *)room)[row * block->columns + i] = (float)weight;
            else
                ((double *)room)[row * block->columns + i] = weight;
        }
    }
    return (struct blas_matrix){room, block->columns, false};
}

static void store_int32(const struct block *block, void *sums)
{
    const struct product *p = block->product;
    block_write(block,
                (struct matrices){block->tile->routine->input_count, p->m, packed_pitch(p->n)},
                sums, exact_dtype(p), block->columns);
}

static struct blocked_product describe(const struct routine *routine)
{
    struct product p = product_of(routine);
    if (routine->kind == ROUTINE_PACKED_MATMUL)
        return (struct blocked_product){p,          exact_dtype(&p), false,
                                        int8_panel, weight_panel,    store_int32};
    return (struct blocked_product){
        p, dtype_of_sums(routine), false, left_panel, right_panel, store_sums};
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct blocked_product whole = describe(routine);
    blocks_cut(&whole, cut);
}

static void run(const struct routine_tile *tile)
{
    struct blocked_product whole = describe(tile->routine);
    blocks_run(&whole, tile);
}

const struct cpu_routine cpu_matmul = {.find = blas_find, .prepare = prepare, .run = run};
const struct cpu_routine cpu_integer_matmul = {.prepare = prepare, .run = run};
const struct cpu_routine cpu_packed_matmul = {.find = blas_find, .prepare = prepare, .run = run};
