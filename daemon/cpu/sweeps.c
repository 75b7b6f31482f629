#include "daemon/cpu/sweeps.h"

#include "daemon/cpu/reduce.h"
#include "daemon/ir/plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    ROW_VALUES = LIMIT_ARGUMENTS, /* the argument that stands for the partial results */
    TILE_BYTES = 256 << 10,
};

struct sweeps {
    uint32_t count;
    struct sweep {
        struct phase phase;
        struct program program;
        uint64_t positions_per_row; /* of a map */
    } list[];
};

/* Makes the sweeps from the last to the first, so that each knows what the later ones load. */
struct splitter {
    const struct phase *whole;
    uint64_t row_value_bytes;
    uint64_t places[PHASE_MAX_FUSED_NODES]; /* 1 + a node's offset in the partial results, or 0 */

    /* Of the sweep in hand. A node may be needed both for each element and for each row. */
    struct phase *phase;  /* it gets copies of the lists below when it is finished */
    uint32_t ready_round; /* rows' values up to this round are loaded */
    bool needed[LEVEL_ROW + 1][PHASE_MAX_FUSED_NODES];
    uint32_t numbers[LEVEL_ROW + 1][PHASE_MAX_FUSED_NODES];
    struct operand operands[PHASE_MAX_OPERANDS];
    struct store stores[PHASE_MAX_FUSED_NODES + PHASE_MAX_OPERANDS];
    struct node nodes[2 * PHASE_MAX_FUSED_NODES];
};

static bool is_loaded(const struct splitter *splitter, const struct node *node)
{
    return node->level == LEVEL_ROW && node->round > 0 && node->round <= splitter->ready_round;
}

static enum level level_within(const struct node *node, enum level level)
{
    return node->level == LEVEL_CALL ? LEVEL_CALL : level;
}

static enum level argument_level(const struct splitter *splitter, const struct node *node,
                                 uint32_t which, enum level level)
{
    return level_within(&splitter->whole->nodes[node->args[which]],
                        op_is_reduction(node->op) ? LEVEL_ELEMENT : level);
}

static void need(struct splitter *splitter, uint32_t id, enum level level)
{
    splitter->needed[level_within(&splitter->whole->nodes[id], level)][id] = true;
}

static void need_arguments(struct splitter *splitter)
{
    for (uint32_t id = splitter->whole->node_count; id-- > 0;) {
        const struct node *node = &splitter->whole->nodes[id];
        for (enum level level = LEVEL_CALL; level <= LEVEL_ROW; level++) {
            if (!splitter->needed[level][id] || is_loaded(splitter, node))
                continue;
            for (uint32_t k = 0; k < op_arity(node->op); k++)
                splitter->needed[argument_level(splitter, node, k, level)][node->args[k]] = true;
        }
    }
}

static struct operand row_value(struct splitter *splitter, uint32_t id)
{
    const struct phase *whole = splitter->whole;
    struct operand operand = {.argument = ROW_VALUES, .dtype = whole->nodes[id].dtype};
    if (!splitter->places[id]) {
        splitter->places[id] = splitter->row_value_bytes + 1;
        splitter->row_value_bytes +=
            roundup(whole->rows * dtype_size(operand.dtype), sizeof(union scalar));
    }
    operand.offset = (int64_t)splitter->places[id] - 1;
    int64_t stride = 1;
    for (uint32_t d = whole->row_rank; d-- > 0; stride *= whole->shape[d])
        operand.strides[d] = stride;
    return operand;
}

/* Operands past the limit are counted but not kept; split() then refuses the program. */
static uint32_t add_operand(struct splitter *splitter, struct operand operand, enum level level)
{
    struct phase *phase = splitter->phase;
    operand.level = level;
    if (phase->operand_count < PHASE_MAX_OPERANDS)
        splitter->operands[phase->operand_count] = operand;
    return phase->operand_count++;
}

static void add_node(struct splitter *splitter, uint32_t id, enum level level)
{
    struct phase *phase = splitter->phase;
    const struct node *source = &splitter->whole->nodes[id];
    struct node node = *source;
    if (is_loaded(splitter, source)) {
        node = (struct node){.op = OP_LOAD, .dtype = source->dtype};
        node.index = add_operand(splitter, row_value(splitter, id), level);
    } else if (node.op == OP_LOAD) {
        node.index = add_operand(splitter, splitter->whole->operands[node.index], level);
    }
    node.level = level;
    for (uint32_t k = 0; k < op_arity(node.op); k++)
        node.args[k] = splitter->numbers[argument_level(splitter, source, k, level)][node.args[k]];
    splitter->numbers[level][id] = phase->node_count;
    splitter->nodes[phase->node_count++] = node;
}

static void add_needed_nodes(struct splitter *splitter)
{
    need_arguments(splitter);
    for (uint32_t id = 0; id < splitter->whole->node_count; id++) {
        for (enum level level = LEVEL_CALL; level <= LEVEL_ROW; level++) {
            if (splitter->needed[level][id])
                add_node(splitter, id, level);
        }
    }
}

static void add_store(struct splitter *splitter, uint32_t id, struct operand operand,
                      enum level level)
{
    struct phase *phase = splitter->phase;
    operand.stored = true;
    splitter->stores[phase->store_count++] = (struct store){
        splitter->numbers[level_within(&splitter->whole->nodes[id], level)][id],
        add_operand(splitter, operand, level),
    };
}

static void start_sweep(struct splitter *splitter, struct sweep *sweep, uint32_t ready_round)
{
    const struct phase *whole = splitter->whole;
    struct phase *phase = splitter->phase = &sweep->phase;
    *phase = (struct phase){
        .skeleton = SKELETON_ROWS,
        .rank = whole->rank,
        .row_rank = whole->row_rank,
        .rows = whole->rows,
        .width = whole->width,
    };
    memcpy(phase->shape, whole->shape, sizeof phase->shape);
    splitter->ready_round = ready_round;
    for (enum level level = LEVEL_CALL; level <= LEVEL_ROW; level++)
        memset(splitter->needed[level], 0, whole->node_count * sizeof **splitter->needed);
}

/* A map over all positions, or over one for each row, that makes the stores of that level. */
static void make_stores(struct splitter *splitter, struct sweep *sweep, enum level level)
{
    const struct phase *whole = splitter->whole;
    const struct store *end = whole->stores + whole->store_count;
    struct phase *phase = &sweep->phase;
    for (uint32_t d = whole->row_rank; level == LEVEL_ROW && d < whole->rank; d++)
        phase->shape[d] = 1;
    sweep->positions_per_row = level == LEVEL_ROW ? 1 : whole->width;
    phase->skeleton = SKELETON_STRIDED_MAP;
    phase->row_rank = 0;
    phase->rows = 1;
    phase->width = whole->rows * sweep->positions_per_row;

    for (const struct store *store = whole->stores; store < end; store++) {
        if (whole->operands[store->operand].level == level)
            need(splitter, store->node, LEVEL_ELEMENT);
    }
    add_needed_nodes(splitter);
    for (const struct store *store = whole->stores; store < end; store++) {
        if (whole->operands[store->operand].level == level)
            add_store(splitter, store->node, whole->operands[store->operand], LEVEL_ELEMENT);
    }
}

/* Makes the sweep for one round of reductions. It computes only the values that later sweeps
   load. */
static void make_reductions(struct splitter *splitter)
{
    const struct phase *whole = splitter->whole;
    for (uint32_t id = 0; id < whole->node_count; id++) {
        if (splitter->places[id] && whole->nodes[id].round == splitter->ready_round + 1)
            need(splitter, id, LEVEL_ROW);
    }
    add_needed_nodes(splitter);
    for (uint32_t id = 0; id < whole->node_count; id++) {
        if (splitter->places[id] && whole->nodes[id].round == splitter->ready_round + 1)
            add_store(splitter, id, row_value(splitter, id), LEVEL_ROW);
    }
}

/* Makes a sweep for each round, then one that stores elements, then one that stores the rows'
   values. Those come last, as they may overwrite an input that the elements need. */
static enum status split(struct splitter *splitter, struct sweeps *sweeps, struct failure *failure)
{
    uint32_t rounds = splitter->whole->rounds;
    for (uint32_t i = sweeps->count; i-- > 0;) {
        struct sweep *sweep = &sweeps->list[i];
        start_sweep(splitter, sweep, MIN(i, rounds));
        if (i < rounds)
            make_reductions(splitter);
        else
            make_stores(splitter, sweep, i == rounds ? LEVEL_ELEMENT : LEVEL_ROW);
        if (sweep->phase.operand_count > PHASE_MAX_OPERANDS)
            return fail(failure, STATUS_LIMIT,
                        "the program is past the limit of %d arrays and values of rows in one pass "
                        "over its data",
                        PHASE_MAX_OPERANDS);
        if (sweep->phase.store_count &&
            !phase_copy_lists(&sweep->phase, splitter->nodes, splitter->operands, splitter->stores))
            return fail_no_memory(failure);
    }
    return STATUS_OK;
}

static enum status build_sweeps(struct program *program, const struct loops *loops,
                                struct failure *failure)
{
    const struct phase *whole = program->phase;
    uint64_t tile_rows = MAX(TILE_BYTES / (whole->width * phase_bytes_per_position(whole)), 1);
    uint64_t least_rows = 1, row_cost = 0;
    for (uint32_t i = 0; i < program->sweeps->count; i++) {
        struct sweep *sweep = &program->sweeps->list[i];
        if (sweep->phase.store_count == 0)
            continue;
        enum status status = program_build(&sweep->program, &sweep->phase, loops, failure);
        if (status != STATUS_OK)
            return status;
        /* A tile holds at least one block's rows. Where short rows are reduced side by side, a
           block that spans several positions needs all of the rows. */
        least_rows = MAX(least_rows, sweep->program.block_rows);
        row_cost += sweep->program.cost[LEVEL_ROW] +
                    sweep->program.cost[LEVEL_ELEMENT] *
                        (sweep->positions_per_row ? sweep->positions_per_row : whole->width);
    }
    tile_rows = MAX(MIN(tile_rows, TILE_COST / MAX(row_cost, 1)), least_rows);
    program->tiling = tiling_make(whole, MIN(tile_rows, whole->rows), whole->width);
    program->tile_cost = program->tiling.tile_rows * row_cost;
    return STATUS_OK;
}

enum status sweeps_build(struct program *program, const struct loops *loops,
                         struct failure *failure)
{
    struct splitter *splitter = malloc(sizeof *splitter); /* too large to clear */
    uint32_t count = program->phase->rounds + 2;
    program->sweeps = calloc(1, sizeof *program->sweeps + count * sizeof(struct sweep));
    if (!splitter || !program->sweeps) {
        free(splitter);
        return fail_no_memory(failure);
    }
    program->sweeps->count = count;
    splitter->whole = program->phase;
    splitter->row_value_bytes = 0;
    memset(splitter->places, 0, program->phase->node_count * sizeof *splitter->places);
    enum status status = split(splitter, program->sweeps, failure);
    program->partial_bytes = splitter->row_value_bytes;
    free(splitter);
    return status == STATUS_OK ? build_sweeps(program, loops, failure) : status;
}

void sweeps_free(struct sweeps *sweeps)
{
    for (uint32_t i = 0; sweeps && i < sweeps->count; i++) {
        program_free(&sweeps->list[i].program);
        phase_release(&sweeps->list[i].phase);
    }
    free(sweeps);
}

void sweeps_run_tile(const struct program *program, const struct tile_args *call, uint64_t tile,
                     void *scratch)
{
    uint64_t first = tile * program->tiling.tile_rows;
    uint64_t end = MIN(first + program->tiling.tile_rows, program->phase->rows);
    uint64_t addresses[ROW_VALUES + 1];
    struct tile_args widened = *call;
    memcpy(addresses, call->addresses, ROW_VALUES * sizeof *addresses);
    addresses[ROW_VALUES] = (uintptr_t)call->partials;
    widened.addresses = addresses;

    for (uint32_t i = 0; i < program->sweeps->count; i++) {
        const struct sweep *sweep = &program->sweeps->list[i];
        uint64_t positions = sweep->positions_per_row;
        if (sweep->phase.store_count == 0)
            continue;
        runner_start(scratch, &sweep->program, &widened);
        if (positions)
            runner_run_span(scratch, first * positions, end * positions);
        else
            reduce_whole_rows(scratch, first, end);
    }
}
