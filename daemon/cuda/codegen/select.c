#include "daemon/cuda/codegen/select.h"

#include "daemon/cuda/codegen/patterns.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/codegen/runs.h"

#include "kernels/fused/select_abi.h"

#include <string.h>

enum {
    MAX_ITEMS = 32, /* of a thread, which has a bit for each */
    MAX_VECTOR = 4,
    MAX_BATCH = 4,
    MAX_CARRIED_BYTES = 16,
    POSITION_BYTES = 2,
    /* Where the mask picks whole rows. */
    SHORTEST_ROW = 8,
    MAX_ROW_ITEMS = 4,
    LONGEST_SPAN = 4096, /* positions of a warp, as is the next */
    SHORTEST_SPAN = 256,
    ROW_BATCH_BYTES = 32,
};

/* The two parts of the program. A node may be in both. */
enum {
    OF_MASK = 1,
    OF_VALUES = 2
};

/* As in select.cuh. */
enum list {
    HELD,
    UNHELD,
    CARRIED,
    LATE,
    PACKED,
    LIST_COUNT
};

struct parts {
    uint8_t of_nodes[PHASE_MAX_NODES];
    uint8_t lists[PHASE_MAX_OPERANDS]; /* a bit for each that the operand is in */
    uint32_t bytes[LIST_COUNT];        /* of each list's operands at one position */
};

static enum select_walk walk_of(const struct phase *phase, const struct operand *operand)
{
    static const int64_t still[LIMIT_DIMS];
    if (strides_are_c_order(operand->strides, phase->shape, phase->rank, 1))
        return WALK_FLAT;
    return memcmp(operand->strides, still, sizeof still) == 0 ? WALK_STILL : WALK_STRIDED;
}

static void enlist(struct parts *parts, const struct phase *phase, uint32_t operand, enum list list)
{
    parts->lists[operand] |= (uint8_t)(1U << list);
    const struct operand *own = &phase->operands[operand];
    parts->bytes[list] += list == UNHELD ? operand_moved_bytes(own) : dtype_size(own->dtype);
}

static void enlist_load(struct parts *parts, const struct phase *phase, uint32_t index,
                        uint32_t users)
{
    const struct operand *operand = &phase->operands[index];
    bool is_held =
        (users & OF_MASK) && operand_is_affine(operand) && walk_of(phase, operand) == WALK_FLAT;
    bool fits = parts->bytes[CARRIED] + dtype_size(operand->dtype) <= MAX_CARRIED_BYTES;
    if (users & OF_MASK)
        enlist(parts, phase, index, is_held ? HELD : UNHELD);
    if (users & OF_VALUES)
        enlist(parts, phase, index, is_held && fits ? CARRIED : LATE);
}

/* The values take the mask to be true, and so need nothing that only it does. */
static void find_parts(struct parts *parts, const struct phase *phase)
{
    *parts = (struct parts){0};
    parts->of_nodes[phase->mask] = OF_MASK;
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        if (phase->operands[store->operand].level == LEVEL_ELEMENT) {
            parts->of_nodes[store->node] |= OF_VALUES;
            enlist(parts, phase, store->operand, PACKED);
        }
    }
    for (uint32_t i = phase->node_count; i-- > 0;) {
        const struct node *node = &phase->nodes[i];
        uint8_t users = i == phase->mask ? OF_MASK : parts->of_nodes[i];
        for (uint32_t k = 0; k < op_arity(node->op); k++)
            parts->of_nodes[node->args[k]] |= users;
        if (node->op == OP_LOAD)
            enlist_load(parts, phase, node->index, users);
    }
}

static uint32_t most_items(const struct geometry *geometry, const struct parts *parts)
{
    const struct variant *variant = &geometry->variant;
    uint32_t shared = parts->bytes[CARRIED] + (parts->bytes[LATE] ? POSITION_BYTES : 0);
    /* A thread loads for part of its life, so it holds more than its share of the flight. */
    uint32_t held = MIN(2 * variant->flight, geometry_thread_bytes(variant->threads));
    uint32_t items = MIN(MAX_ITEMS, geometry_copies(geometry));
    items = MIN(items, held / MAX(parts->bytes[HELD] + parts->bytes[UNHELD], 1));
    return MAX(MIN(items, GEOMETRY_MAX_SHARED_BYTES / MAX(variant->threads * shared, 1)), 1);
}

uint64_t select_scratch_bytes(const struct tiling *tiling)
{
    uint64_t last = tiling->width_tiles - 1, words = CHAIN_LINKS;
    for (uint32_t level = 0; level < CHAIN_LEVELS; level++)
        words += last >> (level * CHAIN_LEVEL_BITS);
    return last ? words * sizeof(uint64_t) : 0;
}

void select_write_chain(uint64_t *words, const struct phase *phase, const struct tiling *tiling,
                        uint64_t scratch)
{
    uint64_t last = tiling->width_tiles - 1;
    struct call_select select = {last ? scratch : 0, last, phase->room, phase->unit};
    memcpy(words, &select, sizeof select);
}

static bool picks_rows(const struct phase *phase, const struct parts *parts)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (parts->lists[i] & (1U << HELD | 1U << UNHELD) &&
            phase->operands[i].strides[phase->rank - 1])
            return false;
    }
    return phase->shape[phase->rank - 1] >= SHORTEST_ROW;
}

/* These two give the positions of a warp's span. */
static uint64_t fit_rows(struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu, const struct parts *parts)
{
    uint64_t length = (uint64_t)phase->shape[phase->rank - 1];
    uint64_t warps = (uint64_t)gpu->multiprocessors * gpu->resident_threads / 32;
    uint32_t copies = MAX(geometry_copies(geometry), 1);
    geometry->vector = 1;
    geometry->unroll = 32 * length < LONGEST_SPAN ? MIN(MAX_ROW_ITEMS, copies) : 1;
    geometry->batch = MIN(howmany(ROW_BATCH_BYTES, MAX(parts->bytes[LATE], 4)), copies);
    /* A span may start and end within a row. */
    uint64_t most = MIN((32 * geometry->unroll - 1) * length, LONGEST_SPAN);
    return MIN(MAX(phase->width / warps, SHORTEST_SPAN), most) / 32 * 32;
}

static uint64_t fit_elements(struct geometry *geometry, const struct phase *phase,
                             const struct parts *parts)
{
    uint32_t items = most_items(geometry, parts);
    geometry->vector = parts->bytes[HELD] ? MAX_VECTOR : 1;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        uint32_t size = parts->lists[i] >> HELD & 1 ? dtype_size(phase->operands[i].dtype) : 0;
        while (geometry->vector > 1 &&
               (geometry->vector > items || geometry->vector * size > geometry->variant.vector))
            geometry->vector /= 2;
    }
    geometry->unroll = items / geometry->vector;
    geometry->batch = MIN(items, parts->bytes[LATE] + parts->bytes[CARRIED] > 32 ? 1 : MAX_BATCH);
    return 32UL * geometry->vector * geometry->unroll;
}

void select_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu)
{
    struct parts parts;
    find_parts(&parts, phase);
    patterns_begin(geometry, phase, phase->rank - 1);
    geometry->own_words = sizeof(struct call_select) / sizeof(uint64_t);
    geometry->by_rows = picks_rows(phase, &parts);
    uint64_t span = geometry->by_rows ? fit_rows(geometry, phase, gpu, &parts)
                                      : fit_elements(geometry, phase, &parts);
    geometry->tiling = tiling_make(phase, 1, MAX(geometry->variant.threads / 32 * span, 1));
    geometry->scratch_bytes = select_scratch_bytes(&geometry->tiling);
}

static void print_lists(FILE *out, const struct phase *phase, const struct parts *parts)
{
    static const char *const names[] = {"HELD", "UNHELD", "CARRIED", "LATE", "PACKED"};
    for (enum list list = HELD; list < LIST_COUNT; list++) {
        fprintf(out, "#define %s(X)", names[list]);
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            if (parts->lists[i] >> list & 1)
                fprintf(out, " X(%u, %s, %u)", i, operand_type(&phase->operands[i]),
                        walk_of(phase, &phase->operands[i]));
        }
        fputc('\n', out);
    }
}

static void print_part(FILE *out, const struct phase *phase, const struct parts *parts,
                       uint32_t part)
{
    for (uint32_t i = 0, word = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (part == OF_VALUES && i == phase->mask)
            fprintf(out, "    const bool n%u = true;\n", i);
        else if (parts->of_nodes[i] & part)
            print_node(out, phase, dtype_name(node->dtype), i, word);
        word += node->op == OP_PARAMETER ? parameter_words(node) : 0;
    }
}

static uint32_t node_words(const struct geometry *geometry)
{
    return geometry->parameter_words - geometry->index_words - geometry->own_words;
}

const char *select_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    struct parts parts;
    find_parts(&parts, phase);
    print_defines(out, (struct source_setting[]){{"NARROW_INDEX", geometry->runs.narrow},
                                                 {"NODE_WORDS", node_words(geometry)},
                                                 {"LACK_OF_ROOM", phase->lack_of_room},
                                                 {"BY_ROWS", geometry->by_rows},
                                                 {0}});
    print_lists(out, phase, &parts);

    fputs("\nDEVICE bool per_mask(const Call &call, Values &values)\n{\n", out);
    print_part(out, phase, &parts, OF_MASK);
    fprintf(out, "    return n%u;\n}\n", phase->mask);

    fputs("\nDEVICE void per_value(const Call &call, Values &values)\n{\n", out);
    print_part(out, phase, &parts, OF_VALUES);
    print_outputs(out, phase, LEVEL_ELEMENT, false);
    fputs("}\n", out);
    return "kernels/fused/select.cuh";
}

uint32_t select_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                           const struct geometry *geometry, bool fed)
{
    (void)fed;
    runs_write_elements(words, phase, geometry);
    words[geometry->call.body_length] =
        geometry->tiling.tile_width * 32 / geometry->variant.threads;
    /* The mask's nodes come first, so these are the operands that are held. */
    for (const struct node *node = phase->nodes; node <= phase->nodes + phase->mask; node++) {
        const struct operand *operand = node->op == OP_LOAD ? &phase->operands[node->index] : NULL;
        if (operand && operand_is_affine(operand) && walk_of(phase, operand) == WALK_FLAT &&
            words[geometry->call.addresses + node->index] %
                ((uint64_t)geometry->vector * dtype_size(operand->dtype)))
            tiles->head = CALL_UNALIGNED;
    }
    return tiles->tile_count;
}

uint32_t select_operand_traits(const struct phase *phase, const struct operand *operand)
{
    return walk_of(phase, operand);
}

void select_write_own(uint64_t *words, const struct phase *phase, const struct geometry *geometry,
                      uint64_t scratch)
{
    select_write_chain(words + geometry->call.parameters + node_words(geometry), phase,
                       &geometry->tiling, scratch);
}
