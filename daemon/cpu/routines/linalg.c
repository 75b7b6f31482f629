#include "daemon/ir/routines/linalg.h"

#include "daemon/cpu/routine.h"
#include "daemon/cpu/routines/blas.h"

#include <string.h>

enum {
    MAX_SIDE = 1024,
    TILE_NS = 1000 * 1000,
    MATRIX_NS = 300,
    ELEMENT_NS = 4,
    OPERATIONS_PER_NS = 16,
    LEAST_COLUMNS = 64, /* of a tile; with fewer, the time goes to reading the factors */
};

static double time_of(const struct linalg_part *part)
{
    return (double)part->matrices * MATRIX_NS + (double)linalg_elements(part) * ELEMENT_NS +
           linalg_operations(part) / OPERATIONS_PER_NS;
}

static struct linalg_part first_tile(const struct linalg_part *whole)
{
    struct linalg_part first = linalg_cut(*whole, TILE_NS / time_of(whole));
    first.columns = MIN(MAX(first.columns, LEAST_COLUMNS), whole->columns);
    return first;
}

static enum status admit(const struct routine *routine, struct failure *failure)
{
    struct linalg_part whole = linalg_whole(routine);
    return linalg_check_side(&whole, MAX_SIDE, failure);
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct linalg_part whole = linalg_whole(routine), first = first_tile(&whole);
    cut->tile_count = linalg_tile_count(&whole, &first);
    cut->tile_ns = (uint64_t)time_of(&first);
}

static void run(const struct routine_tile *tile)
{
    struct linalg_part whole = linalg_whole(tile->routine);
    struct linalg_part part = linalg_tile(&whole, first_tile(&whole), tile->index);
    int64_t size = linalg_element_bytes(&part), side = part.side;
    char *results = (char *)tile->arrays[tile->routine->input_count] + part.first_element * size;
    memcpy(results, (char *)tile->arrays[0] + part.first_element * size,
           (size_t)(linalg_elements(&part) * size));
    char *factors = (char *)tile->arrays[LINALG_FACTORS] + part.first_matrix * side * side * size;
    int32_t *pivots = tile->arrays[LINALG_PIVOTS];
    if (!lapack_run(&part, factors, pivots ? pivots + part.first_matrix * side : NULL, results))
        routine_tile_refuse(tile, 0);
}

const struct cpu_routine cpu_linalg = {
    .find = lapack_find, .admit = admit, .prepare = prepare, .run = run};
