/* Dense and block-sparse attention: our own two kernels, and cuDNN for large dense calls. */
#include "daemon/ir/routines/attention.h"
#include "config.h"
#include "daemon/common/log.h"
#include "daemon/cuda/routines/attention_cudnn.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    WIDE_TOTALS_BYTES = 512, /* of a row; past this, a warp's take most of its registers */
    MAX_BITS_BYTES = ATTENTION_MAX_KEY_BLOCKS / 8,
    /* One job may take longer than a slice, so a tile has enough of them to fill the GPU. */
    TILE_JOBS_PER_MULTIPROCESSOR = 16,
    MAX_LAUNCH_JOBS = 1 << 30,
    /* In block_cost(): what weighing one key adds to its width, and what tensor cores save on
       16-bit floats. */
    KEY_COST = 128,
    TENSOR_SPEEDUP = 8,
    MOST_KEYS_IN_FLOAT32 = 2048,
    /* Keys in a share; fewer would not repay the merge. */
    TENSOR_LEAST_SHARE = 256,
    PLAIN_LEAST_SHARE = 32,
    MAX_SHARES = 8192,
    PLAIN_RESIDENT = 3,
    /* Others' calls wait for a block of threads to end. */
    LONGEST_BLOCK_NS = 1500000,
};

/* A few seconds of one multiprocessor, which is well before the worker is taken for hung. */
static const uint64_t MAX_BLOCK_COST = (uint64_t)1 << 32;

struct attention_state {
    struct fused_attention *fused; /* or NULL; the other members are for our own kernel */
    struct attention_sizes sizes;
    bool as_ampere; /* by the variant algorithm=async: neither cuDNN nor wgmma */
    struct routine_grid grid;
    uint32_t pieces;
    uint64_t jobs; /* each is a block of threads, or one for each share of a wide result */
    uint64_t tile_jobs;
    uint32_t shares, share_keys; /* of each job's keys; 0 where they are not shared out */
    uint32_t job_rows;           /* of partial results */
};

static bool is_sparse(const struct routine *routine)
{
    return routine->kind == ROUTINE_SPARSE_ATTENTION;
}

static uint32_t element_bytes(const struct routine *routine)
{
    return dtype_size(routine->arrays[ATTENTION_QUERY].dtype);
}

/* sm_75 multiplies only float16, and its shared memory holds heads of half the width. */
static bool is_turing(const struct routine_build *build)
{
    return build->gpu->architecture < 80;
}

static uint32_t widest_head(const struct routine_build *build)
{
    /* Wide rows of float32 or float64 leave no shared memory for a sparse layout. */
    bool is_short =
        is_turing(build) || (is_sparse(build->routine) && element_bytes(build->routine) > 2);
    return attention_tensor_width(build->routine->arrays->dtype) / (is_short ? 2U : 1U);
}

static bool tensor_cores_take(const struct routine_build *build, enum dtype dtype)
{
    if (dtype == DTYPE_FLOAT64)
        return build->gpu->architecture == 90 && build->gpu->has_fast_float64;
    return dtype == DTYPE_FLOAT16 || !is_turing(build);
}

static bool suits_tensor_cores(const struct routine_build *build,
                               const struct attention_sizes *sizes)
{
    enum dtype dtype = build->routine->arrays[ATTENTION_QUERY].dtype;
    return tensor_cores_take(build, dtype) &&
           (sizes->key_width | sizes->value_width) * dtype_size(dtype) % ROUTINE_ALIGNMENT == 0 &&
           MAX(sizes->key_width, sizes->value_width) <= widest_head(build);
}

static bool is_strided(const struct routine *routine)
{
    for (const struct routine_array *x = routine->arrays; x <= &routine->arrays[ATTENTION_VALUE];
         x++)
        if (!strides_are_c_order(x->strides, x->shape.dims, x->shape.rank, 1))
            return true;
    return routine->options[ATTENTION_HEADS_IN_ROWS];
}

/* The most keys that one query can see. */
static uint64_t keys_in_reach(const struct routine *routine, const struct attention_sizes *sizes)
{
    uint64_t keys = sizes->causal ? MIN(sizes->keys, sizes->queries) : sizes->keys;
    uint64_t listed = MIN(sizes->column_count, ATTENTION_MAX_KEY_BLOCKS) * sizes->block;
    return is_sparse(routine) ? MIN(keys, listed) : keys;
}

/* The work of one block of threads, which goes through all of its queries' keys by itself. */
static uint64_t block_cost(const struct routine_build *build, const struct attention_sizes *sizes)
{
    uint64_t cost = keys_in_reach(build->routine, sizes) *
                    (MAX(sizes->key_width, sizes->value_width) + KEY_COST);
    bool is_fast = element_bytes(build->routine) == 2 && suits_tensor_cores(build, sizes);
    return MAX(cost / (is_fast ? TENSOR_SPEEDUP : 1), 1);
}

/* Enough jobs to fill the GPU several times over, or fewer if those would take too long. */
static uint64_t jobs_of_tile(const struct routine_build *build)
{
    const struct attention_state *state = build->state;
    uint64_t multiprocessors = build->gpu->multiprocessors;
    uint64_t blocks = MAX_BLOCK_COST / block_cost(build, &state->sizes) * multiprocessors;
    uint64_t most = multiprocessors * TILE_JOBS_PER_MULTIPROCESSOR;
    if (state->shares)
        return MAX(most / state->shares / state->grid.blocks[1], 1);
    return MIN(howmany(blocks, state->grid.blocks[1]), most);
}

/* About what one key takes a block on a full H100, for its arithmetic or its loads. */
static double ns_per_key(const struct routine_build *build, const struct attention_sizes *sizes,
                         uint32_t queries)
{
    double cost = MAX(sizes->key_width, sizes->value_width) + KEY_COST;
    double readers = (double)sizes->group * attention_pieces(sizes, queries);
    uint32_t size = element_bytes(build->routine);
    double rate = size == 2 ? 16 : size == 4 ? 2.5 : 1;
    double bytes = (sizes->key_width + sizes->value_width) * size;
    return fmax(cost / (suits_tensor_cores(build, sizes) ? rate : 0.5), bytes / readers / 6);
}

/* A few long rows of a sparse layout do not fill the GPU, so only their mean matters. */
static bool has_long_blocks(const struct routine *routine, const struct attention_sizes *sizes,
                            double most_keys)
{
    uint32_t rows = howmany(sizes->queries, sizes->block);
    return (double)keys_in_reach(routine, sizes) > most_keys &&
           (!is_sparse(routine) || (double)sizes->column_count * sizes->block > most_keys * rows);
}

/* Few jobs, as in a step of decoding, would leave most of the GPU idle, and long ones would keep
   others out of it. */
static void share_keys(struct routine_build *build, uint32_t queries, uint32_t heads,
                       uint32_t resident)
{
    struct attention_state *state = build->state;
    const struct attention_sizes *sizes = &state->sizes;
    uint64_t jobs = sizes->key_heads * (sizes->group / heads) * attention_pieces(sizes, queries);
    uint64_t filling =
        MAX((uint64_t)resident * build->gpu->multiprocessors / jobs / state->grid.blocks[1], 1);
    uint64_t keys = sizes->causal ? MIN(sizes->keys, sizes->queries) : sizes->keys;
    uint64_t least = suits_tensor_cores(build, sizes) ? TENSOR_LEAST_SHARE : PLAIN_LEAST_SHARE;
    double most_keys = LONGEST_BLOCK_NS / ns_per_key(build, sizes, queries);
    if (element_bytes(build->routine) == 4 && sizes->value_width * 4 > WIDE_TOTALS_BYTES)
        most_keys = fmin(most_keys, MOST_KEYS_IN_FLOAT32);

    uint64_t wanted = is_sparse(build->routine) ? 1 : filling;
    if (has_long_blocks(build->routine, sizes, most_keys))
        wanted = MIN(roundup((uint64_t)ceil((double)keys / most_keys), filling), MAX_SHARES);
    if (wanted < 2 || keys <= 2 * least)
        return;
    state->share_keys = (uint32_t)MAX(roundup(howmany(keys, wanted), MIN(least, 64)), least);
    state->shares = state->grid.blocks[2] = (uint32_t)howmany(keys, state->share_keys);
    state->job_rows = heads * MIN(queries, sizes->queries);
}

/* Of one number of a share's partial results. */
static uint32_t partial_size(const struct routine_build *build)
{
    const struct attention_state *state = build->state;
    return suits_tensor_cores(build, &state->sizes) ? MAX(element_bytes(build->routine), 4) : 8;
}

static uint64_t partial_bytes(const struct routine_build *build)
{
    const struct attention_state *state = build->state;
    uint64_t last_tile = state->jobs - (build->tile_count - 1) * state->tile_jobs;
    return last_tile * state->job_rows * state->shares *
           (state->sizes.value_width + ATTENTION_PARTIAL_EXTRA) * partial_size(build);
}

/* Sets all of the state that the two kernels have in common, and compiles. */
static enum status add_kernel(struct routine_build *build, const char *name, const char *constants,
                              uint32_t queries, uint32_t heads, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct attention_state *state = build->state;
    const struct attention_sizes *sizes = &state->sizes;
    bool sparse = is_sparse(routine), masked = attention_is_masked(routine);
    state->pieces = attention_pieces(sizes, queries);
    state->jobs = sizes->key_heads * (sizes->group / heads) * state->pieces;
    state->tile_jobs = jobs_of_tile(build);
    build->tile_count = MAX(state->jobs / state->tile_jobs, 1);
    build->work_bytes = partial_bytes(build);

    const char *mask = "float32";
    if (masked) {
        enum dtype dtype = routine->arrays[ATTENTION_MASK].dtype;
        mask = dtype == DTYPE_BOOL ? "stored_bool" : dtype_name(dtype);
        state->grid.shared_bytes += ATTENTION_MASK_SHARED_BYTES;
    }
    uint32_t most_shared = state->grid.shared_bytes + (sparse ? MAX_BITS_BYTES : 0);
    if (sparse)
        state->grid.shared_bytes += roundup(howmany(sizes->keys, sizes->block), 32U) / 8;
    char source[768];
    snprintf(source, sizeof source,
             "#include \"kernels/common/types.cuh\"\n"
             "using Element = %s;\n"
             "using Index = %s;\n"
             "using MaskElement = %s;\n"
             "constexpr bool SPARSE = %d, MASKED = %d, STRIDED = %d, IN_SHARES = %d;\n"
             "%s"
             "#include \"kernels/routines/%s.cuh\"\n",
             dtype_name(routine->arrays[ATTENTION_QUERY].dtype),
             dtype_name(sparse ? routine->arrays[ATTENTION_COLUMNS].dtype : DTYPE_INT32), mask,
             sparse, masked, is_strided(routine), state->shares > 0, constants, name);
    enum status status = routine_add_kernel(build, name, most_shared, failure, "%s", source);
    if (!status && state->shares)
        status = routine_add_kernel(build, "attention_merge", 0, failure, "%s", source);
    return status;
}

static enum status prepare_plain(struct routine_build *build, struct failure *failure)
{
    struct attention_state *state = build->state;
    state->grid.threads = ATTENTION_PLAIN_THREADS;
    state->grid.blocks[1] = howmany(state->sizes.value_width, ATTENTION_PLAIN_COLUMNS);
    share_keys(build, ATTENTION_PLAIN_QUERIES, 1, PLAIN_RESIDENT);
    snprintf(build->description, sizeof build->description, "attention: plain");
    return add_kernel(build, "attention_plain", "", ATTENTION_PLAIN_QUERIES, 1, failure);
}

/* The constants of attention_tensor.cuh, and the instruction that it is to use. */
struct tensor_shape {
    const char *instruction;
    uint32_t queries, keys, heads, resident, grain, pitch;
};

/* Over many keys, float32 would lose the small weights beside a large one. */
static bool sums_in_float64(const struct routine_build *build)
{
    const struct attention_state *state = build->state;
    uint64_t keys =
        state->shares ? state->share_keys : keys_in_reach(build->routine, &state->sizes);
    uint32_t size = element_bytes(build->routine);
    return size == 8 || (size == 4 && keys > MOST_KEYS_IN_FLOAT32);
}

static struct tensor_shape choose_shape(const struct routine_build *build)
{
    const struct attention_state *state = build->state;
    const struct attention_sizes *sizes = &state->sizes;
    uint32_t width = MAX(sizes->key_width, sizes->value_width);
    uint32_t queries = MIN(roundup(sizes->block, 16U), 64);
    bool is_narrow = width <= 32; /* wgmma would pad it, and hold fewer blocks */
    uint32_t size = element_bytes(build->routine), grain = 2 * size;
    if (size > 2)
        return (struct tensor_shape){size == 4 ? "tf32" : "float64",
                                     .queries = queries,
                                     .keys =
                                         MIN(queries, width * size > WIDE_TOTALS_BYTES ? 16 : 32),
                                     .heads = 1,
                                     .resident = is_narrow     ? 4
                                                 : width <= 64 ? 3
                                                               : 2,
                                     .grain = grain,
                                     .pitch = roundup(width, grain) * size + 16};
    bool wide = width > widest_head(build) / 2; /* short of registers, or of shared memory */
    /* With a mask, widths past 64 need more registers than four blocks would have. */
    uint32_t narrow_resident = attention_is_masked(build->routine) && width > 64 ? 3 : 4;
    if (build->gpu->architecture == 90 && queries == 64 && !is_narrow && !state->as_ampere)
        return (struct tensor_shape){"wgmma",
                                     .queries = 64,
                                     .keys = 64,
                                     .heads = 1,
                                     .resident = wide ? 2 : narrow_resident,
                                     .grain = 64,
                                     .pitch = roundup(width, 64U) * 2};

    uint64_t pieces = sizes->key_heads * sizes->group * attention_pieces(sizes, queries);
    bool fills_gpu = pieces > 3 * (uint64_t)build->gpu->multiprocessors;
    bool in_pairs = fills_gpu && !wide && !is_narrow && sizes->group % 2 == 0 &&
                    sizes->layouts == 1 && !attention_is_masked(build->routine);
    uint32_t resident = is_narrow ? 5 : 3;
    return (struct tensor_shape){"mma",
                                 .queries = queries,
                                 .keys = wide ? MIN(queries, 32) : queries,
                                 .heads = in_pairs ? 2 : 1,
                                 .resident = wide || in_pairs ? 2 : resident,
                                 .grain = 16,
                                 .pitch = roundup(width, 16U) * 2 + 16};
}

static enum status prepare_tensor(struct routine_build *build, bool may_share,
                                  struct failure *failure)
{
    struct attention_state *state = build->state;
    struct tensor_shape shape = choose_shape(build);
    state->grid.blocks[1] = 1;
    if (may_share)
        share_keys(build, shape.queries, shape.heads, shape.resident);
    state->grid.threads = shape.queries / 16 * 32;
    state->grid.shared_bytes = (shape.heads * shape.queries + 2 * shape.keys) * shape.pitch;
    snprintf(build->description, sizeof build->description,
             "attention: %s, heads=%u,queries=%u,keys=%u", shape.instruction, shape.heads,
             shape.queries, shape.keys);
    char constants[320];
    snprintf(constants, sizeof constants,
             "using Total = float%d;\n"
             "constexpr uint32 QUERIES = %u, KEYS = %u, HEADS = %u, RESIDENT = %u;\n"
             "constexpr uint32 KEY_WIDTH = %u, VALUE_WIDTH = %u, GRAIN = %u, PITCH = %u;\n"
             "#include \"kernels/routines/attention_%s.cuh\"\n",
             sums_in_float64(build) ? 64 : 32, shape.queries, shape.keys, shape.heads,
             shape.resident, state->sizes.key_width, state->sizes.value_width, shape.grain,
             shape.pitch, shape.instruction);
    return add_kernel(build, "attention_tensor", constants, shape.queries, shape.heads, failure);
}

#ifdef HAVE_CUDNN
static bool is_worth_fusing(const struct routine *routine, const struct attention_sizes *sizes)
{
    const struct routine_number *scale = &routine->numbers[0];
    return !is_sparse(routine) && !attention_is_masked(routine) && !is_strided(routine) &&
           attention_suits_library(routine->arrays[ATTENTION_QUERY].dtype, sizes->queries,
                                   routine->operations) &&
           (scale->is_parameter || fused_attention_takes(scale->value));
}

static enum status prepare_fused(struct routine_build *build, struct failure *failure)
{
    struct attention_state *state = build->state;
    /* A scale that comes with the call may turn out to need our own kernel. */
    enum status status =
        build->routine->numbers[0].is_parameter ? prepare_tensor(build, false, failure) : STATUS_OK;
    if (status)
        return status;
    if (fused_attention_prepare(build, &state->fused, failure)) {
        log_warning("%s; Kiln's own kernel serves the attention", failure->message);
        return build->kernel_count ? STATUS_OK : prepare_tensor(build, true, failure);
    }
    state->tile_jobs = state->jobs / build->tile_count; /* whole key heads, as cuDNN's tiles are */
    return STATUS_OK;
}
#endif

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct variant variant = variant_default;
    if (build->variant && variant_apply(&variant, build->variant, failure))
        return failure->status;
    struct attention_state *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    state->sizes = attention_sizes(routine);
    if (block_cost(build, &state->sizes) > MAX_BLOCK_COST)
        return fail(failure, STATUS_LIMIT,
                    "one query of this attention would hold the GPU too long: it may see %" PRIu64
                    " keys, of width %u",
                    keys_in_reach(routine, &state->sizes),
                    MAX(state->sizes.key_width, state->sizes.value_width));
    state->as_ampere = variant.algorithm == ALGORITHM_ASYNC;
    if (!suits_tensor_cores(build, &state->sizes))
        return prepare_plain(build, failure);
#ifdef HAVE_CUDNN
    uint64_t queries = state->sizes.key_heads * state->sizes.group * state->sizes.queries;
    bool fills_gpu = queries >= 64 * (uint64_t)build->gpu->multiprocessors;
    bool fuses = !state->as_ampere && !is_turing(build) && fills_gpu &&
                 is_worth_fusing(routine, &state->sizes);
    if (fuses && build->must_not_wait)
        return fail_would_wait(failure);
    if (fuses)
        return prepare_fused(build, failure);
#endif
    return prepare_tensor(build, true, failure);
}

static enum status queue_merge(const struct routine_run *run, struct attention_call *call,
                               struct failure *failure)
{
    call->merge_lanes = 1;
    while (call->merge_lanes < MIN(call->shares / 4, 32))
        call->merge_lanes *= 2;
    const struct attention_state *state = run->build->state;
    uint32_t merged =
        suits_tensor_cores(run->build, &call->sizes) ? 16 / partial_size(run->build) : 1;
    uint32_t teams = call->sizes.value_width / merged;
    uint64_t threads = (uint64_t)call->job_count * state->job_rows * teams * call->merge_lanes;
    struct routine_grid grid = {.blocks = {(uint32_t)howmany(threads, ATTENTION_MERGE_THREADS)},
                                .threads = ATTENTION_MERGE_THREADS,
                                .follows_closely = true};
    return routine_launch(run, 1, &grid, call, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct routine *routine = run->build->routine;
    const struct attention_state *state = run->build->state;
#ifdef HAVE_CUDNN
    if (state->fused && fused_attention_takes(run->numbers[0]))
        return fused_attention_queue(state->fused, run, failure);
#endif
    struct attention_call call = {
        .sizes = state->sizes,
        .query = run->arrays[ATTENTION_QUERY],
        .key = run->arrays[ATTENTION_KEY],
        .value = run->arrays[ATTENTION_VALUE],
        .row_starts = run->arrays[ATTENTION_ROW_STARTS],
        .columns = run->arrays[ATTENTION_COLUMNS],
        .output = run->arrays[routine->input_count],
        .first_job = run->first_tile * state->tile_jobs,
        .verdict = run->verdict,
        .scale = run->numbers[0],
        .first_verdict = routine->first_verdict,
        .pieces = state->pieces,
        .mask = run->arrays[ATTENTION_MASK],
        .mask_sizes = attention_mask_sizes(routine),
        .partials = run->work,
        .shares = state->shares,
        .share_keys = state->share_keys,
    };
    /* The last tile also takes the jobs that are left over. */
    uint64_t end_tile = run->first_tile + run->tile_count;
    uint64_t end = end_tile == run->build->tile_count ? state->jobs : end_tile * state->tile_jobs;
    struct routine_grid grid = state->grid;
    enum status status = STATUS_OK;
    for (; !status && call.first_job < end; call.first_job += call.job_count) {
        uint64_t left = end - call.first_job;
        /* The partial results have room for one tile. */
        if (state->shares && left >= 2 * state->tile_jobs)
            left = state->tile_jobs;
        grid.blocks[0] = call.job_count = (uint32_t)MIN(left, MAX_LAUNCH_JOBS);
        status = routine_launch(run, 0, &grid, &call, failure);
        if (!status && state->shares)
            status = queue_merge(run, &call, failure);
    }
    return status;
}

static void discard(void *opaque)
{
    struct attention_state *state = opaque;
#ifdef HAVE_CUDNN
    if (state->fused)
        fused_attention_free(state->fused);
#endif
    free(state);
}

const struct cuda_routine cuda_attention = {NULL, prepare, queue, discard, true};
const struct cuda_routine cuda_sparse_attention = {NULL, prepare, queue, discard, true};
