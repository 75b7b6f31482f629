#include "tests/unit/lang_promises.h"

#include "daemon/ir/promotion.h"
#include "tests/unit/lang_rig.h"
#include "tests/unit/op_promises.h"

#include <string.h>
#include <sys/param.h>

static bool is_fused(const struct phase *phase)
{
    return phase->skeleton == SKELETON_ROW_PROGRAM;
}

uint64_t touched_positions(const struct phase *phase, const struct operand *operand)
{
    bool is_packed =
        phase->skeleton == SKELETON_SELECT && operand->stored && operand->level == LEVEL_ELEMENT;
    return is_packed ? phase->room : phase->rows * phase->width;
}

/* Of the first `count` positions, which make one box for each dimension. */
static struct reach reach_of_first(const struct phase *phase, const struct operand *operand,
                                   uint64_t count)
{
    int128_t size = dtype_size(operand->dtype), corner = operand->offset;
    struct reach reach = {corner, corner + (count ? size : 0)};
    uint64_t inner = phase->width;
    for (uint32_t d = 0; d < phase->rank; d++) {
        inner /= (uint64_t)phase->shape[d];
        int128_t steps = count / inner;
        struct reach box = {corner, corner + size};
        for (uint32_t k = d; steps > 0 && k < phase->rank; k++) {
            int128_t bytes = size * operand->strides[k] * ((k == d ? steps : phase->shape[k]) - 1);
            *(bytes < 0 ? &box.low : &box.high) += bytes;
        }
        if (steps > 0)
            reach = (struct reach){MIN(reach.low, box.low), MAX(reach.high, box.high)};
        corner += size * operand->strides[d] * steps;
        count %= inner;
    }
    return reach;
}

static bool is_starts(const struct phase *phase, const struct operand *operand)
{
    return phase->skeleton == SKELETON_SEGMENTS &&
           operand == &phase->operands[phase->segments.starts];
}

struct reach reach_by_strides(const struct phase *phase, const struct operand *operand)
{
    if (touched_positions(phase, operand) < phase->rows * phase->width)
        return reach_of_first(phase, operand, touched_positions(phase, operand));
    int128_t size = dtype_size(operand->dtype);
    struct reach reach = {operand->offset, operand->offset + size};
    for (uint32_t d = 0; d < phase->rank; d++) {
        int128_t bytes = size * operand->strides[d] * (extent_of(phase, operand, d) - 1);
        *(bytes < 0 ? &reach.low : &reach.high) += bytes;
    }
    int128_t indexed = size * operand->index_stride * (operand->index_length - 1);
    *(indexed < 0 ? &reach.low : &reach.high) += indexed;
    return reach;
}

static void check_place(const struct plan *plan, const struct phase *phase,
                        const struct operand *operand)
{
    struct reach reach = reach_by_strides(phase, operand);
    assert_int_equal(operand->offset % dtype_size(operand->dtype), 0);
    if (phase->routine)
        reach.high += routine_array_reach(&phase->routine->arrays[operand - phase->operands]) -
                      (int128_t)dtype_size(operand->dtype);
    if (operand->access == ACCESS_COUNTER) {
        assert_true(reach.low >= 0 && !operand->stored);
        assert_true(phase->skeleton != SKELETON_MAP && phase->skeleton != SKELETON_REDUCE);
        return;
    }
    if (operand->access == ACCESS_INDEXED) {
        assert_true(operand->index_length > 0 &&
                    (operand->index_stride || is_starts(phase, operand)));
        assert_true(phase->skeleton != SKELETON_MAP && phase->skeleton != SKELETON_REDUCE);
    } else if (operand_slides(operand)) {
        assert_true(operand->index_length > 1 && operand->index_stride);
        assert_true(operand->index_parameter < plan->parameter_count);
    } else {
        assert_true(!operand->index_length && !operand->index_stride);
    }
    struct byte_range claimed = operand_reach(phase, operand);
    if (touched_positions(phase, operand) < phase->rows * phase->width)
        assert_true(claimed.low <= reach.low && claimed.high >= reach.high);
    else
        assert_true(claimed.low == reach.low && claimed.high == reach.high);
    if (operand->home == HOME_TEMPORARIES) {
        assert_true(reach.low >= 0 && reach.high <= plan->temporary_bytes);
        return;
    }
    assert_true(operand->argument < plan->input_count + plan->output_count);
    const struct plan_argument *argument = &plan->arguments[operand->argument];
    assert_true(reach.low >= argument->low && reach.high <= argument->high);
    assert_false(argument->scalar);
    assert_int_equal(dtype_size(operand->dtype), dtype_size(argument->layout.dtype));
    assert_true(operand->dtype == argument->layout.dtype || phase->node_count == 1); /* a copy */
    assert_true(!operand->stored || operand->argument >= plan->input_count);
}

static void check_strides(const struct phase *phase, const struct operand *operand)
{
    assert_true(operand->level == LEVEL_ELEMENT || operand->level == LEVEL_ROW);
    for (uint32_t d = phase->row_rank; operand->level == LEVEL_ROW && d < phase->rank; d++)
        assert_true(operand->strides[d] == 0 || phase->shape[d] == 1 || phase->segments.count);
    if (phase->skeleton == SKELETON_MAP || phase->skeleton == SKELETON_REDUCE) {
        bool may_stand_still = !operand->stored || operand->level == LEVEL_ROW;
        assert_int_equal(phase->rank, 1);
        assert_true(operand->strides[0] == 1 || (operand->strides[0] == 0 && may_stand_still));
    }
}

static enum dtype result_dtype(const struct node *node, enum dtype argument)
{
    enum op op = node->op;
    if (!promised_kinds(op))
        return op_table[op].result == GIVES_STATED ? node->dtype : op_result_dtype(op, argument);
    if (op == OP_CAST)
        return node->dtype;
    if (op == OP_NARROW)
        return DTYPE_FLOAT32;
    if (op_is_among(op, OPS(OP_SIGNBIT, OP_EQUAL, OP_NOT_EQUAL, OP_LESS, OP_LESS_EQUAL)))
        return DTYPE_BOOL;
    if (op == OP_REDUCE_ARGMIN || op == OP_REDUCE_ARGMAX)
        return DTYPE_INT64;
    if (op == OP_COMPLEX)
        return argument == DTYPE_FLOAT32 ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128;
    if ((op == OP_ABS || op == OP_REAL || op == OP_IMAG) && dtype_kind(argument) == KIND_COMPLEX)
        return argument == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    return argument;
}

static void check_scatter(const struct phase *phase, const struct node *node)
{
    const struct node *place = &phase->nodes[node->args[0]], *item = &phase->nodes[node->args[2]];
    const struct operand *target = &phase->operands[place->index];
    assert_true(place->op == OP_LOAD && target->access == ACCESS_INDEXED && target->stored);
    assert_int_equal(phase->nodes[node->args[1]].dtype, DTYPE_INT64);
    assert_true(node->dtype == item->dtype && node->level == LEVEL_ELEMENT);
    assert_in_range(node->index, COMBINE_NONE, COMBINE_MAX);
    if (node->index != COMBINE_NONE)
        assert_true(dtype_is_integer(item->dtype) &&
                    (dtype_size(item->dtype) == 4 || dtype_size(item->dtype) == 8));
    assert_true(node->index != COMBINE_MAX || dtype_kind(item->dtype) == KIND_UNSIGNED);
}

static void check_operation(const struct phase *phase, const struct node *node)
{
    uint32_t arity = op_arity(node->op);
    uint32_t round = 0;
    enum level level = LEVEL_CALL;
    enum dtype dtype = phase->nodes[node->args[arity - 1]].dtype;
    assert_true(op_is_promised(node->op, dtype));
    assert_int_equal(node->dtype, result_dtype(node, dtype));
    for (uint32_t k = 0; k < arity; k++) {
        const struct node *argument = &phase->nodes[node->args[k]];
        assert_int_equal(argument->dtype, node->op == OP_WHERE && k == 0 ? DTYPE_BOOL : dtype);
        bool is_place =
            argument->op == OP_LOAD && phase->operands[argument->index].access == ACCESS_INDEXED;
        assert_int_equal(is_place, node->op == OP_GATHER && k == 0);
        assert_true(argument->level == LEVEL_CALL || is_fused(phase) ||
                    (argument->level == node->level) != op_is_reduction(node->op));
        if (argument->level != LEVEL_CALL && level != LEVEL_ELEMENT)
            level = argument->level;
        round = MAX(round, argument->round);
    }
    assert_int_equal(node->level, op_is_reduction(node->op) ? LEVEL_ROW : level);
    assert_int_equal(node->round, round + op_is_reduction(node->op));
    if (node->op == OP_GATHER)
        assert_int_equal(node->dtype,
                         dtype_computed_as(phase->operands[gathered_operand(phase, node)].dtype));
    if (node->op == OP_NARROW)
        assert_true(dtype_is_valid(node->index) && dtype_computed_as(node->index) != node->index);
}

static void check_leaf(const struct plan *plan, const struct phase *phase, const struct node *node)
{
    assert_int_equal(node->round, 0);
    if (node->op != OP_LOAD) {
        assert_int_equal(node->level, LEVEL_CALL);
        assert_true(node->op == OP_CONSTANT || node->index < plan->parameter_count);
        return;
    }
    assert_true(node->index < phase->operand_count);
    const struct operand *operand = &phase->operands[node->index];
    assert_true(!operand->stored || operand->access == ACCESS_INDEXED);
    assert_int_equal(node->dtype, operand->access == ACCESS_INDEXED
                                      ? DTYPE_INT64
                                      : dtype_computed_as(operand->dtype));
    assert_int_equal(node->level, operand->level);
}

/* Marks the nodes that are stored. */
static void check_stores(const struct phase *phase, bool *used)
{
    bool reduces = phase->skeleton >= SKELETON_REDUCE;
    uint32_t stores[PHASE_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < phase->store_count; i++) {
        struct store store = phase->stores[i];
        assert_true(store.node < phase->node_count && store.operand < phase->operand_count);
        const struct operand *operand = &phase->operands[store.operand];
        const struct node *node = &phase->nodes[store.node];
        stores[store.operand]++;
        if (phase->skeleton == SKELETON_SELECT && operand->level == LEVEL_ROW) {
            assert_true(store.node == phase->mask && operand->dtype == DTYPE_INT64);
            continue;
        }
        assert_int_equal(node->dtype, dtype_computed_as(operand->dtype));
        assert_true(is_fused(phase) || operand->level == (reduces ? LEVEL_ROW : LEVEL_ELEMENT));
        assert_true(node->level == operand->level || node->level == LEVEL_CALL ||
                    (is_fused(phase) && node->level == LEVEL_ROW));
        assert_int_equal(node->op == OP_SCATTER, phase->skeleton == SKELETON_SCATTER);
        assert_true(node->op != OP_SCATTER || gathered_operand(phase, node) == store.operand);
        used[store.node] = true;
    }
    for (uint32_t i = 0; i < phase->operand_count; i++)
        assert_int_equal(stores[i], phase->operands[i].stored);
}

/* Marks the mask, and with it all the nodes before it. */
static void check_mask(const struct plan *plan, const struct phase *phase, bool *used)
{
    assert_true(phase->mask < phase->node_count && phase->nodes[phase->mask].dtype == DTYPE_BOOL);
    assert_in_range(phase->lack_of_room, 1, plan->verdict_count);
    assert_true(phase->room <= phase->width && phase->room % phase->unit == 0);
    used[phase->mask] = true;
    for (uint32_t i = phase->mask + 1; i-- > 0;) {
        assert_true(used[i]);
        for (uint32_t k = 0; k < op_arity(phase->nodes[i].op); k++)
            used[phase->nodes[i].args[k]] = true;
    }
}

static void check_nodes(const struct plan *plan, const struct phase *phase)
{
    bool used[PHASE_MAX_NODES] = {0};
    uint32_t reductions = 0;
    uint32_t rounds = 0;
    if (phase->skeleton == SKELETON_SELECT)
        check_mask(plan, phase, used);
    check_stores(phase, used);
    for (uint32_t i = phase->node_count; i-- > 0;) {
        const struct node *node = &phase->nodes[i];
        assert_true(used[i] && node->op < OP_COUNT);
        assert_true(dtype_is_valid(node->dtype) && dtype_computed_as(node->dtype) == node->dtype);
        for (uint32_t k = 0; k < op_arity(node->op); k++) {
            assert_true(node->args[k] < i);
            used[node->args[k]] = true;
        }
        if (op_arity(node->op) == 0)
            check_leaf(plan, phase, node);
        else if (node->op == OP_SCATTER)
            check_scatter(phase, node);
        else
            check_operation(phase, node);
        reductions += op_is_reduction(node->op);
        rounds = MAX(rounds, node->round);
    }
    assert_int_equal(phase->rounds, rounds);
    assert_true(rounds <= (is_fused(phase) ? PHASE_MAX_ROUNDS : 1));
    assert_true(reductions <= PHASE_MAX_REDUCTIONS);
    assert_int_equal(reductions > 0, phase->skeleton >= SKELETON_REDUCE);
}

static void check_space(const struct phase *phase)
{
    uint128_t sizes[2] = {1, 1};
    assert_in_range(phase->rank, phase->row_rank + 1, LIMIT_DIMS);
    for (uint32_t d = 0; d < phase->rank; d++) {
        assert_true(phase->shape[d] > 0);
        sizes[d >= phase->row_rank] *= (uint64_t)phase->shape[d];
        assert_true(sizes[0] * sizes[1] <= INT64_MAX);
    }
    assert_true(sizes[0] == phase->rows && sizes[1] == phase->width);
    assert_true(phase->skeleton > SKELETON_REDUCE || phase->row_rank == 0);
}

static void check_segments(const struct plan *plan, const struct phase *phase)
{
    const struct segments *segments = &phase->segments;
    assert_int_equal(segments->count > 0, phase->skeleton == SKELETON_SEGMENTS);
    if (!segments->count)
        return;
    assert_true(segments->axis == phase->row_rank && phase->rank == phase->row_rank + 1);
    assert_true(!phase->order_cost && (phase->row_rank > 0 || !segments->across));
    assert_in_range(segments->verdict, 1, plan->verdict_count);
    assert_true(segments->starts < phase->operand_count);

    const struct operand *starts = &phase->operands[segments->starts];
    assert_true(starts->access == ACCESS_INDEXED && starts->index_length == segments->count);
    assert_true(dtype_is_integer(starts->dtype));
    assert_in_range(dtype_size(starts->dtype), 4, 8);
    for (uint32_t d = 0; d < phase->rank; d++)
        assert_int_equal(starts->strides[d], 0);
    for (uint32_t i = 0; i < phase->node_count; i++)
        assert_false(op_finds_position(phase->nodes[i].op));
}

static void check_routine(const struct plan *plan, const struct phase *phase)
{
    const struct routine *routine = phase->routine;
    assert_int_equal(phase->operand_count, routine->input_count + routine->output_count);
    assert_true(routine->first_verdict <= plan->verdict_count);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        check_place(plan, phase, operand);
        assert_true(shape_size(&routine->arrays[i].shape) > 0);
        assert_int_equal(operand->dtype, routine->arrays[i].dtype);
        assert_int_equal(operand->stored, i >= routine->input_count);
        assert_int_equal(operand->offset % ROUTINE_ALIGNMENT, 0);
        assert_true(operand->home == HOME_TEMPORARIES ||
                    plan->routine_arguments >> operand->argument & 1);
    }
}

/* Back to the phase that stores it, no other temporary is stored over the operand's bytes. */
static void check_left_alone(const struct plan *plan, const struct phase *phase,
                             const struct operand *operand)
{
    struct byte_range own = operand_reach(phase, operand);
    for (bool is_found = false; !is_found; phase--) {
        assert_true(phase >= plan->phases);
        for (const struct operand *store = phase->operands;
             store < phase->operands + phase->operand_count; store++) {
            if (!store->stored || store->home != HOME_TEMPORARIES)
                continue;
            struct byte_range other = operand_reach(phase, store);
            is_found |= store->argument == operand->argument && operand_is_affine(store);
            assert_true(store->argument == operand->argument || other.high <= own.low ||
                        own.high <= other.low);
        }
    }
}

void check_plan(const struct plan *plan)
{
    assert_true(plan->input_count <= LIMIT_INPUTS && plan->phase_count <= PLAN_MAX_PHASES);
    assert_in_range(plan->output_count, 1, LIMIT_OUTPUTS);
    assert_true(plan->parameter_count <= PLAN_MAX_PARAMETERS);
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        for (uint32_t i = 0; i < phase->operand_count; i++)
            if (phase->operands[i].home == HOME_TEMPORARIES)
                check_left_alone(plan, phase, &phase->operands[i]);
        if (phase->routine) {
            check_routine(plan, phase);
            continue;
        }
        assert_in_range(phase->node_count, 1, PHASE_MAX_NODES);
        assert_in_range(phase->operand_count, 1, PHASE_MAX_OPERANDS);
        check_space(phase);
        check_segments(plan, phase);
        check_nodes(plan, phase);
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            check_place(plan, phase, &phase->operands[i]);
            check_strides(phase, &phase->operands[i]);
        }
    }
}

/* One piece of a feed. */
struct fed_piece {
    const struct feed *feed;
    const struct phase *phase;
    const struct tiling *tiling;
    struct piece piece;
};

static void check_position(const struct fed_piece *passage, uint64_t row, uint64_t position,
                           bool stores)
{
    const struct phase *phase = passage->phase;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home != HOME_ARGUMENT || !(passage->feed->fed >> operand->argument & 1) ||
            (operand->stored && !stores))
            continue;
        assert_int_equal(operand->index_length, 0);
        assert_false(operand->stored && phase->skeleton == SKELETON_SELECT);
        assert_int_equal(phase->segments.count, 0);
        struct span span = passage->piece.spans[operand->argument];
        uint64_t element = (uint64_t)operand_element(phase, operand, row, position);
        assert_true(element >= span.first && element < span.first + span.count);
    }
}

static uint64_t next_step(uint64_t step, uint64_t end, bool corners)
{
    return corners && step + 1 < end ? end - 1 : step + 1;
}

static void check_tile(const struct fed_piece *passage, uint64_t tile, bool corners)
{
    const struct tiling *tiling = passage->tiling;
    struct area area = tile_area(passage->phase, tiling, tile, tiling->slack);
    for (uint64_t row = area.top; row < area.bottom; row = next_step(row, area.bottom, corners))
        for (uint64_t at = area.left; at < area.right; at = next_step(at, area.right, corners))
            check_position(passage, row, at, at < area.left + tiling->tile_width);
}

static struct piece check_piece(const struct feed *feed, const struct plan *plan,
                                const struct tiling *tilings, uint64_t index, bool corners)
{
    struct piece piece;
    feed_piece(feed, plan, tilings, index, &piece);
    assert_true(piece.phase < plan->phase_count);
    struct fed_piece passage = {feed, &plan->phases[piece.phase], &tilings[piece.phase], piece};
    uint64_t end = piece.first_tile + piece.tile_count;
    assert_true(piece.first_tile < end && end <= tiling_count(passage.tiling));
    for (uint64_t tile = piece.first_tile; tile < end; tile = next_step(tile, end, corners))
        check_tile(&passage, tile, corners);

    for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
        struct span span = piece.spans[i];
        uint32_t size = dtype_size(plan->arguments[i].layout.dtype);
        assert_true(span.count <= feed->window_elements[i]);
        assert_true(((uint128_t)span.first + span.count) * size <=
                    (uint64_t)plan->arguments[i].high);
        if (i < plan->input_count)
            assert_int_equal(span.first % FEED_ALIGNMENT, 0);
        else if (is_fused(passage.phase))
            assert_int_equal(span.first % FEED_ROW_GRAIN, 0);
        else if (passage.tiling->slack)
            assert_int_equal(span.first * size % FEED_ALIGNMENT, 0);
    }
    return piece;
}

void check_piece_corners(const struct feed *feed, const struct plan *plan,
                         const struct tiling *tilings, uint64_t index)
{
    (void)check_piece(feed, plan, tilings, index, true);
}

void check_feed(const struct feed *feed, const struct plan *plan, const struct tiling *tilings)
{
    uint64_t tiles_run[PLAN_MAX_PHASES + 1] = {0};
    uint64_t written[LIMIT_ARGUMENTS] = {0};
    for (uint64_t index = 0; index < feed->piece_count; index++) {
        struct piece piece = check_piece(feed, plan, tilings, index, false);
        assert_int_equal(piece.first_tile, tiles_run[piece.phase]);
        assert_int_equal(tiles_run[piece.phase + 1], 0);
        tiles_run[piece.phase] += piece.tile_count;
        for (uint32_t i = plan->input_count; i < plan->input_count + plan->output_count; i++) {
            assert_true(piece.spans[i].count == 0 || piece.spans[i].first == written[i]);
            written[i] += piece.spans[i].count;
        }
    }
    for (uint32_t p = 0; p < plan->phase_count; p++)
        assert_int_equal(tiles_run[p], tiling_count(&tilings[p]));
    /* A selection from an empty array leaves its output alone. */
    for (uint32_t i = plan->input_count; i < plan->input_count + plan->output_count; i++)
        if (feed->fed >> i & 1 && (written[i] || !plan->arguments[i].selected_with))
            assert_int_equal(written[i] * dtype_size(plan->arguments[i].layout.dtype),
                             plan->arguments[i].high);
}
