#include "daemon/cuda/codegen/pairs.h"

#include "daemon/cuda/codegen/patterns.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/codegen/runs.h"

#include <math.h>
#include <stdlib.h>

enum {
    LANES = PAIRS_CHUNK, /* threads along each side of a patch */
    MAX_OWN = 8,
    MAX_PAIRS = 16, /* of one thread, as are the next two */
    MAX_TOTALS_BYTES = 128,
    MAX_STAGED_BYTES = 128,
    MAX_UNROLL = PAIRS_CHUNK,
    LOAD_COST = 2, /* instructions, to bring an element to a thread */
};

/* An operand's traits. */
enum {
    ALONG_X = 1,
    ALONG_ROW = 2
};

uint32_t pairs_operand_traits(const struct phase *phase, const struct operand *operand)
{
    const int64_t *strides = operand->strides + phase->rank - 3;
    if (operand->level != LEVEL_ELEMENT)
        return 0;
    int64_t apart = labs(strides[1] ? strides[1] : strides[0]);
    return (strides[1] ? ALONG_X : 0) | (labs(strides[2]) < apart ? ALONG_ROW : 0);
}

static uint64_t count_tiles(const struct phase *phase, struct pair_layout own)
{
    uint64_t height = (uint64_t)phase->shape[phase->rank - 3];
    uint64_t length = (uint64_t)phase->shape[phase->rank - 2];
    return phase->rows / height / length * howmany(height, (uint64_t)LANES * own.y) *
           howmany(length, (uint64_t)LANES * own.x);
}

/* Of the program for one pair, with what follows its reductions. */
static uint32_t code_size(const struct phase *phase)
{
    uint32_t size = 0;
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++)
        size += op_instructions(node->op, node->dtype);
    return size;
}

/* Roughly, of the busiest multiprocessor for each position; infinite if a thread lacks the room. */
static double time_of(const struct geometry *geometry, const struct phase *phase,
                      const struct gpu_limits *gpu, struct pair_layout own)
{
    uint32_t pairs = own.y * own.x, loads = 0, bytes = 0;
    for (const struct operand *operand = phase->operands;
         operand < phase->operands + phase->operand_count; operand++) {
        uint32_t count = pairs_operand_traits(phase, operand) & ALONG_X ? own.x : own.y;
        if (operand->level == LEVEL_ELEMENT) {
            loads += count;
            bytes +=
                count * dtype_size(operand_gives_place(operand) ? DTYPE_INT64 : operand->dtype);
        }
    }
    if (pairs > 1 && pairs * phase->width * geometry->cost > PHASE_MAX_PAIRED_INSTRUCTIONS)
        return INFINITY; /* a tile would take too long */
    if (pairs > 1 &&
        (pairs > MAX_PAIRS || pairs * geometry->totals_bytes > MAX_TOTALS_BYTES ||
         bytes > MAX_STAGED_BYTES || pairs * code_size(phase) > GEOMETRY_MAX_COPIED_COST))
        return INFINITY;
    uint64_t turns = howmany(count_tiles(phase, own), gpu->multiprocessors);
    return (double)turns * (pairs * geometry->cost + loads * LOAD_COST);
}

void pairs_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu)
{
    double least = INFINITY;
    patterns_begin(geometry, phase, phase->rank - 1);
    for (struct pair_layout own = {.y = 1}; own.y <= MAX_OWN; own.y *= 2) {
        for (own.x = 1; own.x <= MAX_OWN; own.x *= 2) {
            double time = time_of(geometry, phase, gpu, own);
            if (time < least) {
                least = time;
                geometry->pairs = own;
            }
        }
    }
    geometry->variant.threads = LANES * LANES;
    geometry->vector = 1;
    geometry->unroll = MAX_UNROLL;
    while (geometry->unroll > 1 &&
           geometry->unroll * geometry->pairs.y * geometry->pairs.x > geometry_copies(geometry))
        geometry->unroll /= 2;

    geometry->tiling = tiling_make(phase, 1, phase->width);
    geometry->tiling.row_tiles = count_tiles(phase, geometry->pairs);
    geometry->tiling.tile_rows = howmany(phase->rows, geometry->tiling.row_tiles);
}

const char *pairs_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    print_function(out, phase, LEVEL_ELEMENT, false);
    print_function(out, phase, LEVEL_ROW, false);
    print_defines(out, (struct source_setting[]){{"NARROW_INDEX", geometry->runs.narrow},
                                                 {"LANES", LANES},
                                                 {"CHUNK", PAIRS_CHUNK},
                                                 {"OWN_Y", geometry->pairs.y},
                                                 {"OWN_X", geometry->pairs.x},
                                                 {0}});
    fputs("#define PAIRED(X)", out);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        uint32_t traits = pairs_operand_traits(phase, &phase->operands[i]);
        if (phase->operands[i].level == LEVEL_ELEMENT)
            fprintf(out, " X(%u, %s, %d, %d)", i, operand_type(&phase->operands[i]),
                    (traits & ALONG_X) != 0, (traits & ALONG_ROW) != 0);
    }
    fputc('\n', out);
    return "kernels/fused/pairs.cuh";
}

uint32_t pairs_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                          const struct geometry *geometry, bool fed)
{
    (void)fed;
    words[geometry->call.body_length] = 0;
    runs_write_elements(words, phase, geometry);
    return tiles->tile_count;
}
