#include "daemon/cuda/codegen/rows.h"

#include "daemon/cuda/codegen/patterns.h"
#include "daemon/cuda/codegen/sweeps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_THREADS = 1024,
    MAX_CLUSTER = 8, /* a larger one needs a kernel that is not portable */
    MAX_ITEMS = 16,
    MAX_LOOPED_ITEMS = 8,
    MAX_DEPTH = 8,
    SIMPLE_COST = 160,        /* a costlier program is compute-bound, and slow to compile */
    MAX_SIMPLE_COPIES = 8192, /* the cost of all the copies of a program that unrolling makes */
    MAX_DEAR_COPIES = 3072,
    MAX_HELD_BYTES = 160 << 10, /* of a row in one block's registers */
    SPARE_THREAD_BYTES = 64,    /* if a thread holds no more, it holds the weights too */
    WORKING_REGISTERS = 16,     /* that a simple program needs besides the row */
    USUAL_REGISTERS = 64,
    REGISTER_FILE = 65536,
    SHORT_ROW_BYTES = 256,
    SEGMENT_BYTES = 64,  /* the least that a row's lanes load side by side */
    LONGEST_LANE = 512,  /* the most batches that a thread sums in turn, for accuracy */
    LANE_EFFORT = 25000, /* of a thread in a tile, so that a launch's last tiles end together */
};

/* What the operands move for one position. */
struct row_traffic {
    uint32_t widest;
    uint32_t streams;
    uint32_t stream_bytes;
    uint32_t reused_bytes;
    uint32_t stored_bytes;
    bool has_vectors;
    bool is_crosswise; /* a row program's neighbouring elements are in different rows */
};

struct fitting {
    struct geometry *geometry;
    const struct phase *phase;
    const struct gpu_limits *gpu;
    struct row_traffic traffic;
    uint64_t vectors; /* in a row */
    uint32_t wanted;  /* vectors for each thread, to meet the variant's `flight` */
};

static bool counts_in_a_word(const struct phase *phase, const struct operand *counter)
{
    int64_t highest = counter->offset / (int64_t)sizeof(int64_t);
    for (uint32_t d = 0; d < phase->rank; d++)
        highest += MAX(counter->strides[d], 0) * (phase->shape[d] - 1);
    return highest <= UINT32_MAX;
}

enum row_access row_access_of(const struct phase *phase, const struct operand *operand)
{
    int64_t step = operand->strides[phase->rank - 1];
    if (operand->access == ACCESS_INDEXED)
        return ROW_ACCESS_COUNTED;
    if (operand->access == ACCESS_COUNTER)
        return step == 1 && counts_in_a_word(phase, operand) ? ROW_ACCESS_INDEXED
                                                             : ROW_ACCESS_COUNTED;
    if (step == 1)
        return operand_streams(phase, operand) ? ROW_ACCESS_STREAMED : ROW_ACCESS_REUSED;
    return step == 0 ? ROW_ACCESS_STILL : ROW_ACCESS_STEPPED;
}

bool operand_is_held(const struct phase *phase, const struct row_layout *layout,
                     const struct operand *operand)
{
    return layout->held && operand_is_affine(operand) &&
           (layout->holds_all || operand_streams(phase, operand));
}

static struct row_traffic traffic_of(const struct phase *phase)
{
    struct row_traffic traffic = {.widest = 1};
    if (phase->order_cost) {
        traffic.widest = traffic.stream_bytes = GEOMETRY_FIXED_ORDER_BYTES;
        return traffic;
    }
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->level != LEVEL_ELEMENT || !operand_moved_bytes(operand))
            continue;
        enum row_access access = row_access_of(phase, operand);
        uint32_t size = dtype_size(operand->dtype);
        traffic.widest = MAX(traffic.widest, access == ROW_ACCESS_STILL ? 1 : size);
        traffic.has_vectors |= access <= ROW_ACCESS_REUSED;
        traffic.is_crosswise |=
            phase->skeleton == SKELETON_ROW_PROGRAM && phase->row_rank &&
            operand_streams(phase, operand) &&
            labs(operand->strides[phase->row_rank - 1]) < labs(operand->strides[phase->rank - 1]);
        if (operand->stored) {
            traffic.stored_bytes += size;
        } else if (operand_streams(phase, operand)) {
            traffic.streams++;
            traffic.stream_bytes += size;
        } else {
            traffic.reused_bytes += size;
        }
    }
    return traffic;
}

static uint32_t largest_cluster(const struct gpu_limits *gpu)
{
    return gpu->architecture >= 90 ? MIN(MAX(gpu->cluster_blocks, 1), MAX_CLUSTER) : 1;
}

uint64_t rows_capacity(const struct gpu_limits *gpu)
{
    return (uint64_t)largest_cluster(gpu) * MAX_HELD_BYTES;
}

struct policy_key rows_policy_key(const struct phase *phase)
{
    struct row_traffic traffic = traffic_of(phase);
    return (struct policy_key){
        /* With nothing stored along the row, the same choices suit it as suit a plain reduction. */
        .skeleton = traffic.stored_bytes ? SKELETON_ROW_PROGRAM : SKELETON_ROWS,
        .element = traffic.widest,
        .inputs = traffic.streams,
        .bytes = phase->rows * phase->width * traffic.widest,
        .row_bytes = phase->width * traffic.widest,
    };
}

static uint32_t power_of_two_from(uint64_t n, uint32_t most)
{
    uint32_t power = 1;
    while (power < n && power < most)
        power *= 2;
    return power;
}

static bool is_flat(const struct phase *phase)
{
    return phase->rank == phase->row_rank + 1;
}

/* Whether the row is long enough to be worth cutting into aligned vectors and edges. */
static bool may_have_edges(const struct phase *phase, uint32_t vector)
{
    return is_flat(phase) && vector > 1 && phase->width >= 8 * (uint64_t)vector;
}

/* How many positions of `bytes` each a thread may hold, given its registers and the code's size. */
static uint32_t room_for(const struct fitting *fitting, uint32_t threads, uint32_t bytes)
{
    uint32_t thread_bytes = MIN(GEOMETRY_MAX_THREAD_BYTES, MAX_HELD_BYTES / threads);
    uint32_t copies = fitting->geometry->rows.is_simple ? MAX_SIMPLE_COPIES : MAX_DEAR_COPIES;
    return MIN(copies / fitting->geometry->cost, thread_bytes / MAX(bytes, 1));
}

static void choose_vector(struct fitting *fitting)
{
    const struct row_traffic *traffic = &fitting->traffic;
    const struct phase *phase = fitting->phase;
    const struct variant *variant = &fitting->geometry->variant;
    uint32_t loaded_bytes = traffic->stream_bytes + traffic->reused_bytes;
    uint32_t room = room_for(fitting, variant->threads, loaded_bytes + traffic->stored_bytes);

    uint32_t vector = MAX(variant->vector / traffic->widest, 1);
    if (variant->algorithm == ALGORITHM_PLAIN || !traffic->has_vectors || traffic->is_crosswise)
        vector = 1;
    while (vector > 1 && (vector > room || (phase->shape[phase->rank - 1] % vector &&
                                            !may_have_edges(phase, vector))))
        vector /= 2;
    fitting->geometry->vector = vector;
    fitting->vectors = MAX(phase->width / vector, 1);

    uint32_t in_flight = fitting->gpu->resident_threads * vector *
                         (traffic->stream_bytes ? traffic->stream_bytes : traffic->widest);
    room = room_for(fitting, variant->threads, traffic->stream_bytes);
    fitting->wanted = MIN(howmany(variant->flight << 10, in_flight), MAX_ITEMS);
    fitting->wanted = MAX(MIN(fitting->wanted, room / vector), 1);
}

/* Enough lanes that none has more than the wanted vectors, and that together they load whole
   32-byte sectors. */
static uint32_t lanes_wanted(const struct fitting *fitting)
{
    uint32_t vector = fitting->geometry->vector;
    uint32_t vector_bytes = vector * fitting->traffic.widest;
    uint64_t lanes = howmany(fitting->vectors, fitting->wanted);
    if (fitting->traffic.is_crosswise) /* neighbouring rows share the sectors */
        return power_of_two_from(lanes, MAX_THREADS);
    if (fitting->vectors * vector_bytes <= SHORT_ROW_BYTES)
        lanes = MAX(lanes, howmany(fitting->vectors, 4));
    else
        lanes = MAX(lanes, MIN(SEGMENT_BYTES / vector_bytes, 32));
    if (fitting->phase->width % vector)
        lanes = MAX(lanes, vector / 2);
    return power_of_two_from(lanes, MAX_THREADS * MAX_CLUSTER);
}

static bool fills_gpu(const struct fitting *fitting, uint64_t threads)
{
    return threads >= (uint64_t)fitting->gpu->multiprocessors * fitting->gpu->resident_threads / 4;
}

/* A row program whose row needs more lanes than a block has takes a cluster of blocks, and beyond
   that larger blocks. */
static void choose_lanes(struct fitting *fitting)
{
    struct row_layout *layout = &fitting->geometry->rows;
    uint32_t *threads = &fitting->geometry->variant.threads;
    bool fused = fitting->phase->skeleton == SKELETON_ROW_PROGRAM;
    uint32_t lanes = lanes_wanted(fitting);

    layout->cluster = fused ? MIN(howmany(lanes, *threads), largest_cluster(fitting->gpu)) : 1;
    uint32_t most = fused ? MAX_THREADS * layout->cluster : *threads;
    /* With too few rows to fill the GPU, each gets more lanes. */
    while (lanes < MIN(fitting->vectors, MAX_THREADS / 2) &&
           !fills_gpu(fitting, fitting->phase->rows * lanes))
        lanes *= 2;
    layout->lanes = MIN(lanes, most);
    *threads = MAX(*threads, layout->lanes / layout->cluster);
}

/* The most bytes for one position that stay in registers before or between the sweeps. */
static uint32_t held_bytes(const struct phase *phase)
{
    struct sweep_plan sweeps;
    uint32_t most = 0;
    sweeps_init(&sweeps, phase, true);
    for (uint32_t sweep = 0; sweep <= phase->rounds; sweep++) {
        uint32_t bytes = 0;
        for (uint32_t i = 0; i < phase->node_count; i++) {
            const struct node *node = &phase->nodes[i];
            if (!(sweeps.uses[i] >> sweep))
                continue;
            if (node->op == OP_LOAD && operand_streams(phase, &phase->operands[node->index]))
                bytes += dtype_size(phase->operands[node->index].dtype);
            else if (sweeps_keep(&sweeps, i) && !(sweeps.computes[i] >> sweep))
                bytes += MAX(dtype_size(node->dtype), 4);
        }
        most = MAX(most, bytes);
    }
    return most;
}

/* Rounds up to one of a few values, so that many widths share a kernel. */
static uint64_t round_items(uint64_t items)
{
    return items <= 6 ? items : items <= 12 ? roundup(items, 2UL) : roundup(items, 4UL);
}

/*
 * The minimum of blocks for __launch_bounds__, or 0 for none. Without it, the compiler gives a
 * simple program a few more registers than it needs, and a multiprocessor then holds one block
 * fewer. Other programs are best left to the compiler.
 */
static uint32_t resident_blocks(const struct fitting *fitting, uint32_t thread_bytes)
{
    const struct geometry *geometry = fitting->geometry;
    uint32_t bytes = thread_bytes + 2 * geometry->vector * fitting->traffic.reused_bytes;
    uint32_t registers = MAX(roundup(bytes / 4 + WORKING_REGISTERS, 8U), USUAL_REGISTERS);
    if (!geometry->rows.is_simple || fitting->traffic.widest > 4 ||
        registers > 2 * USUAL_REGISTERS || thread_bytes <= SPARE_THREAD_BYTES)
        return 0;
    return REGISTER_FILE / (registers * geometry->variant.threads);
}

static void choose_items(struct fitting *fitting)
{
    struct geometry *geometry = fitting->geometry;
    struct row_layout *layout = &geometry->rows;
    const struct row_traffic *traffic = &fitting->traffic;
    uint32_t threads = geometry->variant.threads;
    uint32_t bytes = held_bytes(fitting->phase);
    uint32_t most = MIN(room_for(fitting, threads, bytes) / geometry->vector, MAX_ITEMS);
    if (fitting->phase->skeleton == SKELETON_ROWS)
        most = MIN(most, fitting->wanted);

    uint64_t items = round_items(howmany(fitting->vectors, layout->lanes));
    layout->held = items <= most && geometry->variant.algorithm != ALGORITHM_PLAIN;
    layout->depth = 1;
    if (!layout->held) {
        bytes = traffic->stream_bytes + traffic->reused_bytes;
        most = MIN(room_for(fitting, threads, bytes) / geometry->vector, MAX_LOOPED_ITEMS);
        geometry->unroll = MAX(MIN(most, fitting->wanted), 1);
        return;
    }

    geometry->unroll = (uint32_t)items;
    /* Gives a thread more short rows, up to half of the wanted vectors. Half is enough: a row just
       longer than a power of two gets no more than that either. */
    while (layout->lanes <= 32 && layout->depth < MAX_DEPTH &&
           2 * items * layout->depth <= MIN(most, howmany(fitting->wanted, 2)) &&
           fills_gpu(fitting, fitting->phase->rows * layout->lanes / layout->depth / 2))
        layout->depth *= 2;
    uint32_t positions = geometry->unroll * geometry->vector * layout->depth;
    layout->holds_all = positions * (bytes + traffic->reused_bytes) <= SPARE_THREAD_BYTES;
    layout->resident = resident_blocks(fitting, positions * bytes);
}

static bool has_vectors(const struct phase *phase, const struct operand *operand)
{
    return operand->level == LEVEL_ELEMENT && row_access_of(phase, operand) <= ROW_ACCESS_REUSED;
}

/* Picks the operand whose vectors will be aligned: a store if possible, as loads can be spliced. */
static bool find_lead(const struct phase *phase, uint32_t *lead)
{
    uint32_t best = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!has_vectors(phase, operand))
            continue;
        uint32_t claim = 1U + operand_streams(phase, operand) + operand->stored;
        if (claim > best) {
            best = claim;
            *lead = i;
        }
    }
    return best > 0;
}

static void choose_edges(const struct fitting *fitting)
{
    struct row_layout *layout = &fitting->geometry->rows;
    uint32_t vector = fitting->geometry->vector;
    uint32_t edges = howmany(2 * vector - 2, layout->lanes);
    bool needed = fitting->phase->width % vector;
    if (may_have_edges(fitting->phase, vector) && (needed || edges == 1) &&
        find_lead(fitting->phase, &layout->lead))
        layout->edges = edges;
}

static bool keeps_alignment(const struct phase *phase, uint32_t vector)
{
    int64_t steps = phase->shape[phase->rank - 1];
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!has_vectors(phase, operand))
            continue;
        steps |= operand->offset / dtype_size(operand->dtype);
        for (uint32_t d = 0; d + 1 < phase->rank; d++)
            steps |= operand->strides[d];
    }
    return vector > 1 && steps % vector == 0;
}

bool rows_are_aligned(const struct phase *phase, const struct geometry *geometry,
                      const uint64_t *addresses)
{
    for (uint32_t i = 0; geometry->rows.aligns && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (addresses[i] & (geometry->vector * dtype_size(operand->dtype) - 1) &&
            has_vectors(phase, operand))
            return false;
    }
    return geometry->rows.aligns;
}

/* Cuts a row into equal tiles: enough to fill the GPU, and short enough to keep sums accurate. */
static uint64_t split_width(const struct fitting *fitting)
{
    const struct geometry *geometry = fitting->geometry;
    const struct phase *phase = fitting->phase;
    uint64_t batch = (uint64_t)geometry->rows.lanes * geometry->unroll * geometry->vector;
    uint64_t wave = (uint64_t)geometry->variant.blocks * fitting->gpu->multiprocessors;
    uint64_t longest =
        MIN(LONGEST_LANE * batch, geometry_tile_positions(geometry, fitting->traffic.widest));
    longest = MIN(longest, (uint64_t)geometry->rows.lanes * howmany(LANE_EFFORT, geometry->effort));
    uint64_t parts = MAX(wave / phase->rows, howmany(phase->width, longest));
    parts = MAX(MIN(parts, howmany(GEOMETRY_MAX_SPLIT_TILES, phase->rows)), 1);
    return MAX(howmany(phase->width, parts * batch), 1) * batch;
}

void rows_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu)
{
    struct fitting fitting = {geometry, phase, gpu, .traffic = traffic_of(phase)};
    struct row_layout *layout = &geometry->rows;
    struct variant *variant = &geometry->variant;
    variant->algorithm = MIN(variant->algorithm, ALGORITHM_REGISTERS);

    geometry->rank = phase->rank;
    layout->is_simple = geometry->cost <= SIMPLE_COST;
    choose_vector(&fitting);
    choose_lanes(&fitting);
    choose_items(&fitting);
    choose_edges(&fitting);
    layout->narrow = (!is_flat(phase) || phase->row_rank > 1) && phase_is_narrow(phase);
    layout->multiprocessors = gpu->multiprocessors;
    layout->aligns = layout->is_simple && keeps_alignment(phase, geometry->vector);
    layout->splits =
        phase->skeleton == SKELETON_ROWS && !layout->held && layout->lanes == variant->threads;
    if (variant->algorithm == ALGORITHM_PREFETCH)
        layout->ahead = howmany(variant->blocks * gpu->multiprocessors, layout->cluster);

    uint64_t tile_rows = variant->threads * layout->cluster / layout->lanes * layout->depth;
    geometry->tiling = tiling_make(phase, tile_rows,
                                   layout->splits ? split_width(&fitting) : MAX(phase->width, 1));
}

uint32_t rows_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                         const struct geometry *geometry, bool fed)
{
    const struct call_layout *at = &geometry->call;
    (void)fed;
    words[at->body_length] = 0;
    for (uint32_t d = 0; d < phase->rank; d++)
        call_write_dimension(words, at, d,
                             call_dimension_for((uint64_t)phase->shape[d], geometry->rows.narrow));
    for (uint32_t i = 0; i < phase->operand_count; i++)
        memcpy(words + at->strides + i * phase->rank, phase->operands[i].strides,
               sizeof(int64_t) * phase->rank);
    return tiles->tile_count * geometry->rows.cluster;
}
