/* A tile sums a block of rows and columns in its scratch memory. Blocks that share columns then
   take turns to add what came before them. */
#include "daemon/ir/routines/cumsum.h"

#include "daemon/cpu/routines/turns.h"
#include "daemon/ir/promotion.h"

#include <string.h>
#include <sys/param.h>

enum {
    BLOCK_ELEMENTS = 1 << 16,
    BLOCK_COLUMNS = 1024, /* or more, where there are few rows */
};

struct adder {
    void (*scan)(void *block, uint64_t rows, uint64_t columns);
    void (*add)(void *block, const void *carry, uint64_t rows, uint64_t columns);
};

#define ADDER(type)                                                                         \
    static void scan_##type(void *block, uint64_t rows, uint64_t columns)                   \
    {                                                                                       \
        type(*sums) = block;                                                                \
        if (columns == 1) {                                                                 \
            type sum = sums[0];                                                             \
            for (uint64_t i = 1; i < rows; i++)                                             \
                sums[i] = sum = (type)(sum + sums[i]);                                      \
            return;                                                                         \
        }                                                                                   \
        for (uint64_t i = columns; i < rows * columns; i++)                                 \
            sums[i] = (type)(sums[i - columns] + sums[i]);                                  \
    }                                                                                       \
    static void add_##type(void *block, const void *carry, uint64_t rows, uint64_t columns) \
    {                                                                                       \
        const type(*before) = carry;                                                        \
        type(*sums) = block;                                                                \
        for (uint64_t row = 0; row < rows; row++, sums += columns)                          \
            for (uint64_t i = 0; i < columns; i++)                                          \
                sums[i] = (type)(before[i] + sums[i]);                                      \
    }                                                                                       \
    static const struct adder adder_##type = {scan_##type, add_##type};

ADDER(float)
ADDER(double)
ADDER(uint8_t)
ADDER(uint16_t)
ADDER(uint32_t)
ADDER(uint64_t)
ADDER(uint128_t)

static const struct adder *adder_of(enum dtype dtype)
{
    static const struct adder *const integers[] = {
        &adder_uint8_t, &adder_uint16_t, &adder_uint32_t, &adder_uint64_t, &adder_uint128_t,
    };
    if (dtype_is_integer(dtype))
        return integers[__builtin_ctz(dtype_size(dtype))];
    return dtype == DTYPE_FLOAT32 ? &adder_float : &adder_double;
}

/* A complex column counts as two real ones. */
struct blocks {
    enum dtype from, sum, to;
    uint64_t outer, length, inner;
    uint64_t rows, columns; /* of a block */
    uint64_t down, across;  /* how many make a plane */
    uint64_t planes;        /* for a tile; 1 unless a block is a whole plane */
};

static struct blocks blocks_of(const struct routine *routine)
{
    enum dtype dtype = routine_output(routine, 0)->dtype;
    struct blocks b = {
        .from = dtype_real_part(routine->arrays[0].dtype),
        .sum = dtype_computed_as(dtype_real_part(dtype)),
        .to = dtype_real_part(dtype),
        .outer = (uint64_t)routine->options[CUMSUM_OUTER],
        .length = (uint64_t)routine->options[CUMSUM_LENGTH],
        .inner = (uint64_t)routine->options[CUMSUM_INNER] << dtype_is_complex(dtype),
    };
    b.columns = MIN(b.inner, MAX(BLOCK_COLUMNS, BLOCK_ELEMENTS / b.length));
    b.rows = MIN(b.length, BLOCK_ELEMENTS / b.columns);
    b.down = howmany(b.length, b.rows);
    b.across = howmany(b.inner, b.columns);
    b.planes = MAX(1, BLOCK_ELEMENTS / (b.length * b.inner));
    return b;
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct blocks b = blocks_of(routine);
    cut->tile_count = howmany(b.outer, b.planes) * b.across * b.down;
    cut->shared_bytes = b.down > 1 ? b.columns * dtype_size(b.sum) : 0;
}

/* Pitches are in elements. */
static void convert_rows(char *to, enum dtype to_dtype, uint64_t to_pitch, const char *from,
                         enum dtype from_dtype, uint64_t from_pitch, uint64_t rows)
{
    uint64_t run = to_pitch == from_pitch ? rows * to_pitch : MIN(to_pitch, from_pitch);
    for (uint64_t row = 0; row < (to_pitch == from_pitch ? 1 : rows); row++)
        routine_convert(to + row * to_pitch * dtype_size(to_dtype), to_dtype,
                        from + row * from_pitch * dtype_size(from_dtype), from_dtype, run);
}

static void run(const struct routine_tile *tile)
{
    struct blocks b = blocks_of(tile->routine);
    const struct adder *adder = adder_of(b.sum);
    uint64_t turn = turn_draw(tile);
    uint64_t row = turn % b.down * b.rows, column = turn / b.down % b.across * b.columns;
    uint64_t plane = turn / b.down / b.across * b.planes;
    uint64_t rows = MIN(b.rows, b.length - row), columns = MIN(b.columns, b.inner - column);
    uint64_t planes = MIN(b.planes, b.outer - plane), row_bytes = columns * dtype_size(b.sum);
    uint64_t first = (plane * b.length + row) * b.inner + column;
    char *sums = tile->scratch, *carry = sums + planes * rows * row_bytes;

    convert_rows(sums, b.sum, columns, (char *)tile->arrays[0] + first * dtype_size(b.from), b.from,
                 b.inner, planes * rows);
    for (uint64_t i = 0; i < planes; i++)
        adder->scan(sums + i * rows * row_bytes, rows, columns);
    if (b.down > 1) {
        turn_await(tile, turn);
        memcpy(carry, tile->shared, row_bytes);
        memcpy(tile->shared, carry - row_bytes, row_bytes);
        if (row)
            adder->add(tile->shared, carry, 1, columns);
    }
    turn_end(tile);
    if (row)
        adder->add(sums, carry, rows, columns);
    convert_rows((char *)tile->arrays[1] + first * dtype_size(b.to), b.to, b.inner, sums, b.sum,
                 columns, planes * rows);
}

const struct cpu_routine cpu_cumsum = {.prepare = prepare, .run = run};
