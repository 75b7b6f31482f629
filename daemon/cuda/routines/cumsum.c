/* Rows take one pass. Columns do too where they are not long, and fill the GPU; otherwise they
   are cut into spans, whose totals are summed first, in the same way. */
#include "daemon/ir/routines/cumsum.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routine.h"
#include "daemon/cuda/routines/alignment.h"
#include "daemon/ir/promotion.h"
#include "kernels/routines/cumsum_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    ROW_THREADS = 512,
    ROW_BLOCKS = 2,     /* on each multiprocessor */
    THREAD_BYTES = 128, /* of sums in a thread's registers */
    SHORT_BYTES = 2 << 20,
    PREFETCHED_BYTES = 32 << 10, /* for each multiprocessor */
    /* The kernel clears a chain of up to this size. A launch of its own is faster for more. */
    SELF_CLEARED_BYTES = 128 << 10,

    LEAST_SPAN = 32,
    GREATEST_SPAN = 4096,
    BUSY_THREADS = 256, /* on each multiprocessor, whose loads are enough to keep memory busy */
    COLUMN_TILE_PACKETS = 1 << 24,
    MAX_LEVELS = 11, /* each is LEAST_SPAN times shorter than the one before */
};

struct scan {
    enum op reduction;
    enum dtype from, sum, to;
    uint32_t sum_bytes;
    char defines[128]; /* what cumsum.cuh needs for any other reduction than a sum */
    uint64_t outer, length, inner;

    /* Of rows. */
    uint32_t threads;
    uint64_t tile, tiles_ahead;

    /* Of columns. Addresses are offsets in the working memory, but for the first level's arrays. */
    uint32_t level_count;
    struct cumsum_columns levels[MAX_LEVELS];
    uint64_t tile_threads[MAX_LEVELS];
};

static void choose_sums(struct scan *scan)
{
    enum dtype wide = dtype_computed_as(scan->to);
    bool is_sum = scan->reduction == OP_REDUCE_SUM;
    scan->sum = dtype_size(wide) >= 4 ? wide : is_sum ? DTYPE_UINT32 : DTYPE_INT32;
    scan->sum_bytes = dtype_size(scan->sum);
    /* A product of floats keeps an exponent beside its value. */
    if (scan->reduction == OP_REDUCE_PROD && dtype_is_inexact(wide))
        scan->sum_bytes = roundup(scan->sum_bytes + 8, scan->sum_bytes);
    if (!is_sum)
        snprintf(scan->defines, sizeof scan->defines,
                 "#define Reducer %s<%s>\n#define Wide %s\n#define RUNNING_BYTES %u\n",
                 op_table[scan->reduction].name, dtype_name(scan->sum), dtype_name(wide),
                 scan->sum_bytes);
}

static uint32_t widest_vector(const struct scan *scan)
{
    return VECTOR_ALIGNMENT / MAX(dtype_size(scan->from), dtype_size(scan->to));
}

static enum status prepare_rows(struct routine_build *build, struct scan *scan,
                                struct failure *failure)
{
    const struct gpu_limits *gpu = build->gpu;
    uint64_t size = scan->outer * scan->length;
    uint32_t vector = widest_vector(scan), sum_bytes = scan->sum_bytes;
    /* What the GPU holds at once is spread over smaller blocks. */
    bool is_one_wave = size * sum_bytes <=
                       (uint64_t)THREAD_BYTES * ROW_THREADS * ROW_BLOCKS * gpu->multiprocessors;
    struct variant variant = {.threads = ROW_THREADS >> is_one_wave,
                              .blocks = ROW_BLOCKS << is_one_wave};
    if (build->variant && variant_apply(&variant, build->variant, failure))
        return failure->status;
    uint32_t bytes = variant.flight
                         ? MIN(variant.flight * 1024 / variant.threads / variant.blocks, 256)
                         : (uint32_t)THREAD_BYTES >> (size * sum_bytes <= SHORT_BYTES);
    uint32_t unroll = MAX(bytes / (vector * sum_bytes), 1);
    uint32_t blocks = MIN(variant.blocks, gpu->resident_threads / variant.threads);
    /* Larger groups of links mean fewer levels to wait for, but take more registers to read. */
    uint32_t level_bits = sum_bytes <= 4 ? 7 : sum_bytes <= 8 ? 6 : 5;

    scan->threads = variant.threads;
    scan->tile = (uint64_t)variant.threads * vector * unroll;
    if (!is_one_wave)
        scan->tiles_ahead =
            howmany((uint64_t)PREFETCHED_BYTES * gpu->multiprocessors, scan->tile * sum_bytes);
    build->tile_count = howmany(size, scan->tile);
    if (build->tile_count > 1 && scan->tile % scan->length != 0) {
        uint64_t chain = CUMSUM_COUNTER_BYTES;
        for (uint64_t links = build->tile_count; links; links >>= level_bits)
            chain += links * 2 * sum_bytes;
        *(chain <= SELF_CLEARED_BYTES ? &build->zeroed_bytes : &build->work_bytes) =
            roundup(chain, (uint64_t)VECTOR_ALIGNMENT);
    }
    snprintf(build->description, sizeof build->description, "cumsum: rows,threads=%u,unroll=%u",
             variant.threads, unroll);
    return routine_add_kernel(build, "kiln_cumsum_rows", 0, failure,
                              "%s#define In %s\n#define Out %s\n#define ONE_ROW %d\n"
                              "#define THREADS %u\n#define RESIDENT %u\n#define VECTOR %u\n"
                              "#define UNROLL %u\n#define LEVEL_BITS %u\n"
                              "#include \"kernels/routines/cumsum_rows.cuh\"\n",
                              scan->defines, stored_type(scan->from), stored_type(scan->to),
                              scan->outer == 1, variant.threads, MIN(blocks, 16), vector, unroll,
                              level_bits);
}

static enum status queue_rows(const struct routine_run *run, const struct scan *scan,
                              struct failure *failure)
{
    const struct routine_build *build = run->build;
    struct cumsum_rows call = {
        .x = run->arrays[0],
        .y = run->arrays[1],
        .size = scan->outer * scan->length,
        .width = scan->length,
        .first_tile = run->first_tile,
        .tile_count = build->tile_count,
        .chain = build->zeroed_bytes ? run->zeroed
                 : build->work_bytes ? run->work
                                     : 0,
        .cleared_bytes = build->zeroed_bytes,
        .tiles_ahead = scan->tiles_ahead,
    };
    if (build->work_bytes && run->first_tile == 0 &&
        routine_clear(run, run->work, build->work_bytes, failure))
        return failure->status;
    struct routine_grid grid = {.blocks = {(uint32_t)run->tile_count}, .threads = scan->threads};
    return routine_launch(run, 0, &grid, &call, failure);
}

static enum status add_column_kernel(struct routine_build *build, const struct scan *scan,
                                     const char *from, const char *to, uint32_t vector,
                                     struct failure *failure)
{
    return routine_add_kernel(build, "kiln_cumsum_columns", 0, failure,
                              "%s#define In %s\n#define Out %s\n#define VECTOR %u\n"
                              "#include \"kernels/routines/cumsum_columns.cuh\"\n",
                              scan->defines, from, to, vector);
}

static enum status prepare_columns(struct routine_build *build, struct scan *scan,
                                   struct failure *failure)
{
    uint64_t busy = (uint64_t)BUSY_THREADS * build->gpu->multiprocessors;
    uint32_t vector = common_power(scan->inner, widest_vector(scan));
    uint64_t length = scan->length, x = 0, level_vector = vector;
    do {
        uint64_t columns = scan->inner / level_vector, lines = scan->outer * columns;
        bool is_whole = lines >= busy || length <= 2 * LEAST_SPAN;
        uint64_t span = is_whole ? length : MAX(length * lines / (4 * busy), LEAST_SPAN);
        span = roundup(MIN(span, GREATEST_SPAN), (uint64_t)CUMSUM_COLUMN_BATCH);
        uint64_t spans = howmany(length, span);
        uint64_t tiles = MAX(lines * spans / MAX(COLUMN_TILE_PACKETS / span, busy), 1);
        uint64_t tile_threads = scan->tile_threads[scan->level_count] =
            roundup(howmany(lines * spans, tiles), (uint64_t)CUMSUM_COLUMN_THREADS);
        scan->levels[scan->level_count++] = (struct cumsum_columns){
            x, x, build->work_bytes, length, columns, span, spans, .thread_count = lines * spans};
        build->tile_count += (spans > 1 ? 2 : 1) * howmany(lines * spans, tile_threads);
        x = build->work_bytes;
        if (spans > 1)
            build->work_bytes += scan->outer * spans * scan->inner * scan->sum_bytes;
        length = spans;
        level_vector = 1;
    } while (length > 1);

    snprintf(build->description, sizeof build->description, "cumsum: columns,levels=%u",
             scan->level_count);
    const char *totals = scan->defines[0] ? "Running" : stored_type(scan->sum);
    enum status status = add_column_kernel(build, scan, stored_type(scan->from),
                                           stored_type(scan->to), vector, failure);
    if (!status && scan->level_count > 1)
        status = add_column_kernel(build, scan, totals, totals, 1, failure);
    return status;
}

/* Totals on the way up the levels, and running sums on the way down. */
static enum status queue_columns(const struct routine_run *run, const struct scan *scan,
                                 struct failure *failure)
{
    uint32_t top = scan->level_count - 1;
    uint64_t tile = 0;
    for (uint32_t step = 0; step <= 2 * top; step++) {
        uint32_t level = step < top ? step : 2 * top - step;
        struct cumsum_columns call = scan->levels[level];
        call.x = level ? run->work + call.x : run->arrays[0];
        call.y = step < top ? 0 : level ? call.x : run->arrays[1];
        call.totals += run->work;

        uint64_t tile_threads = scan->tile_threads[level];
        uint64_t end = tile + howmany(call.thread_count, tile_threads);
        uint64_t from = MAX(tile, run->first_tile),
                 to = MIN(end, run->first_tile + run->tile_count);
        if (from < to) {
            call.first_thread = (from - tile) * tile_threads;
            uint64_t threads = MIN((to - tile) * tile_threads, call.thread_count);
            struct routine_grid grid = {
                .blocks = {(uint32_t)howmany(threads - call.first_thread, CUMSUM_COLUMN_THREADS)},
                .threads = CUMSUM_COLUMN_THREADS};
            if (routine_launch(run, level > 0, &grid, &call, failure))
                return failure->status;
        }
        tile = end;
    }
    return STATUS_OK;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct scan *scan = build->state = malloc(sizeof *scan);
    if (!scan)
        return fail_no_memory(failure);
    *scan = (struct scan){
        .reduction = (enum op)routine->options[CUMSUM_REDUCTION],
        .from = routine->arrays[0].dtype,
        .to = routine->arrays[1].dtype,
        .outer = (uint64_t)routine->options[CUMSUM_OUTER],
        .length = (uint64_t)routine->options[CUMSUM_LENGTH],
        .inner = (uint64_t)routine->options[CUMSUM_INNER],
    };
    choose_sums(scan);
    return (scan->inner == 1 ? prepare_rows : prepare_columns)(build, scan, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct scan *scan = run->build->state;
    return (scan->inner == 1 ? queue_rows : queue_columns)(run, scan, failure);
}

const struct cuda_routine cuda_cumsum = {.prepare = prepare, .queue = queue, .is_prompt = true};
