/* The first tiles clear the bins and check their edges. The others count, in their scratch memory
   if the bins are few, and add to the result. */
#include "daemon/ir/routines/histogram.h"

#include "daemon/cpu/routines/turns.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    TILE_NS = 1 << 19,
    TILE_BINS = 1 << 17,
    PRIVATE_BINS = 1 << 17,
    BLOCK_ELEMENTS = 512,
};

enum {
    SETTING_TILE_ELEMENTS
};

struct bins {
    uint64_t count;
    const void *edges; /* or NULL */
    enum dtype edge_dtype;
    const int128_t *ends; /* or NULL */
};

static uint64_t bin_count(const struct routine *routine)
{
    return (uint64_t)routine_output(routine, 0)->shape.dims[0];
}

static uint64_t element_ns(const struct routine *routine)
{
    uint64_t bins = bin_count(routine), ns = bins <= PRIVATE_BINS ? 1 : 16;
    if (routine->input_count == 1)
        return ns;
    if (routine->options[HISTOGRAM_EQUAL_WIDTHS])
        return 4 * ns;
    return (ns + 8) * (uint64_t)(64 - __builtin_clzll(bins)); /* for each step of a search */
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    uint64_t size = (uint64_t)shape_size(&routine->arrays[0].shape), bins = bin_count(routine);
    uint64_t elements = TILE_NS / element_ns(routine);
    cut->settings[SETTING_TILE_ELEMENTS] = (int64_t)elements;
    cut->tile_count = howmany(bins, TILE_BINS) + howmany(size, elements);
    cut->tile_ns = howmany(bins + size * element_ns(routine), cut->tile_count);
}

static double edge(const struct bins *bins, uint64_t i)
{
    return bins->edge_dtype == DTYPE_FLOAT64 ? ((const double *)bins->edges)[i]
                                             : ((const float *)bins->edges)[i];
}

static int128_t integer_edge(const struct bins *bins, uint64_t i)
{
    return ((const int128_t *)bins->edges)[i];
}

static bool is_in_order(const struct bins *bins, uint64_t i, bool equal_widths)
{
    if (bins->edge_dtype == DTYPE_INT128)
        return integer_edge(bins, i) <= integer_edge(bins, i + 1);
    return equal_widths ? edge(bins, i) < edge(bins, i + 1) : edge(bins, i) <= edge(bins, i + 1);
}

static bool has_sound_range(const struct bins *bins)
{
    double first = edge(bins, 0), last = edge(bins, bins->count);
    return first <= last && isfinite(first) && isfinite(last);
}

static void check_edges(const struct routine_tile *tile, const struct bins *bins, uint64_t from,
                        uint64_t to)
{
    bool equal_widths = tile->routine->options[HISTOGRAM_EQUAL_WIDTHS];
    if (equal_widths && !has_sound_range(bins)) {
        routine_tile_refuse(tile, HISTOGRAM_CHECK_RANGE);
        return;
    }
    bool is_sound = true;
    for (uint64_t i = from; i < to; i++)
        is_sound &= is_in_order(bins, i, equal_widths);
    if (!is_sound)
        routine_tile_refuse(tile, HISTOGRAM_CHECK_BINS);
}

/* Gives `bins->count` for a value that falls in no bin. A guess from the mean width comes first. */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define FIND_BINS(name, T, edge)                                                                \
    static void name(const struct bins *bins, const T *values, uint64_t count, uint64_t *found) \
    {                                                                                           \
        T first = edge(bins, 0), last = edge(bins, bins->count);                                \
        double scale = (double)bins->count / ((double)last - (double)first);                    \
        for (uint64_t i = 0; i < count; i++) {                                                  \
            T x = values[i];                                                                    \
            found[i] = bins->count;                                                             \
            if (!(x >= first && x <= last))                                                     \
                continue;                                                                       \
            double place = ((double)x - (double)first) * scale;                                 \
            uint64_t low = place >= 0 && place < (double)bins->count ? (uint64_t)place : 0;     \
            uint64_t high = x < edge(bins, low + 1) ? low + 1 : bins->count;                    \
            for (low = edge(bins, low) <= x ? low : 0; high - low > 1;) {                       \
                uint64_t middle = (low + high) / 2;                                             \
                *(edge(bins, middle) <= x ? &low : &high) = middle;                             \
            }                                                                                   \
            found[i] = low;                                                                     \
        }                                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

FIND_BINS(find_float_bins, double, edge)
FIND_BINS(find_integer_bins, int128_t, integer_edge)

/* For up to BLOCK_ELEMENTS. */
static void find_bins(const struct bins *bins, const void *elements, enum dtype dtype,
                      uint64_t count, uint64_t *found)
{
    double floats[BLOCK_ELEMENTS];
    int128_t integers[BLOCK_ELEMENTS];
    if (bins->edge_dtype == DTYPE_INT128) {
        routine_convert(integers, DTYPE_INT128, elements, dtype, count);
        find_integer_bins(bins, integers, count, found);
        return;
    }
    routine_convert(floats, DTYPE_FLOAT64, elements, dtype, count);
    find_float_bins(bins, floats, count, found);
    if (!bins->ends)
        return;
    routine_convert(integers, DTYPE_INT128, elements, dtype, count);
    for (uint64_t i = 0; i < count; i++)
        if (integers[i] < bins->ends[0] || integers[i] > bins->ends[1])
            found[i] = bins->count;
}

static void count_elements(const struct routine_tile *tile, const struct bins *bins, uint64_t part,
                           _Atomic uint64_t *y)
{
    const struct routine_array *x = &tile->routine->arrays[0];
    uint64_t most = (uint64_t)tile->cut->settings[SETTING_TILE_ELEMENTS], from = part * most;
    uint64_t to = MIN(from + most, (uint64_t)shape_size(&x->shape));
    uint32_t *counts = bins->count <= PRIVATE_BINS ? tile->scratch : NULL;
    bool strayed = false;
    if (counts)
        memset(counts, 0, bins->count * sizeof *counts);
    for (; from < to; from += BLOCK_ELEMENTS) {
        const char *elements = (char *)tile->arrays[0] + from * dtype_size(x->dtype);
        uint64_t count = MIN(BLOCK_ELEMENTS, to - from), found[BLOCK_ELEMENTS];
        if (bins->edges)
            find_bins(bins, elements, x->dtype, count, found);
        else
            routine_convert(found, DTYPE_UINT64, elements, x->dtype, count);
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
                        routine->arrays[1].dtype,
                        routine->input_count > 2 ? tile->arrays[2] : NULL};
    void *y = tile->arrays[routine->input_count];
    uint64_t turn = turn_draw(tile), clearing_turns = howmany(bins.count, TILE_BINS);
    if (turn < clearing_turns) {
        uint64_t from = turn * TILE_BINS, to = MIN(from + TILE_BINS, bins.count);
        memset((uint64_t *)y + from, 0, (to - from) * sizeof(uint64_t));
        if (bins.edges)
            check_edges(tile, &bins, from, to);
    } else {
        turn_await(tile, clearing_turns);
        count_elements(tile, &bins, turn - clearing_turns, y);
    }
    turn_end(tile);
}

const struct cpu_routine cpu_histogram = {.prepare = prepare, .run = run};
