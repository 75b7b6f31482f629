/* From a phase's nodes to steps, and from the steps' values to registers. */
#include "daemon/cpu/program.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    STEPS_PER_NODE = 3, /* at most: those of OP_NARROW */
    COST_PER_BYTE = 12,
    COST_OF_GATHER = 2000,
    COST_OF_FAR_SCATTER = 8000,    /* to more than CACHED_TARGETS elements */
    COST_OF_VECTOR_FUNCTION = 500, /* for each byte */
    COST_OF_SCALAR_FUNCTION = 20000,
    COST_OF_COMPLEX_FUNCTION = 60000,
    COST_OF_GCD = 200000, /* up to 91 divisions */
};

enum {
    CACHED_TARGETS = 1 << 17
};

/* What a step or a reduction gives. Steps name these until they have been given registers. */
struct translated_value {
    enum level level;
    uint8_t size;
    bool kept; /* used after its level's steps have run */
    struct step *maker;
    const struct step *last_user;
    uint32_t home; /* its register */
};

struct translation {
    struct program *program;
    const struct loops *loops;
    enum level level; /* of the steps that are being made */
    bool unsupported;
    uint32_t step_count;
    uint32_t value_count;
    struct translated_value *values;
    enum level *node_levels;
    uint32_t *node_values;
    uint32_t *free_registers;
};

static uint32_t add_value(struct translation *t, uint32_t size)
{
    t->values[t->value_count] = (struct translated_value){.level = t->level, .size = (uint8_t)size};
    t->program->widest = MAX(t->program->widest, size);
    return t->value_count++;
}

static struct step *add_step(struct translation *t, enum step_kind kind, uint32_t index,
                             uint32_t size)
{
    struct step *step = &t->program->steps[t->step_count++];

    *step = (struct step){.kind = kind, .index = index, .out = add_value(t, size)};
    step->sizes[0] = t->values[step->out].size;
    t->values[step->out].maker = step;
    t->program->cost[t->level] += (uint64_t)COST_PER_BYTE * step->sizes[0];
    return step;
}

/* Gives the step's value. */
static uint32_t add_arguments(struct translation *t, struct step *step, const uint32_t *args,
                              uint32_t arity)
{
    for (uint32_t i = 0; i < 3; i++)
        step->args[i] = args[i < arity ? i : 0];
    for (uint32_t i = 0; i < arity; i++) {
        struct translated_value *arg = &t->values[args[i]];

        step->sizes[i + 1] = arg->size;
        arg->last_user = step;
        arg->kept |= arg->level != t->level;
    }
    return step->out;
}

static uint32_t add_loop(struct translation *t, loop_fn *loop, uint32_t size, const uint32_t *args,
                         uint32_t arity)
{
    struct step *step = add_step(t, STEP_LOOP, NO_OPERAND, size);

    step->loop = loop;
    t->unsupported |= !loop;
    return add_arguments(t, step, args, arity);
}

/* Applies loops->element[op][dtype], if there is one. */
static uint32_t add_conversion(struct translation *t, enum op op, enum dtype dtype, uint32_t value,
                               enum dtype result)
{
    loop_fn *loop = t->loops->element[op][dtype];

    return loop ? add_loop(t, loop, dtype_size(result), &value, 1) : value;
}

static uint32_t add_widening(struct translation *t, enum dtype stored, uint32_t value)
{
    return add_conversion(t, OP_LOAD, stored, value, dtype_computed_as(stored));
}

/* Gives the value of its `out`, whose elements have `size` bytes. */
static uint32_t add_reduction_step(struct translation *t, struct reduction_step reduction,
                                   uint32_t size)
{
    reduction.out = add_value(t, size);
    reduction.element_size = t->values[reduction.in].size;
    t->program->reductions[t->program->reduction_count++] = reduction;
    t->values[reduction.in].kept = true;
    t->program->cost[LEVEL_ELEMENT] += 2ULL * COST_PER_BYTE * reduction.size;
    return reduction.out;
}

static uint32_t add_reduction(struct translation *t, const struct node *node, enum dtype dtype,
                              uint32_t in)
{
    struct reduction_step reduction = {
        .in = in,
        .size = dtype_size(dtype),
        .identity = {{.u8 = op_table[node->op].identity}},
        .combine = t->loops->element[op_table[node->op].combine][dtype],
        .fold = t->loops->fold[node->op][dtype],
        .search_rows = t->loops->search_rows[node->op][dtype],
        .search_columns = t->loops->search_columns[node->op][dtype],
    };

    t->unsupported |= !reduction.fold && !reduction.search_rows;
    uint32_t out = add_reduction_step(t, reduction, dtype_size(node->dtype));
    return t->program->phase->segments.count ? out : add_conversion(t, node->op, dtype, out, dtype);
}

static uint32_t add_stateful_fold(struct translation *t, enum op op, enum dtype dtype, uint32_t in)
{
    const struct stateful_fold *stateful = t->loops->stateful[op][dtype];
    struct reduction_step reduction = {
        .in = in,
        .size = stateful->state_size,
        .identity = {{.c128 = {1, 0}}},
        .fold = stateful->fold,
        .stateful = stateful,
    };
    uint32_t state = add_reduction_step(t, reduction, stateful->state_size);

    return add_loop(t, stateful->leave, dtype_size(dtype), &state, 1);
}

/* What the op costs for one element, beyond moving its bytes. No data may make it take over
   about ten times that, since other calls wait for a tile. */
static uint64_t extra_cost(enum op op, enum dtype dtype)
{
    enum op_cost cost = op_table[op].cost;

    if (op == OP_GCD)
        return COST_OF_GCD;
    if (dtype_kind(dtype) == KIND_COMPLEX && cost == COST_FUNCTION)
        return COST_OF_COMPLEX_FUNCTION;
    if (dtype_kind(dtype) == KIND_COMPLEX && (op == OP_ABS || op == OP_DIVIDE))
        return COST_OF_SCALAR_FUNCTION;
    if (cost == COST_FUNCTION && (dtype_kind(dtype) == KIND_FLOAT || op == OP_PHILOX))
        return (uint64_t)COST_OF_VECTOR_FUNCTION * dtype_size(dtype);
    return cost == COST_CHEAP || cost == COST_DIVISION ? 0 : COST_OF_SCALAR_FUNCTION;
}

static uint32_t add_gather(struct translation *t, const struct node *node, const uint32_t *args)
{
    const struct phase *phase = t->program->phase;
    uint32_t operand = gathered_operand(phase, node);
    enum dtype stored = phase->operands[operand].dtype;
    struct step *step = add_step(t, STEP_GATHER, operand, dtype_size(stored));

    t->program->cost[t->level] += COST_OF_GATHER;
    return add_widening(t, stored, add_arguments(t, step, args, 2));
}

static uint32_t add_narrowing(struct translation *t, enum dtype stored, uint32_t value)
{
    return stored == dtype_computed_as(stored)
               ? value
               : add_conversion(t, OP_NARROW, stored, value, stored);
}

static uint32_t add_scatter(struct translation *t, const struct node *node, uint32_t *args)
{
    const struct phase *phase = t->program->phase;
    uint32_t store = 0;

    while (&phase->nodes[phase->stores[store].node] != node)
        store++;
    const struct operand *target = &phase->operands[phase->stores[store].operand];
    args[2] = add_narrowing(t, target->dtype, args[2]);
    t->program->cost[t->level] +=
        operand_span(phase, target) > CACHED_TARGETS ? COST_OF_FAR_SCATTER : COST_OF_GATHER;
    return add_arguments(t, add_step(t, STEP_SCATTER, store, 1), args, 3);
}

static uint32_t add_operation(struct translation *t, const struct node *node)
{
    uint32_t arity = op_arity(node->op);
    enum dtype dtype = t->program->phase->nodes[node->args[arity - 1]].dtype;
    uint32_t args[3] = {0};

    for (uint32_t i = 0; i < arity; i++)
        args[i] = t->node_values[node->args[i]];
    if (t->loops->stateful[node->op][dtype])
        return add_stateful_fold(t, node->op, dtype, args[0]);
    if (op_is_reduction(node->op))
        return add_reduction(t, node, dtype, args[0]);
    if (node->op == OP_GATHER)
        return add_gather(t, node, args);
    if (node->op == OP_SCATTER)
        return add_scatter(t, node, args);
    if (node->op == OP_REINTERPRET)
        return args[0];
    if (node->op == OP_CAST)
        return add_loop(t, t->loops->cast[dtype][node->dtype], dtype_size(node->dtype), args, 1);
    if (node->op == OP_REQUIRE) {
        uint32_t same = add_loop(t, t->loops->element[OP_OR][dtype], dtype_size(dtype),
                                 (uint32_t[]){args[0], args[0]}, 2);
        t->values[same].maker->verdict = (uint8_t)node->index;
        return same;
    }
    if (node->op == OP_NARROW) {
        enum dtype narrow = node->index;
        uint32_t single = add_conversion(t, OP_NARROW, dtype, args[0], DTYPE_FLOAT32);
        return add_widening(t, narrow, add_conversion(t, OP_NARROW, narrow, single, narrow));
    }
    t->program->cost[t->level] += extra_cost(node->op, dtype);
    return add_loop(t, t->loops->element[node->op][dtype], dtype_size(node->dtype), args, arity);
}

static uint32_t add_node(struct translation *t, uint32_t index)
{
    const struct phase *phase = t->program->phase;
    const struct node *node = &phase->nodes[index];

    if (node->op == OP_LOAD) {
        const struct operand *operand = &phase->operands[node->index];
        enum dtype stored = operand_gives_place(operand) ? DTYPE_INT64 : operand->dtype;
        return add_widening(t, stored,
                            add_step(t, STEP_LOAD, node->index, dtype_size(stored))->out);
    }
    if (node->op == OP_PARAMETER)
        return add_step(t, STEP_PARAMETER, node->index, dtype_size(node->dtype))->out;
    if (node->op == OP_CONSTANT)
        return add_step(t, STEP_CONSTANT, index, dtype_size(node->dtype))->out;
    return add_operation(t, node);
}

static void add_store(struct translation *t, uint32_t index)
{
    const struct store *store = &t->program->phase->stores[index];
    enum dtype stored = t->program->phase->operands[store->operand].dtype;
    uint32_t id = add_narrowing(t, stored, t->node_values[store->node]);
    struct translated_value *value = &t->values[id];
    bool is_packed = t->program->phase->skeleton == SKELETON_SELECT;

    if (!is_packed && value->level == t->level && value->maker && value->maker->kind == STEP_LOOP)
        value->maker->index = store->operand;
    value->kept = true;
    t->program->stored[index] = id;
}

/* A load of one broadcast element moves up to LEVEL_CALL, and so does whatever depends only on such
   values. Not where rows are empty, as there may be no element to read. */
static enum level level_of(const struct translation *t, const struct node *node)
{
    if (node->op == OP_LOAD) {
        const struct walk *walk = &t->program->walks[node->index];
        bool uniform = walk->rank == 1 && walk->strides[0] == 0 && t->program->phase->width > 0;
        return uniform ? LEVEL_CALL : node->level;
    }
    for (uint32_t i = 0; i < op_arity(node->op); i++) {
        if (op_is_reduction(node->op) || node->op == OP_SCATTER ||
            t->node_levels[node->args[i]] != LEVEL_CALL)
            return node->level;
    }
    return LEVEL_CALL;
}

static void add_level(struct translation *t, enum level level)
{
    const struct phase *phase = t->program->phase;

    t->level = level;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (t->node_levels[i] == level)
            t->node_values[i] = add_node(t, i);
        if (phase->skeleton == SKELETON_SELECT && i == phase->mask && level == LEVEL_ELEMENT) {
            t->program->mask = t->node_values[i];
            t->program->mask_steps = t->step_count;
            t->values[t->program->mask].kept = true;
        }
    }
    for (uint32_t i = 0; !phase_scatters(phase) && i < phase->store_count; i++) {
        if (phase->operands[phase->stores[i].operand].level == level)
            add_store(t, i);
    }
    t->program->level_starts[level + 1] = t->step_count;
}

static bool has_arguments(const struct step *step)
{
    return step->kind == STEP_LOOP || step->kind == STEP_GATHER || step->kind == STEP_SCATTER;
}

/* A step's result takes its register before the arguments give theirs up, so they never overlap.
   The register that was freed last is reused first, because it is still in the cache. */
static void assign_registers(struct translation *t)
{
    struct program *program = t->program;
    uint32_t free_count = 0;

    for (uint32_t i = 0; i < program->reduction_count; i++) {
        struct translated_value *result = &t->values[program->reductions[i].out];
        result->home = program->register_count++;
        result->kept = true;
    }
    for (struct step *step = program->steps; step < program->steps + t->step_count; step++) {
        struct translated_value *out = &t->values[step->out];

        out->home = free_count > 0 ? t->free_registers[--free_count] : program->register_count++;
        step->out = out->home;
        step->spread = out->kept && out->level == LEVEL_CALL;
        for (uint32_t i = 0; has_arguments(step) && i < 3; i++) {
            struct translated_value *arg = &t->values[step->args[i]];

            step->args[i] = arg->home;
            if (!arg->kept && arg->last_user == step) {
                t->free_registers[free_count++] = arg->home;
                arg->last_user = NULL;
            }
        }
    }
    program->mask = t->values[program->mask].home;
    for (uint32_t i = 0; i < program->phase->store_count; i++)
        program->stored[i] = t->values[program->stored[i]].home;
    for (uint32_t i = 0; i < program->reduction_count; i++) {
        program->reductions[i].in = t->values[program->reductions[i].in].home;
        program->reductions[i].out = t->values[program->reductions[i].out].home;
    }
}

static enum status translate(struct translation *t, struct failure *failure)
{
    const struct phase *phase = t->program->phase;

    for (uint32_t i = 0; i < phase->node_count; i++)
        t->node_levels[i] = level_of(t, &phase->nodes[i]);
    add_level(t, LEVEL_CALL);
    add_level(t, LEVEL_ELEMENT);
    add_level(t, LEVEL_ROW);
    if (t->unsupported)
        return fail(failure, STATUS_PROGRAM, "the CPU lacks an operation for one of these dtypes");
    assign_registers(t);
    return STATUS_OK;
}

enum status program_translate(struct program *program, const struct loops *loops,
                              struct failure *failure)
{
    const struct phase *phase = program->phase;
    size_t most = (size_t)STEPS_PER_NODE * phase->node_count + phase->store_count;
    struct translation t = {
        .program = program,
        .loops = loops,
        .values = calloc(most, sizeof *t.values),
        .node_levels = calloc(phase->node_count, sizeof *t.node_levels),
        .node_values = calloc(phase->node_count, sizeof *t.node_values),
        .free_registers = calloc(most, sizeof *t.free_registers),
    };

    uint32_t reductions = 0;
    for (uint32_t i = 0; i < phase->node_count; i++)
        reductions += op_is_reduction(phase->nodes[i].op);
    program->steps = calloc(most, sizeof *program->steps);
    program->reductions = calloc(reductions + 1, sizeof *program->reductions);
    bool allocated = program->steps && program->reductions && t.values && t.node_levels &&
                     t.node_values && t.free_registers;
    enum status status = allocated ? translate(&t, failure) : (enum status)fail_no_memory(failure);

    free(t.free_registers);
    free(t.node_values);
    free(t.node_levels);
    free(t.values);
    return status;
}
