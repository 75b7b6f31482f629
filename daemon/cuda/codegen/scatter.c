#include "daemon/cuda/codegen/scatter.h"

#include "daemon/cuda/codegen/patterns.h"
#include "daemon/cuda/codegen/print.h"

enum {
    THREADS = 512,
    RESIDENT_BLOCKS = 4, /* of a multiprocessor, as their shared memory allows */
    MAX_UNROLL = 2,
    BATCH_BYTES = 128, /* of the indices and items that a thread holds */
    OWNER_BYTES = 4,   /* of a slot in a cache, beside its total */
};

/* The settings of a Tally in scatter.cuh. */
struct tally {
    uint32_t slots;
    bool is_cache;
};

/* The shared memory is divided evenly, so that few sizes need a kernel of their own. */
static struct tally tally_of(const struct phase *phase, const struct store *store)
{
    const struct operand *operand = &phase->operands[store->operand];
    uint64_t elements = operand_span(phase, operand);
    uint32_t size = dtype_size(operand->dtype);
    uint32_t bytes = GEOMETRY_MAX_SHARED_BYTES / phase->store_count;
    if (phase->nodes[store->node].index == COMBINE_NONE || elements > INT32_MAX)
        return (struct tally){0};
    if (elements <= bytes / size)
        return (struct tally){bytes / size, false};
    return (struct tally){1U << (31 - __builtin_clz(bytes / (size + OWNER_BYTES))), true};
}

void scatter_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu)
{
    uint32_t held = 0;
    for (uint32_t i = 0; i < phase->store_count; i++)
        held +=
            dtype_size(DTYPE_INT64) + dtype_size(phase->operands[phase->stores[i].operand].dtype);

    patterns_begin(geometry, phase, phase->rank - 1);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        int64_t stride = phase->operands[i].strides[phase->rank - 1];
        geometry->runs.patterns[i].step = stride == 0 || stride == 1 ? (int)stride : RUN_ANY;
    }
    geometry->variant.algorithm = ALGORITHM_PLAIN;
    geometry->variant.threads = THREADS;
    geometry->vector = 1;
    geometry->unroll =
        MIN(MIN(patterns_most_positions(geometry, phase), howmany(BATCH_BYTES, MAX(held, 1))),
            MAX_UNROLL);

    /* Each tile ends by adding its totals to the targets, so there are as few as fill the GPU. */
    uint64_t step = (uint64_t)THREADS * geometry->unroll;
    uint64_t wave = (uint64_t)RESIDENT_BLOCKS * gpu->multiprocessors;
    uint64_t longest = geometry_tile_positions(geometry, phase_bytes_per_position(phase));
    uint64_t tiles = roundup(howmany(phase->width, longest), wave);
    geometry->tiling = tiling_make(phase, 1, howmany(phase->width, tiles * step) * step);
}

uint32_t scatter_operand_traits(const struct phase *phase, const struct operand *operand)
{
    struct tally tally = {0};
    for (uint32_t i = 0; i < phase->store_count; i++) {
        if (&phase->operands[phase->stores[i].operand] == operand)
            tally = tally_of(phase, &phase->stores[i]);
    }
    return tally.slots << 1 | tally.is_cache;
}

void scatter_print_list(FILE *out, const struct phase *phase)
{
    fputs("#define SCATTERS(X)", out);
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        struct tally tally = tally_of(phase, store);
        fprintf(out, " X(%u, %s, %u, %u, %d)", store->operand,
                stored_type(phase->operands[store->operand].dtype), phase->nodes[store->node].index,
                tally.slots, tally.is_cache);
    }
    fputc('\n', out);
}
