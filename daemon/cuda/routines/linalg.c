/* A tile is one call of the library, for a large matrix or for many small ones. Between those, a
   few systems are solved sooner by Kiln's own kernels, as one tile. */
#include "daemon/cuda/routines/cusolver.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SIDE = 8192,
    THREADS = 256,
    WORK_ALIGNMENT = 256,
    TILE_COLUMNS = 1 << 18, /* of all its matrices; they may become a side of the library's grids */
    BYTES_PER_NS = 3000,
};

enum {
    KERNEL_START,
    KERNEL_CHECK,
};

struct state {
    struct linalg_part whole, first;
    bool is_batched, is_own;
};

/* A batched call gives each matrix one block. The other takes a microsecond or so for each row. */
static bool suits_batches(const struct linalg_part *whole)
{
    return whole->side <= 32 || (whole->side <= 512 && whole->matrices * 64 > whole->side);
}

static bool suits_own_kernels(const struct linalg_part *whole, const struct gpu_limits *gpu)
{
    int64_t blocks = whole->matrices * howmany(whole->columns, LU_PANEL);
    return whole->step != LINALG_CHOLESKY && whole->side > 32 && whole->side <= LU_MAX_SIDE &&
           gpu->has_fast_float64 && blocks <= 2 * (int64_t)gpu->multiprocessors;
}

static enum status prepare_own(struct routine_build *build, const struct linalg_part *whole,
                               struct failure *failure)
{
    const char *source =
        whole->is_complex
            ? "#define Number complex128\n#include \"kernels/routines/linalg_lu.cuh\"\n"
            : "#define Number float64\n#include \"kernels/routines/linalg_lu.cuh\"\n";
    build->tile_count = 1;
    build->cost_bytes = (double)whole->side * 1000 * BYTES_PER_NS;
    snprintf(build->description, sizeof build->description, "linalg: panels");
    if (whole->step == LINALG_SUBSTITUTE)
        return routine_add_kernel(build, "kiln_linalg_substitute", 0, failure, "%s", source);
    build->zeroed_bytes = (uint64_t)whole->matrices * sizeof(struct lu_progress);
    if (routine_add_kernel(build, "kiln_linalg_factorise", 0, failure, "%s", source))
        return failure->status;
    return routine_add_kernel(build, "kiln_linalg_exchange", 0, failure, "%s", source);
}

static enum status queue_own(const struct routine_run *run, const struct linalg_part *whole,
                             struct linalg_call *call, struct failure *failure)
{
    uint32_t width = whole->step == LINALG_LU ? LU_PANEL : SUBSTITUTE_PANEL;
    struct routine_grid grid = {{howmany(call->columns, width), call->matrices},
                                .threads = roundup(call->side, 32U)};
    enum status status = STATUS_OK;
    call->workspace = run->zeroed;
    for (uint32_t kernel = 0; !status && kernel < run->build->kernel_count; kernel++)
        status = routine_launch(run, kernel, &grid, call, failure);
    return status;
}

static double operations_per_ns(const struct routine_build *build, bool is_batched)
{
    return !build->gpu->has_fast_float64 ? 200 : is_batched ? 1000 : 10000;
}

static uint64_t list_bytes(const struct state *state)
{
    return roundup((uint64_t)state->first.matrices * sizeof(uint64_t), (uint64_t)WORK_ALIGNMENT);
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct linalg_part whole = linalg_whole(build->routine);
    if (linalg_check_side(&whole, MAX_SIDE, failure))
        return failure->status;
    struct state *state = build->state = malloc(sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    *state = (struct state){whole, whole, .is_own = suits_own_kernels(&whole, build->gpu)};
    if (state->is_own)
        return prepare_own(build, &whole, failure);

    bool is_batched = state->is_batched = suits_batches(&whole);
    double ns = linalg_operations(&whole) / operations_per_ns(build, is_batched);
    double share = fmin(3e6 / ns, TILE_COLUMNS / ((double)whole.matrices * (double)whole.columns));
    state->first = linalg_cut(whole, share);
    if (!is_batched)
        state->first.matrices = 1;
    build->is_serial = true;
    build->tile_count = linalg_tile_count(&whole, &state->first);
    ns += (double)build->tile_count * (double)whole.side * 1000;
    build->cost_bytes = 2 * routine_bytes(build->routine) + ns * BYTES_PER_NS;
    snprintf(build->description, sizeof build->description, "linalg: cuSOLVER%s",
             is_batched ? ", batched" : "");

    const char *source = "#include \"kernels/routines/linalg.cuh\"\n";
    struct linalg_part last = linalg_tile(&whole, state->first, build->tile_count - 1);
    if (routine_add_kernel(build, "kiln_linalg_start", 0, failure, "%s", source) ||
        routine_add_kernel(build, "kiln_linalg_check", 0, failure, "%s", source) ||
        cusolver_prepare(&state->first, is_batched, &build->work_bytes, failure) ||
        (build->tile_count > 1 && cusolver_prepare(&last, is_batched, &build->work_bytes, failure)))
        return failure->status;
    build->work_bytes += 3 * list_bytes(state);
    return STATUS_OK;
}

static enum status queue_tile(const struct routine_run *run, uint64_t index,
                              struct failure *failure)
{
    const struct routine *routine = run->build->routine;
    const struct state *state = run->build->state;
    const struct linalg_part part = linalg_tile(&state->whole, state->first, index);
    uint64_t size = (uint64_t)linalg_element_bytes(&part), side = (uint64_t)part.side;
    uint64_t start = (uint64_t)part.first_element * size, row = (uint64_t)part.first_matrix * side;
    struct linalg_call call = {
        .given = run->arrays[0] + start,
        .results = run->arrays[routine->input_count] + start,
        .factors = run->arrays[LINALG_FACTORS] + row * side * size,
        .pivots = run->arrays[LINALG_PIVOTS] + row * sizeof(int32_t),
        .result_list = run->work,
        .factor_list = run->work + list_bytes(state),
        .infos = run->work + 2 * list_bytes(state),
        .workspace = run->work + 3 * list_bytes(state),
        .result_bytes = (uint64_t)part.columns * side * size,
        .factor_bytes = side * side * size,
        .verdict = run->verdict,
        .first_verdict = routine->first_verdict,
        .matrices = (uint32_t)part.matrices,
        .side = (uint32_t)side,
        .columns = (uint32_t)part.columns,
        .is_lower = part.step == LINALG_CHOLESKY,
    };
    if (state->is_own)
        return queue_own(run, &part, &call, failure);
    bool is_checked = part.step != LINALG_SUBSTITUTE;
    if (is_checked && !state->is_batched) {
        call.spoilt = call.infos + sizeof(int32_t);
        if (routine_clear(run, call.spoilt, sizeof(int32_t), failure))
            return failure->status;
    }
    uint64_t words = call.matrices * call.result_bytes / sizeof(double);
    struct routine_grid grid = {{(uint32_t)howmany(words, THREADS)}, .threads = THREADS};
    if (routine_launch(run, KERNEL_START, &grid, &call, failure) ||
        cusolver_queue(&part, state->is_batched, &call, run->stream, failure))
        return failure->status;
    grid.blocks[0] = howmany(MAX(call.matrices, call.side), THREADS);
    return is_checked ? routine_launch(run, KERNEL_CHECK, &grid, &call, failure) : STATUS_OK;
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    enum status status = STATUS_OK;
    for (uint64_t i = 0; !status && i < run->tile_count; i++)
        status = queue_tile(run, run->first_tile + i, failure);
    return status;
}

const struct cuda_routine cuda_linalg = {.find = cusolver_find, .prepare = prepare, .queue = queue};
