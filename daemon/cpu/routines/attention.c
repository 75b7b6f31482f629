/* Dense and block-sparse attention. A tile is some queries of one head, which meet their keys a
   few at a time through an online softmax, so that it needs only the thread's scratch memory. */
#include "daemon/ir/routines/attention.h"
#include "daemon/cpu/loops/define.h"
#include "daemon/cpu/program.h"
#include "daemon/cpu/routine.h"
#include "daemon/cpu/routines/blas.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    TILE_QUERIES = 128,
    STEP_KEYS = 256,
    /* In multiply-adds: a tile's work, and what the softmax adds for each score. */
    TILE_COST_LOG2 = 34,
    SCORE_COST = 64,
};

enum {
    SETTING_QUERIES /* of a tile; fewer where the keys are very many */
};

/* Each array has room for float64. */
struct attention_scratch {
    double scores[STEP_KEYS * TILE_QUERIES];
    double weights[STEP_KEYS * TILE_QUERIES];
    double peak[TILE_QUERIES];
    double mass[TILE_QUERIES];
    uint64_t listed[ATTENTION_MAX_KEY_BLOCKS / 64];
    double queries[TILE_QUERIES * ATTENTION_MAX_WIDTH];
    double totals[TILE_QUERIES * ATTENTION_MAX_WIDTH];
    double widened[STEP_KEYS * ATTENTION_MAX_WIDTH];
};
_Static_assert(sizeof(struct attention_scratch) <= SCRATCH_BYTES,
               "a tile fits a thread's scratch memory");

struct keys {
    uint32_t first;
    uint32_t count;
};

struct attention_job {
    const struct routine_tile *tile;
    const struct softmax *softmax;
    struct attention_scratch *scratch;
    struct attention_sizes sizes;
    enum dtype dtype; /* as it is computed */
    uint64_t head;    /* counted through the whole batch */
    uint32_t first;   /* query */
    uint32_t count;
    struct attention_mask_sizes mask_sizes;
    const char *mask;           /* the row of the first query; NULL where there is no mask */
    uint32_t key_limit;         /* none of these queries sees a key from here on */
    struct blas_matrix queries; /* transposed */
    void *scores, *weights, *peak, *mass, *totals;
};

struct softmax {
    void (*start)(const struct attention_job *job);
    struct keys (*trim)(const struct attention_job *job);
    void (*soften)(const struct attention_job *job, struct keys keys);
    void (*finish)(const struct attention_job *job);
};

/* Weights under exp(LEAST_GAP) become 0, since a product of subnormal numbers is slow. */
#define Real float
#define TYPE_NAME float32
#define LEAST_GAP (-80)
#include "daemon/cpu/routines/softmax_step.inc"

#define Real double
#define TYPE_NAME float64
#define LEAST_GAP (-700)
#include "daemon/cpu/routines/softmax_step.inc"

/* `head` is counted through the whole batch, in which each member has `heads`. */
static char *row_address(const struct attention_job *job, uint32_t array,
                         const struct attention_strides *strides, uint64_t head, uint64_t heads,
                         uint64_t row)
{
    uint64_t place = head / heads * strides->batch + head % heads * strides->head;
    return (char *)job->tile->arrays[array] +
           (place + row * strides->row) * dtype_size(job->tile->routine->arrays[array].dtype);
}

struct rows {
    void *first;
    enum dtype dtype;
    uint64_t pitch;
};

static void convert_rows(struct rows to, struct rows from, uint64_t count, uint64_t width)
{
    uint64_t at_once = to.pitch == width && from.pitch == width ? count : 1;
    for (uint64_t row = 0; row < count; row += at_once)
        routine_convert((char *)to.first + row * to.pitch * dtype_size(to.dtype), to.dtype,
                        (char *)from.first + row * from.pitch * dtype_size(from.dtype), from.dtype,
                        at_once * width);
}

/* Some rows of an input in the computed dtype: where they are, or else in `room`. */
static struct blas_matrix rows_of(const struct attention_job *job, enum attention_input input,
                                  const struct attention_strides *strides, struct keys rows,
                                  void *room)
{
    const struct routine_array *array = &job->tile->routine->arrays[input];
    uint64_t width = (uint64_t)attention_width(&array->shape);
    uint64_t group = input == ATTENTION_QUERY ? 1 : job->sizes.group;
    char *first =
        row_address(job, input, strides, job->head / group, job->sizes.heads / group, rows.first);
    if (array->dtype == job->dtype)
        return (struct blas_matrix){first, (int64_t)strides->row, false};
    convert_rows((struct rows){room, job->dtype, width},
                 (struct rows){first, array->dtype, strides->row}, rows.count, width);
    return (struct blas_matrix){room, (int64_t)width, false};
}

static void meet_keys(const struct attention_job *job, struct keys keys)
{
    const struct attention_sizes *sizes = &job->sizes;
    void *room = job->scratch->widened;
    blas_multiply(&(struct blas_product){
        .dtype = job->dtype,
        .m = keys.count,
        .n = job->count,
        .k = sizes->key_width,
        .a = rows_of(job, ATTENTION_KEY, &sizes->key, keys, room),
        .b = job->queries,
        .c = job->scores,
        .c_stride = job->count,
    });
    job->softmax->soften(job, keys);
    blas_multiply(&(struct blas_product){
        .dtype = job->dtype,
        .m = job->count,
        .n = sizes->value_width,
        .k = keys.count,
        .a = {job->weights, job->count, true},
        .b = rows_of(job, ATTENTION_VALUE, &sizes->value, keys, room),
        .c = job->totals,
        .c_stride = sizes->value_width,
        .accumulate = true,
    });
}

static void meet_range(const struct attention_job *job, uint32_t first, uint32_t end)
{
    end = MIN(end, job->key_limit);
    for (; first < end; first += STEP_KEYS)
        meet_keys(job, (struct keys){first, MIN(STEP_KEYS, end - first)});
}

/* A negative index comes out larger than any limit. */
static uint64_t load_index(const struct attention_job *job, enum attention_input input, uint64_t at)
{
    const volatile void *indices = job->tile->arrays[input];
    if (job->tile->routine->arrays[input].dtype == DTYPE_INT32)
        return (uint64_t)((const volatile int32_t *)indices)[at];
    return (uint64_t)((const volatile int64_t *)indices)[at];
}

/* Sets a bit for each block that the layout lists, so that order and repeats cannot matter. */
static bool read_row(const struct attention_job *job, uint32_t key_blocks)
{
    const struct attention_sizes *sizes = &job->sizes;
    uint64_t layout = job->head % sizes->heads % sizes->layouts;
    uint64_t row = layout * sizes->starts_stride + job->first / sizes->block;
    uint64_t begin = load_index(job, ATTENTION_ROW_STARTS, row);
    uint64_t stop = load_index(job, ATTENTION_ROW_STARTS, row + 1);
    if (begin > stop || stop > sizes->column_count) {
        routine_tile_refuse(job->tile, ATTENTION_CHECK_STARTS);
        return false;
    }
    memset(job->scratch->listed, 0, (key_blocks + 63) / 64 * sizeof(uint64_t));
    for (uint64_t entry = begin; entry < stop; entry++) {
        uint64_t column =
            load_index(job, ATTENTION_COLUMNS, layout * sizes->columns_stride + entry);
        if (column >= key_blocks) {
            routine_tile_refuse(job->tile, ATTENTION_CHECK_COLUMNS);
            return false;
        }
        job->scratch->listed[column / 64] |= (uint64_t)1 << column % 64;
    }
    return true;
}

/* Neighbouring blocks are met together, which makes larger products. */
static void meet_listed(const struct attention_job *job)
{
    uint32_t block = job->sizes.block, key_blocks = (job->sizes.keys + block - 1) / block;
    uint32_t first = 0, end = 0;
    if (!read_row(job, key_blocks))
        return;
    for (uint32_t word = 0; word * 64 < key_blocks; word++)
        for (uint64_t bits = job->scratch->listed[word]; bits; bits &= bits - 1) {
            uint32_t key = (word * 64 + (uint32_t)__builtin_ctzll(bits)) * block;
            if (key != end) {
                meet_range(job, first, end);
                first = key;
            }
            end = key + block;
        }
    meet_range(job, first, end);
}

static void meet_dense(struct attention_job *job)
{
    const struct routine *routine = job->tile->routine;
    struct keys keys = {0, job->key_limit};
    if (attention_is_masked(routine)) {
        struct attention_mask_sizes mask = job->mask_sizes = attention_mask_sizes(routine);
        uint64_t batch = job->head / job->sizes.heads % mask.batches;
        uint64_t row = (batch * mask.heads + job->head % mask.heads) * mask.queries +
                       job->first % mask.queries;
        job->mask = (const char *)job->tile->arrays[ATTENTION_MASK] +
                    row * mask.keys * dtype_size(routine->arrays[ATTENTION_MASK].dtype);
        if (mask.queries == 1)
            keys = job->softmax->trim(job);
    }
    meet_range(job, keys.first, keys.first + keys.count);
}

static struct attention_job find_job(const struct routine_tile *tile)
{
    struct attention_scratch *scratch = tile->scratch;
    struct attention_sizes sizes = attention_sizes(tile->routine);
    enum dtype dtype = dtype_computed_as(tile->routine->arrays[ATTENTION_QUERY].dtype);
    uint32_t most = (uint32_t)tile->cut->settings[SETTING_QUERIES];
    uint32_t pieces = attention_pieces(&sizes, most);
    uint32_t piece = (uint32_t)(tile->index % pieces);
    uint32_t pieces_in_block = howmany(sizes.block, most);
    uint32_t block_first = piece / pieces_in_block * sizes.block;
    uint32_t first = block_first + piece % pieces_in_block * most;
    uint32_t end = MIN(sizes.queries, block_first + sizes.block);
    uint32_t count = MIN(most, end - first);
    return (struct attention_job){
        .tile = tile,
        .softmax = dtype == DTYPE_FLOAT32 ? &float32_softmax : &float64_softmax,
        .scratch = scratch,
        .sizes = sizes,
        .dtype = dtype,
        .head = tile->index / pieces,
        .first = first,
        .count = count,
        .key_limit = sizes.causal ? MIN(sizes.keys, first + count) : sizes.keys,
        .scores = scratch->scores,
        .weights = scratch->weights,
        .peak = scratch->peak,
        .mass = scratch->mass,
        .totals = scratch->totals,
    };
}

static void run(const struct routine_tile *tile)
{
    const struct routine *routine = tile->routine;
    struct attention_job job = find_job(tile);
    const struct attention_sizes *sizes = &job.sizes;
    job.queries = rows_of(&job, ATTENTION_QUERY, &sizes->query, (struct keys){job.first, job.count},
                          job.scratch->queries);
    job.queries.transposed = true;
    job.softmax->start(&job);
    if (routine->kind == ROUTINE_SPARSE_ATTENTION)
        meet_listed(&job);
    else
        meet_dense(&job);
    job.softmax->finish(&job);
    char *output =
        row_address(&job, routine->input_count, &sizes->output, job.head, sizes->heads, job.first);
    convert_rows((struct rows){output, routine_output(routine, 0)->dtype, sizes->output.row},
                 (struct rows){job.totals, job.dtype, sizes->value_width}, job.count,
                 sizes->value_width);
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct attention_sizes sizes = attention_sizes(routine);
    uint64_t cost = (uint64_t)sizes.keys * (sizes.key_width + sizes.value_width + SCORE_COST);
    uint32_t queries = (uint32_t)MIN(howmany((uint64_t)1 << TILE_COST_LOG2, cost), TILE_QUERIES);
    cut->settings[SETTING_QUERIES] = queries;
    cut->tile_count = sizes.key_heads * sizes.group * attention_pieces(&sizes, queries);
}

const struct cpu_routine cpu_attention = {.find = blas_find, .prepare = prepare, .run = run};
const struct cpu_routine cpu_sparse_attention = {.find = blas_find, .prepare = prepare, .run = run};
