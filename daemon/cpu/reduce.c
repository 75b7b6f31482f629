/*
 * A tile is reduced a group of rows at a time, into each reduction's `out` register. Where rows
 * span several tiles, those values go to the call's partial results, and the tile that arrives last
 * folds them in the order of the tiles.
 */
#include "daemon/cpu/reduce.h"

#include <string.h>
#include <sys/param.h>

/* Some rows, and the positions in them that one tile covers. */
struct group {
    uint64_t first_row;
    size_t rows;
    uint64_t first;
    uint64_t end;
};

/* Sums of blocks that wait for a partner of their own size, as in pairwise summation. A stateful
   fold keeps its states in the first two buffers instead. */
struct cascade {
    const struct reduction_step *reduction;
    char *buffers[CASCADE_BUFFERS]; /* those from `depth` on are spare */
    uint32_t depth;
    size_t count; /* of the elements in each */
};

static char *space_of(const struct runner *runner, uint32_t reduction)
{
    return runner->reduction_space + reduction * runner->program->reduction_bytes;
}

/* A search keeps its best values in its working space, and their positions in its register. */
static struct extreme_search search_of(const struct runner *runner, uint32_t index, size_t row)
{
    const struct reduction_step *reduction = &runner->program->reductions[index];

    return (struct extreme_search){
        .values = space_of(runner, index) + row * reduction->size,
        .positions = (int64_t *)runner_register(runner, reduction->out) + row,
    };
}

static void fill_identities(const struct runner *runner, size_t rows)
{
    for (uint32_t i = 0; i < runner->program->reduction_count; i++) {
        const struct reduction_step *reduction = &runner->program->reductions[i];

        copy_strided(runner_register(runner, reduction->out), 1, reduction->identity, 0, rows,
                     reduction->size);
    }
}

/* Folds one row's partial results into `out`, overwriting them. They are added strictly in pairs:
   they are large, so one rounding here outweighs many within a block. */
static void fold_partials(const struct reduction_step *reduction, char *values, size_t count,
                          void *out)
{
    size_t size = reduction->size;

    for (; count > 2; count -= count / 2) {
        reduction->fold(values, values, count / 2, 2);
        if (count % 2)
            memcpy(values + count / 2 * size, values + (count - 1) * size, size);
    }
    reduction->fold(out, values, 1, count);
}

/* Reduces either several whole rows that fit in one block, or one row in any number of blocks. */
static void reduce_some_rows(struct runner *runner, const struct group *group, size_t row,
                             size_t rows)
{
    const struct program *program = runner->program;
    uint64_t origin = (group->first_row + row) * program->phase->width;
    bool one_block = group->end - group->first <= program->block_width;
    size_t blocks = 0;

    for (uint64_t at = group->first; at < group->end; at += program->block_width, blocks++) {
        size_t width = MIN(program->block_width, group->end - at);

        runner_run_block(runner, LEVEL_ELEMENT, origin + at, rows * width);
        for (uint32_t i = 0; i < program->reduction_count; i++) {
            const struct reduction_step *reduction = &program->reductions[i];
            const void *in = runner->views[reduction->in];
            fold_fn *fold = reduction->stateful ? reduction->stateful->fold_rows : reduction->fold;

            if (!fold) {
                struct extreme_search search = search_of(runner, i, row);
                search.next = (int64_t)at;
                search.fresh = blocks == 0;
                reduction->search_rows(&search, in, rows, width);
            } else if (one_block) {
                fold(runner_register(runner, reduction->out) + row * reduction->size, in, rows,
                     width);
            } else {
                fold(space_of(runner, i) + blocks * reduction->size, in, 1, width);
            }
        }
    }
    for (uint32_t i = 0; !one_block && i < program->reduction_count; i++) {
        const struct reduction_step *reduction = &program->reductions[i];

        if (reduction->fold) {
            fold_partials(reduction, space_of(runner, i), blocks,
                          runner_register(runner, reduction->out) + row * reduction->size);
        }
    }
}

static void reduce_rows(struct runner *runner, const struct group *group)
{
    size_t step = runner->program->block_rows;

    for (size_t row = 0; row < group->rows; row += step)
        reduce_some_rows(runner, group, row, MIN(step, group->rows - row));
}

/* Combines `values` into the first `count` elements of a buffer, by way of a spare one. */
static void cascade_combine(struct cascade *cascade, uint32_t level, const void *values,
                            size_t count)
{
    uint8_t size = (uint8_t)cascade->reduction->size;
    char *buffer = cascade->buffers[level];
    char *spare = cascade->buffers[cascade->depth];
    struct loop_call call = {
        .loop = cascade->reduction->combine,
        .out = spare,
        .args = {buffer, values, values},
        .sizes = (uint8_t[]){size, size, size, 0},
    };

    loop_run(&call, count);
    if (count < cascade->count) {
        memcpy(buffer, spare, count * size);
        return;
    }
    cascade->buffers[level] = spare;
    cascade->buffers[cascade->depth] = buffer;
}

static void cascade_carry(struct cascade *cascade)
{
    uint32_t top = cascade->depth - 1;

    cascade_combine(cascade, top - 1, cascade->buffers[top], cascade->count);
    cascade->depth = top;
}

/* `block` counts from 0. Only the last block may be shorter than the first. */
static void cascade_add(struct cascade *cascade, size_t block, const void *values, size_t count)
{
    const struct stateful_fold *stateful = cascade->reduction->stateful;

    if (block == 0)
        cascade->count = count;
    if (stateful) {
        stateful->take_block(cascade->buffers[0], (void *)cascade->buffers[1], values, count,
                             block);
        return;
    }
    if (block % CASCADE_RUN != 0 || count < cascade->count) {
        cascade_combine(cascade, cascade->depth - 1, values, count);
        return;
    }
    for (size_t runs = block / CASCADE_RUN; runs > 0 && runs % 2 == 0; runs /= 2)
        cascade_carry(cascade);
    memcpy(cascade->buffers[cascade->depth++], values, count * cascade->reduction->size);
}

/* Joins the waiting sums, then halves the lines of that block until one is left. */
static void cascade_finish(struct cascade *cascade, size_t rows, void *out)
{
    size_t line_bytes = rows * cascade->reduction->size;
    const struct stateful_fold *stateful = cascade->reduction->stateful;

    if (stateful) {
        stateful->join_blocks(out, cascade->buffers[0], (void *)cascade->buffers[1], cascade->count,
                              rows);
        return;
    }
    while (cascade->depth > 1)
        cascade_carry(cascade);
    for (size_t lines = cascade->count / rows; lines > 1; lines -= lines / 2) {
        cascade_combine(cascade, 0, cascade->buffers[0] + (lines - lines / 2) * line_bytes,
                        lines / 2 * rows);
    }
    memcpy(out, cascade->buffers[0], line_bytes);
}

/* A block is one position of the group's rows, or several positions if those are all the rows. */
static void reduce_columns(struct runner *runner, const struct group *group)
{
    const struct program *program = runner->program;
    uint32_t reductions = program->reduction_count;
    struct cascade cascades[PHASE_MAX_REDUCTIONS];
    uint64_t at = group->first;

    for (uint32_t i = 0; i < reductions; i++) {
        cascades[i] = (struct cascade){.reduction = &program->reductions[i]};
        for (size_t level = 0; level < CASCADE_BUFFERS; level++)
            cascades[i].buffers[level] = space_of(runner, i) + level * program->register_bytes;
    }
    for (size_t block = 0; at < group->end; block++, at += program->block_width) {
        size_t lines = MIN(program->block_width, group->end - at);

        runner_run_block(runner, LEVEL_ELEMENT, at * program->phase->rows + group->first_row,
                         lines * group->rows);
        for (uint32_t i = 0; i < reductions; i++) {
            const struct reduction_step *reduction = cascades[i].reduction;
            const void *in = runner->views[reduction->in];

            if (reduction->fold) {
                cascade_add(&cascades[i], block, in, lines * group->rows);
            } else {
                struct extreme_search search = search_of(runner, i, 0);
                search.next = (int64_t)at;
                search.fresh = block == 0;
                reduction->search_columns(&search, in, group->rows, lines);
            }
        }
    }
    for (uint32_t i = 0; i < reductions; i++) {
        if (cascades[i].reduction->fold) {
            cascade_finish(&cascades[i], group->rows,
                           runner_register(runner, cascades[i].reduction->out));
        }
    }
}

/* `slot` is that of the group's first row and this tile, in a [rows][width_tiles] array. */
static void publish_partials(const struct runner *runner, size_t rows, uint64_t slot)
{
    uint64_t tiles = runner->program->tiling.width_tiles;

    for (uint32_t i = 0; i < runner->program->reduction_count; i++) {
        const struct reduction_step *reduction = &runner->program->reductions[i];
        const char *out = runner_register(runner, reduction->out);

        copy_strided(runner->call.partials + reduction->partials + slot * reduction->size, tiles,
                     reduction->fold ? out : space_of(runner, i), 1, rows, reduction->size);
        if (!reduction->fold) {
            copy_strided(runner->call.partials + reduction->partial_positions +
                             slot * sizeof(int64_t),
                         tiles, out, 1, rows, sizeof(int64_t));
        }
    }
}

static void merge_partials(const struct runner *runner, const struct group *group)
{
    uint64_t tiles = runner->program->tiling.width_tiles;
    uint64_t slot = group->first_row * tiles;

    for (uint32_t i = 0; i < runner->program->reduction_count; i++) {
        const struct reduction_step *reduction = &runner->program->reductions[i];
        char *values = runner->call.partials + reduction->partials + slot * reduction->size;

        if (reduction->fold) {
            for (size_t row = 0; row < group->rows; row++) {
                fold_partials(reduction, values + row * tiles * reduction->size, tiles,
                              runner_register(runner, reduction->out) + row * reduction->size);
            }
            continue;
        }

        /* The search finds each row's best tile, which knows the position. */
        const int64_t *positions =
            (const int64_t *)(runner->call.partials + reduction->partial_positions) + slot;
        struct extreme_search search = search_of(runner, i, 0);
        search.fresh = true;
        reduction->search_rows(&search, values, group->rows, tiles);
        for (size_t row = 0; row < group->rows; row++, positions += tiles)
            search.positions[row] = positions[search.positions[row]];
    }
}

/* Whether this tile is the last of its rows' tiles to finish. If so, it merges them all, and the
   registers hold the final values. */
static bool join_other_tiles(const struct runner *runner, const struct group *group)
{
    const struct tiling *tiling = &runner->program->tiling;
    atomic_uint_fast64_t *arrivals = &runner->call.arrivals[group->first_row / tiling->tile_rows];

    publish_partials(runner, group->rows,
                     group->first_row * tiling->width_tiles + group->first / tiling->tile_width);
    if (atomic_fetch_add(arrivals, 1) + 1 < tiling->width_tiles)
        return false;
    atomic_store(arrivals, 0);
    merge_partials(runner, group);
    return true;
}

static void reduce_groups(struct runner *runner, struct group group, uint64_t end_row)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;

    for (; group.first_row < end_row; group.first_row += group.rows) {
        group.rows = MIN(program->group_rows, end_row - group.first_row);
        if (phase->width == 0)
            fill_identities(runner, group.rows);
        else if (program->by_columns)
            reduce_columns(runner, &group);
        else
            reduce_rows(runner, &group);
        if (group.end - group.first == phase->width || join_other_tiles(runner, &group))
            runner_run_block(runner, LEVEL_ROW, group.first_row, group.rows);
    }
}

void reduce_tile(struct runner *runner, uint64_t tile)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;
    const struct tiling *tiling = &program->tiling;
    uint64_t row_tile = tiling->rows_first ? tile % tiling->row_tiles : tile / tiling->width_tiles;
    uint64_t width_tile =
        tiling->rows_first ? tile / tiling->row_tiles : tile % tiling->width_tiles;
    uint64_t end_row = MIN((row_tile + 1) * tiling->tile_rows, phase->rows);
    struct group group = {
        .first_row = row_tile * tiling->tile_rows,
        .first = width_tile * tiling->tile_width,
        .end = MIN((width_tile + 1) * tiling->tile_width, phase->width),
    };

    reduce_groups(runner, group, end_row);
}

void reduce_whole_rows(struct runner *runner, uint64_t first_row, uint64_t end_row)
{
    struct group group = {.first_row = first_row, .end = runner->program->phase->width};

    reduce_groups(runner, group, end_row);
}
