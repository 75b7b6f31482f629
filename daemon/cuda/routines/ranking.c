/*
 * Sorting and selecting, as a list of steps for a batch of rows; a tile is one step of one batch. A
 * few of a short row take one step. Otherwise selections thin the row out for as long as that pays,
 * blocks sort what is left, and their runs are merged.
 */
#include "daemon/ir/routines/ranking.h"

#include "config.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routines/alignment.h"
#include "daemon/cuda/routines/radix_sort.h"
#include "kernels/routines/ranking_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH_ELEMENTS = 1 << 26,
    MAX_STEPS = 32,
    LEAST_THREADS = 128,
    SORTED_UNSELECTED = 128, /* items in a row */
    SMALL_SORT = 1 << 17,    /* items in all, below which more threads matter more than less work */
};

struct steps {
    struct ranking ranking;
    uint32_t index_bits, item_bytes;
    uint64_t batch;         /* rows */
    uint64_t side_bytes[2]; /* two buffers: a step reads one and writes the other */
    uint32_t count;
    struct step {
        uint32_t kernel;
        uint32_t threads, shared_bytes;
        uint32_t block_rows;
        struct ranking_step call;
    } list[MAX_STEPS];
};

static uint32_t power_of_two_from(uint32_t least)
{
    return least > 1 ? 2U << (31 - __builtin_clz(least - 1)) : 1;
}

/* The steps that are added after it run this kernel. */
static enum status add_kernel(struct routine_build *build, const char *name, uint32_t items,
                              uint32_t vector, uint32_t shared_bytes, struct failure *failure)
{
    const struct steps *steps = build->state;
    char symbol[32];
    snprintf(symbol, sizeof symbol, "kiln_ranking_%s", name);
    return routine_add_kernel(build, symbol, shared_bytes, failure,
                              "#define Element %s\n#define DESCENDING %d\n#define INDEX_BITS %u\n"
                              "#define GATES %d\n#define ITEMS %u\n#define VECTOR %u\n"
                              "#include \"kernels/routines/ranking_%s.cuh\"\n",
                              stored_type(steps->ranking.dtype), steps->ranking.descends,
                              steps->index_bits, steps->ranking.gives == RANKING_GATES, items,
                              vector, name);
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

static enum status prepare(struct routine_build *build, struct failure *failure)
{
#if HAVE_CUB
    struct ranking wanted = ranking_of(build->routine);
    if (build->must_not_wait && radix_sort_is_faster(&wanted))
        return fail_would_wait(failure);
    if (radix_sort_suits(&wanted))
        return cuda_radix_sort.prepare(build, failure);
#endif
    struct steps *steps = build->state = calloc(1, sizeof *steps);
    if (!steps)
        return fail_no_memory(failure);
    struct ranking r = steps->ranking = ranking_of(build->routine);
    if (r.gives != RANKING_VALUES)
        steps->index_bits = dtype_size(r.dtype) <= 2 && r.width <= 1 << 16 ? 16 : 32;
    steps->item_bytes = roundup(dtype_size(r.dtype) + steps->index_bits / 8, 4U);
    steps->batch = MIN(r.rows, howmany(BATCH_ELEMENTS, r.width));

    bool takes_few = build->routine->kind == ROUTINE_TOPK && ranking_takes_few(r.width, r.k);
    enum status status = takes_few ? add_rounds(build, failure) : add_selections(build, failure);
    uint32_t selections = takes_few ? 0 : steps->count;
    if (!status && !takes_few)
        status = add_sort(build, failure);
    build->tile_count = howmany(r.rows, steps->batch) * steps->count;
    build->work_bytes = steps->side_bytes[0] + steps->side_bytes[1];
    if (takes_few)
        snprintf(build->description, sizeof build->description, "ranking: rounds,lanes=%u",
                 steps->list[0].call.span);
    else
        snprintf(build->description, sizeof build->description, "ranking: selections=%u,merges=%u",
                 selections, steps->count - selections - 1);
    return status;
}

static enum status queue_step(const struct routine_run *run, uint64_t row, uint32_t index,
                              struct failure *failure)
{
    const struct steps *steps = run->build->state;
    const struct ranking *r = &steps->ranking;
    const struct step *step = &steps->list[index];
    const uint64_t sides[] = {run->work, run->work + steps->side_bytes[0]};
    struct ranking_step call = step->call;
    call.rows = (uint32_t)MIN(steps->batch, r->rows - row);
    call.x = run->arrays[0] + row * r->width * dtype_size(r->dtype);
    call.from = index ? sides[(index - 1) % 2] : 0;
    call.to = index + 1 < steps->count ? sides[index % 2] : 0;
    if (r->values)
        call.values = run->arrays[r->values] + row * r->k * dtype_size(r->dtype);
    if (r->indices)
        call.indices = run->arrays[r->indices] +
                       row * r->k * dtype_size(run->build->routine->arrays[r->indices].dtype);
    struct routine_grid grid = {
        {howmany(call.rows, step->block_rows) * call.pieces}, step->threads, step->shared_bytes};
    return routine_launch(run, step->kernel, &grid, &call, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct steps *steps = run->build->state;
#if HAVE_CUB
    if (!steps) /* the radix sort keeps no state */
        return cuda_radix_sort.queue(run, failure);
#endif
    enum status status = STATUS_OK;
    for (uint64_t tile = run->first_tile; !status && tile < run->first_tile + run->tile_count;
         tile++)
        status = queue_step(run, tile / steps->count * steps->batch,
                            (uint32_t)(tile % steps->count), failure);
    return status;
}

const struct cuda_routine cuda_sort = {.prepare = prepare, .queue = queue, .is_prompt = true};
const struct cuda_routine cuda_topk = {.prepare = prepare, .queue = queue, .is_prompt = true};
