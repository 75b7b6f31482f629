/* A block of outputs is a matrix product: a row of gathered inputs for each position, times the
   weights. Long sums go in chunks, so that the memory is the same for any size. */
#include "daemon/ir/routines/convolution.h"
#include "daemon/cpu/routine.h"
#include "daemon/cpu/routines/blas.h"

#include <string.h>
#include <sys/param.h>

enum {
    BLOCK_POSITIONS = 256,
    BLOCK_CHANNELS = 256,
    CHUNK_TERMS = 512,
    /* In multiply-adds: a tile's work, and what it costs to gather one term. */
    TILE_COST = 1 << 25,
    GATHER_COST = 16,
};

enum {
    SETTING_TILE_BLOCKS
};

/* An input's coordinates and offset are those of the window's corner plus those of the term within
   the window. An offset in the padding may wrap around, but is never used. */
struct place {
    int64_t at[WINDOW_MAX_AXES];
    uint64_t offset;
};

struct site {
    struct place corner;
    bool is_clear_of_padding;
    int64_t output_offset;
};

struct convolution_scratch {
    double rows[BLOCK_POSITIONS * CHUNK_TERMS];
    double sums[BLOCK_POSITIONS * BLOCK_CHANNELS];
    float weights[BLOCK_CHANNELS * CHUNK_TERMS];
    uint16_t narrow[BLOCK_POSITIONS * CHUNK_TERMS]; /* rows before widening, or sums after */
    struct site positions[BLOCK_POSITIONS];
    struct place terms[CHUNK_TERMS];
};

struct convolution_block {
    struct convolution c;
    struct convolution_strides x_strides, y_strides;
    const struct routine_tile *tile;
    struct convolution_scratch *scratch;
    int64_t group, first_channel; /* the latter counts through all groups */
    int64_t position_count, channel_count, term_count;
};

static void place_positions(const struct convolution_block *b, int64_t first)
{
    for (int64_t p = 0; p < b->position_count; p++) {
        struct site position = {.is_clear_of_padding = true};
        int64_t rest = first + p;
        for (int k = WINDOW_MAX_AXES - 1; k >= 0; k--) {
            const struct window_axis *axis = &b->c.axes[k];
            int64_t index = rest % axis->output, at = index * axis->stride - axis->padding;
            rest /= axis->output;
            position.corner.at[k] = at;
            position.corner.offset += (uint64_t)at * (uint64_t)b->x_strides.axes[k];
            position.is_clear_of_padding &= at >= 0 && at + window_span(axis) <= axis->input;
            position.output_offset += index * b->y_strides.axes[k];
        }
        position.corner.offset +=
            (uint64_t)(rest * b->x_strides.batch + b->group * b->c.inputs * b->x_strides.channel);
        position.output_offset +=
            rest * b->y_strides.batch + b->first_channel * b->y_strides.channel;
        b->scratch->positions[p] = position;
    }
}

/* Terms come in the order of the weight's elements. */
static void place_terms(const struct convolution_block *b, int64_t first)
{
    int64_t taps = convolution_taps(&b->c);
    for (int64_t t = 0; t < b->term_count; t++) {
        int64_t term = first + t;
        int64_t channel = b->c.channels_last ? term % b->c.inputs : term / taps;
        int64_t tap = b->c.channels_last ? term / b->c.inputs : term % taps;
        struct place place = {.offset = (uint64_t)(channel * b->x_strides.channel)};
        for (int k = WINDOW_MAX_AXES - 1; k >= 0; k--) {
            place.at[k] = tap % b->c.axes[k].size * b->c.axes[k].dilation;
            place.offset += (uint64_t)place.at[k] * (uint64_t)b->x_strides.axes[k];
            tap /= b->c.axes[k].size;
        }
        b->scratch->terms[t] = place;
    }
}

static bool is_inside(const struct convolution_block *b, const struct place *corner,
                      const struct place *term)
{
    bool inside = true;
    for (int k = 0; k < WINDOW_MAX_AXES; k++)
        inside &= (uint64_t)(corner->at[k] + term->at[k]) < (uint64_t)b->c.axes[k].input;
    return inside;
}

/* This and scatter() are inlined for each size of element. */
static inline __attribute__((always_inline)) void gather(const struct convolution_block *b,
                                                         char *to, size_t size)
{
    const char *x = b->tile->arrays[0];
    const struct place *terms = b->scratch->terms, *end = terms + b->term_count;
    for (int64_t p = 0; p < b->position_count; p++) {
        struct site position = b->scratch->positions[p];
        for (const struct place *term = terms; term < end; term++, to += size) {
            if (position.is_clear_of_padding || is_inside(b, &position.corner, term))
                memcpy(to, x + (position.corner.offset + term->offset) * size, size);
            else
                memset(to, 0, size);
        }
    }
}

static inline __attribute__((always_inline)) void scatter(const struct convolution_block *b,
                                                          const char *from, size_t size)
{
    size_t step = (size_t)b->y_strides.channel * size;
    for (int64_t p = 0; p < b->position_count; p++) {
        char *y =
            (char *)b->tile->arrays[2] + (size_t)b->scratch->positions[p].output_offset * size;
        for (size_t m = 0; m < (size_t)b->channel_count; m++, from += size)
            memcpy(y + m * step, from, size);
    }
}

static void add_chunk(const struct convolution_block *b, int64_t first_term, int64_t terms)
{
    struct convolution_scratch *scratch = b->scratch;
    enum dtype dtype = b->c.dtype;
    const char *weights = (const char *)b->tile->arrays[1] +
                          (b->first_channel * terms + first_term) * dtype_size(dtype);
    struct blas_product product = {dtype_computed_as(dtype),
                                   b->position_count,
                                   b->channel_count,
                                   b->term_count,
                                   .a = {scratch->rows, b->term_count, false},
                                   .b = {weights, terms, true},
                                   .c = scratch->sums,
                                   .c_stride = b->channel_count,
                                   .accumulate = first_term > 0};
    place_terms(b, first_term);
    if (dtype == DTYPE_FLOAT64) {
        gather(b, (char *)scratch->rows, sizeof(double));
    } else if (dtype == DTYPE_FLOAT32) {
        gather(b, (char *)scratch->rows, sizeof(float));
    } else {
        gather(b, (char *)scratch->narrow, sizeof(uint16_t));
        routine_convert(scratch->rows, DTYPE_FLOAT32, scratch->narrow, dtype,
                        (uint64_t)(b->position_count * b->term_count));
        for (int64_t m = 0; m < b->channel_count; m++)
            routine_convert(scratch->weights + m * b->term_count, DTYPE_FLOAT32,
                            weights + m * terms * dtype_size(dtype), dtype,
                            (uint64_t)b->term_count);
        product.b = (struct blas_matrix){scratch->weights, b->term_count, true};
    }
    blas_multiply(&product);
}

static void store_sums(const struct convolution_block *b)
{
    struct convolution_scratch *scratch = b->scratch;
    if (b->c.dtype == DTYPE_FLOAT64) {
        scatter(b, (char *)scratch->sums, sizeof(double));
    } else if (b->c.dtype == DTYPE_FLOAT32) {
        scatter(b, (char *)scratch->sums, sizeof(float));
    } else {
        routine_convert(scratch->narrow, b->c.dtype, scratch->sums, DTYPE_FLOAT32,
                        (uint64_t)(b->position_count * b->channel_count));
        scatter(b, (char *)scratch->narrow, sizeof(uint16_t));
    }
}

/* Blocks are numbered by channels, then groups, then positions, which run on through the batch. */
static void run_block(struct convolution_block *b, int64_t index)
{
    const struct convolution *c = &b->c;
    int64_t across = howmany(c->outputs, BLOCK_CHANNELS), terms = c->inputs * convolution_taps(c);
    int64_t channel = index % across * BLOCK_CHANNELS;
    int64_t position = index / across / c->groups * BLOCK_POSITIONS;
    b->group = index / across % c->groups;
    b->first_channel = b->group * c->outputs + channel;
    b->channel_count = MIN(BLOCK_CHANNELS, c->outputs - channel);
    b->position_count = MIN(BLOCK_POSITIONS, c->batch * convolution_positions(c) - position);
    place_positions(b, position);
    for (int64_t first = 0; first < terms; first += CHUNK_TERMS) {
        b->term_count = MIN(CHUNK_TERMS, terms - first);
        add_chunk(b, first, terms);
    }
    store_sums(b);
}

static int64_t block_count(const struct convolution *c)
{
    return howmany(c->batch * convolution_positions(c), BLOCK_POSITIONS) * c->groups *
           howmany(c->outputs, BLOCK_CHANNELS);
}

static void run_tile(const struct routine_tile *tile)
{
    struct convolution_block block = {
        convolution_of(tile->routine), convolution_strides(tile->routine, 0),
        convolution_strides(tile->routine, 2), tile, .scratch = tile->scratch};
    int64_t blocks = tile->cut->settings[SETTING_TILE_BLOCKS],
            first = (int64_t)tile->index * blocks;
    int64_t end = MIN(first + blocks, block_count(&block.c));
    for (int64_t index = first; index < end; index++)
        run_block(&block, index);
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct convolution c = convolution_of(routine);
    int64_t cost = BLOCK_POSITIONS * (c.inputs * convolution_taps(&c) + GATHER_COST) *
                   (MIN(c.outputs, BLOCK_CHANNELS) + GATHER_COST);
    int64_t blocks = MAX(TILE_COST / cost, 1);
    cut->settings[SETTING_TILE_BLOCKS] = blocks;
    cut->tile_count = (uint64_t)howmany(block_count(&c), blocks);
}

const struct cpu_routine cpu_convolution = {.find = blas_find, .prepare = prepare, .run = run_tile};
