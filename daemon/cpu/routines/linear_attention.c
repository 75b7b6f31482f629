/* Both steps are one product with an extra column, which gives the totals or the denominators. */
#include "daemon/cpu/routines/blocks.h"

#include <math.h>

enum {
    FEATURES, /* the keys or the queries */
    OTHER,    /* the values or the summary */
    RESULT,
};

static void read_features(const struct block *block, struct matrices from, float *to)
{
    block_read(block, from, to, DTYPE_FLOAT32, block->columns);
    for (int64_t i = 0; i < block->rows * block->columns; i++)
        to[i] = to[i] > 0 ? to[i] + 1 : expf(to[i]);
}

static struct blas_matrix key_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    struct block stored = block_transposed(*block);
    read_features(&stored, (struct matrices){FEATURES, p->k, p->m}, room);
    return (struct blas_matrix){room, stored.columns, true};
}

static struct blas_matrix value_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    int64_t stride = block->columns + 1;
    block_read(block, (struct matrices){OTHER, p->k, p->n}, room, DTYPE_FLOAT32, stride);
    for (int64_t row = 0; row < block->rows; row++)
        ((float *)room)[row * stride + block->columns] = 1;
    return (struct blas_matrix){room, stride, false};
}

static void store_summary(const struct block *block, void *sums)
{
    const struct product *p = block->product;
    struct matrices summary = {RESULT, p->m, summary_pitch(p->n)};
    int64_t stride = block->columns + 1;
    block_write(block, summary, sums, DTYPE_FLOAT32, stride);
    if (block->column > 0)
        return;
    float *line = block_address(block, summary);
    for (int64_t row = 0; row < block->rows; row++, line += summary.width) {
        memset(line + p->n, 0, (size_t)(summary.width - p->n) * sizeof *line);
        line[summary_total_column(p->n)] = ((float *)sums)[row * stride + block->columns];
    }
}

static struct blas_matrix query_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    read_features(block, (struct matrices){FEATURES, p->m, p->k}, room);
    return (struct blas_matrix){room, block->columns, false};
}

static struct blas_matrix summary_panel(const struct block *block, void *room)
{
    const struct product *p = block->product;
    struct matrices summary = {OTHER, p->k, summary_pitch(p->n)};
    int64_t stride = block->columns + 1;
    block_read(block, summary, room, DTYPE_FLOAT32, stride);
    const float *totals = block_address(block, summary);
    totals += summary_total_column(p->n) - block->column;
    for (int64_t row = 0; row < block->rows; row++)
        ((float *)room)[row * stride + block->columns] = totals[row * summary.width];
    return (struct blas_matrix){room, stride, false};
}

static void store_answers(const struct block *block, void *sums)
{
    const struct product *p = block->product;
    int64_t stride = block->columns + 1;
    float *line = sums;
    for (int64_t row = 0; row < block->rows; row++, line += stride) {
        float weight = line[block->columns] + (float)block->tile->numbers[0];
        for (int64_t i = 0; i < block->columns; i++)
            line[i] /= weight;
    }
    block_write(block, (struct matrices){RESULT, p->m, p->n}, sums, DTYPE_FLOAT32, stride);
}

static struct blocked_product describe(const struct routine *routine)
{
    struct product p = product_of(routine);
    if (p.step == LINEAR_SUMMARISE)
        return (struct blocked_product){p,         DTYPE_FLOAT32, true,
                                        key_panel, value_panel,   store_summary};
    return (struct blocked_product){p,           DTYPE_FLOAT32, true,
                                    query_panel, summary_panel, store_answers};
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

const struct cpu_routine cpu_linear_attention = {.find = blas_find, .prepare = prepare, .run = run};
