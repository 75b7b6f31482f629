/*
 * ROUTINE_SORT and ROUTINE_TOPK put each row of their one input in order, along its last axis, and
 * give the first k, which is the outputs' last dimension. NaN is greatest, and of equal elements
 * the one with the lowest index comes first. No dtype is complex.
 */
#ifndef KILN_IR_ROUTINES_RANKING_H
#define KILN_IR_ROUTINES_RANKING_H

#include "daemon/ir/routine.h"

enum ranking_option {
    RANKING_GIVES,
    RANKING_DESCENDS,
};

enum ranking_outputs {
    RANKING_VALUES,  /* in which equal zeros, and NaNs, may change places */
    RANKING_INDICES, /* int64 */
    RANKING_BOTH,
    RANKING_GATES, /* values' softmax and int32 indices; needs ranking_takes_few() */
    /* Not the first k values, but three: the lower and upper middle ones, and the last. It needs
       ranking_finds_middles(). */
    RANKING_MIDDLES,
};

enum {
    RANKING_MAX_WIDTH_LOG2 = 31, /* rows are narrower */
    RANKING_FEW = 16,
    RANKING_FEW_WIDTH = 1024,
    RANKING_MIDDLES_ROWS = 16,
    RANKING_MIDDLES_LEAST_WIDTH = 513,
    RANKING_MIDDLES_MOST_WIDTH = 1 << 18,
};

struct ranking {
    enum ranking_outputs gives;
    bool descends;
    enum dtype dtype;
    uint64_t rows;
    uint32_t width, k;
    /* The outputs' places in the routine's arrays, or 0 for one that nothing reads. */
    uint32_t values, indices;
};

static inline bool ranking_has_indices(enum ranking_outputs gives)
{
    return gives != RANKING_VALUES && gives != RANKING_MIDDLES;
}

static inline struct ranking ranking_of(const struct routine *routine)
{
    const struct shape *shape = &routine->arrays[0].shape;
    struct ranking ranking = {
        .gives = (enum ranking_outputs)routine->options[RANKING_GIVES],
        .descends = routine->options[RANKING_DESCENDS],
        .dtype = routine->arrays[0].dtype,
        .rows = (uint64_t)(shape_size(shape) / shape->dims[shape->rank - 1]),
        .width = (uint32_t)shape->dims[shape->rank - 1],
        .k = (uint32_t)routine_output(routine, 0)->shape.dims[shape->rank - 1],
    };
    if (ranking.gives != RANKING_INDICES && !routine->arrays[1].unread)
        ranking.values = 1;
    if (ranking_has_indices(ranking.gives) && !routine->arrays[routine->output_count].unread)
        ranking.indices = routine->output_count;
    return ranking;
}

/* Whether picking the best element k times over is faster than sorting. */
static inline bool ranking_takes_few(int64_t width, int64_t k)
{
    return k <= RANKING_FEW && width <= RANKING_FEW_WIDTH;
}

/* Whether a search of each row by one of a GPU's blocks is faster than sorting. */
static inline bool ranking_finds_middles(enum dtype dtype, int64_t rows, int64_t width)
{
    return dtype_size(dtype) <= 8 && rows >= RANKING_MIDDLES_ROWS &&
           width >= RANKING_MIDDLES_LEAST_WIDTH && width <= RANKING_MIDDLES_MOST_WIDTH;
}

#endif
