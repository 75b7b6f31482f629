/* A piece is a rectangle of tiles: some whole bands of them, or part of one band. */
#include "daemon/plan/feed.h"

#include "daemon/ir/shape.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PASSES = 4 /* over a fed input, in one phase */
};

/* Inclusive. */
struct interval {
    int64_t low;
    int64_t high;
};

static const struct interval no_interval = {INT64_MAX, INT64_MIN};

/* An operand's way through the rows of a phase, or along one. */
struct feed_walk {
    uint32_t rank;
    const int64_t *shape;
    const int64_t *strides;
};

/* One phase, in pieces of so many tiles. */
struct cut {
    const struct plan *plan;
    const struct phase *phase;
    const struct tiling *tiling;
    uint64_t tiles;
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t ceil_divide(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

static void widen(struct interval *interval, int64_t low, int64_t high)
{
    interval->low = low < interval->low ? low : interval->low;
    interval->high = high > interval->high ? high : interval->high;
}

static struct feed_walk walk_of(const struct phase *phase, const struct operand *operand,
                                bool along_row)
{
    uint32_t first = along_row ? phase->row_rank : 0;
    uint32_t end = along_row ? phase->rank : phase->row_rank;
    return (struct feed_walk){end - first, phase->shape + first, operand->strides + first};
}

/* The offsets that the walk reaches in the steps of `steps`, taken box by box. */
static struct interval walk_reach(struct feed_walk walk, struct span steps)
{
    struct interval reach = no_interval;
    for (int64_t at = (int64_t)steps.first, left = (int64_t)steps.count; left > 0;) {
        struct interval box = {0, 0};
        int64_t inner = 1; /* steps for one along the dimension */
        int64_t taken = 1;
        for (uint32_t d = walk.rank; d-- > 0; inner *= walk.shape[d]) {
            int64_t index = at / inner % walk.shape[d];
            int64_t run = 1;
            if (taken == inner && left >= inner) {
                run = (int64_t)least((uint64_t)(walk.shape[d] - index), (uint64_t)(left / inner));
                taken = run * inner;
            }
            int64_t last = index + run - 1;
            box.low += walk.strides[d] * (walk.strides[d] < 0 ? last : index);
            box.high += walk.strides[d] * (walk.strides[d] < 0 ? index : last);
        }
        widen(&reach, box.low, box.high);
        at += taken;
        left -= taken;
    }
    return reach;
}

/* No two offsets within any `count` steps of the walk are further apart than this. */
static uint64_t walk_bound(struct feed_walk walk, uint64_t count)
{
    uint128_t path = 0; /* the length of all the steps */
    uint64_t box = 0;   /* the size of a box around them */
    uint64_t inner = 1;
    uint64_t whole = 0; /* of the dimensions so far */
    int64_t back = 0;   /* where they end */
    for (uint32_t d = walk.rank; d-- > 0;) {
        uint64_t moves = ceil_divide(count - 1, inner);
        uint64_t last = (uint64_t)walk.shape[d] - 1;
        uint64_t stride = (uint64_t)labs(walk.strides[d]);
        path += (uint128_t)moves * (uint64_t)labs(walk.strides[d] - back);
        box = whole + least(moves, last) * stride;
        whole += last * stride;
        back += (int64_t)last * walk.strides[d];
        inner *= last + 1;
    }
    return path < box ? (uint64_t)path : box;
}

static uint64_t band_tiles(const struct tiling *tiling)
{
    return tiling->rows_first ? tiling->row_tiles : tiling->width_tiles;
}

static uint64_t pieces_per_band(const struct cut *cut)
{
    return ceil_divide(band_tiles(cut->tiling), cut->tiles);
}

static uint64_t bands_per_piece(const struct cut *cut)
{
    uint64_t bands = cut->tiles / band_tiles(cut->tiling);
    return bands > 0 ? bands : 1;
}

static uint64_t piece_count(const struct cut *cut)
{
    uint64_t band = band_tiles(cut->tiling);
    uint64_t bands = tiling_count(cut->tiling) / band;
    return ceil_divide(bands, bands_per_piece(cut)) * pieces_per_band(cut);
}

/* Gives the rows of a piece's tiles, then their positions. */
static void piece_area(const struct cut *cut, struct span tiles, uint64_t slack,
                       struct span area[2])
{
    const struct tiling *tiling = cut->tiling;
    uint64_t band = band_tiles(tiling);
    area[!tiling->rows_first] = (struct span){tiles.first % band, least(tiles.count, band)};
    area[tiling->rows_first] = (struct span){tiles.first / band, ceil_divide(tiles.count, band)};
    area[0].first *= tiling->tile_rows;
    area[0].count = least(area[0].count * tiling->tile_rows, cut->phase->rows - area[0].first);
    area[1].first *= tiling->tile_width;
    area[1].count =
        least(area[1].count * tiling->tile_width + slack, cut->phase->width - area[1].first);
}

static uint64_t element_count(const struct plan_argument *argument)
{
    struct shape shape = shape_of_layout(&argument->layout);
    return (uint64_t)shape_size(&shape);
}

static bool uses(const struct operand *operand, uint32_t argument)
{
    return operand->home == HOME_ARGUMENT && operand->argument == argument;
}

/* The most elements of the argument that lie between the first and last that a piece touches. */
static uint64_t longest_span(const struct cut *cut, uint32_t argument)
{
    const struct phase *phase = cut->phase;
    const struct operand *first = NULL;
    struct interval offsets = no_interval;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!uses(operand, argument))
            continue;
        if (first && memcmp(first->strides, operand->strides, sizeof first->strides) != 0)
            return element_count(&cut->plan->arguments[argument]);
        first = operand;
        widen(&offsets, operand->offset, operand->offset);
    }
    if (!first)
        return 0;
    struct span area[2];
    piece_area(cut, (struct span){0, cut->tiles}, first->stored ? 0 : cut->tiling->slack, area);
    if (first->stored)
        return area[0].count * area[1].count;
    return 1 + (uint64_t)(offsets.high - offsets.low) / dtype_size(first->dtype) +
           walk_bound(walk_of(phase, first, false), area[0].count) +
           walk_bound(walk_of(phase, first, true), area[1].count);
}

static uint64_t large_contiguous_arrays(const struct plan *plan, uint64_t window_bytes)
{
    uint64_t arrays = 0;
    for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
        const struct plan_argument *argument = &plan->arguments[i];
        if ((uint64_t)argument->high > window_bytes && layout_is_dense(&argument->layout))
            arrays |= (uint64_t)1 << i;
    }
    return arrays;
}

/* The phase's outputs that pieces would not write as exact spans, given those that are `fed`. */
static uint64_t scattered_outputs(const struct cut *cut, uint64_t fed)
{
    const struct phase *phase = cut->phase;
    uint64_t outputs = 0;
    uint64_t scattered = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!operand->stored || operand->home != HOME_ARGUMENT)
            continue;
        outputs |= (uint64_t)1 << operand->argument;
        bool windows_misalign =
            cut->tiling->tile_width * dtype_size(operand->dtype) % FEED_ALIGNMENT;
        bool is_part = operand_elements(phase, operand) <
                       element_count(&cut->plan->arguments[operand->argument]);
        if (is_part || phase->skeleton == SKELETON_SELECT || operand->level == LEVEL_ROW ||
            (cut->tiling->slack && windows_misalign) ||
            !strides_are_c_order(operand->strides, phase->shape, phase->rank, 1))
            scattered |= (uint64_t)1 << operand->argument;
    }
    /* One output that may be misaligned can shift the tile edges of all. */
    return cut->tiling->slack && (scattered || (outputs & ~fed)) ? outputs : scattered;
}

/* The outputs that are read back or written again, as those that are updated are. */
static uint64_t revisited_outputs(const struct plan *plan)
{
    uint64_t seen = 0, revisited = 0;
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            const struct operand *operand = &phase->operands[i];
            if (operand->home != HOME_ARGUMENT || operand->argument < plan->input_count)
                continue;
            revisited |= seen & (uint64_t)1 << operand->argument;
            seen |= (uint64_t)1 << operand->argument;
        }
    }
    return revisited;
}

/* Takes out of `fed` the arrays of which a single tile spans most, as in a transpose, a gather
   or a phase of segments or pairs. */
static uint64_t without_unfit(struct cut cut, uint64_t fed)
{
    for (uint32_t i = 0; i < cut.phase->operand_count; i++) {
        const struct operand *operand = &cut.phase->operands[i];
        if (operand->home == HOME_ARGUMENT && (operand->index_length || cut.phase->segments.count ||
                                               cut.phase->skeleton == SKELETON_PAIRS))
            fed &= ~((uint64_t)1 << operand->argument);
    }
    cut.tiles = 1;
    for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++)
        if ((fed >> i & 1) && longest_span(&cut, i) > element_count(&cut.plan->arguments[i]) / 2)
            fed &= ~((uint64_t)1 << i);
    return fed & ~scattered_outputs(&cut, fed);
}

static bool fits(const struct cut *cut, uint32_t argument, uint64_t window_bytes)
{
    return longest_span(cut, argument) * dtype_size(cut->plan->arguments[argument].layout.dtype) <=
           window_bytes;
}

/* Lowers the cut's tiles to the most whose span fits the window, and at least one. */
static void shrink_to_fit(struct cut *cut, uint32_t argument, uint64_t window_bytes)
{
    uint64_t low = 1;
    for (uint64_t high = cut->tiles; low < high; cut->tiles = high - (high - low) / 2) {
        if (fits(cut, argument, window_bytes))
            low = cut->tiles;
        else
            high = cut->tiles - 1;
    }
}

/* About as many tiles of whole rows as the cut has, but a multiple of FEED_ROW_GRAIN positions. */
static uint64_t aligned_tiles(const struct cut *cut)
{
    uint64_t grain = 1;
    while (grain * cut->tiling->tile_rows * cut->phase->width % FEED_ROW_GRAIN)
        grain *= 2;
    if (cut->tiles == tiling_count(cut->tiling))
        return cut->tiles;
    return cut->tiles < grain ? grain : cut->tiles / grain * grain;
}

static uint64_t choose_tiles(struct cut cut, uint64_t fed, uint64_t window_bytes)
{
    cut.tiles = tiling_count(cut.tiling);
    for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++)
        if (fed >> i & 1)
            shrink_to_fit(&cut, i, window_bytes);
    if (cut.phase->skeleton == SKELETON_ROW_PROGRAM && fed >> cut.plan->input_count)
        return aligned_tiles(&cut);
    return least(cut.tiles, bands_per_piece(&cut) * band_tiles(cut.tiling));
}

/* Takes out of `fed` the input that the pieces pass over most often, if that is too often. */
static uint64_t without_busiest(const struct cut *cut, uint64_t fed)
{
    double most = MAX_PASSES;
    uint64_t busiest = 0;
    for (uint32_t i = 0; i < cut->plan->input_count; i++) {
        if (!(fed >> i & 1))
            continue;
        double passes = (double)piece_count(cut) * (double)longest_span(cut, i) /
                        (double)element_count(&cut->plan->arguments[i]);
        if (passes > most) {
            most = passes;
            busiest = (uint64_t)1 << i;
        }
    }
    return fed & ~busiest;
}

static struct cut cut_of(const struct feed *feed, const struct plan *plan,
                         const struct tiling *tilings, uint32_t phase)
{
    return (struct cut){plan, &plan->phases[phase], &tilings[phase], feed->tiles_per_piece[phase]};
}

void feed_init(struct feed *feed, const struct plan *plan, const struct tiling *tilings,
               uint64_t wanted, uint64_t window_bytes)
{
    *feed = (struct feed){.fed = wanted & large_contiguous_arrays(plan, window_bytes)};
    feed->fed &= ~revisited_outputs(plan);
    /* Where a routine's arrays lie may call for another plan, which a feed could not change to. */
    for (uint32_t p = 0; p < plan->phase_count; p++)
        feed->fed =
            plan->phases[p].routine ? 0 : without_unfit(cut_of(feed, plan, tilings, p), feed->fed);
    /* With one array fewer, the pieces of every phase may grow. */
    for (uint64_t before = ~feed->fed; feed->fed != before;) {
        before = feed->fed;
        for (uint32_t p = 0; p < plan->phase_count;) {
            struct cut cut = cut_of(feed, plan, tilings, p);
            feed->tiles_per_piece[p] = cut.tiles = choose_tiles(cut, feed->fed, window_bytes);
            uint64_t fed = without_busiest(&cut, feed->fed);
            p += fed == feed->fed;
            feed->fed = fed;
        }
    }

    for (uint32_t p = 0; p < plan->phase_count; p++) {
        struct cut cut = cut_of(feed, plan, tilings, p);
        feed->piece_count += piece_count(&cut);
        for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++) {
            uint64_t elements = feed->fed >> i & 1 ? longest_span(&cut, i) : 0;
            if (elements > 0 && i < plan->input_count)
                elements += FEED_ALIGNMENT - 1;
            if (elements > feed->window_elements[i])
                feed->window_elements[i] = elements;
        }
    }
}

static struct span piece_span(const struct cut *cut, struct span tiles, uint32_t argument)
{
    const struct phase *phase = cut->phase;
    bool is_input = argument < cut->plan->input_count;
    struct span area[2];
    piece_area(cut, tiles, is_input ? cut->tiling->slack : 0, area);
    struct interval reach = no_interval;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!uses(operand, argument))
            continue;
        int64_t origin = operand->offset / dtype_size(operand->dtype);
        struct interval rows = walk_reach(walk_of(phase, operand, false), area[0]);
        struct interval positions = walk_reach(walk_of(phase, operand, true), area[1]);
        widen(&reach, origin + rows.low + positions.low, origin + rows.high + positions.high);
    }
    if (reach.low > reach.high)
        return (struct span){0};
    if (is_input)
        reach.low -= reach.low % FEED_ALIGNMENT;
    return (struct span){(uint64_t)reach.low, (uint64_t)(reach.high - reach.low + 1)};
}

void feed_piece(const struct feed *feed, const struct plan *plan, const struct tiling *tilings,
                uint64_t index, struct piece *piece)
{
    *piece = (struct piece){0};
    struct cut cut = cut_of(feed, plan, tilings, 0);
    while (index >= piece_count(&cut)) {
        index -= piece_count(&cut);
        cut = cut_of(feed, plan, tilings, ++piece->phase);
    }
    uint64_t band = band_tiles(cut.tiling);
    uint64_t end = tiling_count(cut.tiling);
    piece->first_tile = index * cut.tiles;
    if (cut.tiles < band) {
        uint64_t band_start = index / pieces_per_band(&cut) * band;
        piece->first_tile = band_start + index % pieces_per_band(&cut) * cut.tiles;
        end = band_start + band;
    }
    piece->tile_count = least(cut.tiles, end - piece->first_tile);
    for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++)
        if (feed->fed >> i & 1)
            piece->spans[i] =
                piece_span(&cut, (struct span){piece->first_tile, piece->tile_count}, i);
}
