/*
 * ROUTINE_LINALG is one of LAPACK's steps, for each matrix of a stack. Matrices lie by columns, and
 * are all float64 or all complex128. The first output starts as a copy of the first input.
 *
 *   step        inputs                      outputs            its one check
 *   CHOLESKY    a                           a's lower factor   a is positive definite
 *   LU          a                           factors, pivots    a is not singular
 *   SUBSTITUTE  columns, factors, pivots    the solutions
 *
 * CHOLESKY leaves the other triangle undefined. The pivots are int32, and are only ever a
 * temporary, which no client can change.
 */
#ifndef KILN_IR_ROUTINES_LINALG_H
#define KILN_IR_ROUTINES_LINALG_H

#include "daemon/ir/routine.h"
#include "proto/failure.h"

#include <math.h>
#include <sys/param.h>

enum linalg_step {
    LINALG_CHOLESKY,
    LINALG_LU,
    LINALG_SUBSTITUTE,
};

/* The routine's one option, and the places of its arrays. */
enum {
    LINALG_STEP = 0,
    LINALG_FACTORS = 1,
    LINALG_PIVOTS = 2,
};

/* A whole step, or one tile of it. Its columns lie together in the first input and output. */
struct linalg_part {
    enum linalg_step step;
    bool is_complex;
    int64_t side;
    int64_t matrices, columns; /* the latter for each matrix */
    int64_t first_matrix, first_element;
};

static inline struct linalg_part linalg_whole(const struct routine *routine)
{
    const struct shape *given = &routine->arrays[0].shape;
    int64_t side = given->dims[given->rank - 1];
    int64_t matrices = shape_size(&routine->arrays[LINALG_FACTORS].shape) / side / side;
    return (struct linalg_part){(enum linalg_step)routine->options[LINALG_STEP],
                                routine->arrays[0].dtype == DTYPE_COMPLEX128, side, matrices,
                                .columns = shape_size(given) / side / matrices};
}

static inline int64_t linalg_element_bytes(const struct linalg_part *part)
{
    return part->is_complex ? 16 : 8;
}

static inline int64_t linalg_elements(const struct linalg_part *part)
{
    return part->matrices * part->columns * part->side;
}

/* In real multiply-adds. */
static inline double linalg_operations(const struct linalg_part *part)
{
    static const double shares[] = {1.0 / 6, 1.0 / 3, 1};
    return (double)linalg_elements(part) * (double)part->side * shares[part->step] *
           (part->is_complex ? 4 : 1);
}

/* The first tile, if each may have a `share` of the whole. A factorisation is never cut. */
static inline struct linalg_part linalg_cut(struct linalg_part whole, double share)
{
    double matrices = fmin(share, 1) * (double)whole.matrices;
    if (matrices < 1 && whole.step == LINALG_SUBSTITUTE)
        whole.columns = (int64_t)ceil(matrices * (double)whole.columns);
    whole.matrices = (int64_t)ceil(matrices);
    return whole;
}

static inline uint64_t linalg_tile_count(const struct linalg_part *whole,
                                         const struct linalg_part *first)
{
    return (uint64_t)(howmany(whole->matrices, first->matrices) *
                      howmany(whole->columns, first->columns));
}

static inline struct linalg_part linalg_tile(const struct linalg_part *whole,
                                             struct linalg_part first, uint64_t index)
{
    int64_t across = howmany(whole->columns, first.columns);
    int64_t column = (int64_t)index % across * first.columns;
    first.first_matrix = (int64_t)index / across * first.matrices;
    first.first_element = (first.first_matrix * whole->columns + column) * whole->side;
    first.matrices = MIN(first.matrices, whole->matrices - first.first_matrix);
    first.columns = MIN(first.columns, whole->columns - column);
    return first;
}

/* Fails for a matrix whose factorisation would hold the device too long. */
static inline enum status linalg_check_side(const struct linalg_part *whole, int most_real,
                                            struct failure *failure)
{
    int most = whole->is_complex ? most_real / 2 : most_real;
    if (whole->side <= most)
        return STATUS_OK;
    return fail(failure, STATUS_LIMIT,
                "this device factorises a %s matrix of up to %d rows, not %lld",
                whole->is_complex ? "complex" : "real", most, (long long)whole->side);
}

#endif
