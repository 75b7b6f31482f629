#include "daemon/ir/routines/stencil.h"
#include "daemon/cuda/routine.h"
#include "daemon/cuda/routines/alignment.h"
#include "kernels/routines/stencil_abi.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_COLUMNS = 8,
    /* Beyond these, a window does not fit in registers. A float64 takes two words. */
    MAX_POOL_STRIDE = 4,
    MAX_BLUR_WORDS = 125,
    MAX_BLUR_SUM_WORDS = 64,
    MAX_UNROLLED_ROWS = 8,
    PART_TAPS = 1024, /* that a thread takes in one launch */
    /* About as many taps take the time of moving a byte. */
    REGISTER_TAPS_PER_BYTE = 16,
    LOADED_TAPS_PER_BYTE = 4,
};

/* How the work is laid over threads. */
struct patching {
    bool in_registers;
    uint32_t threads;
    uint32_t piece, output_piece; /* elements of one load, and of one store */
    uint32_t columns, rows;       /* of a thread's patch */
};

/* A tile is one block. But if the window is cut into parts, it is one of those for a band of blocks
   that fills the GPU. */
struct stencil_state {
    struct stencil_call call;
    uint32_t threads;
    uint32_t part_down, part_across;
    uint64_t parts;
    uint64_t blocks, tile_blocks;
};

static uint32_t word_count(const struct stencil *stencil)
{
    return stencil->dtype == DTYPE_FLOAT64 ? 2 : 1;
}

static bool fits_registers(const struct stencil *stencil)
{
    const struct window_axis *down = &stencil->down, *across = &stencil->across;
    int64_t taps = down->size * across->size, words = word_count(stencil);
    if (stencil->operation == STENCIL_BLUR)
        return taps * words <= MAX_BLUR_WORDS &&
               MAX(down->size, across->size) * words <= MAX_BLUR_SUM_WORDS;
    return taps <= STENCIL_POOL_TAPS && MAX(down->stride, across->stride) <= MAX_POOL_STRIDE &&
           MAX(down->dilation, across->dilation) == 1;
}

/* A blur's patch costs some steps to start, so it is as tall as leaves the GPU enough threads. */
static uint32_t blur_rows(const struct stencil *stencil, const struct gpu_limits *gpu,
                          uint32_t columns)
{
    int64_t lines =
        stencil->planes * stencil->down.output * howmany(stencil->across.output, columns);
    int64_t wanted = MAX(MIN(lines / ((int64_t)gpu->multiprocessors * 1024), 32), 2);
    return (uint32_t)howmany(stencil->down.output, howmany(stencil->down.output, wanted));
}

/* A patch is a whole vector wide. Where the rows allow only narrow accesses, so wide a patch would
   spread a warp's access over many cache lines, so it is just wide enough to share some loads. */
static uint32_t patch_columns(const struct stencil *stencil, uint32_t widest)
{
    const struct window_axis *across = &stencil->across;
    bool blurs = stencil->operation == STENCIL_BLUR;
    uint32_t step = common_power((uint64_t)across->stride, widest);
    uint32_t columns = MIN(MAX(common_power((uint64_t)across->input, widest) / step, blurs ? 4 : 2),
                           widest / step);
    while (blurs && stencil->down.size * columns * word_count(stencil) > MAX_BLUR_SUM_WORDS)
        columns /= 2;
    return MAX(columns, 1);
}

/* A variant's `vector` is the widest access, and its `flight` a patch's rows. */
static struct patching choose(const struct stencil *stencil, const struct gpu_limits *gpu,
                              const struct variant *variant)
{
    const struct window_axis *across = &stencil->across;
    if (stencil->operation != STENCIL_JACOBI &&
        (variant->algorithm == ALGORITHM_PLAIN || !fits_registers(stencil)))
        return (struct patching){
            .threads = variant->threads,
            .piece = 1,
            .output_piece = 1,
            .columns = 1,
            .rows = stencil->operation == STENCIL_BLUR ? MAX_UNROLLED_ROWS : 1,
        };

    uint32_t widest = MIN(MAX(variant->vector / dtype_size(stencil->dtype), 1), MAX_COLUMNS);
    struct patching choice = {true, variant->threads, .columns = patch_columns(stencil, widest)};
    choice.piece =
        common_power((uint64_t)(across->input | choice.columns * across->stride), widest);
    choice.output_piece = common_power((uint64_t)across->output, choice.columns);
    if (stencil->operation == STENCIL_BLUR)
        choice.rows = variant->flight ? variant->flight : blur_rows(stencil, gpu, choice.columns);
    else if (variant->flight)
        choice.rows = MIN(variant->flight, MAX_UNROLLED_ROWS);
    else
        choice.rows = stencil->operation == STENCIL_JACOBI ? MAX_UNROLLED_ROWS : 4;
    return choice;
}

/* Eight bytes of the value that lies around a plane. */
static uint64_t outside_bits(const struct stencil *stencil)
{
    static const uint64_t least[DTYPE_COUNT] = {
        [DTYPE_INT8] = 0x8080808080808080,    [DTYPE_INT16] = 0x8000800080008000,
        [DTYPE_INT32] = 0x8000000080000000,   [DTYPE_INT64] = 0x8000000000000000,
        [DTYPE_FLOAT16] = 0xfc00fc00fc00fc00, [DTYPE_BFLOAT16] = 0xff80ff80ff80ff80,
        [DTYPE_FLOAT32] = 0xff800000ff800000, [DTYPE_FLOAT64] = 0xfff0000000000000,
    };
    return stencil->operation == STENCIL_MAX_POOL ? least[stencil->dtype] : 0;
}

static enum status add_kernel(struct routine_build *build, const struct stencil *stencil,
                              const struct patching *choice, struct failure *failure)
{
    static const struct window_axis unused = {.size = 1, .stride = 1};
    const struct window_axis *down = choice->in_registers ? &stencil->down : &unused;
    const struct window_axis *across = choice->in_registers ? &stencil->across : &unused;
    static const char *const functions[][2] = {
        [STENCIL_MAX_POOL] = {"pool_any_window", "pool_in_registers"},
        [STENCIL_BLUR] = {"blur_any_window", "blur_in_registers"},
        [STENCIL_JACOBI] = {NULL, "jacobi"},
    };
    const char *function = functions[stencil->operation][choice->in_registers];
    bool blurs = stencil->operation == STENCIL_BLUR;
    /* A blur's rows depend on the array's size, so they are an argument and not in the source. */
    uint32_t rows = blurs && choice->in_registers ? 1 : choice->rows;
    (void)snprintf(build->description, sizeof build->description,
                   "%s: threads=%u,vector=%u,flight=%u", function, choice->threads,
                   choice->piece * dtype_size(stencil->dtype), choice->rows);
    return routine_add_kernel(
        build, "stencil", 0, failure,
        "#include \"kernels/common/types.cuh\"\n"
        "using T = %s;\n"
        "constexpr uint64 OUTSIDE = %#" PRIx64 ";\n"
        "constexpr int THREADS = %u, PIECE = %u, OUTPUT_PIECE = %u, COLUMNS = %u, ROWS = %u;\n"
        "constexpr int WINDOW_DOWN = %d, STRIDE_DOWN = %d, PADDING_DOWN = %d;\n"
        "constexpr int WINDOW_ACROSS = %d, STRIDE_ACROSS = %d, PADDING_ACROSS = %d;\n"
        "#include \"kernels/routines/%s.cuh\"\n"
        "extern \"C\" __global__ __launch_bounds__(THREADS)\n"
        "void stencil(const __grid_constant__ stencil_call call) { %s(call); }\n",
        dtype_name(stencil->dtype), outside_bits(stencil), choice->threads, choice->piece,
        choice->output_piece, choice->columns, rows, (int)down->size, (int)down->stride,
        (int)down->padding, (int)across->size, (int)across->stride, (int)across->padding,
        blurs ? "blur" : "stencil", function);
}

static struct stencil_extents extents_of(const struct window_axis *axis)
{
    return (struct stencil_extents){(uint32_t)axis->input,      (uint32_t)axis->output,
                                    (uint32_t)axis->size,       (uint32_t)axis->stride,
                                    (uint32_t)axis->padding,    (uint32_t)axis->dilation,
                                    .end = (uint32_t)axis->size};
}

/* A part is whole columns of the window or lies within one, so a blur's order is the same. */
static void cut_window(struct routine_build *build, const struct stencil *stencil)
{
    struct stencil_state *state = build->state;
    const struct stencil_call *call = &state->call;
    state->part_down = MIN(call->down.window, PART_TAPS);
    uint32_t column_taps = state->part_down + 2 * (call->patch_rows - 1); /* with its start */
    state->part_across = MIN(call->across.window, howmany(PART_TAPS, column_taps));
    state->parts = (uint64_t)howmany(call->down.window, state->part_down) *
                   howmany(call->across.window, state->part_across);
    if (state->parts > 1) {
        state->tile_blocks =
            build->gpu->multiprocessors * build->gpu->resident_threads / state->threads;
        build->work_bytes = MIN(state->tile_blocks, state->blocks) * state->threads *
                            call->patch_rows * sizeof(uint64_t);
    }
    build->tile_count = howmany(state->blocks, state->tile_blocks) * state->parts;

    /* A band with few blocks takes nearly as long as a full one. */
    double taps = (double)(build->tile_count * state->tile_blocks) * state->threads *
                  call->patch_rows * column_taps * state->part_across;
    double spread = MIN((double)call->across.stride * dtype_size(stencil->dtype), SECTOR_BYTES);
    build->cost_bytes =
        routine_bytes(build->routine) +
        taps * (stencil->operation == STENCIL_BLUR ? 1 : spread) / LOADED_TAPS_PER_BYTE;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct variant variant = {.algorithm = ALGORITHM_REGISTERS, .threads = 128, .vector = 16};
    if (build->variant && variant_apply(&variant, build->variant, failure))
        return failure->status;
    struct stencil stencil = stencil_of(build->routine);
    struct patching choice = choose(&stencil, build->gpu, &variant);
    struct stencil_state *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);

    struct stencil_call *call = &state->call;
    call->down = extents_of(&stencil.down);
    call->across = extents_of(&stencil.across);
    call->patch_rows = choice.rows;
    call->patches_across = howmany(call->across.output, choice.columns);
    call->patches_down = howmany(call->down.output, choice.rows);
    call->patch_count = (uint64_t)stencil.planes * call->patches_down * call->patches_across;
    state->threads = choice.threads;
    state->parts = state->tile_blocks = 1;
    build->tile_count = state->blocks = howmany(call->patch_count, choice.threads);
    if (!choice.in_registers)
        cut_window(build, &stencil);
    else
        build->cost_bytes = routine_bytes(build->routine) + build->routine->operations *
                                                                word_count(&stencil) /
                                                                REGISTER_TAPS_PER_BYTE;
    return add_kernel(build, &stencil, &choice, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct stencil_state *state = run->build->state;
    struct stencil_call call = state->call;
    call.x = run->arrays[0];
    call.weight = run->arrays[1];
    call.y = run->arrays[run->build->routine->input_count];
    call.carried = run->work;
    if (state->parts == 1) {
        call.first_patch = run->first_tile * state->threads;
        struct routine_grid grid = {{(uint32_t)run->tile_count}, .threads = state->threads};
        return routine_launch(run, 0, &grid, &call, failure);
    }
    uint32_t column_parts = howmany(call.down.window, state->part_down);
    for (uint64_t tile = run->first_tile; tile < run->first_tile + run->tile_count; tile++) {
        uint64_t block = tile / state->parts * state->tile_blocks, part = tile % state->parts;
        call.first_patch = block * state->threads;
        call.down.first = (uint32_t)(part % column_parts) * state->part_down;
        call.down.end = MIN(call.down.first + state->part_down, call.down.window);
        call.across.first = (uint32_t)(part / column_parts) * state->part_across;
        call.across.end = MIN(call.across.first + state->part_across, call.across.window);
        struct routine_grid grid = {{(uint32_t)MIN(state->tile_blocks, state->blocks - block)},
                                    .threads = state->threads};
        if (routine_launch(run, 0, &grid, &call, failure))
            return failure->status;
    }
    return STATUS_OK;
}

const struct cuda_routine cuda_stencil = {.prepare = prepare, .queue = queue, .is_prompt = true};
