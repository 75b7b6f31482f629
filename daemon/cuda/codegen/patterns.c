#include "daemon/cuda/codegen/patterns.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_REUSE = 8,   /* times that a streamed operand's elements may be read */
    STEADY_SHARE = 4, /* runs in flight that usually share one load of a steady operand */
    MAX_KNOWN = 64,   /* larger counters stay out of the source */
    NARROW_LIMIT = INT32_MAX - (1 << 20), /* leaves room for the lanes past the end */
    LARGE_GATHER = 1 << 24,               /* elements */
};

bool operand_is_streamed(const struct phase *phase, const struct operand *operand)
{
    return operand->level == LEVEL_ELEMENT && operand_is_affine(operand) &&
           operand_elements(phase, operand) >= phase->rows * phase->width / MOST_REUSE;
}

bool phase_is_narrow(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        uint128_t reach = 0;
        for (uint32_t d = 0; d < phase->rank; d++)
            reach += (uint128_t)labs(phase->operands[i].strides[d]) *
                     (uint64_t)MAX(phase->shape[d] - 1, 0);
        if (reach >= NARROW_LIMIT)
            return false;
    }
    return MAX(phase->rows, phase->width) < NARROW_LIMIT;
}

void patterns_begin(struct geometry *geometry, const struct phase *phase, uint32_t along)
{
    struct runs *runs = &geometry->runs;
    geometry->rank = phase->rank;
    *runs = (struct runs){.fold = 1, .along = along, .narrow = phase_is_narrow(phase)};
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        runs->patterns[i].role = operand_gives_place(operand)          ? RUN_COUNTER
                                 : operand_is_streamed(phase, operand) ? RUN_STREAMED
                                                                       : RUN_REUSED;
    }
}

static bool moves_only(const struct phase *phase, const struct operand *operand, uint32_t first,
                       uint32_t end)
{
    for (uint32_t d = 0; d < phase->rank; d++) {
        if (operand->strides[d] && (d < first || d >= end))
            return false;
    }
    return true;
}

static bool is_steady(const struct phase *phase, const struct operand *operand)
{
    return phase->skeleton == SKELETON_COLUMNS && phase->width &&
           moves_only(phase, operand, 0, phase->row_rank);
}

/* Whether the operand's elements along the fold lie in the gaps between those along the run, as the
   channels of an image with channels last do. */
static bool is_woven(const struct runs *runs, const struct operand *operand, int64_t step)
{
    int64_t weave = runs->fold > 1 ? labs(operand->strides[runs->folded]) : 0;
    return weave && weave * (runs->fold - 1) < labs(step);
}

/* The stride of operand `index` along a run, if its runs should be moved as windows (see
   window.cuh); otherwise 0. */
static int window_step(const struct runs *runs, const struct phase *phase, uint32_t index)
{
    const struct operand *operand = &phase->operands[index];
    int64_t step = operand->strides[pattern_dimension(runs, index)];
    bool woven = is_woven(runs, operand, step);

    if (!operand_is_affine(operand) || operand->level != LEVEL_ELEMENT ||
        labs(step) > NEAR_ELEMENTS)
        return 0;
    if (operand->stored)
        return labs(step) == (woven ? runs->fold : 1) ? (int)step : 0;
    return woven || labs(step) * dtype_size(operand->dtype) < VECTOR_ALIGNMENT ? (int)step : 0;
}

uint32_t patterns_most_positions(const struct geometry *geometry, const struct phase *phase)
{
    const struct runs *runs = &geometry->runs;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t step = (uint32_t)abs(window_step(runs, phase, i));
        uint32_t own = dtype_size(operand->dtype) * MAX(step / runs->fold, 1);
        if (operand->level != LEVEL_ELEMENT)
            continue;
        if (operand->access == ACCESS_INDEXED)
            bytes += own;
        else if (!operand_moved_bytes(operand) || !operand->strides[pattern_dimension(runs, i)])
            bytes++;
        else if (is_steady(phase, operand))
            bytes += howmany(own, STEADY_SHARE);
        else
            bytes += howmany(own, operand->strides[runs->folded] ? 1 : runs->fold);
    }
    uint32_t room = geometry_thread_bytes(geometry->variant.threads);
    return MAX(MIN(geometry_copies(geometry), room / MAX(bytes, 1)), 1);
}

uint32_t patterns_vector(const struct geometry *geometry, const struct phase *phase, uint32_t most)
{
    const struct runs *runs = &geometry->runs;
    uint32_t widest = 1;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t size = dtype_size(operand->dtype),
                 step = (uint32_t)abs(window_step(runs, phase, i));
        if (runs->patterns[i].role == RUN_COUNTER)
            continue;
        if (runs->patterns[i].role == RUN_REUSED)
            size = step ? size / 2 : 1; /* a reused operand may take two accesses */
        else if (operand->stored && step)
            size *= step & -step; /* so that neighbouring threads write neighbouring bytes */
        widest = MAX(widest, size);
    }

    uint32_t vector = MAX(geometry->variant.vector / widest, 1);
    uint64_t length = (uint64_t)phase->shape[runs->along];
    while (vector > MAX(most, 1) || (length < 4 * (uint64_t)vector && length % vector))
        vector /= 2;
    return vector;
}

static bool repeats_an_array(const struct phase *phase, const struct operand *operand)
{
    for (const struct operand *other = phase->operands; other < operand; other++) {
        if (other->home == HOME_ARGUMENT && operand->home == HOME_ARGUMENT &&
            other->argument == operand->argument && operand_is_streamed(phase, other))
            return true;
    }
    return false;
}

uint32_t patterns_unroll(const struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu)
{
    const struct runs *runs = &geometry->runs;
    uint32_t bytes = 0;
    for (const struct operand *operand = phase->operands;
         operand < phase->operands + phase->operand_count; operand++) {
        if (!operand->stored && operand_is_streamed(phase, operand) &&
            !repeats_an_array(phase, operand))
            bytes += dtype_size(operand->dtype) * (operand->strides[runs->folded] ? runs->fold : 1);
    }
    /* A gather's loads wait for their indices, so it needs more of them in flight, above all
       where it is large or each is of one element. */
    if (phase->skeleton == SKELETON_STRIDED_MAP && phase_gathers(phase) &&
        (!bytes || geometry->vector * runs->fold == 1))
        return geometry->vector == 1 || phase->width >= LARGE_GATHER ? 4 : 2;
    if (!bytes)
        return 2;
    return howmany(geometry->variant.flight << 10,
                   gpu->resident_threads * geometry->vector * bytes);
}

/* Whether every gather from the operand has one index all along a run. */
static bool is_indexed_by_run(const struct runs *runs, const struct phase *phase, uint32_t index)
{
    bool moves[PHASE_MAX_NODES];
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        moves[i] = node->op == OP_LOAD && phase->operands[node->index].strides[runs->along];
        for (uint32_t k = 0; k < op_arity(node->op); k++)
            moves[i] |= moves[node->args[k]];
        if (node->op == OP_GATHER && gathered_operand(phase, node) == index && moves[node->args[1]])
            return false;
    }
    return true;
}

static struct run_pattern pattern_of(const struct geometry *geometry, const struct phase *phase,
                                     uint32_t index)
{
    const struct runs *runs = &geometry->runs;
    const struct operand *operand = &phase->operands[index];
    int64_t weave = runs->fold > 1 ? operand->strides[runs->folded] : 0;
    struct run_pattern pattern = {
        .role = runs->patterns[index].role,
        .step =
            geometry->vector > 1 && !operand->strides[pattern_dimension(runs, index)] ? 0 : RUN_ANY,
        .fold_step = weave ? RUN_ANY : 0,
        .steady = is_steady(phase, operand),
    };
    uint32_t run_bytes = geometry->vector * dtype_size(operand->dtype);
    if (operand->access == ACCESS_INDEXED && phase->skeleton == SKELETON_STRIDED_MAP &&
        operand->strides[runs->along] == 1 && geometry->vector > 1 && run_bytes >= 4 &&
        is_indexed_by_run(runs, phase, index))
        return (struct run_pattern){RUN_GATHERED, 0, pattern.fold_step,
                                    (int)MIN(run_bytes, VECTOR_ALIGNMENT), false};
    if (operand->access == ACCESS_COUNTER && weave && phase->shape[runs->folded] == runs->fold &&
        moves_only(phase, operand, runs->folded, runs->folded + 1) &&
        labs(weave) + labs(operand->offset / 8) < MAX_KNOWN)
        return (struct run_pattern){RUN_KNOWN, (int)(operand->offset / 8), (int)weave, 0, true};

    int step = window_step(runs, phase, index);
    bool woven = is_woven(runs, operand, step);
    uint32_t size = dtype_size(operand->dtype),
             bytes = geometry->vector * (uint32_t)abs(step) * size;
    uint32_t piece = MIN(bytes & -bytes, VECTOR_ALIGNMENT);
    if (piece >= 4 && piece > size && (geometry->vector > 1 || woven)) {
        pattern.step = step;
        pattern.fold_step = woven ? (int)weave : pattern.fold_step;
        pattern.piece = (int)piece;
    }
    return pattern;
}

bool patterns_aligned(const struct geometry *geometry, const struct phase *phase,
                      const uint64_t *addresses)
{
    const struct runs *runs = &geometry->runs;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct run_pattern *pattern = &runs->patterns[i];
        int64_t lowest = MIN(pattern->step, 0) * ((int64_t)geometry->vector - 1) +
                         MIN(pattern->fold_step, 0) * ((int64_t)runs->fold - 1);
        uint64_t size = dtype_size(phase->operands[i].dtype);
        uint64_t start = pattern->role == RUN_GATHERED ? addresses[i] * size
                                                       : addresses[i] + (uint64_t)lowest * size;
        if (pattern->piece && start & ((uint64_t)pattern->piece - 1))
            return false;
    }
    return true;
}

/* Whether the shape and the strides keep every run whole, and aligned as the first one is. */
static bool keeps_alignment(const struct geometry *geometry, const struct phase *phase,
                            uint32_t index)
{
    const struct runs *runs = &geometry->runs;
    const struct run_pattern *pattern = &runs->patterns[index];
    const struct operand *operand = &phase->operands[index];
    uint32_t own = pattern_dimension(runs, index);

    for (uint32_t d = 0; pattern->piece && d < phase->rank; d++) {
        int64_t bytes = operand->strides[d] * dtype_size(operand->dtype);
        if (runs->fold > 1 && d == runs->folded && pattern->fold_step != RUN_ANY)
            bytes *= phase->shape[d] == runs->fold ? 0 : runs->fold;
        if (d != own && bytes % pattern->piece)
            return false;
    }
    if (pattern->piece && !operand_slides(operand) &&
        operand->index_stride * dtype_size(operand->dtype) % pattern->piece)
        return false;
    return phase->shape[own] % geometry->vector == 0;
}

void patterns_finish(struct geometry *geometry, const struct phase *phase)
{
    struct runs *runs = &geometry->runs;
    uint64_t offsets[PHASE_MAX_OPERANDS];

    runs->alignable = true;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        runs->patterns[i] = pattern_of(geometry, phase, i);
        runs->alignable &= keeps_alignment(geometry, phase, i);
        offsets[i] = (uint64_t)phase->operands[i].offset;
        if (runs->patterns[i].role == RUN_GATHERED)
            offsets[i] /= dtype_size(phase->operands[i].dtype);
    }
    runs->alignable &= patterns_aligned(geometry, phase, offsets);
    runs->shifted_unroll = runs->alignable ? MAX(geometry->unroll / 2, 1) : geometry->unroll;
}
