#include "daemon/cuda/geometry.h"

#include "daemon/cuda/rows.h"
#include "daemon/cuda/sweeps.h"

#include <sys/param.h>

#include "kernels/abi.h"

enum {
    MAX_UNROLL = 16,
    MAX_COPIED_COST = 2048,      /* of all the copies of a program that unrolling makes */
    MAX_THREAD_BYTES = 256,      /* of operands in one thread's registers */
    MAX_BLOCK_BYTES = 128 << 10, /* and in one block's: half of the register file */
    MAX_SHARED_BYTES = 47 << 10, /* without asking the driver for more */
    MAX_TILE_BYTES = 1 << 20,    /* so that reductions can be sliced and fed finely */
    MAX_SPLIT_TILES = 1 << 18,   /* bounds the partial results of vast broadcasts */
};

struct traffic {
    uint32_t widest;
    uint32_t inputs;
    uint32_t input_bytes; /* at one position */
    uint32_t all_bytes;
};

static struct traffic traffic_of(const struct phase *phase)
{
    struct traffic traffic = {.widest = 1};
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t size = operand_varies(phase, operand) && operand->home != HOME_COUNTER
                            ? dtype_size(operand->dtype)
                            : 0;
        traffic.widest = MAX(traffic.widest, size);
        traffic.all_bytes += size;
        traffic.inputs += size && !operand->stored;
        traffic.input_bytes += operand->stored ? 0 : size;
    }
    return traffic;
}

/* Roughly, the instructions of one position. */
static uint32_t cost_of(const struct phase *phase)
{
    uint32_t cost = 1;
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        if (node->level == LEVEL_ELEMENT || op_is_reduction(node->op))
            cost += (op_is_slow(node->op) ? 40 : 1) * ((dtype_size(node->dtype) + 3) / 4);
    }
    return cost;
}

enum dtype reduction_dtype(const struct phase *phase, uint32_t index)
{
    const struct node *reduction = &phase->nodes[index];
    enum dtype dtype = phase->nodes[reduction->args[0]].dtype;
    if (reduction->op != OP_REDUCE_SUM || !dtype_is_integer(dtype) || dtype_size(dtype) <= 4)
        return dtype;

    for (uint32_t i = 0; i < phase->store_count; i++) {
        if (phase->stores[i].node == index)
            return dtype;
    }
    for (const struct node *user = reduction; user < phase->nodes + phase->node_count; user++) {
        bool truncates =
            user->op == OP_CAST && dtype_is_integer(user->dtype) && dtype_size(user->dtype) <= 4;
        for (uint32_t i = 0; !truncates && i < op_arity(user->op); i++) {
            if (user->args[i] == index)
                return dtype;
        }
    }
    return DTYPE_UINT32;
}

/* sizeof(Totals) of totals.cuh. */
static uint32_t totals_bytes(const struct phase *phase)
{
    uint32_t bytes = 0, strictest = 1;
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (!op_is_reduction(phase->nodes[i].op))
            continue;
        uint32_t alignment = dtype_size(reduction_dtype(phase, i)), size = alignment;
        if (phase->nodes[i].op >= OP_REDUCE_ARGMIN) {
            alignment = MAX(alignment, 4);
            size = roundup(alignment + 8, alignment);
        }
        bytes = roundup(bytes, alignment) + size;
        strictest = MAX(strictest, alignment);
    }
    return roundup(bytes, strictest);
}

/* Takes as much of the variant as the program's size and the card's registers allow. */
static void fit_threads(struct geometry *geometry, const struct phase *phase,
                        const struct gpu_limits *gpu, const struct traffic *traffic)
{
    struct variant *variant = &geometry->variant;
    uint32_t thread_bytes = MIN(MAX_THREAD_BYTES, MAX_BLOCK_BYTES / variant->threads);
    uint32_t most =
        MIN(MAX_COPIED_COST / cost_of(phase), thread_bytes / MAX(traffic->all_bytes, 1));

    if (most < 2)
        variant->algorithm = ALGORITHM_PLAIN;
    if (variant->algorithm == ALGORITHM_PLAIN) {
        geometry->vector = 1;
        geometry->unroll = 4;
        geometry->batch = 1;
        return;
    }

    geometry->vector = MAX(variant->vector / traffic->widest, 1);
    while (geometry->vector > most)
        geometry->vector /= 2;
    uint32_t in_flight = gpu->resident_threads * geometry->vector * MAX(traffic->input_bytes, 1);
    uint32_t wanted = traffic->inputs ? howmany(variant->flight << 10, in_flight) : 2;
    /* Policies are tuned on maps that write as much as an input holds. One that narrows its only
       input spends more of its time loading. */
    if (!phase_reduces(phase) && traffic->inputs == 1 &&
        traffic->all_bytes < 2 * traffic->input_bytes)
        wanted = howmany(variant->flight << 11, in_flight);
    geometry->unroll = MIN(MIN(wanted, MAX_UNROLL), most / geometry->vector);
    /* The rare path must not be what sets the kernel's registers. */
    geometry->batch = MIN(geometry->unroll * geometry->vector, traffic->widest <= 4 ? 4 : 2);

    uint32_t staged = variant->threads * geometry->vector * traffic->input_bytes;
    uint32_t stages = staged ? (MAX_SHARED_BYTES - LINE_BYTES * traffic->inputs) / staged : 0;
    if (phase_reduces(phase) || (variant->algorithm >= ALGORITHM_ASYNC && !stages))
        variant->algorithm = ALGORITHM_REGISTERS;
    if (variant->algorithm >= ALGORITHM_ASYNC)
        geometry->unroll = MIN(geometry->unroll, stages);
}

/* Whole waves of equal tiles. */
static uint64_t reduce_tile_width(const struct geometry *geometry, const struct phase *phase,
                                  const struct gpu_limits *gpu, const struct traffic *traffic)
{
    uint64_t stride = (uint64_t)geometry->variant.threads * geometry->vector;
    uint64_t wave = (uint64_t)geometry->variant.blocks * gpu->multiprocessors;
    uint64_t fewest = howmany(phase->width * MAX(traffic->all_bytes, 1), MAX_TILE_BYTES);
    uint64_t tiles = MIN(roundup(MAX(fewest, 1), wave), MAX_SPLIT_TILES);
    return MAX(howmany(phase->width, tiles * stride), geometry->unroll) * stride;
}

static void tile(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu,
                 const struct traffic *traffic)
{
    uint64_t step = (uint64_t)geometry->variant.threads * geometry->unroll * geometry->vector;
    geometry->tiling = tiling_make(
        phase, 1,
        phase_reduces(phase) ? reduce_tile_width(geometry, phase, gpu, traffic) : MAX(step, 1));
    geometry->tiling.slack = LINE_BYTES;
}

static void size_scratch(struct geometry *geometry, const struct phase *phase)
{
    const struct tiling *tiling = &geometry->tiling;
    if (phase_reduces(phase) && tiling->width_tiles > 1) {
        geometry->ticket_bytes = roundup(tiling->row_tiles * sizeof(uint32_t), 256UL);
        geometry->scratch_bytes = geometry->ticket_bytes + tiling_count(tiling) *
                                                               tiling->tile_rows *
                                                               geometry->partial_bytes;
    }
}

static void size_call(struct geometry *geometry, const struct phase *phase)
{
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++)
        geometry->parameter_words += node->op == OP_PARAMETER ? parameter_words(node) : 0;

    geometry->checks = phase_checks(phase);
    size_t bytes = sizeof(struct call_tiles) +
                   (phase_reduces(phase) ? sizeof(struct call_rows) : 0) +
                   sizeof(uint64_t) *
                       (1 + phase->operand_count + geometry->parameter_words + geometry->checks);
    if (!phase_is_contiguous(phase))
        bytes += geometry_rank(geometry, phase) *
                 (sizeof(struct call_dimension) + sizeof(int64_t) * phase->operand_count);
    geometry->call_words = (uint32_t)(bytes / 8);
    geometry->variant.calls = MIN(geometry->variant.calls, MAX((uint32_t)(TABLE_BYTES / bytes), 1));
}

enum status geometry_init(struct geometry *geometry, const struct phase *phase,
                          const struct gpu_limits *gpu, const struct policy *policy,
                          const char *forced, struct failure *failure)
{
    struct traffic traffic = traffic_of(phase);
    struct policy_key key = {phase->skeleton, traffic.widest, traffic.inputs,
                             phase->rows * phase->width * traffic.widest, 0};
    if (phase_is_by_rows(phase))
        key = rows_policy_key(phase);
    if (phase_has_runs(phase))
        key = runs_policy_key(phase);
    *geometry = (struct geometry){.variant = policy_choose(policy, &key)};
    struct variant *variant = &geometry->variant;

    enum status status = forced ? variant_apply(variant, forced, failure) : STATUS_OK;
    if (status)
        return status;
    if (variant->algorithm == ALGORITHM_BULK && gpu->architecture < 90)
        return fail(failure, STATUS_INVALID, "the bulk algorithm needs sm_90; this GPU is sm_%u",
                    gpu->architecture);

    /* Many totals need the registers and shared memory that a small block leaves each thread. */
    uint32_t totals = totals_bytes(phase);
    geometry->partial_bytes = 16 * howmany(totals, 12);
    if (totals > 64)
        variant->threads = MIN(variant->threads, 256);

    if (phase_is_by_rows(phase)) {
        rows_lay_out(geometry, phase, gpu, cost_of(phase));
    } else if (phase->skeleton == SKELETON_COLUMNS) {
        runs_fit_columns(geometry, phase, gpu, MAX_COPIED_COST / cost_of(phase), totals);
    } else if (phase_has_runs(phase)) {
        runs_fit_map(geometry, phase, gpu, MAX_COPIED_COST / cost_of(phase));
    } else {
        fit_threads(geometry, phase, gpu, &traffic);
        tile(geometry, phase, gpu, &traffic);
    }
    size_scratch(geometry, phase);
    size_call(geometry, phase);
    return STATUS_OK;
}
