#include "daemon/plan/arrange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Of SKELETON_PAIRS. */
enum {
    LEAST_PAIRED_SIDE = 8,
    LEAST_PAIRS = 1 << 14, /* to fill a GPU, as a row is never split */
    LEAST_PAIRED_POSITIONS = 1 << 22,
    /* Its inputs cannot be fed, so one with more elements must not dwarf the results. */
    MOST_UNFED_ELEMENTS = 1 << 26,
    MOST_INPUT_PER_RESULT = 4,
};

/* The operand whose layout the phase follows: a map's first store, or else the first of the
   operands that moves along the most dimensions. */
static const struct operand *leading_operand(const struct phase *phase, bool reduces)
{
    const struct operand *lead = &phase->operands[phase->stores[0].operand];
    uint32_t most = 0;
    for (uint32_t i = 0; (reduces || phase_scatters(phase)) && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t moving = operand_gathers_runs(phase, operand) ? phase->rank : 0;
        for (uint32_t d = 0; operand_is_affine(operand) && d < phase->rank; d++)
            moving += operand->strides[d] != 0;
        if (operand->level == LEVEL_ELEMENT && moving > most) {
            lead = operand;
            most = moving;
        }
    }
    return lead;
}

/* How far apart neighbours along the dimension lie; farthest where the operand does not move. */
static int64_t distance(const struct operand *operand, uint32_t d)
{
    return operand->strides[d] ? labs(operand->strides[d]) : INT64_MAX;
}

static void swap(int64_t values[LIMIT_DIMS], uint32_t d)
{
    int64_t kept = values[d];
    values[d] = values[d + 1];
    values[d + 1] = kept;
}

static void swap_with_next(struct phase *phase, uint32_t d)
{
    swap(phase->shape, d);
    for (uint32_t i = 0; i < phase->operand_count; i++)
        swap(phase->operands[i].strides, d);
}

static void put_rows_first(struct phase *phase, uint32_t reduced)
{
    for (uint32_t d = 0; d < phase->rank; d++) {
        if (reduced >> d & 1)
            continue;
        for (uint32_t k = d; k > phase->row_rank; k--)
            swap_with_next(phase, k - 1);
        phase->row_rank++;
    }
}

static void sort_dimensions(struct phase *phase, const struct operand *lead, uint32_t first,
                            uint32_t end)
{
    for (uint32_t d = first + 1; d < end; d++)
        for (uint32_t k = d; k > first && distance(lead, k - 1) < distance(lead, k); k--)
            swap_with_next(phase, k - 1);
}

static void flip_dimension(struct phase *phase, uint32_t d)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        struct operand *operand = &phase->operands[i];
        operand->offset += (phase->shape[d] - 1) * operand->strides[d] * dtype_size(operand->dtype);
        operand->strides[d] = -operand->strides[d];
    }
}

static bool joins_next(const struct phase *phase, uint32_t d)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const int64_t *strides = phase->operands[i].strides;
        if (strides[d] != strides[d + 1] * phase->shape[d + 1])
            return false;
    }
    return d + 1 != phase->row_rank;
}

static void drop(int64_t values[LIMIT_DIMS], uint32_t d)
{
    memmove(&values[d], &values[d + 1], (LIMIT_DIMS - 1 - d) * sizeof values[0]);
    values[LIMIT_DIMS - 1] = 0;
}

static void merge_dimensions(struct phase *phase)
{
    for (uint32_t d = phase->rank - 1; d-- > 0;) {
        if (!joins_next(phase, d))
            continue;
        phase->shape[d + 1] *= phase->shape[d];
        drop(phase->shape, d);
        for (uint32_t i = 0; i < phase->operand_count; i++)
            drop(phase->operands[i].strides, d);
        phase->rank--;
        phase->row_rank -= d < phase->row_rank;
    }
}

static bool counts_positions(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->node_count; i++)
        if (op_finds_position(phase->nodes[i].op))
            return true;
    return false;
}

/* A column reduction copes with inputs that lie either way, and one along rows does not. */
static bool has_crossing_input(const struct phase *phase)
{
    uint32_t d = phase->row_rank - 1;
    for (uint32_t i = 0; phase->row_rank && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (phase->shape[d] >= CROSSING_SIDE && operand_streams(phase, operand) &&
            operand_crosses(phase, operand, d))
            return true;
    }
    return false;
}

static enum skeleton pick_skeleton(const struct phase *phase, const struct operand *lead,
                                   bool reduces)
{
    bool contiguous = phase->rank == 1 && !phase_checks(phase);
    for (uint32_t i = 0; i < phase->operand_count; i++)
        contiguous &= operand_is_affine(&phase->operands[i]) &&
                      (phase->operands[i].strides[0] == 0 || phase->operands[i].strides[0] == 1);
    if (phase_scatters(phase))
        return SKELETON_SCATTER;
    if (!reduces && phase_crossing(phase) != phase->rank - 1)
        return SKELETON_TRANSPOSE;
    if (!reduces)
        return contiguous ? SKELETON_MAP : SKELETON_STRIDED_MAP;
    if (contiguous)
        return SKELETON_REDUCE;
    uint32_t nearest = phase->rank - 1;
    for (uint32_t d = nearest; d-- > 0;)
        if (distance(lead, d) < distance(lead, nearest))
            nearest = d;
    bool across = nearest < phase->row_rank && lead->level == LEVEL_ELEMENT;
    return across || has_crossing_input(phase) ? SKELETON_COLUMNS : SKELETON_ROWS;
}

static bool may_take_pairs(const struct phase *phase)
{
    if (phase->rank != phase->row_rank + 1 || phase->rows < LEAST_PAIRS ||
        phase->rows * phase->width < LEAST_PAIRED_POSITIONS || phase_gathers(phase) ||
        phase_checks(phase) ||
        phase->width > PHASE_MAX_PAIRED_INSTRUCTIONS / phase_instructions(phase))
        return false;
    uint32_t bytes = 0;
    for (const struct operand *x = phase->operands; x < phase->operands + phase->operand_count;
         x++) {
        if (x->home == HOME_ARGUMENT &&
            operand_elements(phase, x) >
                MAX(MOST_UNFED_ELEMENTS, MOST_INPUT_PER_RESULT * phase->rows))
            return false;
        bytes += x->level == LEVEL_ELEMENT ? dtype_size(x->dtype) : 0;
    }
    return bytes <= PHASE_MAX_PAIRED_BYTES;
}

/* How many pairs the two dimensions make; 0 if an input moves along both. */
static int64_t count_pairs(const struct phase *phase, uint32_t y, uint32_t x)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->level == LEVEL_ELEMENT && operand->strides[y] && operand->strides[x])
            return 0;
    }
    bool is_thin = MIN(phase->shape[y], phase->shape[x]) < LEAST_PAIRED_SIDE;
    return is_thin ? 0 : phase->shape[y] * phase->shape[x];
}

/* Makes a reduction SKELETON_PAIRS if that suits it. The output's nearer side comes last. */
static void try_pairs(struct phase *phase)
{
    uint32_t first = 0, second = 0;
    int64_t most = 0;
    for (uint32_t x = 1; x < phase->row_rank; x++) {
        for (uint32_t y = 0; y < x; y++) {
            if (count_pairs(phase, y, x) > most) {
                most = count_pairs(phase, y, x);
                first = y;
                second = x;
            }
        }
    }
    if (!most || !may_take_pairs(phase))
        return;
    for (; second + 1 < phase->row_rank; second++)
        swap_with_next(phase, second);
    for (; first + 1 < second; first++)
        swap_with_next(phase, first);
    sort_dimensions(phase, &phase->operands[phase->stores[0].operand], first, phase->row_rank);
    phase->skeleton = SKELETON_PAIRS;
}

void phase_arrange(struct phase *phase, uint32_t reduced)
{
    if (phase->rank == 0) {
        phase->shape[phase->rank++] = 1;
        for (uint32_t i = 0; i < phase->operand_count; i++)
            phase->operands[i].strides[0] = 1;
    }
    bool reduces_last = reduced >> (phase->rank - 1);
    if (reduced)
        put_rows_first(phase, reduced);

    const struct operand *lead = leading_operand(phase, reduced != 0);
    if (!phase->order_cost)
        sort_dimensions(phase, lead, 0, phase->row_rank);
    if (!phase->order_cost && !phase->segments.count && !counts_positions(phase) &&
        phase->skeleton != SKELETON_SELECT) {
        sort_dimensions(phase, lead, phase->row_rank, phase->rank);
        for (uint32_t d = phase->row_rank; d < phase->rank; d++)
            if (lead->strides[d] < 0)
                flip_dimension(phase, d);
    }
    merge_dimensions(phase);

    phase->rows = phase->width = 1;
    for (uint32_t d = 0; d < phase->rank; d++)
        *(d < phase->row_rank ? &phase->rows : &phase->width) *= (uint64_t)phase->shape[d];
    /* A fixed order is that of the indices, whatever the operands' layouts are. */
    if (phase->order_cost && !phase->segments.count)
        phase->skeleton = reduces_last ? SKELETON_ROWS : SKELETON_COLUMNS;
    else if (phase->skeleton != SKELETON_ROW_PROGRAM && phase->skeleton != SKELETON_SELECT &&
             !phase->segments.count)
        phase->skeleton = pick_skeleton(phase, lead, reduced != 0);
    if (!phase->order_cost &&
        (phase->skeleton == SKELETON_ROWS || phase->skeleton == SKELETON_COLUMNS))
        try_pairs(phase);
    if (phase->segments.count) {
        phase->segments.axis = phase->row_rank;
        phase->segments.across = pick_skeleton(phase, lead, true) == SKELETON_COLUMNS;
    }
}
