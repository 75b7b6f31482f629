/* Chooses the runs of strided maps, transposes and column reductions. */
#include "daemon/cuda/codegen/runs.h"

#include "daemon/cuda/codegen/patterns.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_UNROLL = 8,
    MAX_SINGLES = 16, /* the unroll of long columns whose runs are single elements */
    PLAIN_UNROLL = 4,
    MAX_TURNED = 16,
    SMALL_BLOCK = 64, /* threads; with fewer, the blocks of a multiprocessor cannot fill it */
    /* A fold can add a dimension to the call, which must still fit CALL_MAX_WORDS. */
    MAX_FOLDED_OPERANDS = PHASE_MAX_OPERANDS / 2,
    MAX_TOTALS_BYTES = 128, /* of one thread */
    MAX_BLOCK_TOTALS_BYTES = 64 << 10,
    LONGEST_LANE = 2048, /* the most elements that a thread sums in turn, for accuracy */
    SHORTEST_LANE = 8,   /* below this, a partial result costs more than its elements */
    LARGE_RUNS = 512,    /* across a large matrix */
    LARGE_WIDTH = 2048,
};

/* Counts only the streamed operands, as the others stay in a cache. */
struct policy_key runs_policy_key(const struct phase *phase)
{
    struct policy_key key = {.skeleton = phase->skeleton, .element = 1};
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand_is_streamed(phase, operand)) {
            key.element = MAX(key.element, dtype_size(operand->dtype));
            key.inputs += !operand->stored;
        }
    }
    key.bytes = phase->rows * phase->width * key.element;
    key.row_bytes = phase->skeleton == SKELETON_COLUMNS ? phase->width * key.element : 0;
    return key;
}

static uint32_t power_of_two_below(uint64_t n)
{
    return 1U << (63 - __builtin_clzll(MIN(MAX(n, 1), UINT32_MAX)));
}

static const struct operand *lead_of(const struct phase *phase)
{
    return &phase->operands[phase->stores[0].operand];
}

/* Whether a step along dimension `d` keeps the output's alignment, as a fold's stores need. */
static bool stays_aligned(const struct phase *phase, uint32_t d)
{
    const struct operand *lead = lead_of(phase);
    return lead->strides[d] * dtype_size(lead->dtype) % VECTOR_ALIGNMENT == 0;
}

/* Neighbouring threads should then share a short row, and so its trip to memory. Single bytes are
   too little for a thread. */
static bool gathers_along(const struct phase *phase, uint32_t d)
{
    for (const struct operand *x = phase->operands; x < phase->operands + phase->operand_count; x++)
        if (x->access == ACCESS_INDEXED && x->strides[d] == 1 && dtype_size(x->dtype) > 1)
            return true;
    return false;
}

/*
 * Folds a short dimension whose elements lie between those of a long one: in the output, as in a
 * stack of pairs, or in an input, as in an image of three channels. It also folds one along which a
 * streamed input is broadcast, as in other stacks.
 */
static void fold_short_dimension(struct runs *runs, const struct phase *phase)
{
    uint32_t last = phase->rank - 1;
    int64_t length = phase->shape[last];
    if (last && length <= NEAR_ELEMENTS && lead_of(phase)->strides[last - 1] == length) {
        if (gathers_along(phase, last))
            return;
        runs->fold = (uint32_t)length;
        runs->folded = last;
        runs->along = last - 1;
        return;
    }
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const int64_t *strides = phase->operands[i].strides;
        int64_t step = labs(strides[last]);
        if (runs->patterns[i].role != RUN_STREAMED || !step || step > NEAR_ELEMENTS)
            continue;
        for (uint32_t d = 0; d < last; d++) {
            if (labs(strides[d]) <= 1 && phase->shape[d] <= (strides[d] ? step : NEAR_ELEMENTS) &&
                stays_aligned(phase, d)) {
                runs->fold = (uint32_t)phase->shape[d];
                runs->folded = d;
            }
        }
    }
}

/* The bytes for one position of the inputs that vary along a run and are broadcast along `d`. */
static uint32_t reused_bytes(const struct runs *runs, const struct phase *phase, uint32_t d)
{
    uint32_t bytes = 0;
    for (const struct operand *operand = phase->operands;
         operand < phase->operands + phase->operand_count; operand++) {
        if (operand_is_affine(operand) && operand->strides[runs->along] && !operand->strides[d])
            bytes += dtype_size(operand->dtype);
    }
    return bytes;
}

/* Instead of unrolling, folds a dimension along which some inputs are broadcast, so that a thread
   loads those once. If they are larger than the output, that pays even where `unroll` is 1. */
static void fold_for_reuse(struct geometry *geometry, const struct phase *phase, uint32_t unroll)
{
    struct runs *runs = &geometry->runs;
    uint32_t best = 0;
    for (uint32_t d = 0; d < runs->along; d++) {
        uint32_t bytes = reused_bytes(runs, phase, d);
        uint32_t wanted = MAX(unroll, bytes / dtype_size(lead_of(phase)->dtype));
        uint32_t fold =
            stays_aligned(phase, d) ? MIN(power_of_two_below(wanted), NEAR_ELEMENTS) : 1;
        while (phase->shape[d] % fold)
            fold /= 2;
        uint32_t saved = bytes * (NEAR_ELEMENTS - NEAR_ELEMENTS / fold);
        if (saved && saved >= best) {
            best = saved;
            runs->fold = fold;
            runs->folded = d;
        }
    }
    while (runs->fold > 1 &&
           runs->fold * geometry->vector > patterns_most_positions(geometry, phase))
        runs->fold /= 2;
}

static uint32_t choose_unroll(const struct geometry *geometry, const struct phase *phase,
                              const struct gpu_limits *gpu)
{
    uint32_t positions = geometry->vector * geometry->runs.fold;
    uint32_t most = MAX(patterns_most_positions(geometry, phase) / positions, 1);
    bool is_single = phase->skeleton == SKELETON_COLUMNS && positions == 1 &&
                     !phase_gathers(phase) && phase->width >= (uint64_t)MAX_SINGLES * SHORTEST_LANE;
    most = MIN(most, is_single ? MAX_SINGLES : MAX_UNROLL);
    return MIN(patterns_unroll(geometry, phase, gpu), most);
}

static void fit_strided(struct geometry *geometry, const struct phase *phase,
                        const struct gpu_limits *gpu)
{
    struct runs *runs = &geometry->runs;
    bool dense = lead_of(phase)->strides[runs->along] == 1;
    bool may_fold = dense && phase->operand_count <= MAX_FOLDED_OPERANDS;

    if (may_fold && patterns_most_positions(geometry, phase) >= NEAR_ELEMENTS)
        fold_short_dimension(runs, phase);
    uint32_t most = patterns_most_positions(geometry, phase) / runs->fold;
    geometry->vector = dense ? patterns_vector(geometry, phase, most) : 1;
    if (may_fold && runs->fold == 1 && geometry->vector > 1)
        fold_for_reuse(geometry, phase, patterns_unroll(geometry, phase, gpu));
    geometry->unroll = choose_unroll(geometry, phase, gpu);
    geometry->rank += runs->fold > 1 && runs->fold < phase->shape[runs->folded];
}

/* With the runs that a ragged row needs at its ends. */
static int64_t plane_width(const struct geometry *geometry, const struct phase *phase)
{
    int64_t width = phase->shape[geometry->runs.along];
    return width + (width % geometry->vector ? 2 * geometry->vector : 0);
}

/* A patch lies in one plane, so a batch of small matrices needs small blocks. */
static void shrink_to_plane(struct geometry *geometry, const struct phase *phase)
{
    uint32_t *threads = &geometry->variant.threads;
    int64_t plane = plane_width(geometry, phase) * phase->shape[geometry->runs.across];
    while (*threads * geometry->unroll * geometry->vector >= 2 * plane && *threads > 32) {
        if (*threads > SMALL_BLOCK || geometry->unroll == 1)
            *threads /= 2;
        else
            geometry->unroll /= 2;
    }
}

/* Makes the patch as square as its dimensions allow. transpose.cuh needs it two runs wide or
   more. */
static void shape_patch(struct geometry *geometry, const struct phase *phase)
{
    struct runs *runs = &geometry->runs;
    uint32_t vector = geometry->vector, x = 2 * vector, y = vector;
    int64_t width = plane_width(geometry, phase), height = phase->shape[runs->across];

    while (x * y < geometry->variant.threads * geometry->unroll * vector) {
        if (y >= height || (x <= y && x < width))
            x *= 2;
        else
            y *= 2;
    }
    runs->patch_x = x;
    runs->patch_y = y;
}

/* Marks the inputs to turn, and gives their bytes at one position. */
static uint32_t turn_inputs(struct runs *runs, const struct phase *phase)
{
    uint32_t bytes = 0, count = 0;
    runs->across = phase_crossing(phase);
    for (uint32_t i = 0; i < phase->operand_count && count < MAX_TURNED; i++) {
        if (operand_crosses(phase, &phase->operands[i], runs->across)) {
            runs->patterns[i].role = RUN_TURNED;
            bytes += dtype_size(phase->operands[i].dtype);
            count++;
        }
    }
    return bytes;
}

static void fit_transpose(struct geometry *geometry, const struct phase *phase,
                          const struct gpu_limits *gpu)
{
    struct runs *runs = &geometry->runs;
    uint32_t bytes = turn_inputs(runs, phase);
    uint32_t most = patterns_most_positions(geometry, phase);
    bool dense = lead_of(phase)->strides[runs->along] == 1;
    uint32_t vector = geometry->vector =
        dense ? patterns_vector(geometry, phase, (uint32_t)MIN(most, phase->shape[runs->across]))
              : 1;

    geometry->unroll = power_of_two_below(choose_unroll(geometry, phase, gpu));
    shrink_to_plane(geometry, phase);
    for (;;) {
        shape_patch(geometry, phase);
        uint32_t gaps = runs->patch_x / vector * MAX(vector, 4);
        if ((runs->patch_x * runs->patch_y + gaps + 16) * bytes <= GEOMETRY_MAX_SHARED_BYTES)
            return;
        if (geometry->unroll > 1)
            geometry->unroll /= 2;
        else
            geometry->variant.threads /= 2;
    }
}

void runs_fit_map(struct geometry *geometry, const struct phase *phase,
                  const struct gpu_limits *gpu)
{
    struct runs *runs = &geometry->runs;
    patterns_begin(geometry, phase, phase->rank - 1);
    if (geometry->variant.algorithm == ALGORITHM_PLAIN) {
        geometry->vector = 1;
        geometry->unroll = MIN(patterns_most_positions(geometry, phase), PLAIN_UNROLL);
    } else {
        geometry->variant.algorithm = ALGORITHM_REGISTERS;
        (phase->skeleton == SKELETON_TRANSPOSE ? fit_transpose : fit_strided)(geometry, phase, gpu);
    }
    patterns_finish(geometry, phase);
    runs->in_order = !runs->patch_x && (runs->fold == 1 || runs->folded > runs->along);
    geometry->tiling = tiling_make(phase, 1,
                                   (uint64_t)geometry->variant.threads * geometry->unroll *
                                       geometry->vector * runs->fold);
}

/* Whether a large input of a column reduction lies nearest along the positions. */
static bool has_input_along_rows(const struct phase *phase)
{
    for (const struct operand *operand = phase->operands;
         operand < phase->operands + phase->operand_count; operand++) {
        if (!phase->order_cost && operand_streams(phase, operand) &&
            labs(operand->strides[phase->rank - 1]) < labs(operand->strides[phase->row_rank - 1]))
            return true;
    }
    return false;
}

/*
 * How many runs wide a tile of a column reduction is. Narrow tiles fill the GPU with fewer partial
 * results, so most are one cache line wide. A large matrix streams faster a warp wide, and only a
 * problem too small to fill the GPU gets narrower ones. An input that lies the other way needs a
 * warp to take several positions.
 */
static uint32_t choose_tile_runs(const struct geometry *geometry, const struct phase *phase,
                                 const struct gpu_limits *gpu, uint32_t run_bytes)
{
    uint32_t threads = geometry->variant.threads;
    uint64_t all = howmany(phase->rows, geometry->vector);
    uint64_t wave = (uint64_t)geometry->variant.blocks * gpu->multiprocessors;
    uint32_t lanes = MIN(power_of_two_below(phase->width / geometry->unroll), threads);
    uint32_t count = MAX(MIN(LINE_BYTES / run_bytes, 32), threads / lanes);

    if (all >= LARGE_RUNS && phase->width >= LARGE_WIDTH && !has_input_along_rows(phase))
        count = MAX(count, 32);
    while (count < threads && all / count >= 8 * wave && !has_input_along_rows(phase))
        count *= 2;
    while (count > 1 && count / 2 >= all)
        count /= 2;
    for (uint32_t half; phase->width <= (uint64_t)threads * SHORTEST_LANE && (half = count / 2);
         count = half) {
        if (half * run_bytes < SECTOR_BYTES || threads / half > lanes ||
            howmany(all, half) > gpu->multiprocessors)
            break;
    }
    return count;
}

static uint32_t rows_of_a_thread(const struct geometry *geometry)
{
    return geometry->runs.fold > 1 ? geometry->runs.fold : geometry->vector;
}

/* Splits the columns into equal tiles, about a multiple of the blocks that the GPU runs at once. */
static void split_columns(struct geometry *geometry, const struct phase *phase,
                          const struct gpu_limits *gpu, uint32_t run_bytes)
{
    const struct runs *runs = &geometry->runs;
    uint64_t threads = geometry->variant.threads;
    uint64_t round = threads / runs->tile_runs * (runs->fold > 1 ? geometry->vector : 1);
    uint64_t tile_rows = (uint64_t)runs->tile_runs * rows_of_a_thread(geometry);
    uint64_t row_tiles = howmany(phase->rows, tile_rows), rounds = howmany(phase->width, round);
    uint64_t wave = (uint64_t)geometry->variant.blocks * gpu->multiprocessors;
    uint64_t run = (uint64_t)geometry->vector * runs->fold;
    uint64_t positions = geometry_tile_positions(geometry, howmany(run_bytes, run));
    uint64_t longest = MIN(howmany(positions, threads * run), LONGEST_LANE);
    uint64_t fewest = MAX(howmany(rounds, longest), 1);
    uint64_t splits =
        fewest == 1 && row_tiles > wave / 2 ? 1 : roundup(fewest * row_tiles, wave) / row_tiles;

    splits = MIN(splits, howmany(GEOMETRY_MAX_SPLIT_TILES, row_tiles));
    geometry->tiling =
        tiling_make(phase, tile_rows, MAX(howmany(rounds, splits), SHORTEST_LANE) * round);
    geometry->tiling.rows_first = true;
}

static bool is_near_along(const struct phase *phase, uint32_t d)
{
    for (const struct operand *operand = phase->operands;
         operand < phase->operands + phase->operand_count; operand++) {
        if (operand->level == LEVEL_ELEMENT && operand_moved_bytes(operand) &&
            operand->strides[d] && labs(operand->strides[d]) <= NEAR_ELEMENTS)
            return true;
    }
    return false;
}

/* With only a few long rows, as an image's channels are, a thread takes all of them as its fold,
   and its runs lie along the positions. */
static void fold_thin_rows(struct geometry *geometry, const struct phase *phase, uint32_t most_rows)
{
    struct runs *runs = &geometry->runs;
    uint32_t last = phase->rank - 1;
    if (phase->shape[runs->along] <= MIN(most_rows, NEAR_ELEMENTS) && is_near_along(phase, last) &&
        phase->width >= (uint64_t)geometry->variant.threads * SHORTEST_LANE) {
        runs->fold = (uint32_t)phase->shape[runs->along];
        runs->folded = runs->along;
        runs->along = last;
    }
}

/* Gives the length of a run. A thread has room for the totals of `most_rows` rows. */
static uint32_t choose_column_runs(struct geometry *geometry, const struct phase *phase,
                                   uint32_t most_rows)
{
    struct runs *runs = &geometry->runs;
    uint32_t most = patterns_most_positions(geometry, phase);
    if (geometry->variant.algorithm == ALGORITHM_PLAIN || !is_near_along(phase, runs->along))
        return 1;

    fold_thin_rows(geometry, phase, MIN(most, most_rows));
    bool thin = runs->fold > 1;
    most = thin ? patterns_most_positions(geometry, phase) / runs->fold : MIN(most, most_rows);
    /* Tiles number the rows and positions flat, so a run must divide an inner dimension exactly. */
    bool inner = runs->along > (thin ? phase->row_rank : 0);
    uint32_t vector = patterns_vector(geometry, phase, most);
    while (inner && phase->shape[runs->along] % vector)
        vector /= 2;
    return vector;
}

void runs_fit_columns(struct geometry *geometry, const struct phase *phase,
                      const struct gpu_limits *gpu)
{
    struct variant *variant = &geometry->variant;
    struct runs *runs = &geometry->runs;

    if (variant->algorithm != ALGORITHM_PLAIN)
        variant->algorithm = ALGORITHM_REGISTERS;
    patterns_begin(geometry, phase, phase->row_rank - 1);
    uint32_t room = MIN(MAX_TOTALS_BYTES, MAX_BLOCK_TOTALS_BYTES / variant->threads);
    geometry->vector = choose_column_runs(geometry, phase, room / geometry->totals_bytes);
    /* A small problem is unrolled less, so that it spreads over more threads. */
    uint64_t share = howmany(phase->rows * phase->width / geometry->vector / runs->fold,
                             (uint64_t)variant->threads * gpu->multiprocessors);
    uint32_t unroll = phase->order_cost ? MIN(MAX(geometry_copies(geometry), 1), MAX_UNROLL)
                                        : choose_unroll(geometry, phase, gpu);
    geometry->unroll = MIN(unroll, power_of_two_below(2 * share - (share > 0)));
    patterns_finish(geometry, phase);

    uint32_t element =
        phase->order_cost ? GEOMETRY_FIXED_ORDER_BYTES : runs_policy_key(phase).element;
    uint32_t run_bytes = geometry->vector * runs->fold * element;
    for (;; variant->threads /= 2) {
        runs->tile_runs = runs->fold > 1 ? 1 : choose_tile_runs(geometry, phase, gpu, run_bytes);
        uint32_t layers = variant->threads / MAX(runs->tile_runs, 32);
        uint32_t totals =
            MAX(layers * runs->tile_runs * rows_of_a_thread(geometry), variant->threads);
        if (totals * geometry->totals_bytes <= GEOMETRY_MAX_SHARED_BYTES)
            break;
    }
    geometry->one_wave = true;
    split_columns(geometry, phase, gpu, run_bytes);
}
