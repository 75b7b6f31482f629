#include "daemon/cuda/codegen/contiguous.h"

#include "daemon/cuda/codegen/print.h"

#include <sys/param.h>

enum {
    MAX_UNROLL = 16,
    INSTRUCTIONS_PER_BYTE = 8, /* that take about as long as moving one */
    DEAR_BLOCKS = 8,
    DEAR_FLIGHT = 128,
    MANY_TILES = 16, /* for each multiprocessor; one more or less then matters little */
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

static bool is_bound_by_arithmetic(const struct geometry *geometry, const struct traffic *traffic)
{
    return geometry->cost > INSTRUCTIONS_PER_BYTE * traffic->all_bytes;
}

/* Policies are tuned on cheap programs. A dear one computes nothing while a tile starts or ends, so
   it needs fewer tiles, and registers for more blocks at once. */
static void favour_arithmetic(struct variant *variant)
{
    variant->blocks = MIN(variant->blocks, DEAR_BLOCKS);
    variant->flight = MIN(variant->flight, DEAR_FLIGHT);
}

static void fit_threads(struct geometry *geometry, const struct phase *phase,
                        const struct gpu_limits *gpu, const struct traffic *traffic)
{
    struct variant *variant = &geometry->variant;
    uint32_t most = MIN(geometry_copies(geometry),
                        geometry_thread_bytes(variant->threads) / MAX(traffic->all_bytes, 1));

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
    /* Policies are tuned on maps that write as many bytes as one input has. A map that narrows its
       only input spends more of its time loading, so it gets twice the loads in flight. */
    if (!phase_reduces(phase) && traffic->inputs == 1 &&
        traffic->all_bytes < 2 * traffic->input_bytes)
        wanted = howmany(variant->flight << 11, in_flight);
    geometry->unroll = MIN(MIN(wanted, MAX_UNROLL), most / geometry->vector);
    /* Kept small, so that the rare unaligned path does not raise the kernel's register count. */
    geometry->batch = MIN(geometry->unroll * geometry->vector, traffic->widest <= 4 ? 4 : 2);

    uint32_t staged = variant->threads * geometry->vector * traffic->input_bytes;
    uint32_t stages =
        staged ? (GEOMETRY_MAX_SHARED_BYTES - LINE_BYTES * traffic->inputs) / staged : 0;
    if (phase_reduces(phase) || (variant->algorithm >= ALGORITHM_ASYNC && !stages))
        variant->algorithm = ALGORITHM_REGISTERS;
    if (variant->algorithm >= ALGORITHM_ASYNC)
        geometry->unroll = MIN(geometry->unroll, stages);
}

/* Makes the tiles equal, and their number a multiple of the blocks that the GPU runs at once. Many
   tiles take whole steps instead, since part of a step waits for memory as long as a whole one. */
static uint64_t reduce_tile_width(const struct geometry *geometry, const struct phase *phase,
                                  const struct gpu_limits *gpu, const struct traffic *traffic)
{
    uint64_t stride = (uint64_t)geometry->variant.threads * geometry->vector;
    uint64_t wave = (uint64_t)geometry->variant.blocks * gpu->multiprocessors;
    uint64_t fewest =
        howmany(phase->width, geometry_tile_positions(geometry, MAX(traffic->all_bytes, 1)));
    uint64_t tiles = MIN(roundup(MAX(fewest, 1), wave), GEOMETRY_MAX_SPLIT_TILES);
    uint64_t strides = MAX(howmany(phase->width, tiles * stride), geometry->unroll);
    if (tiles >= (uint64_t)MANY_TILES * gpu->multiprocessors &&
        !is_bound_by_arithmetic(geometry, traffic))
        strides -= strides % geometry->unroll;
    return strides * stride;
}

/* The size of a map's integers, if they are all 8 or 16 bits and no result depends on higher bits,
   so that they can be computed in whole words; or 0. */
static uint32_t size_in_words(const struct phase *phase, const struct geometry *geometry)
{
    uint32_t size = dtype_size(phase->nodes[0].dtype);
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        if (!op_table[node->op].is_modular || !dtype_is_integer(node->dtype) ||
            dtype_size(node->dtype) != size)
            return 0;
    }
    return phase->skeleton == SKELETON_MAP && size <= 2 && size * geometry->vector >= 4 ? size : 0;
}

void contiguous_fit(struct geometry *geometry, const struct phase *phase,
                    const struct gpu_limits *gpu)
{
    struct traffic traffic = traffic_of(phase);
    if (phase_reduces(phase) && is_bound_by_arithmetic(geometry, &traffic))
        favour_arithmetic(&geometry->variant);
    fit_threads(geometry, phase, gpu, &traffic);
    geometry->in_words = size_in_words(phase, geometry);
    geometry->one_wave = phase_reduces(phase) && geometry->variant.blocks == 1;
    uint64_t step = (uint64_t)geometry->variant.threads * geometry->unroll * geometry->vector;
    geometry->tiling = tiling_make(
        phase, 1,
        phase_reduces(phase) ? reduce_tile_width(geometry, phase, gpu, &traffic) : MAX(step, 1));
    geometry->tiling.slack = LINE_BYTES;
}

const char *contiguous_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    print_function(out, phase, LEVEL_ELEMENT, false);
    if (geometry->in_words)
        print_function(out, phase, LEVEL_ELEMENT, true);
    if (!phase_reduces(phase))
        return "kernels/fused/map.cuh";
    print_function(out, phase, LEVEL_ROW, false);
    return "kernels/fused/reduce.cuh";
}

bool contiguous_has_lone_kernel(const struct phase *phase, const struct geometry *geometry)
{
    return (phase->skeleton == SKELETON_MAP || phase->skeleton == SKELETON_REDUCE) &&
           geometry->variant.calls > 1;
}

/* The length of the head: the elements before a map's output, or a reduction's input, reaches an
   aligned address. The narrowest such operand decides, as it needs the most elements. */
static uint32_t find_head(const struct phase *phase, uint32_t threads, const uint64_t *addresses)
{
    bool map = phase->skeleton == SKELETON_MAP;
    uint32_t head = 0, narrowest = UINT32_MAX;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint32_t size = dtype_size(operand->dtype);
        if (operand_varies(phase, operand) && operand->stored == map && size < narrowest) {
            narrowest = size;
            /* A reduction's head has at most one element for each of half the block's threads. */
            uint32_t alignment = map ? LINE_BYTES : MIN(LINE_BYTES, threads / 2 * size);
            head = (uint32_t)(-addresses[i] & (alignment - 1)) / size;
        }
    }
    return (uint32_t)MIN(head, phase->width);
}

static bool aligns_all(const struct phase *phase, uint64_t head, const uint64_t *addresses)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand_varies(phase, operand) &&
            (addresses[i] + head * dtype_size(operand->dtype)) % VECTOR_ALIGNMENT)
            return false;
    }
    return head < phase->width;
}

uint32_t contiguous_head(const struct phase *phase, const struct geometry *geometry,
                         const uint64_t *addresses)
{
    uint32_t head = find_head(phase, geometry->variant.threads, addresses);
    /* A map with misaligned inputs still aligns its output, and shifts those inputs. */
    bool has_body = geometry->variant.algorithm != ALGORITHM_PLAIN &&
                    (!phase_reduces(phase) || aligns_all(phase, head, addresses));
    return has_body ? head : CALL_UNALIGNED;
}

/* Sets the head, moves the addresses to the launch's first tile, and gives the call's
   body_length. */
static uint64_t place_body(const struct phase *phase, const struct geometry *geometry,
                           struct call_tiles *tiles, uint64_t *addresses)
{
    uint64_t tile_width = geometry->tiling.tile_width, before = tiles->first_tile * tile_width;
    tiles->head = contiguous_head(phase, geometry, addresses);
    bool aligned = tiles->head != CALL_UNALIGNED && aligns_all(phase, tiles->head, addresses);
    uint64_t head = tiles->head == CALL_UNALIGNED ? 0 : tiles->head;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (operand_varies(phase, &phase->operands[i]))
            addresses[i] += (before + head) * dtype_size(phase->operands[i].dtype);
    }
    uint64_t length = (tiles->width - head) / BODY_GRAIN * BODY_GRAIN;
    if (!aligned || before >= length)
        return 0;
    return MIN(length - before, tiles->tile_count * tile_width);
}

uint32_t contiguous_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                               const struct geometry *geometry, bool fed)
{
    (void)fed;
    words[geometry->call.body_length] =
        place_body(phase, geometry, tiles, words + geometry->call.addresses);
    /* A map's head and tail take a block of their own. */
    bool has_edges = phase->skeleton == SKELETON_MAP && tiles->head != CALL_UNALIGNED &&
                     (tiles->head || phase->width % BODY_GRAIN);
    return tiles->tile_count + has_edges;
}
