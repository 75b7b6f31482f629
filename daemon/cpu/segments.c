/*
 * Tiles take turns through the stages: a survey that looks for long segments; if there is one, each
 * level of a tree of totals over every row; and then the segments. A long segment is put together
 * from the few elements and totals that cover it, so no tile takes long, whatever the starts are.
 *
 * The call's partial results are each reduction's levels, and then a flag for each survey tile.
 */
#include "daemon/cpu/segments.h"

#include "daemon/cpu/routines/turns.h"

#include <string.h>
#include <sys/param.h>

enum {
    FAN = 64,              /* a total has this many entries of the level below */
    LONGEST_TOP = 256,     /* so many entries are taken as they are, with no level above them */
    DIRECT_SPREAD = 8,     /* a segment is long if it is this many times the mean... */
    MOST_DIRECT = 1 << 16, /* ...or has more elements than this */
    MOST_TILE_SEGMENTS = 8192,
    SURVEYED_IN_TILE = 1 << 17,
    ROWS_ACROSS = 64,     /* of a tile, where rows share cache lines */
    SEGMENT_COST = 10000, /* picoseconds */
};

struct interval {
    uint64_t first, end;
};

/* How a stage's tiles share out `count` items of each row. */
struct stage {
    uint64_t count;
    uint64_t tile_rows, tile_items;
    uint64_t row_tiles, item_tiles;
};

/* One tile, as it reduces segments. */
struct reducer {
    struct runner *runner;
    struct interval held; /* the flattened positions whose values are in the registers */
    size_t parts;         /* totals of the segment in hand, in each reduction's working space */
    bool has_totals;
};

static uint64_t entries(const struct phase *phase, uint32_t level)
{
    uint64_t count = phase->width;
    for (; level > 0; level--)
        count /= FAN;
    return count;
}

/* Of one reduction, in the levels from 1 up to this one. */
static uint64_t totals_below(const struct phase *phase, uint32_t level)
{
    uint64_t count = 0;
    while (level-- > 1)
        count += phase->rows * entries(phase, level);
    return count;
}

/* Stage 0 is the survey, those up to `levels` make a level each, and the last has the segments. */
static struct stage stage_of(const struct program *program, uint32_t number)
{
    const struct phase *phase = program->phase;
    const struct segment_cut *cut = &program->segments;
    uint64_t segments = (uint64_t)phase->segments.count;
    if (number == 0)
        return (struct stage){segments, 1, SURVEYED_IN_TILE, 1,
                              cut->levels ? howmany(segments, SURVEYED_IN_TILE) : 0};

    bool folds = number <= cut->levels;
    uint64_t room = folds ? howmany(cut->tile_elements, FAN) : cut->tile_segments;
    struct stage stage = {.count = folds ? entries(phase, number) : segments};
    uint64_t least_rows = phase->segments.across ? MIN(MIN(phase->rows, room), ROWS_ACROSS) : 1;
    stage.tile_items = MIN(room / least_rows, stage.count);
    stage.tile_rows = room / stage.tile_items;
    stage.row_tiles = howmany(phase->rows, stage.tile_rows);
    stage.item_tiles = howmany(stage.count, stage.tile_items);
    return stage;
}

static uint64_t tiles_of(struct stage stage)
{
    return stage.row_tiles * stage.item_tiles;
}

void segments_shape(struct program *program, uint64_t tile_elements, uint64_t tile_results)
{
    const struct phase *phase = program->phase;
    struct segment_cut *cut = &program->segments;
    uint64_t mean = howmany(phase->width, (uint64_t)phase->segments.count);

    cut->longest_direct =
        MAX(MIN(DIRECT_SPREAD * mean, MIN(MOST_DIRECT, tile_elements)), LONGEST_TOP);
    cut->tile_elements = tile_elements;
    cut->tile_segments = MIN(howmany(tile_elements, MIN(mean, cut->longest_direct)),
                             MIN(tile_results, MOST_TILE_SEGMENTS));
    while (phase->width > cut->longest_direct && entries(phase, cut->levels) > LONGEST_TOP)
        cut->levels++;

    for (uint32_t number = 0; number <= cut->levels + 1; number++)
        program->cut.tile_count += tiles_of(stage_of(program, number));
    program->tiling = tiling_of_routine(program->cut.tile_count);
    for (uint32_t i = 0; i < program->reduction_count; i++) {
        struct reduction_step *reduction = &program->reductions[i];
        reduction->partials = program->partial_bytes;
        program->partial_bytes +=
            roundup(totals_below(phase, cut->levels + 1) * reduction->size, sizeof(union scalar));
    }
    /* Never 0, so that the call gets `arrivals`. */
    program->partial_bytes += MAX(stage_of(program, 0).item_tiles, 1);

    double row_cost =
        (double)phase->width * (double)program->cost[LEVEL_ELEMENT] +
        (double)phase->segments.count * (double)(program->cost[LEVEL_ROW] + SEGMENT_COST);
    program->tile_cost =
        (uint64_t)MIN(row_cost * (double)phase->rows / (double)program->cut.tile_count, 1e18);
}

static char *survey_flags(const struct runner *runner)
{
    const struct program *program = runner->program;
    return runner->call.partials + program->partial_bytes - stage_of(program, 0).item_tiles;
}

/* After the survey. */
static bool totals_are_made(const struct runner *runner)
{
    return memchr(survey_flags(runner), true, tiles_of(stage_of(runner->program, 0)));
}

/* `entry` counts through all the rows of the level. */
static char *total_at(const struct runner *runner, const struct reduction_step *reduction,
                      uint32_t level, uint64_t entry)
{
    entry += totals_below(runner->program->phase, level);
    return runner->call.partials + reduction->partials + entry * reduction->size;
}

/* A negative one comes out too large. */
static uint64_t load_start(const struct runner *runner, uint64_t segment)
{
    const struct phase *phase = runner->program->phase;
    const struct operand *starts = &phase->operands[phase->segments.starts];
    uint64_t base = runner->bases[phase->segments.starts];
    uint64_t steps = segment * (uint64_t)starts->index_stride;

    if (starts->dtype == DTYPE_INT32)
        return (uint64_t) * (const volatile int32_t *)pointer_to(base + 4 * steps);
    if (starts->dtype == DTYPE_UINT32)
        return *(const volatile uint32_t *)pointer_to(base + 4 * steps);
    return *(const volatile uint64_t *)pointer_to(base + 8 * steps);
}

/* Always within the row, and never empty. */
static struct interval bounds_of(const struct runner *runner, uint64_t segment)
{
    const struct phase *phase = runner->program->phase;
    uint64_t first = load_start(runner, segment);
    uint64_t end = segment + 1 < (uint64_t)phase->segments.count ? load_start(runner, segment + 1)
                                                                 : phase->width;
    if (first >= phase->width) {
        atomic_store(runner->call.verdict, (uint8_t)phase->segments.verdict);
        first = phase->width - 1;
    }
    return (struct interval){first, MAX(MIN(end, phase->width), first + 1)};
}

static bool has_long_segment(const struct runner *runner, struct interval segments)
{
    for (uint64_t segment = segments.first; segment < segments.end; segment++) {
        struct interval bounds = bounds_of(runner, segment);
        if (bounds.end - bounds.first > runner->program->segments.longest_direct)
            return true;
    }
    return false;
}

static fold_fn *fold_of_elements(const struct reduction_step *reduction)
{
    return reduction->stateful ? reduction->stateful->fold_rows : reduction->fold;
}

static void fold_level(struct runner *runner, uint32_t level, uint64_t row, struct interval totals)
{
    const struct program *program = runner->program;
    uint64_t below = row * entries(program->phase, level - 1);
    uint64_t own = row * entries(program->phase, level);

    for (uint64_t at = totals.first; at < totals.end; at += program->block / FAN) {
        size_t count = MIN(program->block / FAN, totals.end - at);
        if (level == 1)
            runner_run_block(runner, LEVEL_ELEMENT, below + at * FAN, count * FAN);
        for (uint32_t i = 0; i < program->reduction_count; i++) {
            const struct reduction_step *reduction = &program->reductions[i];
            char *out = total_at(runner, reduction, level, own + at);
            if (level == 1)
                fold_of_elements(reduction)(out, runner->views[reduction->in], count, FAN);
            else
                reduction->fold(out, total_at(runner, reduction, level - 1, below + at * FAN),
                                count, FAN);
        }
    }
}

static char *part_at(const struct runner *runner, uint32_t reduction, size_t part)
{
    const struct program *program = runner->program;
    return runner->reduction_space + reduction * program->reduction_bytes +
           part * program->reductions[reduction].size;
}

/* Where one segment follows on from another, a whole block is evaluated, to serve the next too. */
static void take_elements(struct reducer *reducer, uint64_t first, uint64_t end)
{
    struct runner *runner = reducer->runner;
    const struct program *program = runner->program;
    struct interval *held = &reducer->held;

    for (; first < end; first = held->end, reducer->parts++) {
        if (first < held->first || first >= held->end) {
            uint64_t limit =
                first == held->end ? program->phase->rows * program->phase->width : end;
            *held = (struct interval){first, MIN(first + program->block, limit)};
            runner_run_block(runner, LEVEL_ELEMENT, first, held->end - first);
        }
        for (uint32_t i = 0; i < program->reduction_count; i++) {
            const struct reduction_step *reduction = &program->reductions[i];
            const char *values = runner->views[reduction->in];
            fold_of_elements(reduction)(part_at(runner, i, reducer->parts),
                                        values + (first - held->first) * reduction->element_size, 1,
                                        MIN(end, held->end) - first);
        }
    }
}

/* Level 0 is the elements. */
static void take(struct reducer *reducer, uint32_t level, uint64_t row, uint64_t first,
                 uint64_t end)
{
    const struct runner *runner = reducer->runner;
    const struct program *program = runner->program;
    uint64_t origin = row * entries(program->phase, level);

    if (level == 0) {
        take_elements(reducer, origin + first, origin + end);
        return;
    }
    for (uint32_t i = 0; first < end && i < program->reduction_count; i++) {
        const struct reduction_step *reduction = &program->reductions[i];
        reduction->fold(part_at(runner, i, reducer->parts),
                        total_at(runner, reduction, level, origin + first), 1, end - first);
    }
    reducer->parts += first < end;
}

/* Into place `slot` of each reduction's register. */
static void reduce_segment(struct reducer *reducer, uint64_t row, uint64_t segment, size_t slot)
{
    const struct runner *runner = reducer->runner;
    const struct program *program = runner->program;
    struct interval left = bounds_of(runner, segment);
    uint32_t level = 0;

    /* A segment may have grown since the survey, and unmade totals hold another call's data. */
    if (!reducer->has_totals)
        left.end = MIN(left.end, left.first + program->segments.longest_direct);
    reducer->parts = 0;
    for (uint64_t most = program->segments.longest_direct; left.end - left.first > most;
         most = LONGEST_TOP, level++) {
        struct interval above = {howmany(left.first, FAN), left.end / FAN};
        take(reducer, level, row, left.first, above.first * FAN);
        take(reducer, level, row, above.end * FAN, left.end);
        left = above;
    }
    take(reducer, level, row, left.first, left.end);
    for (uint32_t i = 0; i < program->reduction_count; i++) {
        const struct reduction_step *reduction = &program->reductions[i];
        reduction->fold(runner_register(runner, reduction->out) + slot * reduction->size,
                        part_at(runner, i, 0), 1, reducer->parts);
    }
}

/* `results` count through all the rows. */
static void reduce_results(struct runner *runner, struct interval results)
{
    const struct program *program = runner->program;
    uint64_t segments = (uint64_t)program->phase->segments.count;
    uint64_t row = results.first / segments, segment = results.first % segments;
    struct reducer reducer = {.runner = runner, .has_totals = totals_are_made(runner)};

    for (uint64_t at = results.first; at < results.end; at += program->block) {
        size_t count = MIN(program->block, results.end - at);
        for (size_t slot = 0; slot < count; slot++) {
            reduce_segment(&reducer, row, segment, slot);
            if (++segment == segments) {
                segment = 0;
                row++;
            }
        }
        runner_run_block(runner, LEVEL_ROW, at, count);
    }
}

static void run_stage(struct runner *runner, uint32_t number, uint64_t tile)
{
    const struct program *program = runner->program;
    struct stage stage = stage_of(program, number);
    uint64_t row = tile % stage.row_tiles * stage.tile_rows;
    uint64_t end_row = MIN(row + stage.tile_rows, program->phase->rows);
    struct interval items = {.first = tile / stage.row_tiles * stage.tile_items};
    items.end = MIN(items.first + stage.tile_items, stage.count);

    if (number == 0) {
        survey_flags(runner)[tile] = (char)has_long_segment(runner, items);
    } else if (number <= program->segments.levels) {
        for (bool is_needed = totals_are_made(runner); is_needed && row < end_row; row++)
            fold_level(runner, number, row, items);
    } else if (stage.item_tiles == 1) {
        reduce_results(runner, (struct interval){row * stage.count, end_row * stage.count});
    } else {
        for (uint64_t origin = row * stage.count; row < end_row; row++, origin += stage.count)
            reduce_results(runner, (struct interval){origin + items.first, origin + items.end});
    }
}

void segments_run_tile(struct runner *runner)
{
    const struct program *program = runner->program;
    struct routine_tile turns = {.cut = &program->cut, .arrivals = runner->call.arrivals};
    uint64_t turn = turn_draw(&turns), tile = turn;
    uint32_t number = 0;

    for (; tile >= tiles_of(stage_of(program, number)); number++)
        tile -= tiles_of(stage_of(program, number));
    turn_await(&turns, turn - tile);
    run_stage(runner, number, tile);
    turn_end(&turns);
}
