#include "daemon/cpu/routines/blocks.h"

#include <sys/param.h>

enum {
    PANEL_DEPTH = 512,
    INTEGER_GRAIN = 16,
    ROOM_BYTES = (BLOCK_MAX_SIDE + 1) * PANEL_DEPTH * 16,
    /* In multiply-adds. */
    TILE_LEAST = 1 << 22,
    TILE_MOST = 1 << 28,
    CALL_OVERHEAD = 1 << 12,
    /* A long sum is split over tiles if all its partial results are this few. */
    MOST_PARTIALS = 1 << 21,
};

/* The cut's settings. A long sum is split along k; a piece is one such part of one block. */
enum {
    SETTING_SIDE,
    SETTING_SPLIT_DEPTH,
    SETTING_TILE_PIECES,
};

static int64_t block_count(const struct product *p, int64_t side)
{
    return p->batch * howmany(p->m, side) * howmany(p->n, side);
}

static int64_t block_area(const struct blocked_product *whole, int64_t side)
{
    return MIN(whole->product.m, side) * (MIN(whole->product.n, side) + whole->extra_column);
}

void blocks_cut(const struct blocked_product *whole, struct routine_cut *cut)
{
    const struct product *p = &whole->product;
    int64_t side = BLOCK_MAX_SIDE;
    int64_t area = block_area(whole, side);
    int64_t splits = MIN(area * p->k / TILE_LEAST, MOST_PARTIALS / area / block_count(p, side));
    int64_t depth = roundup(howmany(p->k, MAX(splits, 1)), PANEL_DEPTH);
    splits = howmany(p->k, depth);
    while (splits == 1 && side > BLOCK_MAX_SIDE / 4 && area * p->k > TILE_MOST) {
        side /= 2;
        area = block_area(whole, side);
    }

    int64_t pieces = block_count(p, side) * splits;
    int64_t tile_pieces = howmany(TILE_LEAST, area * MIN(depth, p->k) + CALL_OVERHEAD);
    cut->tile_count = (uint64_t)howmany(pieces, tile_pieces);
    cut->shared_bytes = splits > 1 ? (uint64_t)(pieces * area) * dtype_size(whole->dtype) : 0;
    cut->settings[SETTING_SIDE] = side;
    cut->settings[SETTING_SPLIT_DEPTH] = depth;
    cut->settings[SETTING_TILE_PIECES] = tile_pieces;
}

static struct block block_at(const struct product *p, const struct routine_tile *tile,
                             int64_t index)
{
    int64_t side = tile->cut->settings[SETTING_SIDE];
    int64_t across = howmany(p->n, side);
    int64_t down = howmany(p->m, side);
    int64_t row = index / across % down * side;
    int64_t column = index % across * side;
    return (struct block){
        tile,
        p,
        index / across / down,
        row,
        MIN(side, p->m - row),
        column,
        MIN(side, p->n - column),
    };
}

/* BLAS has no integers. Nothing is transposed. The loop of fixed length becomes vectors. */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define MULTIPLY_INTEGERS(name, T)                                                       \
    static void name##_row(T *restrict sums, T factor, const T *restrict row, int64_t n) \
    {                                                                                    \
        int64_t j = 0;                                                                   \
        for (; j + INTEGER_GRAIN <= n; j += INTEGER_GRAIN)                               \
            for (int64_t lane = 0; lane < INTEGER_GRAIN; lane++)                         \
                sums[j + lane] += factor * row[j + lane];                                \
        for (; j < n; j++)                                                               \
            sums[j] += factor * row[j];                                                  \
    }                                                                                    \
    static void name(const struct blas_product *p)                                       \
    {                                                                                    \
        if (!p->accumulate)                                                              \
            memset(p->c, 0, (size_t)(p->m * p->c_stride) * sizeof(T));                   \
        for (int64_t i = 0; i < p->m; i++)                                               \
            for (int64_t k = 0; k < p->k; k++)                                           \
                name##_row((T *)p->c + i * p->c_stride,                                  \
                           ((const T *)p->a.data)[i * p->a.stride + k],                  \
                           (const T *)p->b.data + k * p->b.stride, p->n);                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
MULTIPLY_INTEGERS(multiply_uint32, uint32_t)
MULTIPLY_INTEGERS(multiply_uint64, uint64_t)

static void multiply(const struct blocked_product *whole, const struct block *block, int64_t first,
                     int64_t end, void *sums)
{
    void (*multiply_panels)(const struct blas_product *) =
        whole->dtype == DTYPE_UINT32   ? multiply_uint32
        : whole->dtype == DTYPE_UINT64 ? multiply_uint64
                                       : blas_multiply;
    char *room = block->tile->scratch;
    struct block left = *block;
    struct block right = *block;
    for (int64_t k = first; k < end; k += PANEL_DEPTH) {
        left.column = right.row = k;
        left.columns = right.rows = MIN(PANEL_DEPTH, end - k);
        multiply_panels(&(struct blas_product){
            .dtype = whole->dtype,
            .m = block->rows,
            .n = block->columns + whole->extra_column,
            .k = left.columns,
            .a = whole->left(&left, room + ROOM_BYTES),
            .b = whole->right(&right, room + (size_t)2 * ROOM_BYTES),
            .c = sums,
            .c_stride = block->columns + whole->extra_column,
            .accumulate = k > first,
        });
    }
}

static void add(enum dtype dtype, void *sums, const void *terms, int64_t count)
{
    count *= dtype_kind(dtype) == KIND_COMPLEX ? 2 : 1;
    if (dtype == DTYPE_UINT32)
        multiply_uint32_row(sums, 1, terms, count);
    else if (dtype == DTYPE_UINT64)
        multiply_uint64_row(sums, 1, terms, count);
    else if (dtype == DTYPE_FLOAT32 || dtype == DTYPE_COMPLEX64)
        for (int64_t i = 0; i < count; i++)
            ((float *)sums)[i] += ((const float *)terms)[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)sums)[i] += ((const double *)terms)[i];
}

void blocks_run(const struct blocked_product *whole, const struct routine_tile *tile)
{
    const struct product *p = &whole->product;
    const int64_t *settings = tile->cut->settings;
    int64_t depth = settings[SETTING_SPLIT_DEPTH];
    int64_t splits = howmany(p->k, depth);
    int64_t blocks = block_count(p, settings[SETTING_SIDE]);
    int64_t partial_bytes = block_area(whole, settings[SETTING_SIDE]) * dtype_size(whole->dtype);
    char *partials = tile->shared;

    int64_t first = (int64_t)tile->index * settings[SETTING_TILE_PIECES];
    int64_t end = MIN(first + settings[SETTING_TILE_PIECES], blocks * splits);
    for (int64_t piece = first; piece < end; piece++) {
        struct block block = block_at(p, tile, piece / splits);
        int64_t k = piece % splits * depth;
        void *sums = splits > 1 ? partials + piece * partial_bytes : tile->scratch;
        multiply(whole, &block, k, MIN(k + depth, p->k), sums);
        if (splits == 1)
            whole->store(&block, sums);
    }
    if (splits == 1 || !routine_tile_is_last(tile))
        return;

    for (int64_t index = 0; index < blocks; index++) {
        struct block block = block_at(p, tile, index);
        char *sums = partials + index * splits * partial_bytes;
        for (int64_t split = 1; split < splits; split++)
            add(whole->dtype, sums, sums + split * partial_bytes,
                block.rows * (block.columns + whole->extra_column));
        whole->store(&block, sums);
    }
}

static enum dtype stored_dtype(const struct block *block, struct matrices matrices)
{
    return block->tile->routine->arrays[matrices.array].dtype;
}

void *block_address(const struct block *block, struct matrices matrices)
{
    int64_t first = (block->matrix * matrices.height + block->row) * matrices.width + block->column;
    return (char *)block->tile->arrays[matrices.array] +
           first * dtype_size(stored_dtype(block, matrices));
}

void block_read(const struct block *block, struct matrices from, void *to, enum dtype dtype,
                int64_t stride)
{
    enum dtype stored = stored_dtype(block, from);
    const char *first = block_address(block, from);
    for (int64_t row = 0; row < block->rows; row++)
        routine_convert((char *)to + row * stride * dtype_size(dtype), dtype,
                        first + row * from.width * dtype_size(stored), stored,
                        (uint64_t)block->columns);
}

void block_write(const struct block *block, struct matrices to, const void *from, enum dtype dtype,
                 int64_t stride)
{
    enum dtype stored = stored_dtype(block, to);
    char *first = block_address(block, to);
    for (int64_t row = 0; row < block->rows; row++)
        routine_convert(first + row * to.width * dtype_size(stored), stored,
                        (const char *)from + row * stride * dtype_size(dtype), dtype,
                        (uint64_t)block->columns);
}
