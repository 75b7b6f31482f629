/* A tile sums a block of rows and columns in its scratch memory. Blocks that share columns then
   take turns to add what came before them. Products and extremes go the same way. */
#include "daemon/ir/routines/cumsum.h"

#include "daemon/cpu/routines/turns.h"
#include "daemon/ir/ops.h"
#include "daemon/ir/promotion.h"

#include <math.h>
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

#define ADDER(name, type, join)                                                             \
    static void scan_##name(void *block, uint64_t rows, uint64_t columns)                   \
    {                                                                                       \
        type(*sums) = block;                                                                \
        if (columns == 1) {                                                                 \
            type sum = sums[0];                                                             \
            for (uint64_t i = 1; i < rows; i++)                                             \
                sums[i] = sum = (type)join(sum, sums[i]);                                   \
            return;                                                                         \
        }                                                                                   \
        for (uint64_t i = columns; i < rows * columns; i++)                                 \
            sums[i] = (type)join(sums[i - columns], sums[i]);                               \
    }                                                                                       \
    static void add_##name(void *block, const void *carry, uint64_t rows, uint64_t columns) \
    {                                                                                       \
        const type(*before) = carry;                                                        \
        type(*sums) = block;                                                                \
        for (uint64_t row = 0; row < rows; row++, sums += columns)                          \
            for (uint64_t i = 0; i < columns; i++)                                          \
                sums[i] = (type)join(before[i], sums[i]);                                   \
    }                                                                                       \
    static const struct adder name = {scan_##name, add_##name};

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define WRAPPING_TIMES(a, b) (1U * (a) * (b)) /* a narrow one would be promoted to int */
#define AT_MOST(a, b) ((a) <= (b))
#define NEVER(a) false

#define COMPLEX_TIMES(a, b)                                                  \
    __builtin_complex(__real__(a) * __real__(b) - __imag__(a) * __imag__(b), \
                      __real__(a) * __imag__(b) + __imag__(a) * __real__(b))
#define COMPLEX_IS_NAN(a) isunordered(__real__(a), __imag__(a))
#define COMPLEX_AT_MOST(a, b)         \
    (__real__(a) == __real__(b)       \
         ? __imag__(a) <= __imag__(b) \
         : __real__(a) < __real__(b) && !isunordered(__imag__(a), __imag__(b)))

/* X(dtype, type, the type in which its arithmetic wraps, times, at_most, is_nan) */
#define INTEGER(X, dtype, type, wrapping) X(dtype, type, wrapping, WRAPPING_TIMES, AT_MOST, NEVER)
#define FOR_EACH_DTYPE(X)                                                                        \
    INTEGER(X, INT8, int8_t, uint8_t)                                                            \
    INTEGER(X, INT16, int16_t, uint16_t)                                                         \
    INTEGER(X, INT32, int32_t, uint32_t)                                                         \
    INTEGER(X, INT64, int64_t, uint64_t)                                                         \
    INTEGER(X, INT128, int128_t, uint128_t)                                                      \
    INTEGER(X, UINT8, uint8_t, uint8_t)                                                          \
    INTEGER(X, UINT16, uint16_t, uint16_t)                                                       \
    INTEGER(X, UINT32, uint32_t, uint32_t)                                                       \
    INTEGER(X, UINT64, uint64_t, uint64_t)                                                       \
    X(FLOAT32, float, float, TIMES, AT_MOST, isnan)                                              \
    X(FLOAT64, double, double, TIMES, AT_MOST, isnan)                                            \
    X(COMPLEX64, float _Complex, float _Complex, COMPLEX_TIMES, COMPLEX_AT_MOST, COMPLEX_IS_NAN) \
    X(COMPLEX128, double _Complex, double _Complex, COMPLEX_TIMES, COMPLEX_AT_MOST, COMPLEX_IS_NAN)

#define ADDERS(dtype, type, wrapping, times, at_most, is_nan) \
    static inline type lesser_##dtype(type a, type b)         \
    {                                                         \
        return at_most(a, b) || is_nan(a) ? a : b;            \
    }                                                         \
    static inline type greater_##dtype(type a, type b)        \
    {                                                         \
        return at_most(b, a) || is_nan(a) ? a : b;            \
    }                                                         \
    ADDER(sum_##dtype, wrapping, PLUS)                        \
    ADDER(product_##dtype, wrapping, times)                   \
    ADDER(min_##dtype, type, lesser_##dtype)                  \
    ADDER(max_##dtype, type, greater_##dtype)

FOR_EACH_DTYPE(ADDERS)

#define ROW(dtype, ...) \
    [DTYPE_##dtype] = {&sum_##dtype, &product_##dtype, &min_##dtype, &max_##dtype},

static const struct adder *adder_of(enum op reduction, enum dtype dtype)
{
    static const struct {
        const struct adder *sum, *product, *min, *max;
    } adders[DTYPE_COUNT] = {FOR_EACH_DTYPE(ROW)};
    return reduction == OP_REDUCE_SUM    ? adders[dtype].sum
           : reduction == OP_REDUCE_PROD ? adders[dtype].product
           : reduction == OP_REDUCE_MIN  ? adders[dtype].min
                                         : adders[dtype].max;
}

/* In a sum, a complex column counts as two real ones. */
struct blocks {
    enum op reduction;
    enum dtype from, sum, to;
    uint64_t outer, length, inner;
    uint64_t rows, columns; /* of a block */
    uint64_t down, across;  /* how many make a plane */
    uint64_t planes;        /* for a tile; 1 unless a block is a whole plane */
};

static struct blocks blocks_of(const struct routine *routine)
{
    enum dtype dtype = routine_output(routine, 0)->dtype;
    enum op reduction = (enum op)routine->options[CUMSUM_REDUCTION];
    bool splits = reduction == OP_REDUCE_SUM && dtype_is_complex(dtype);
    enum dtype to = splits ? dtype_real_part(dtype) : dtype;
    struct blocks b = {
        .reduction = reduction,
        .from = splits ? to : routine->arrays[0].dtype,
        .sum = dtype_computed_as(to),
        .to = to,
        .outer = (uint64_t)routine->options[CUMSUM_OUTER],
        .length = (uint64_t)routine->options[CUMSUM_LENGTH],
        .inner = (uint64_t)routine->options[CUMSUM_INNER] << splits,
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
    const struct adder *adder = adder_of(b.reduction, b.sum);
    /* A block's own product could overflow where the running one does not, so it starts from that.
     */
    bool continues = b.reduction == OP_REDUCE_PROD && dtype_is_inexact(b.sum) && b.down > 1;
    uint64_t turn = turn_draw(tile);
    uint64_t row = turn % b.down * b.rows, column = turn / b.down % b.across * b.columns;
    uint64_t plane = turn / b.down / b.across * b.planes;
    uint64_t rows = MIN(b.rows, b.length - row), columns = MIN(b.columns, b.inner - column);
    uint64_t planes = MIN(b.planes, b.outer - plane), row_bytes = columns * dtype_size(b.sum);
    uint64_t first = (plane * b.length + row) * b.inner + column;
    char *sums = tile->scratch, *carry = sums + planes * rows * row_bytes;

    convert_rows(sums, b.sum, columns, (char *)tile->arrays[0] + first * dtype_size(b.from), b.from,
                 b.inner, planes * rows);
    if (continues) {
        turn_await(tile, turn);
        if (row)
            adder->add(sums, tile->shared, 1, columns);
    }
    bool adds_carry = row && !continues;
    for (uint64_t i = 0; i < planes; i++)
        adder->scan(sums + i * rows * row_bytes, rows, columns);
    if (b.down > 1) {
        turn_await(tile, turn);
        memcpy(carry, tile->shared, row_bytes);
        memcpy(tile->shared, carry - row_bytes, row_bytes);
        if (adds_carry)
            adder->add(tile->shared, carry, 1, columns);
    }
    turn_end(tile);
    if (adds_carry)
        adder->add(sums, carry, rows, columns);
    convert_rows((char *)tile->arrays[1] + first * dtype_size(b.to), b.to, b.inner, sums, b.sum,
                 columns, planes * rows);
}

const struct cpu_routine cpu_cumsum = {.prepare = prepare, .run = run};
