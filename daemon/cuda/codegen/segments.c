#include "daemon/cuda/codegen/segments.h"

#include "daemon/cuda/codegen/print.h"

#include <string.h>

enum {
    DIRECT_PER_LANE = 2 * SEGMENT_FAN, /* elements of a segment that takes no totals */
    EAGER_SHARE = 4,                   /* with a mean above 1/4 of that, long segments are likely */
    MOST_IN_FLIGHT = 16,               /* positions of a thread */
    MOST_BYTES_IN_FLIGHT = 96,
    MOST_PASSES = 32,
    MOST_TILE_COST = 1024, /* passes, times the program's instructions */
};

_Static_assert(sizeof(struct call_segments) / sizeof(uint64_t) <= CALL_MAX_OWN_WORDS,
               "it must fit in a call");

/* A power of two, at least 2. */
static uint32_t positions_in_flight(const struct geometry *geometry, const struct phase *phase)
{
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++)
        if (phase->operands[i].level == LEVEL_ELEMENT)
            bytes += roundup(operand_moved_bytes(&phase->operands[i]), 4U);
    bytes = MAX(bytes, geometry->totals_bytes);

    uint32_t count = MOST_IN_FLIGHT;
    while (count > 2 && (count * bytes > MOST_BYTES_IN_FLIGHT || count > geometry_copies(geometry)))
        count /= 2;
    return count;
}

/* Short segments wait for one load after another, so they want many threads. Otherwise registers
   are better spent on a thread's loads in flight, and on the program. */
static uint32_t resident_blocks(const struct geometry *geometry, const struct gpu_limits *gpu)
{
    bool is_short = !geometry->stages.eager && geometry->segments.lanes < 32;
    uint32_t threads = geometry->cost < 64 ? 1024 : 512;
    if (is_short && geometry->cost < 8 && geometry->rank == 1)
        threads = 1536;
    return MAX(MIN(MIN(threads, gpu->resident_threads) / geometry->variant.threads, 16), 1);
}

/* Few choices, since each is another kernel. */
static uint32_t lanes_for(uint64_t mean)
{
    return mean <= 24 ? 1 : mean <= 128 ? 4 : mean <= 384 ? 16 : 32;
}

static void choose_lanes(struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu)
{
    struct segment_layout *layout = &geometry->segments;
    struct call_segments *call = &geometry->stages;
    uint64_t mean = howmany(phase->width, call->count);
    bool across = phase->segments.across;

    layout->lanes = across ? 1 : lanes_for(mean);
    call->longest_direct = DIRECT_PER_LANE * (across ? 4 : layout->lanes);
    call->eager = mean > call->longest_direct / EAGER_SHARE && phase->width > call->longest_direct;
    if (call->eager)
        call->longest_direct = DIRECT_PER_LANE;
    /* Little but these tiles' latency then follows the first level, so they should make one wave.
     */
    if (call->eager && !across) {
        uint64_t threads = (uint64_t)gpu->multiprocessors * gpu->resident_threads / 2;
        layout->lanes = phase->rows * call->count * 8 <= threads ? 8 : 4;
    }
    uint32_t wanted = mean <= 5 ? 4 : mean / layout->lanes <= 24 ? 8 : 16;
    geometry->batch = MIN(2 * geometry->unroll, wanted);
}

/* A block does `at_once` of the stage's `count` pieces of work in a pass. */
static void add_stage(struct geometry *geometry, uint32_t number, uint64_t count, uint32_t at_once,
                      uint64_t wanted_tiles)
{
    struct segment_stage *stage = &geometry->stages.stages[number];
    uint64_t passes = howmany(count, at_once);
    uint32_t most = MIN(MOST_PASSES, howmany(MOST_TILE_COST, geometry->cost));
    stage->passes = (uint32_t)MAX(MIN(howmany(passes, wanted_tiles), most), 1);
    /* No device has the memory for the totals or results of 2^32 tiles. */
    geometry->tiling.width_tiles += howmany(passes, stage->passes);
    stage->end_tile = (uint32_t)geometry->tiling.width_tiles;
}

static void plan_stages(struct geometry *geometry, const struct phase *phase,
                        const struct gpu_limits *gpu)
{
    const struct segment_layout *layout = &geometry->segments;
    struct call_segments *call = &geometry->stages;
    uint32_t threads = geometry->variant.threads;
    uint64_t one_wave = (uint64_t)gpu->multiprocessors * layout->resident;
    /* An eager first level leaves room for the segments' tiles to start beside it, if they are few.
     */
    bool leaves_room =
        call->eager && layout->resident > 2 &&
        howmany(phase->rows * call->count, threads / layout->lanes) <= gpu->multiprocessors;
    uint64_t tiles = one_wave - (leaves_room ? gpu->multiprocessors : 0);
    bool has_levels = phase->width > call->longest_direct;

    geometry->tiling = tiling_of_routine(0);
    add_stage(geometry, 0, has_levels ? call->count : 0, SEGMENT_SURVEYED_AT_ONCE * threads,
              call->eager ? howmany(gpu->multiprocessors, 8) : one_wave);
    for (uint64_t entries = phase->width, most = call->longest_direct; entries > most;
         most = SEGMENT_LONGEST_TOP) {
        entries /= SEGMENT_FAN;
        geometry->work_bytes += phase->rows * entries * geometry->totals_bytes;
        if (phase->segments.across)
            add_stage(geometry, ++call->levels, phase->rows * entries, threads, tiles);
        else
            add_stage(geometry, ++call->levels, phase->rows * howmany(entries, geometry->unroll),
                      threads / 32, tiles);
        tiles = howmany(gpu->multiprocessors, 2);
    }
    add_stage(geometry, call->levels + 1, phase->rows * call->count, threads / layout->lanes,
              2 * one_wave);
    geometry->scratch_bytes = has_levels ? sizeof(struct segment_counters) : 0;
}

void segments_fit(struct geometry *geometry, const struct phase *phase,
                  const struct gpu_limits *gpu)
{
    uint64_t count = (uint64_t)phase->segments.count;

    geometry->vector = 1;
    geometry->unroll = positions_in_flight(geometry, phase) / 2;
    geometry->rank = phase->rank;
    geometry->own_words = sizeof geometry->stages / sizeof(uint64_t);
    geometry->segments.narrow = phase->width <= INT32_MAX &&
                                phase->rows * MAX(count, phase->width / SEGMENT_FAN) <= INT32_MAX;
    geometry->stages = (struct call_segments){.count = count, .verdict = phase->segments.verdict};
    choose_lanes(geometry, phase, gpu);
    geometry->segments.resident = resident_blocks(geometry, gpu);
    plan_stages(geometry, phase, gpu);
}

uint32_t segments_operand_traits(const struct phase *phase, const struct operand *operand)
{
    return (uint32_t)MIN((uint64_t)operand->strides[phase->segments.axis], 2);
}

const char *segments_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    const struct source_setting settings[] = {
        {"LANES", geometry->segments.lanes}, {"RESIDENT", geometry->segments.resident},
        {"ACROSS", phase->segments.across},  {"NARROW_INDEX", geometry->segments.narrow},
        {"STARTS", phase->segments.starts},  {0},
    };
    print_function(out, phase, LEVEL_ELEMENT, false);
    print_function(out, phase, LEVEL_ROW, false);
    fputc('\n', out);
    print_defines(out, settings);
    fprintf(out, "using Start = %s;\nconstexpr int STEPS[] = {",
            dtype_name(phase->operands[phase->segments.starts].dtype));
    for (uint32_t i = 0; i < phase->operand_count; i++)
        fprintf(out, "%u, ", segments_operand_traits(phase, &phase->operands[i]));
    fputs("};\n", out);
    return "kernels/fused/segments.cuh";
}

uint32_t segments_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                             const struct geometry *geometry, bool fed)
{
    const struct call_layout *at = &geometry->call;
    uint32_t own = geometry->parameter_words - geometry->index_words - geometry->own_words;
    (void)fed;

    words[at->body_length] = 0;
    memcpy(words + at->parameters + own, &geometry->stages, sizeof geometry->stages);
    for (uint32_t d = 0; d < phase->rank; d++)
        call_write_dimension(words, at, d,
                             (struct call_dimension){.size = (uint64_t)phase->shape[d]});
    for (uint32_t i = 0; i < phase->operand_count; i++)
        memcpy(words + at->strides + (size_t)i * phase->rank, phase->operands[i].strides,
               phase->rank * sizeof *words);
    return tiles->tile_count;
}
