/* The first tiles clear the bins and check their edges. The others count, in their scratch memory
   if the bins are few, and add to the result. */
#include "daemon/ir/routines/histogram.h"

#include "daemon/cpu/routines/turns.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    TILE_ELEMENTS = 1 << 19,
    TILE_BINS = 1 << 19,
    PRIVATE_BINS = 1 << 17,
    BLOCK_ELEMENTS = 512,
};

struct bins {
    uint64_t count;
    const void *edges; /* or NULL */
    bool edges_are_double;
};

static uint64_t bin_count(const struct routine *routine)
{
    return (uint64_t)routine_output(routine, 0)->shape.dims[0];
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    cut->tile_count = howmany(bin_count(routine), TILE_BINS) +
                      howmany((uint64_t)shape_size(&routine->arrays[0].shape), TILE_ELEMENTS);
}

static double edge(const struct bins *bins, uint64_t i)
{
    return bins->edges_are_double ? ((const double *)bins->edges)[i]
                                  : ((const float *)bins->edges)[i];
}

static void check_edges(const struct routine_tile *tile, const struct bins *bins, uint64_t from,
                        uint64_t to)
{
    bool equal_widths = tile->routine->options[HISTOGRAM_EQUAL_WIDTHS];
    double first = edge(bins, 0), last = edge(bins, bins->count);
    if (equal_widths && !(first <= last && isfinite(first) && isfinite(last))) {
        routine_tile_refuse(tile, HISTOGRAM_CHECK_RANGE);
        return;
    }
    bool is_sound = true;
    for (uint64_t i = from; i < to; i++)
        is_sound &=
            equal_widths ? edge(bins, i) < edge(bins, i + 1) : edge(bins, i) <= edge(bins, i + 1);
    if (!is_sound)
        routine_tile_refuse(tile, HISTOGRAM_CHECK_BINS);
}

/* Gives `bins->count` for a value that falls in no bin. */
static void find_bins(const struct bins *bins, const double *values, uint64_t count,
                      uint64_t *found)
{
    double first = edge(bins, 0), last = edge(bins, bins->count);
    double scale = (double)bins->count / (last - first);
    for (uint64_t i = 0; i < count; i++) {
        double x = values[i], place = (x - first) * scale;
        found[i] = bins->count;
        if (!(x >= first && x <= last))
            continue;
        uint64_t low = place >= 0 && place < (double)bins->count ? (uint64_t)place : 0;
        uint64_t high = x < edge(bins, low + 1) ? low + 1 : bins->count;
        for (low = edge(bins, low) <= x ? low : 0; high - low > 1;) {
            uint64_t middle = (low + high) / 2;
            *(edge(bins, middle) <= x ? &low : &high) = middle;
        }
        found[i] = low;
    }
}

static void count_elements(const struct routine_tile *tile, const struct bins *bins, uint64_t from,
                           _Atomic uint64_t *y)
{
    const struct routine_array *x = &tile->routine->arrays[0];
    uint64_t to = MIN(from + TILE_ELEMENTS, (uint64_t)shape_size(&x->shape));
    uint32_t *counts = bins->count <= PRIVATE_BINS ? tile->scratch : NULL;
    bool strayed = false;
    if (counts)
        memset(counts, 0, bins->count * sizeof *counts);
    for (; from < to; from += BLOCK_ELEMENTS) {
        const char *elements = (char *)tile->arrays[0] + from * dtype_size(x->dtype);
        uint64_t count = MIN(BLOCK_ELEMENTS, to - from), found[BLOCK_ELEMENTS];
        if (bins->edges) {
            double values[BLOCK_ELEMENTS];
            routine_convert(values, DTYPE_FLOAT64, elements, x->dtype, count);
            find_bins(bins, values, count, found);
        } else {
            routine_convert(found, DTYPE_UINT64, elements, x->dtype, count);
        }
        for (uint64_t i = 0; i < count; i++) {
            if (found[i] >= bins->count)
                strayed = true;
            else if (counts)
                counts[found[i]]++;
            else
                atomic_fetch_add_explicit(&y[found[i]], 1, memory_order_relaxed);
        }
    }
    for (uint64_t bin = 0; counts && bin < bins->count; bin++)
        if (counts[bin])
            atomic_fetch_add_explicit(&y[bin], counts[bin], memory_order_relaxed);
    if (strayed && !bins->edges)
        routine_tile_refuse(tile, HISTOGRAM_CHECK_BINS);
}

static void run(const struct routine_tile *tile)
{
    const struct routine *routine = tile->routine;
    struct bins bins = {bin_count(routine), routine->input_count > 1 ? tile->arrays[1] : NULL,
                        routine->arrays[1].dtype == DTYPE_FLOAT64};
    void *y = tile->arrays[routine->input_count];
    uint64_t turn = turn_draw(tile), clearing_turns = howmany(bins.count, TILE_BINS);
    if (turn < clearing_turns) {
        uint64_t from = turn * TILE_BINS, to = MIN(from + TILE_BINS, bins.count);
        memset((uint64_t *)y + from, 0, (to - from) * sizeof(uint64_t));
        if (bins.edges)
            check_edges(tile, &bins, from, to);
    } else {
        turn_await(tile, clearing_turns);
        count_elements(tile, &bins, (turn - clearing_turns) * TILE_ELEMENTS, y);
    }
    turn_end(tile);
}

const struct cpu_routine cpu_histogram = {.prepare = prepare, .run = run};
