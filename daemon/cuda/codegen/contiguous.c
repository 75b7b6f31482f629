#include "daemon/cuda/codegen/contiguous.h"

#include <sys/param.h>

enum {
    MAX_UNROLL = 16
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
        uint32_t size = operand_varies(phase, operand) ? dtype_size(operand->dtype) : 0;
        traffic.widest = MAX(traffic.widest, size);
        traffic.all_bytes += size;
        traffic.inputs += size && !operand->stored;
        traffic.input_bytes += operand->stored ? 0 : size;
    }
    return traffic;
}

struct policy_key contiguous_policy_key(const struct phase *phase)
{
    struct traffic traffic = traffic_of(phase);
    return (struct policy_key){
        .skeleton = phase->skeleton,
        .element = traffic.widest,
        .inputs = traffic.inputs,
        .bytes = phase->width * traffic.widest,
    };
}

static void fit_threads(struct geometry *geometry, const struct phase *phase,
                        const struct gpu_limits *gpu, const struct traffic *traffic,
                        uint32_t copies)
{
    struct variant *variant = &geometry->variant;
    uint32_t most =
        MIN(copies, geometry_thread_bytes(variant->threads) / MAX(traffic->all_bytes, 1));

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
    uint32_t stages =
        staged ? (GEOMETRY_MAX_SHARED_BYTES - LINE_BYTES * traffic->inputs) / staged : 0;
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
    uint64_t fewest = howmany(phase->width * MAX(traffic->all_bytes, 1), GEOMETRY_MAX_TILE_BYTES);
    uint64_t tiles = MIN(roundup(MAX(fewest, 1), wave), GEOMETRY_MAX_SPLIT_TILES);
    return MAX(howmany(phase->width, tiles * stride), geometry->unroll) * stride;
}

void contiguous_fit(struct geometry *geometry, const struct phase *phase,
                    const struct gpu_limits *gpu, uint32_t copies)
{
    struct traffic traffic = traffic_of(phase);
    fit_threads(geometry, phase, gpu, &traffic, copies);
    uint64_t step = (uint64_t)geometry->variant.threads * geometry->unroll * geometry->vector;
    geometry->tiling = tiling_make(
        phase, 1,
        phase_reduces(phase) ? reduce_tile_width(geometry, phase, gpu, &traffic) : MAX(step, 1));
    geometry->tiling.slack = LINE_BYTES;
}
