/* Shapes, and the index maps that slicing, transposing, broadcasting and reshaping come to. */
#ifndef KILN_IR_SHAPE_H
#define KILN_IR_SHAPE_H

#include "proto/dtype.h"

enum {
    SHAPE_MAX_SIZE_LOG2 = 48
};

/* Compared byte by byte, so whatever is unused is zero. */
struct shape {
    int64_t dims[LIMIT_DIMS];
    uint32_t rank;
    uint32_t padding;
};

struct shape_text {
    char text[LIMIT_DIMS * 22 + 4];
};

/* `layout` has at most LIMIT_DIMS dimensions. */
struct shape shape_of_layout(const struct layout *layout);
/* Whether the dimensions other than 0 multiply to no more than the limit. None is negative. */
bool shape_within_limit(const struct shape *shape);
/* The others take shapes that are within the limit. */
int64_t shape_size(const struct shape *shape);
bool shape_equal(const struct shape *a, const struct shape *b);
/* Without the dimensions whose bit is set. */
struct shape shape_without(const struct shape *shape, uint32_t axes);
/* With one more dimension, for which there is room. */
struct shape shape_with_axis(const struct shape *shape, uint32_t axis, int64_t size);
/* A bit for each dimension of size 1. */
uint32_t shape_unit_axes(const struct shape *shape);
struct shape shape_squeezed(const struct shape *shape);
/* False where the two do not broadcast. `result` may be either of them. */
bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *result);
bool shape_broadcasts_to(const struct shape *shape, const struct shape *target);
/* In elements, for C order. */
void shape_contiguous_strides(const struct shape *shape, int64_t strides[LIMIT_DIMS]);
/* Whether the strides are those of C order, with `unit` from one element to the next. */
bool strides_are_c_order(const int64_t *strides, const int64_t *dims, uint32_t rank, int64_t unit);
/* Whether it is contiguous in some order of its dimensions. */
bool layout_is_dense(const struct layout *layout);
struct shape_text shape_format(const struct shape *shape);

static inline uint32_t shape_all_axes(const struct shape *shape)
{
    return (1U << shape->rank) - 1;
}

/*
 * Maps an index of one array to an index of its source. The first element is the source's `start`,
 * and one step along dimension k is step[k] steps along the source's axis[k]. Where the step is 0,
 * so is the axis. After a reshape, an index may run past the end of its axis, into the next.
 */
struct index_map {
    int64_t start[LIMIT_DIMS];
    int64_t step[LIMIT_DIMS];
    uint8_t axis[LIMIT_DIMS];
};

static inline void index_map_follow(struct index_map *map, uint32_t k, uint32_t axis, int64_t step)
{
    map->axis[k] = step ? (uint8_t)axis : 0;
    map->step[k] = step;
}

/* `outer` leads to the array that `inner` leads from. */
struct index_map index_map_compose(const struct index_map *outer, const struct index_map *inner);
/* From `shape` to a `source` that broadcasts to it. */
struct index_map index_map_broadcast(const struct shape *shape, const struct shape *source);
/* Pairs off the dimensions of `shape` with those of `source`, leaving out those of size 1. */
struct index_map index_map_in_order(const struct shape *shape, const struct shape *source);
/* Gives the strides that the map makes of the source's, and returns its first element's offset. */
int64_t index_map_apply(const struct index_map *map, const int64_t source[LIMIT_DIMS],
                        int64_t strides[LIMIT_DIMS]);

/*
 * A set of joints. Dimension d joins dimension e where one step along d is as far in memory as all
 * of e, so that a reshape can run through both as one.
 */
static inline uint64_t joint_bit(uint32_t d, uint32_t e)
{
    return (uint64_t)1 << (d * LIMIT_DIMS + e);
}

uint64_t joints_of_strides(const struct shape *shape, const int64_t strides[LIMIT_DIMS]);
/* The joints that are sure to hold in a view of any source with `source_joints`. */
uint64_t joints_of_view(const struct shape *shape, const struct index_map *map,
                        const struct shape *source, uint64_t source_joints);
/* For two shapes of one size, not 0. False where the source lacks a joint that it takes. */
bool index_map_reshape(const struct shape *shape, const struct shape *source,
                       uint64_t source_joints, struct index_map *map);

#endif
