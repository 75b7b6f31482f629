/* The part of a call's table that is particular to the skeletons over views. */
#include "daemon/cuda/codegen/runs.h"

#include "daemon/cuda/codegen/patterns.h"

#include <sys/param.h>

/* One dimension of a call's table. A step along it is `scale` steps along the phase's dimension
   `of`. */
struct axis {
    uint32_t of;
    int64_t scale;
    uint64_t size;
};

struct table_axes {
    uint32_t rank;
    struct axis axes[LIMIT_DIMS + 1];
};

static void add_axis(struct table_axes *walk, uint32_t of, int64_t scale, uint64_t size)
{
    walk->axes[walk->rank++] = (struct axis){of, scale, size};
}

static void walk_elements(struct table_axes *walk, const struct phase *phase,
                          const struct geometry *geometry)
{
    if (geometry->rank > phase->rank)
        add_axis(walk, 0, 0, 1);
    for (uint32_t d = 0; d < phase->rank; d++)
        add_axis(walk, d, 1, (uint64_t)phase->shape[d]);
}

/* Lays the table's dimensions out in runs, or for a transpose in patches, and gives their
   number. */
static uint64_t walk_runs(struct table_axes *walk, const struct phase *phase,
                          const struct geometry *geometry, bool aligned)
{
    const struct runs *runs = &geometry->runs;
    for (uint32_t d = 0; d < phase->rank; d++) {
        uint32_t fold = d == runs->folded ? runs->fold : 1;
        bool inner = d == runs->along || (runs->patch_x && d == runs->across);
        if (!inner && (fold == 1 || fold < phase->shape[d]))
            add_axis(walk, d, fold, (uint64_t)phase->shape[d] / fold);
    }

    /* A misaligned row's first run starts before the row does, so the row may need one run more. */
    uint64_t length = (uint64_t)phase->shape[runs->along] + (aligned ? 0 : geometry->vector - 1);
    uint64_t step = geometry->vector, count = 1;
    if (runs->patch_x) {
        add_axis(walk, runs->across, 1,
                 howmany((uint64_t)phase->shape[runs->across], runs->patch_y));
        step = runs->patch_x - (aligned ? 0 : geometry->vector);
    }
    add_axis(walk, runs->along, 1, howmany(length, step));
    for (uint32_t d = 0; d < walk->rank; d++)
        count *= walk->axes[d].size;
    if (runs->fold > 1)
        add_axis(walk, runs->folded, 1, runs->fold);
    return count;
}

static void write_walk(uint64_t *words, const struct table_axes *walk, const struct phase *phase,
                       const struct geometry *geometry)
{
    for (uint32_t d = 0; d < walk->rank; d++)
        call_write_dimension(words, &geometry->call, d,
                             call_dimension_for(walk->axes[d].size, geometry->runs.narrow));
    uint64_t *stride = words + geometry->call.strides;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        for (const struct axis *axis = walk->axes; axis < walk->axes + walk->rank; axis++)
            *stride++ = (uint64_t)(phase->operands[i].strides[axis->of] * axis->scale);
    }
}

void runs_write_elements(uint64_t *words, const struct phase *phase,
                         const struct geometry *geometry)
{
    struct table_axes walk = {0};
    walk_elements(&walk, phase, geometry);
    write_walk(words, &walk, phase, geometry);
}

/* The whole phase may need more `blocks` than it has tiles, as shifted runs do. This turns a range
   of tiles into the same share of the blocks. */
static void share_blocks(struct call_tiles *tiles, const struct tiling *tiling, uint64_t blocks)
{
    uint64_t all = tiling_count(tiling), first = tiles->first_tile, end = first + tiles->tile_count;
    if (blocks != all) {
        first = (uint64_t)((uint128_t)first * blocks / all);
        end = (uint64_t)((uint128_t)end * blocks / all);
    }
    tiles->first_tile = first;
    tiles->tile_count = (uint32_t)(end - first);
}

uint32_t runs_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                         const struct geometry *geometry, bool fed)
{
    const struct runs *runs = &geometry->runs;
    bool aligned =
        runs->alignable && patterns_aligned(geometry, phase, words + geometry->call.addresses);
    struct table_axes walk = {0};

    tiles->head = aligned ? RUNS_ALIGNED : RUNS_SHIFTED;
    if (phase->skeleton == SKELETON_COLUMNS || phase->skeleton == SKELETON_SCATTER) {
        walk_elements(&walk, phase, geometry);
    } else if (fed && !(aligned && runs->in_order)) {
        tiles->head = RUNS_NONE;
        walk_elements(&walk, phase, geometry);
    } else {
        uint64_t count = walk_runs(&walk, phase, geometry, aligned);
        uint64_t per_block = (uint64_t)geometry->variant.threads *
                             (aligned ? geometry->unroll : runs->shifted_unroll);
        tiles->width = runs->patch_x ? (uint64_t)phase->shape[runs->across] : count;
        share_blocks(tiles, &geometry->tiling, runs->patch_x ? count : howmany(count, per_block));
    }
    write_walk(words, &walk, phase, geometry);
    words[geometry->call.body_length] = phase->skeleton == SKELETON_SCATTER
                                            ? geometry->tiling.tile_width
                                            : (uint64_t)phase->shape[runs->along];
    return tiles->tile_count;
}
