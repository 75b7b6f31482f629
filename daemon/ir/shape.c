#include "daemon/ir/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct shape shape_of_layout(const struct layout *layout)
{
    struct shape shape = {.rank = layout->rank};
    memcpy(shape.dims, layout->shape, layout->rank * sizeof shape.dims[0]);
    return shape;
}

bool shape_within_limit(const struct shape *shape)
{
    int64_t size = 1;
    for (uint32_t d = 0; d < shape->rank; d++)
        if (shape->dims[d] && __builtin_mul_overflow(size, shape->dims[d], &size))
            return false;
    return size <= (int64_t)1 << SHAPE_MAX_SIZE_LOG2;
}

int64_t shape_size(const struct shape *shape)
{
    int64_t size = 1;
    for (uint32_t d = 0; d < shape->rank; d++)
        size *= shape->dims[d];
    return size;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

struct shape shape_without(const struct shape *shape, uint32_t axes)
{
    struct shape rest = {0};
    for (uint32_t d = 0; d < shape->rank; d++)
        if (!(axes >> d & 1))
            rest.dims[rest.rank++] = shape->dims[d];
    return rest;
}

struct shape shape_with_axis(const struct shape *shape, uint32_t axis, int64_t size)
{
    struct shape wider = {.rank = shape->rank + 1};
    for (uint32_t k = 0, d = 0; k < wider.rank; k++)
        wider.dims[k] = k == axis ? size : shape->dims[d++];
    return wider;
}

uint32_t shape_unit_axes(const struct shape *shape)
{
    uint32_t axes = 0;
    for (uint32_t d = 0; d < shape->rank; d++)
        if (shape->dims[d] == 1)
            axes |= 1U << d;
    return axes;
}

struct shape shape_squeezed(const struct shape *shape)
{
    return shape_without(shape, shape_unit_axes(shape));
}

bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *result)
{
    const struct shape *shorter = a->rank < b->rank ? a : b;
    struct shape both = a->rank < b->rank ? *b : *a;
    for (uint32_t d = 0; d < shorter->rank; d++) {
        int64_t *dim = &both.dims[both.rank - shorter->rank + d];
        if (*dim == 1)
            *dim = shorter->dims[d];
        else if (shorter->dims[d] != 1 && shorter->dims[d] != *dim)
            return false;
    }
    *result = both;
    return true;
}

bool shape_broadcasts_to(const struct shape *shape, const struct shape *target)
{
    struct shape both;
    return shape_broadcast(shape, target, &both) && shape_equal(&both, target);
}

void shape_contiguous_strides(const struct shape *shape, int64_t strides[LIMIT_DIMS])
{
    memset(strides, 0, LIMIT_DIMS * sizeof strides[0]);
    int64_t stride = 1;
    for (uint32_t d = shape->rank; d-- > 0;) {
        strides[d] = stride;
        stride *= shape->dims[d] ? shape->dims[d] : 1;
    }
}

bool strides_are_c_order(const int64_t *strides, const int64_t *dims, uint32_t rank, int64_t unit)
{
    for (uint32_t d = rank; d-- > 0; unit *= dims[d] ? dims[d] : 1)
        if (dims[d] > 1 && strides[d] != unit)
            return false;
    return true;
}

bool layout_is_dense(const struct layout *layout)
{
    int64_t pitch = dtype_size(layout->dtype);
    uint32_t found = 0;
    for (uint32_t round = 0; round < layout->rank; round++) {
        for (uint32_t d = 0; d < layout->rank; d++) {
            if (!(found >> d & 1) && (layout->shape[d] == 1 || layout->strides[d] == pitch)) {
                found |= 1U << d;
                pitch *= layout->shape[d];
            }
        }
    }
    return found == (1U << layout->rank) - 1;
}

struct shape_text shape_format(const struct shape *shape)
{
    struct shape_text out = {"("};
    size_t used = 1;
    for (uint32_t d = 0; d < shape->rank; d++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 d ? ", " : "", shape->dims[d]);
    (void)snprintf(out.text + used, sizeof out.text - used, "%s)", shape->rank == 1 ? "," : "");
    return out;
}

/* Every address that a map reaches is in range, but along an axis whose stride is 0 the indices
   need not be. Wrapping keeps the addresses exact. */
static int64_t multiply_add(int64_t a, int64_t b, int64_t c)
{
    return (int64_t)((uint64_t)a * (uint64_t)b + (uint64_t)c);
}

struct index_map index_map_compose(const struct index_map *outer, const struct index_map *inner)
{
    struct index_map map = {0};
    memcpy(map.start, inner->start, sizeof map.start);
    for (uint32_t k = 0; k < LIMIT_DIMS; k++) {
        int64_t *start = &map.start[inner->axis[k]];
        *start = multiply_add(outer->start[k], inner->step[k], *start);
        uint32_t middle = outer->axis[k];
        index_map_follow(&map, k, inner->axis[middle],
                         multiply_add(outer->step[k], inner->step[middle], 0));
    }
    return map;
}

struct index_map index_map_broadcast(const struct shape *shape, const struct shape *source)
{
    struct index_map map = {0};
    for (uint32_t d = 0; d < source->rank; d++)
        index_map_follow(&map, shape->rank - source->rank + d, d, source->dims[d] != 1);
    return map;
}

struct index_map index_map_in_order(const struct shape *shape, const struct shape *source)
{
    struct index_map map = {0};
    uint32_t d = 0;
    for (uint32_t k = 0; k < shape->rank; k++) {
        while (d < source->rank && source->dims[d] == 1)
            d++;
        if (shape->dims[k] != 1 && d < source->rank)
            index_map_follow(&map, k, d++, 1);
    }
    return map;
}

int64_t index_map_apply(const struct index_map *map, const int64_t source[LIMIT_DIMS],
                        int64_t strides[LIMIT_DIMS])
{
    int64_t offset = 0;
    for (uint32_t k = 0; k < LIMIT_DIMS; k++) {
        offset = multiply_add(map->start[k], source[k], offset);
        strides[k] = multiply_add(map->step[k], source[map->axis[k]], 0);
    }
    return offset;
}

uint64_t joints_of_strides(const struct shape *shape, const int64_t strides[LIMIT_DIMS])
{
    uint64_t joints = 0;
    for (uint32_t d = 0; d < shape->rank; d++)
        for (uint32_t e = 0; e < shape->rank; e++)
            if (strides[d] == (int128_t)shape->dims[e] * strides[e])
                joints |= joint_bit(d, e);
    return joints;
}

uint64_t joints_of_view(const struct shape *shape, const struct index_map *map,
                        const struct shape *source, uint64_t source_joints)
{
    uint64_t joints = 0;
    for (uint32_t k = 0; k < shape->rank; k++) {
        for (uint32_t l = 0; l < shape->rank; l++) {
            int128_t step = map->step[k]; /* in steps along l's axis */
            if (step && map->axis[k] != map->axis[l]) {
                if (!(source_joints & joint_bit(map->axis[k], map->axis[l])))
                    continue;
                step *= source->dims[map->axis[l]];
            }
            if (step == (int128_t)shape->dims[l] * map->step[l])
                joints |= joint_bit(k, l);
        }
    }
    return joints;
}

bool index_map_reshape(const struct shape *shape, const struct shape *source,
                       uint64_t source_joints, struct index_map *map)
{
    *map = (struct index_map){0};
    /* From the right: a run of the source's dimensions, `held` elements in all, is walked along
       its last `axis`. The new dimensions have covered `step` of them. */
    uint32_t next = source->rank;
    uint32_t axis = 0;
    uint32_t leftmost = 0;
    int64_t held = 1;
    int64_t step = 1;
    for (uint32_t k = shape->rank; k-- > 0;) {
        if (shape->dims[k] == 1)
            continue;
        if (step == held)
            step = held = 1;
        while (held < step * shape->dims[k] && next > 0) {
            if (source->dims[--next] == 1)
                continue;
            if (held == 1)
                axis = next;
            else if (!(source_joints & joint_bit(next, leftmost)))
                return false;
            leftmost = next;
            held *= source->dims[next];
        }
        index_map_follow(map, k, axis, step);
        step *= shape->dims[k];
    }
    return true;
}
