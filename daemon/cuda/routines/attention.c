/* Dense and block-sparse attention: our own two kernels, and cuDNN for large dense calls. */
#include "daemon/lang/routines/attention.h"
#include "config.h"
#include "daemon/common/log.h"
#include "daemon/cuda/routines/attention_cudnn.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TENSOR_MAX_WIDTH = 256,
    MAX_BITS_BYTES = ATTENTION_MAX_KEY_BLOCKS / 8,
    /* One job may take longer than a slice, so a tile has enough of them to fill the GPU. */
    TILE_JOBS_PER_MULTIPROCESSOR = 16,
    MAX_LAUNCH_JOBS = 1 << 30,
};

struct state {
    struct fused_attention *fused; /* or NULL; the other members are for our own kernel */
    struct attention_sizes sizes;
    struct routine_grid grid;
    uint32_t pieces;
    uint64_t jobs; /* each is a block of threads */
    uint64_t tile_jobs;
};

static uint32_t round_up(uint32_t n, uint32_t unit)
{
    return (n + unit - 1) / unit * unit;
}

static bool is_sparse(const struct routine *routine)
{
    return routine->kind == ROUTINE_SPARSE_ATTENTION;
}

static uint32_t widest(const struct attention_sizes *sizes)
{
    return sizes->key_width > sizes->value_width ? sizes->key_width : sizes->value_width;
}

static bool suits_tensor_cores(const struct routine *routine, const struct attention_sizes *sizes)
{
    return dtype_size(routine->arrays[ATTENTION_QUERY].dtype) == 2 && sizes->key_width % 8 == 0 &&
           sizes->value_width % 8 == 0 && widest(sizes) <= TENSOR_MAX_WIDTH;
}

/* Sets all of the state that the two kernels have in common, and compiles. */
static enum status add_kernel(struct routine_build *build, const char *name, const char *constants,
                              uint32_t queries, uint32_t heads, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct state *state = build->state;
    const struct attention_sizes *sizes = &state->sizes;
    bool sparse = is_sparse(routine);
    state->pieces = attention_pieces(sizes, queries);
    state->jobs = sizes->key_heads * (sizes->group / heads) * state->pieces;
    state->tile_jobs = (uint64_t)build->gpu->multiprocessors * TILE_JOBS_PER_MULTIPROCESSOR;
    build->tile_count = state->jobs > state->tile_jobs ? state->jobs / state->tile_jobs : 1;

    uint32_t most_shared = state->grid.shared_bytes + (sparse ? MAX_BITS_BYTES : 0);
    if (sparse)
        state->grid.shared_bytes += round_up(sizes->keys / sizes->block + 1, 32) / 8;
    return routine_add_kernel(
        build, name, most_shared, failure,
        "#include \"types.cuh\"\n"
        "using Element = %s;\n"
        "using Index = %s;\n"
        "constexpr bool SPARSE = %d;\n"
        "%s"
        "#include \"%s.cuh\"\n",
        dtype_name(routine->arrays[ATTENTION_QUERY].dtype),
        dtype_name(sparse ? routine->arrays[ATTENTION_COLUMNS].dtype : DTYPE_INT32), sparse,
        constants, name);
}

static enum status prepare_plain(struct routine_build *build, struct failure *failure)
{
    struct state *state = build->state;
    state->grid.threads = ATTENTION_PLAIN_THREADS;
    state->grid.blocks[1] =
        round_up(state->sizes.value_width, ATTENTION_PLAIN_COLUMNS) / ATTENTION_PLAIN_COLUMNS;
    snprintf(build->description, sizeof build->description, "attention: algorithm=plain");
    return add_kernel(build, "attention_plain", "", ATTENTION_PLAIN_QUERIES, 1, failure);
}

static enum status prepare_tensor(struct routine_build *build, struct failure *failure)
{
    struct state *state = build->state;
    const struct attention_sizes *sizes = &state->sizes;
    bool wide = widest(sizes) > 128;
    uint32_t queries = sizes->block < 64 ? round_up(sizes->block, 16) : 64;
    uint32_t keys = wide && queries > 32 ? 32 : queries;
    uint64_t pieces = sizes->key_heads * sizes->group * attention_pieces(sizes, queries);
    bool fills_gpu = pieces > 3 * (uint64_t)build->gpu->multiprocessors;
    uint32_t heads = fills_gpu && !wide && sizes->group % 2 == 0 && sizes->layouts == 1 ? 2 : 1;
    uint32_t resident = wide || heads == 2 ? 2 : 3;

    uint32_t pitch = round_up(widest(sizes), 16) * 2 + ATTENTION_ROW_PADDING;
    state->grid.threads = queries / 16 * 32;
    state->grid.shared_bytes = (heads * queries + 2 * keys) * pitch;
    snprintf(build->description, sizeof build->description,
             "attention: algorithm=async, %u heads of %u queries by %u keys", heads, queries, keys);
    char constants[256];
    snprintf(constants, sizeof constants,
             "constexpr uint32 QUERIES = %u, KEYS = %u, HEADS = %u, RESIDENT = %u;\n"
             "constexpr uint32 KEY_WIDTH = %u, VALUE_WIDTH = %u;\n",
             queries, keys, heads, resident, sizes->key_width, sizes->value_width);
    return add_kernel(build, "attention_tensor", constants, queries, heads, failure);
}

#ifdef HAVE_CUDNN
static bool is_worth_fusing(const struct routine *routine)
{
    const struct routine_number *scale = &routine->numbers[0];
    /* On a smaller call, cuDNN's lead does not repay its planning for each new shape. */
    return !is_sparse(routine) && routine->operations >= 0x1p31 &&
           (scale->is_parameter || fused_attention_takes(scale->value));
}

static enum status prepare_fused(struct routine_build *build, struct failure *failure)
{
    struct state *state = build->state;
    /* A scale that comes with the call may turn out to need our own kernel. */
    enum status status =
        build->routine->numbers[0].is_parameter ? prepare_tensor(build, failure) : STATUS_OK;
    if (status)
        return status;
    if (fused_attention_prepare(build, &state->fused, failure)) {
        log_warning("%s; Kiln's own kernel serves the attention", failure->message);
        return build->kernel_count ? STATUS_OK : prepare_tensor(build, failure);
    }
    state->tile_jobs = state->jobs / build->tile_count; /* whole key heads, as cuDNN's tiles are */
    return STATUS_OK;
}
#endif

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct variant variant = {.algorithm = ALGORITHM_BULK};
    enum status status = variant_apply(&variant, build->variant ? build->variant : "", failure);
    if (status)
        return status;
    struct state *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    state->sizes = attention_sizes(routine);
    if (variant.algorithm == ALGORITHM_PLAIN || !suits_tensor_cores(routine, &state->sizes))
        return prepare_plain(build, failure);
#ifdef HAVE_CUDNN
    if (variant.algorithm != ALGORITHM_ASYNC && is_worth_fusing(routine))
        return prepare_fused(build, failure);
#endif
    return prepare_tensor(build, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct routine *routine = run->build->routine;
    const struct state *state = run->build->state;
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
    };
    /* The last tile also takes the jobs that are left over. */
    uint64_t end_tile = run->first_tile + run->tile_count;
    uint64_t end = end_tile == run->build->tile_count ? state->jobs : end_tile * state->tile_jobs;
    struct routine_grid grid = state->grid;
    enum status status = STATUS_OK;
    for (; !status && call.first_job < end; call.first_job += grid.blocks[0]) {
        uint64_t left = end - call.first_job;
        grid.blocks[0] = left < MAX_LAUNCH_JOBS ? (uint32_t)left : MAX_LAUNCH_JOBS;
        status = routine_launch(run, 0, &grid, &call, failure);
    }
    return status;
}

static void discard(void *opaque)
{
    struct state *state = opaque;
#ifdef HAVE_CUDNN
    if (state->fused)
        fused_attention_free(state->fused);
#endif
    free(state);
}

const struct cuda_routine cuda_attention = {.prepare = prepare, .queue = queue, .discard = discard};
