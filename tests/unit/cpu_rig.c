#include "tests/unit/cpu_rig.h"

#include <sched.h>
#include <stdlib.h>

static void ignore_wake(void *context)
{
    (void)context;
}

struct cpu_rig *rig_open(uint32_t threads)
{
    struct cpu_rig *rig = test_calloc(1, sizeof *rig);
    struct backend_config config = {.threads = threads, .wake = ignore_wake};
    struct failure failure;

    assert_int_equal(cpu_backend.open(&config, &rig->backend, &rig->traits, &failure), STATUS_OK);
    rig->plan = (struct plan){.phase_count = 1, .phases = &rig->phase};
    return rig;
}

void rig_close(struct cpu_rig *rig)
{
    cpu_backend.close(rig->backend);
    test_free(rig);
}

void rig_begin(struct cpu_rig *rig, enum skeleton skeleton, uint32_t row_rank, uint32_t rank,
               const int64_t *shape)
{
    struct phase *phase = &rig->phase;

    *phase = (struct phase){
        .skeleton = skeleton,
        .rank = rank,
        .row_rank = row_rank,
        .rows = 1,
        .width = 1,
        .nodes = rig->nodes,
        .operands = rig->operands,
        .stores = rig->stores,
    };
    for (uint32_t dim = 0; dim < rank; dim++) {
        phase->shape[dim] = shape[dim];
        *(dim < row_rank ? &phase->rows : &phase->width) *= (uint64_t)shape[dim];
    }
}

static uint32_t add_node(struct cpu_rig *rig, struct node node)
{
    assert_true(rig->phase.node_count < PHASE_MAX_NODES);
    rig->nodes[rig->phase.node_count] = node;
    return rig->phase.node_count++;
}

static uint32_t add_operand(struct cpu_rig *rig, enum dtype dtype, const void *array,
                            const int64_t *strides)
{
    uint32_t index = rig->phase.operand_count++;

    rig->operands[index] =
        (struct operand){.argument = index, .dtype = dtype, .level = LEVEL_ELEMENT};
    for (uint32_t dim = 0; dim < rig->phase.rank; dim++)
        rig->operands[index].strides[dim] = strides[dim];
    rig->job.addresses[index] = (uintptr_t)array;
    return index;
}

uint32_t rig_load(struct cpu_rig *rig, enum dtype dtype, const void *array, const int64_t *strides)
{
    return add_node(rig, (struct node){.op = OP_LOAD,
                                       .dtype = dtype_computed_as(dtype),
                                       .level = LEVEL_ELEMENT,
                                       .index = add_operand(rig, dtype, array, strides)});
}

uint32_t rig_constant(struct cpu_rig *rig, enum dtype dtype, union scalar value)
{
    return add_node(rig, (struct node){.op = OP_CONSTANT, .dtype = dtype, .value = value});
}

uint32_t rig_op(struct cpu_rig *rig, enum op op, enum dtype dtype, uint32_t a, uint32_t b)
{
    struct node node = {.op = op, .dtype = dtype, .level = rig->nodes[a].level, .args = {a, b}};

    if (op_is_reduction(op))
        node.level = LEVEL_ROW;
    else if (op_arity(op) == 2 && node.level == LEVEL_CALL)
        node.level = rig->nodes[b].level;
    return add_node(rig, node);
}

void rig_store(struct cpu_rig *rig, uint32_t node, enum dtype dtype, void *array,
               const int64_t *strides)
{
    uint32_t operand = add_operand(rig, dtype, array, strides);

    rig->operands[operand].stored = true;
    if (rig->phase.skeleton >= SKELETON_REDUCE)
        rig->operands[operand].level = LEVEL_ROW;
    rig->stores[rig->phase.store_count++] = (struct store){node, operand};
}

void rig_compile(struct cpu_rig *rig)
{
    struct executable *executable = NULL;
    struct failure failure;

    assert_int_equal(cpu_backend.compile(rig->backend, &rig->plan, NULL, &executable, &failure),
                     STATUS_OK);
    assert_int_equal(cpu_backend.reserve(rig->backend, executable, &rig->job.workspace, &failure),
                     STATUS_OK);
    rig->job.executable = executable;
}

void rig_discard(struct cpu_rig *rig)
{
    cpu_backend.unreserve(rig->backend, rig->job.workspace, true);
    cpu_backend.discard(rig->backend, (struct executable *)rig->job.executable);
}

void rig_launch(struct cpu_rig *rig, struct launch *launch)
{
    struct failure failure;

    assert_int_equal(cpu_backend.launch(rig->backend, launch, &failure), STATUS_OK);
}

void rig_wait(struct cpu_rig *rig, struct launch *launch)
{
    struct failure failure;

    for (bool ended = false; !ended; sched_yield())
        assert_int_equal(cpu_backend.poll(rig->backend, launch, &ended, &failure), STATUS_OK);
}

static void run_shuffled(struct cpu_rig *rig, uint64_t tiles, uint64_t seed)
{
    uint64_t *order = test_calloc(tiles, sizeof *order);
    struct launch launches[BACKEND_MAX_LANES];

    for (uint64_t i = 0; i < tiles; i++) {
        uint64_t other = next_random(&seed) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    while (tiles > 0) {
        uint32_t lanes = 0;

        for (; lanes < rig->traits.lanes && tiles > 0; lanes++) {
            struct launch *launch = &launches[lanes];

            *launch = (struct launch){.lane = lanes};
            for (uint64_t parts = 1 + next_random(&seed) % 3; parts > 0 && tiles > 0; parts--)
                launch->parts[launch->part_count++] =
                    (struct part){&rig->job, 0, order[--tiles], 1};
            rig_launch(rig, launch);
        }
        while (lanes-- > 0)
            rig_wait(rig, &launches[lanes]);
    }
    test_free(order);
}

uint64_t rig_run(struct cpu_rig *rig, uint64_t seed)
{
    rig_compile(rig);

    uint64_t tiles = tiling_count(rig->job.executable->tilings);
    if (seed == 0) {
        struct launch launch = {.part_count = 1, .parts = {{&rig->job, 0, 0, tiles}}};
        rig_launch(rig, &launch);
        rig_wait(rig, &launch);
    } else {
        run_shuffled(rig, tiles, seed);
    }
    rig_discard(rig);
    return tiles;
}
