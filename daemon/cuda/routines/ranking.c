/*
 * Sorting and selecting, as a list of steps for a batch of rows; a tile is a share of one step's
 * blocks. A few of a short row take one step. Otherwise selections thin the row out for as long as
 * that pays, blocks sort what is left, and their runs are merged. A long row that cannot be thinned
 * out gets a radix sort.
 */
#include "daemon/ir/routines/ranking.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routine.h"
#include "daemon/cuda/routines/alignment.h"
#include "kernels/routines/ranking_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH_ELEMENTS = 1 << 26,
    TILE_ITEMS = 1 << 22,
    MAX_STEPS = 32,
    LEAST_THREADS = 128,
    THREAD_SEARCHES = 32,    /* about so many items, for a row's middles */
    SORTED_UNSELECTED = 128, /* items in a row */
    SMALL_SORT = 1 << 17,    /* items in all, below which more threads matter more than less work */
    LONGEST_MERGED = 8192,   /* of the rows that a radix sort could take */
    RADIX_THREADS = 256,
    SMALL_RADIX_SORT = 3500, /* items for each multiprocessor, up to which tiles are short */
    MOST_COUNTED_TILES = 8,  /* by one block */
    STEP_COST = 4,           /* a step takes about as long as moving its items this many times */
};

struct steps {
    struct ranking ranking;
    uint32_t index_bits, item_bytes;
    uint64_t batch;         /* rows */
    uint64_t side_bytes[2]; /* two buffers: a step reads one and writes the other */
    uint64_t tally_bytes;   /* of a radix sort, after those */
    uint32_t tiles;         /* of a batch */
    uint32_t count;
    struct step {
        uint32_t kernel;
        uint32_t threads, shared_bytes;
        uint32_t block_rows;
        uint32_t tiles;
        struct ranking_step call;
    } list[MAX_STEPS];
};

static uint32_t power_of_two_from(uint32_t least)
{
    return least > 1 ? 2U << (31 - __builtin_clz(least - 1)) : 1;
}

/* The steps that are added after it run this kernel, which is in the header `file`. */
static enum status add_kernel_from(struct routine_build *build, const char *file, const char *name,
                                   const char *defines, uint32_t shared_bytes,
                                   struct failure *failure)
{
    const struct steps *steps = build->state;
    char symbol[32];
    snprintf(symbol, sizeof symbol, "kiln_ranking_%s", name);
    return routine_add_kernel(build, symbol, shared_bytes, failure,
                              "#define Element %s\n#define DESCENDING %d\n#define INDEX_BITS %u\n"
                              "#define GATES %d\n%s#include \"kernels/routines/ranking_%s.cuh\"\n",
                              stored_type(steps->ranking.dtype), steps->ranking.descends,
                              steps->index_bits, steps->ranking.gives == RANKING_GATES, defines,
                              file);
}

static enum status add_kernel(struct routine_build *build, const char *name, uint32_t items,
                              uint32_t vector, uint32_t shared_bytes, struct failure *failure)
{
    char defines[64];
    snprintf(defines, sizeof defines, "#define ITEMS %u\n#define VECTOR %u\n", items, vector);
    return add_kernel_from(build, name, name, defines, shared_bytes, failure);
}

static uint32_t length_so_far(const struct steps *steps)
{
    return steps->count ? steps->list[steps->count - 1].call.to_length : steps->ranking.width;
}

static void add_step(struct routine_build *build, struct step step)
{
    struct steps *steps = build->state;
    step.kernel = build->kernel_count - 1;
    step.call.width = steps->ranking.width;
    step.call.k = steps->ranking.k;
    step.call.from_length = length_so_far(steps);
    if (steps->count) {
        uint64_t *side = &steps->side_bytes[(steps->count - 1) % 2];
        uint64_t bytes = steps->batch * step.call.from_length * steps->item_bytes;
        *side = MAX(*side, work_part_bytes(bytes));
    }
    step.tiles = (uint32_t)howmany(steps->batch * step.call.from_length, TILE_ITEMS);
    steps->tiles += step.tiles;
    build->cost_bytes +=
        (double)steps->ranking.rows * step.call.from_length * steps->item_bytes * STEP_COST;
    steps->list[steps->count++] = step;
}

static enum status add_rounds(struct routine_build *build, struct failure *failure)
{
    const struct ranking *r = &((struct steps *)build->state)->ranking;
    uint32_t padded = power_of_two_from(r->width);
    uint32_t lanes = MAX(MIN(padded / 16, 32), power_of_two_from(r->k));
    uint32_t items = MAX(padded / lanes, 4);
    uint32_t vector = MIN(common_power(r->width, VECTOR_ALIGNMENT / dtype_size(r->dtype)), items);
    if (add_kernel(build, "rounds", items, vector, 0, failure))
        return failure->status;
    add_step(build, (struct step){.threads = RANKING_ROUNDS_THREADS,
                                  .block_rows = RANKING_ROUNDS_THREADS / lanes,
                                  .call = {.pieces = 1, .span = lanes}});
    snprintf(build->description, sizeof build->description, "ranking: rounds,lanes=%u", lanes);
    return STATUS_OK;
}

static enum status add_middles(struct routine_build *build, struct failure *failure)
{
    const struct ranking *r = &((struct steps *)build->state)->ranking;
    uint32_t threads = MAX(power_of_two_from(r->width / THREAD_SEARCHES), LEAST_THREADS);
    if (add_kernel(build, "middles", 4, 1, 0, failure))
        return failure->status;
    add_step(build, (struct step){.threads = MIN(threads, RANKING_SELECT_THREADS),
                                  .block_rows = 1,
                                  .call = {.pieces = 1}});
    snprintf(build->description, sizeof build->description, "ranking: middles");
    return STATUS_OK;
}

static enum status add_selections(struct routine_build *build, struct failure *failure)
{
    const struct steps *steps = build->state;
    uint32_t k = steps->ranking.k;
    uint32_t items = steps->item_bytes <= 8 ? 16 : steps->item_bytes <= 12 ? 8 : 4;
    uint32_t most = items * RANKING_SELECT_THREADS;
    while (4 * (uint64_t)k <= most && length_so_far(steps) > MAX(2 * k, SORTED_UNSELECTED)) {
        uint32_t length = length_so_far(steps);
        uint32_t piece = length <= most ? length : MIN(MAX(16 * k, most / 4), most);
        uint32_t threads = roundup(howmany(piece, items), 32U),
                 pieces = howmany(length, threads * items);
        uint32_t last = length - (pieces - 1) * threads * items;
        if (steps->count == 0 && add_kernel(build, "select", items, 1, 0, failure))
            return failure->status;
        add_step(build,
                 (struct step){
                     .threads = threads,
                     .block_rows = 1,
                     .call = {.pieces = pieces, .to_length = (pieces - 1) * k + MIN(k, last)},
                 });
    }
    return STATUS_OK;
}

static uint32_t tray_bytes(const struct steps *steps, uint32_t items)
{
    return (items + 32) * steps->item_bytes;
}

static enum status add_sort(struct routine_build *build, struct failure *failure)
{
    const struct steps *steps = build->state;
    uint32_t length = length_so_far(steps), padded = power_of_two_from(MAX(length, 4));
    bool is_small =
        steps->ranking.rows * padded <= SMALL_SORT && padded <= 4 * RANKING_SORT_THREADS;
    uint32_t items = is_small || padded < 16 ? 4 : steps->item_bytes <= 8 ? 16 : 8;
    if (tray_bytes(steps, items * RANKING_SORT_THREADS) >= gpu_shared_bytes(build->gpu))
        items /= 2;
    uint32_t most = items * RANKING_SORT_THREADS;
    uint32_t span = padded <= most ? padded : most / 2;
    uint32_t threads = MAX(span / items, LEAST_THREADS);
    struct step step = {
        .threads = threads,
        .shared_bytes = tray_bytes(steps, threads * items),
        .block_rows = threads * items / span,
        .call = {.to_length = length, .pieces = howmany(length, span), .span = span},
    };
    if (add_kernel(build, "sort", items, 1, step.shared_bytes, failure))
        return failure->status;
    add_step(build, step);
    if (span < length && add_kernel(build, "merge", items, 1, step.shared_bytes, failure))
        return failure->status;
    for (; step.call.span < length; step.call.span *= 2)
        add_step(build, step);
    return STATUS_OK;
}

/* Of the tally and the rows' counts, which a radix sort needs cleared. */
static uint64_t counted_bytes(const struct steps *steps, uint64_t rows)
{
    return sizeof(struct ranking_tally) +
           rows * dtype_size(steps->ranking.dtype) * RANKING_DIGITS * sizeof(uint32_t);
}

static uint32_t pass_bytes(const struct steps *steps, uint32_t items)
{
    return RADIX_THREADS / 32 * sizeof(struct ranking_ranks) +
           RADIX_THREADS * items * steps->item_bytes;
}

static enum status add_radix_sort(struct routine_build *build, struct failure *failure)
{
    struct steps *steps = build->state;
    const struct ranking *r = &steps->ranking;
    uint32_t items = steps->item_bytes <= 4 ? 24 : steps->item_bytes <= 8 ? 20 : 16;
    if (r->rows * r->width <= (uint64_t)SMALL_RADIX_SORT * build->gpu->multiprocessors ||
        pass_bytes(steps, items) >= gpu_shared_bytes(build->gpu))
        items = 8;
    uint32_t pieces = howmany(r->width, items * RADIX_THREADS);
    uint64_t tiles = steps->batch * pieces;
    uint32_t counted =
        (uint32_t)MIN(howmany(tiles, 8 * build->gpu->multiprocessors), MOST_COUNTED_TILES);
    steps->tally_bytes =
        counted_bytes(steps, steps->batch) + tiles * 2 * RANKING_DIGITS * sizeof(uint32_t);

    char defines[96];
    snprintf(defines, sizeof defines, "#define THREADS %d\n#define ITEMS %u\n#define RESIDENT %d\n",
             RADIX_THREADS, items, items * steps->item_bytes <= 96 ? 4 : 3);
    struct step step = {
        .threads = RADIX_THREADS,
        .block_rows = 1,
        .call = {.to_length = r->width, .pieces = howmany(pieces, counted), .span = counted},
    };
    if (add_kernel_from(build, "radix", "count", defines, 0, failure))
        return failure->status;
    add_step(build, step);
    step.shared_bytes = pass_bytes(steps, items);
    step.call.pieces = pieces;
    if (add_kernel_from(build, "radix", "radix", defines, step.shared_bytes, failure))
        return failure->status;
    for (step.call.span = 0; step.call.span < dtype_size(r->dtype); step.call.span++)
        add_step(build, step);
    snprintf(build->description, sizeof build->description, "ranking: radix,items=%u", items);
    return STATUS_OK;
}

static enum status add_steps(struct routine_build *build, struct failure *failure)
{
    const struct steps *steps = build->state;
    const struct ranking *r = &steps->ranking;
    if (build->routine->kind == ROUTINE_TOPK && ranking_takes_few(r->width, r->k))
        return add_rounds(build, failure);
    if (r->gives == RANKING_MIDDLES)
        return add_middles(build, failure);
    if (add_selections(build, failure))
        return failure->status;
    if (steps->count == 0 && r->width > LONGEST_MERGED && dtype_size(r->dtype) <= 8)
        return add_radix_sort(build, failure);
    uint32_t selections = steps->count;
    enum status status = add_sort(build, failure);
    snprintf(build->description, sizeof build->description, "ranking: selections=%u,merges=%u",
             selections, steps->count - selections - 1);
    return status;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct steps *steps = build->state = calloc(1, sizeof *steps);
    if (!steps)
        return fail_no_memory(failure);
    struct ranking r = steps->ranking = ranking_of(build->routine);
    if (ranking_has_indices(r.gives))
        steps->index_bits = dtype_size(r.dtype) <= 2 && r.width <= 1 << 16 ? 16 : 32;
    steps->item_bytes = roundup(dtype_size(r.dtype) + steps->index_bits / 8, 4U);
    steps->batch = MIN(r.rows, howmany(BATCH_ELEMENTS, r.width));

    enum status status = add_steps(build, failure);
    build->tile_count = howmany(r.rows, steps->batch) * steps->tiles;
    build->work_bytes = steps->side_bytes[0] + steps->side_bytes[1] + steps->tally_bytes;
    return status;
}

/* Queues the step's `tiles` from `first` on, for the batch that starts at `row`. */
static enum status queue_step(const struct routine_run *run, uint64_t row, uint32_t index,
                              uint64_t first, uint64_t tiles, struct failure *failure)
{
    const struct steps *steps = run->build->state;
    const struct ranking *r = &steps->ranking;
    const struct step *step = &steps->list[index];
    const uint64_t sides[] = {run->work, run->work + steps->side_bytes[0]};
    struct ranking_step call = step->call;
    call.rows = (uint32_t)MIN(steps->batch, r->rows - row);
    call.x = run->arrays[0] + row * r->width * dtype_size(r->dtype);
    if (steps->tally_bytes) {
        call.from = sides[0];
        call.to = sides[1];
        call.tally = sides[1] + steps->side_bytes[1];
        if (index == 0 && first == 0 &&
            routine_clear(run, call.tally, counted_bytes(steps, call.rows), failure))
            return failure->status;
    } else {
        call.from = index ? sides[(index - 1) % 2] : 0;
        call.to = index + 1 < steps->count ? sides[index % 2] : 0;
    }
    if (r->values)
        call.values = run->arrays[r->values] + row * r->k * dtype_size(r->dtype);
    if (r->indices)
        call.indices = run->arrays[r->indices] +
                       row * r->k * dtype_size(run->build->routine->arrays[r->indices].dtype);

    uint64_t blocks = (uint64_t)howmany(call.rows, step->block_rows) * call.pieces;
    call.first_block = (uint32_t)(blocks * first / step->tiles);
    struct routine_grid grid = {
        {(uint32_t)(blocks * (first + tiles) / step->tiles) - call.first_block},
        step->threads,
        .shared_bytes = step->shared_bytes,
    };
    return grid.blocks[0] ? routine_launch(run, step->kernel, &grid, &call, failure) : STATUS_OK;
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct steps *steps = run->build->state;
    for (uint64_t tile = run->first_tile, end = tile + run->tile_count; tile < end;) {
        uint64_t first = tile % steps->tiles;
        uint32_t index = 0;
        while (first >= steps->list[index].tiles)
            first -= steps->list[index++].tiles;
        uint64_t tiles = MIN(steps->list[index].tiles - first, end - tile);
        if (queue_step(run, tile / steps->tiles * steps->batch, index, first, tiles, failure))
            return failure->status;
        tile += tiles;
    }
    return STATUS_OK;
}

const struct cuda_routine cuda_sort = {.prepare = prepare, .queue = queue, .is_prompt = true};
const struct cuda_routine cuda_topk = {.prepare = prepare, .queue = queue, .is_prompt = true};
