/* Sorting and selecting. A tile ranks whole short rows, or one run of a long row. Later steps
   merge the runs in pairs, and keep no more than k of any. */
#include "daemon/ir/routines/ranking.h"

#include "daemon/cpu/routines/turns.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* For code that is compiled once for each element size, which is then a constant. */
#define SIZED static inline __attribute__((always_inline))

enum {
    RUN_BYTES = 1 << 18,      /* of keys, which count as at least 4 each */
    BATCH_ELEMENTS = 1 << 23, /* long rows that are worked on together */
    INSERTED_AT_MOST = 32,
    MAX_WORDS = 3,
    SORTED_FOR_EACH_KEPT = 8, /* about how many items a selection sorts */
    SORTING_COST = 12,        /* of a byte of keys, where looking at one takes half a nanosecond */
};

struct ranking_job {
    struct ranking ranking;
    const struct routine_tile *tile;
    bool is_float;
    uint64_t infinity; /* the bits of a float's greatest magnitude that is no NaN */
    uint64_t run_length;
    uint64_t runs;   /* of a row */
    uint64_t kept;   /* items of a whole run */
    uint64_t length; /* items of all of a row's runs */
    uint64_t batch;  /* rows: of a tile if they are short, or else of a step */
    uint32_t merges;
};

/* An item is a key and then an index, in words of which the first is the most significant. */
SIZED uint32_t item_words(uint32_t size)
{
    return 1 + size / 8;
}

static struct ranking_job job_of(const struct routine *routine)
{
    static const uint64_t infinities[DTYPE_COUNT] = {
        [DTYPE_FLOAT8_E4M3FN] = 0x7e, [DTYPE_FLOAT8_E5M2] = 0x7c,
        [DTYPE_FLOAT16] = 0x7c00,     [DTYPE_BFLOAT16] = 0x7f80,
        [DTYPE_FLOAT32] = 0x7f800000, [DTYPE_FLOAT64] = 0x7ff0000000000000,
    };
    struct ranking r = ranking_of(routine);
    if (r.gives == RANKING_MIDDLES)
        r.k = r.width;
    struct ranking_job job = {.ranking = r, .infinity = infinities[r.dtype]};
    job.is_float = job.infinity != 0;
    job.run_length = RUN_BYTES / MAX(dtype_size(r.dtype), 4);
    job.runs = howmany(r.width, job.run_length);
    job.kept = MIN(r.k, job.run_length);
    job.length =
        (job.runs - 1) * job.kept + MIN(job.kept, r.width - (job.runs - 1) * job.run_length);
    job.batch = MIN(r.rows, howmany(job.runs > 1 ? BATCH_ELEMENTS : job.run_length, r.width));
    while ((uint64_t)1 << job.merges < job.runs)
        job.merges++;
    return job;
}

/* Of the first step, since a launch that runs for long keeps other processes from the cores. */
static uint64_t tile_ns(const struct ranking_job *job)
{
    uint64_t run = MIN(job->ranking.width, job->run_length), rows = job->merges ? 1 : job->batch;
    uint64_t sorted = MIN(run, SORTED_FOR_EACH_KEPT * job->kept);
    return rows * MAX(dtype_size(job->ranking.dtype), 4) * (run + SORTING_COST * sorted) / 2;
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct ranking_job job = job_of(routine);
    cut->tile_count = howmany(job.ranking.rows, job.batch);
    cut->tile_ns = tile_ns(&job);
    if (job.merges) {
        cut->tile_count = job.ranking.rows * job.runs * (job.merges + 1);
        cut->shared_bytes = MIN(job.merges, 2) * job.batch * job.length * sizeof(uint64_t) *
                            item_words(dtype_size(job.ranking.dtype));
    }
}

SIZED void make_item(const struct ranking_job *job, uint32_t size, bool is_signed, const char *row,
                     uint64_t index, uint64_t *item)
{
    uint64_t high = 0, sign = (uint64_t)1 << (8 * MIN(size, 8) - 1);
    uint64_t flip = job->ranking.descends ? sign | (sign - 1) : 0;
    memcpy(&high, row + index * size + (size > 8 ? 8 : 0), MIN(size, 8));
    uint64_t magnitude = high & (sign - 1);
    if (job->is_float && magnitude > job->infinity)
        high = sign | (sign - 1);
    else if (job->is_float)
        high = high & sign ? sign - magnitude : sign + magnitude;
    else if (job->ranking.dtype == DTYPE_BOOL)
        high = high != 0;
    else if (is_signed)
        high ^= sign;

    item[0] = size < 8 ? (high ^ flip) << 32 | index : high ^ flip;
    if (size > 8) {
        memcpy(&item[1], row + index * size, 8);
        item[1] ^= flip;
    }
    if (size >= 8)
        item[size / 8] = index;
}

SIZED bool precedes(uint32_t size, const uint64_t *a, const uint64_t *b)
{
    for (uint32_t w = 0; w + 1 < item_words(size); w++)
        if (a[w] != b[w])
            return a[w] < b[w];
    return a[item_words(size) - 1] < b[item_words(size) - 1];
}

SIZED void copy_item(uint32_t size, uint64_t *to, const uint64_t *from)
{
    for (uint32_t w = 0; w < item_words(size); w++)
        to[w] = from[w];
}

SIZED uint8_t key_byte(uint32_t size, const uint64_t *item, uint32_t byte)
{
    return (uint8_t)(size < 8 ? item[0] >> (32 + 8 * byte)
                              : item[(size - 1 - byte) / 8] >> 8 * (byte % 8));
}

/* A stable sort by key. `items` must have room for 2 * `count`. */
SIZED void radix_sort(uint32_t size, uint64_t *items, uint64_t count)
{
    uint32_t words = item_words(size);
    uint64_t *from = items, *to = items + count * words;
    for (uint32_t byte = 0; byte < size; byte++) {
        uint32_t places[256] = {0};
        for (uint64_t i = 0; i < count; i++)
            places[key_byte(size, from + i * words, byte)]++;
        if (places[key_byte(size, from, byte)] == count)
            continue;
        for (uint32_t digit = 0, place = 0; digit < 256; digit++) {
            place += places[digit];
            places[digit] = place - places[digit];
        }
        for (uint64_t i = 0; i < count; i++)
            copy_item(size, to + places[key_byte(size, from + i * words, byte)]++ * words,
                      from + i * words);
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * words * sizeof *items);
}

/* Leaves the first items of a run in the scratch memory, in order, and says how many. */
SIZED uint64_t rank_run(const struct ranking_job *job, uint32_t size, uint64_t row, uint64_t run)
{
    const char *x = (char *)job->tile->arrays[0] + row * job->ranking.width * size;
    bool is_signed = dtype_kind(job->ranking.dtype) == KIND_SIGNED;
    uint32_t words = item_words(size);
    uint64_t start = run * job->run_length, end = MIN(start + job->run_length, job->ranking.width);
    uint64_t kept = MIN(job->kept, end - start), filled = 0;
    uint64_t *items = job->tile->scratch;
    bool is_bounded = false; /* once set, an item must beat the last that is kept */
    for (uint64_t index = start; index < end; index++) {
        uint64_t item[MAX_WORDS];
        make_item(job, size, is_signed, x, index, item);
        if (is_bounded && !precedes(size, item, items + (kept - 1) * words))
            continue;
        uint64_t *place = items + filled++ * words;
        for (; kept <= INSERTED_AT_MOST && place > items && precedes(size, item, place - words);
             place -= words)
            copy_item(size, place, place - words);
        copy_item(size, place, item);
        if (kept > INSERTED_AT_MOST && filled == 4 * kept)
            radix_sort(size, items, filled);
        if (filled == (kept > INSERTED_AT_MOST ? 4 * kept : kept + 1)) {
            filled = kept;
            is_bounded = true;
        }
    }
    if (kept > INSERTED_AT_MOST)
        radix_sort(size, items, filled);
    return kept;
}

/* Turns a row's values into their softmax. The greatest is first. */
static void weigh(void *values, enum dtype dtype, uint32_t k)
{
    double weights[RANKING_FEW], total = 0;
    routine_convert(weights, DTYPE_FLOAT64, values, dtype, k);
    double greatest = weights[0];
    for (uint32_t i = 0; i < k; i++)
        total += weights[i] = exp(weights[i] - greatest);
    for (uint32_t i = 0; i < k; i++)
        weights[i] /= total;
    routine_convert(values, dtype, weights, DTYPE_FLOAT64, k);
}

/* Writes the items in the scratch memory to the outputs, from place `start` of the row. */
SIZED void store_results(const struct ranking_job *job, uint32_t size, uint64_t row, uint64_t start,
                         uint64_t count)
{
    const struct ranking *r = &job->ranking;
    const uint64_t *items = job->tile->scratch;
    const char *x = (char *)job->tile->arrays[0] + row * r->width * size;
    char *values = job->tile->arrays[r->values];
    void *indices = job->tile->arrays[r->indices];
    if (r->gives == RANKING_MIDDLES) {
        const uint64_t places[] = {(r->width - 1) / 2, r->width / 2, r->width - 1};
        for (uint64_t n = 0; n < 3; n++) {
            uint64_t i = places[n] - start;
            if (i < count)
                memcpy(values + (3 * row + n) * size,
                       x + (uint64_t)(uint32_t)items[(i + 1) * item_words(size) - 1] * size, size);
        }
        return;
    }
    for (uint64_t i = 0, at = row * r->k + start; i < count; i++, at++) {
        uint32_t index = (uint32_t)items[(i + 1) * item_words(size) - 1];
        if (r->values)
            memcpy(values + at * size, x + (uint64_t)index * size, size);
        if (r->indices && r->gives == RANKING_GATES)
            ((uint32_t *)indices)[at] = index;
        else if (r->indices)
            ((uint64_t *)indices)[at] = index;
    }
    if (r->values && r->gives == RANKING_GATES)
        weigh(values + row * r->k * size, r->dtype, r->k);
}

/* Merges a row's sorted runs of `span` items in pairs, but computes only the piece of the result
   that begins at `start`. Leaves that in the scratch memory, and returns its length. */
SIZED uint64_t merge_piece(const struct ranking_job *job, uint32_t size, const uint64_t *row,
                           uint64_t span, uint64_t start)
{
    uint32_t words = item_words(size);
    uint64_t k = job->ranking.k, begin = start % (2 * span), left = job->length - (start - begin);
    uint64_t a_length = MIN(left, MIN(span, k)),
             b_length = MIN(left - MIN(left, span), MIN(span, k));
    uint64_t end = MIN(MIN(a_length + b_length, k), begin + job->kept);
    if (begin >= end)
        return 0;
    const uint64_t *a = row + (start - begin) * words, *b = b_length ? a + span * words : a;
    uint64_t i = begin - MIN(begin, b_length);
    for (uint64_t high = MIN(begin, a_length); i < high;) {
        uint64_t middle = (i + high) / 2;
        if (precedes(size, a + middle * words, b + (begin - 1 - middle) * words))
            i = middle + 1;
        else
            high = middle;
    }
    uint64_t *to = job->tile->scratch;
    for (uint64_t j = begin - i; i + j < end; to += words) {
        bool takes_a =
            j == b_length || (i < a_length && precedes(size, a + i * words, b + j * words));
        copy_item(size, to, takes_a ? a + i * words : b + j * words);
        i += takes_a;
        j += !takes_a;
    }
    return end - begin;
}

/* Turns go by batch, then by step, then by row and run. */
SIZED void take_turn(const struct ranking_job *job, uint32_t size)
{
    const struct routine_tile *tile = job->tile;
    uint64_t turn = turn_draw(tile), batch_turns = job->batch * job->runs * (job->merges + 1);
    uint64_t first_row = turn / batch_turns * job->batch;
    uint64_t step_turns = MIN(job->batch, job->ranking.rows - first_row) * job->runs;
    uint64_t step = turn % batch_turns / step_turns, place = turn % batch_turns % step_turns;
    uint64_t row = place / job->runs, run = place % job->runs, words = item_words(size);
    uint64_t *shared = tile->shared, side = job->batch * job->length * words;
    uint64_t *items = shared + row * job->length * words;

    turn_await(tile, turn - place);
    uint64_t count = step == 0 ? rank_run(job, size, first_row + row, run)
                               : merge_piece(job, size, items + (step - 1) % 2 * side,
                                             job->kept << (step - 1), run * job->kept);
    if (step == job->merges)
        store_results(job, size, first_row + row, run * job->kept, count);
    else
        memcpy(items + step % 2 * side + run * job->kept * words, tile->scratch,
               count * words * sizeof *items);
    turn_end(tile);
}

SIZED void run_sized(const struct ranking_job *job, uint32_t size)
{
    if (job->merges) {
        take_turn(job, size);
        return;
    }
    uint64_t first = job->tile->index * job->batch;
    for (uint64_t row = first; row < MIN(first + job->batch, job->ranking.rows); row++)
        store_results(job, size, row, 0, rank_run(job, size, row, 0));
}

static void run(const struct routine_tile *tile)
{
    struct ranking_job job = job_of(tile->routine);
    job.tile = tile;
    switch (dtype_size(job.ranking.dtype)) {
    case 1:
        run_sized(&job, 1);
        break;
    case 2:
        run_sized(&job, 2);
        break;
    case 4:
        run_sized(&job, 4);
        break;
    case 8:
        run_sized(&job, 8);
        break;
    default:
        run_sized(&job, 16);
    }
}

const struct cpu_routine cpu_sort = {.prepare = prepare, .run = run};
const struct cpu_routine cpu_topk = {.prepare = prepare, .run = run};
