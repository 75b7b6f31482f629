#include "daemon/cpu/walk.h"

#include <string.h>
#include <sys/param.h>

enum {
    SHORT_RUN = 8 /* a loop this short costs more to start than to run */
};

/* One side of a copy of `lines` runs of `run` elements. */
struct side {
    uint64_t address;
    uint64_t step; /* between the elements of a run */
    uint64_t line_step;
};

struct cursor {
    uint64_t address;
    uint64_t index[LIMIT_DIMS];
};

/* Always inlined with a constant `size`, which turns each memcpy() into one move. */
__attribute__((always_inline)) static inline void copy_sized(struct side to, struct side from,
                                                             size_t lines, size_t run, size_t size)
{
    for (; lines > 0; lines--, to.address += to.line_step, from.address += from.line_step) {
        char *target = pointer_to(to.address);
        const char *source = pointer_to(from.address);

        if (to.step == size && from.step == size) {
            memcpy(target, source, run * size);
        } else if (to.step == size && from.step == 0) {
            union scalar value[2];
            memcpy(value, source, size);
            for (size_t i = 0; i < run; i++)
                memcpy(target + i * size, value, size);
        } else {
            for (size_t i = 0; i < run; i++) {
                memcpy(pointer_to(to.address + i * to.step),
                       pointer_to(from.address + i * from.step), size);
            }
        }
    }
}

static void copy_plane(struct side to, struct side from, size_t lines, size_t run, uint32_t size)
{
    if (run < SHORT_RUN && lines > run) {
        size_t short_run = run;
        run = lines;
        lines = short_run;
        to = (struct side){to.address, to.line_step, to.step};
        from = (struct side){from.address, from.line_step, from.step};
    }
    switch (size) {
    case 1:
        copy_sized(to, from, lines, run, 1);
        break;
    case 2:
        copy_sized(to, from, lines, run, 2);
        break;
    case 4:
        copy_sized(to, from, lines, run, 4);
        break;
    case 8:
        copy_sized(to, from, lines, run, 8);
        break;
    case 16:
        copy_sized(to, from, lines, run, 16);
        break;
    default: /* a reduction's state, of up to two scalars */
        copy_sized(to, from, lines, run, size);
    }
}

void copy_strided(void *to, size_t to_stride, const void *from, size_t from_stride, size_t count,
                  uint32_t element_size)
{
    copy_plane((struct side){(uintptr_t)to, to_stride * element_size, 0},
               (struct side){(uintptr_t)from, from_stride * element_size, 0}, 1, count,
               element_size);
}

void walk_init(struct walk *walk, const struct phase *phase, const struct operand *operand,
               const uint32_t *dims, uint32_t rank)
{
    uint32_t last = 0;

    *walk = (struct walk){.element_size = dtype_size(operand->dtype),
                          .counts = operand_gives_place(operand)};
    for (uint32_t dim = 0; dim < LIMIT_DIMS; dim++)
        walk->shape[dim] = 1;
    while (rank-- > 0) {
        uint64_t length = (uint64_t)operand_extent(phase, operand, dims[rank]);
        uint64_t stride = (uint64_t)operand->strides[dims[rank]] * walk->element_size;

        if (length == 1)
            continue;
        if (walk->shape[last] != 1 && stride != walk->strides[last] * walk->shape[last])
            last++;
        if (walk->shape[last] == 1)
            walk->strides[last] = stride;
        walk->shape[last] *= length;
    }
    walk->rank = last + 1;
}

static void seek(struct cursor *cursor, const struct walk *walk, struct walk_range range)
{
    uint32_t last = walk->rank - 1;
    uint64_t rest = range.first;

    *cursor = (struct cursor){.address = range.base};
    for (uint32_t dim = 0; dim < last; dim++) {
        cursor->index[dim] = rest % walk->shape[dim];
        cursor->address += cursor->index[dim] * walk->strides[dim];
        rest /= walk->shape[dim];
    }
    cursor->index[last] = rest;
    cursor->address += rest * walk->strides[last];
}

/* Goes `steps` along `dim`, at most to its end, and carries into the slower dimensions. */
static void advance(struct cursor *cursor, const struct walk *walk, uint32_t dim, uint64_t steps)
{
    for (; dim < walk->rank; dim++, steps = 1) {
        cursor->index[dim] += steps;
        cursor->address += steps * walk->strides[dim];
        if (cursor->index[dim] < walk->shape[dim])
            return;
        cursor->index[dim] = 0;
        cursor->address -= walk->shape[dim] * walk->strides[dim];
    }
}

void *walk_find(const struct walk *walk, struct walk_range range)
{
    struct cursor cursor;

    if (walk->strides[0] != walk->element_size || walk->counts)
        return NULL;
    if (walk->rank == 1)
        return pointer_to(range.base + range.first * walk->element_size);
    seek(&cursor, walk, range);
    return range.count <= walk->shape[0] - cursor.index[0] ? pointer_to(cursor.address) : NULL;
}

static void count_plane(int64_t *to, struct side from, size_t lines, size_t run, uint32_t size)
{
    int shift = __builtin_ctz(size);

    for (; lines > 0; lines--, from.address += from.line_step) {
        for (size_t i = 0; i < run; i++)
            *to++ = (int64_t)((from.address + i * from.step) >> shift);
    }
}

static void transfer(const struct walk *walk, struct walk_range range, uint64_t packed, bool gather)
{
    uint32_t size = walk->element_size;
    struct cursor cursor;

    seek(&cursor, walk, range);
    for (size_t left = range.count; left > 0;) {
        size_t run = MIN(left, walk->shape[0] - cursor.index[0]);
        bool whole_lines = run == walk->shape[0];
        size_t lines = whole_lines ? MIN(left / run, walk->shape[1] - cursor.index[1]) : 1;
        struct side array = {cursor.address, walk->strides[0], walk->strides[1]};
        struct side block = {packed, size, run * size};

        if (walk->counts)
            count_plane(pointer_to(packed), array, lines, run, size);
        else
            copy_plane(gather ? block : array, gather ? array : block, lines, run, size);
        advance(&cursor, walk, whole_lines, whole_lines ? lines : run);
        packed += lines * run * (walk->counts ? sizeof(int64_t) : size);
        left -= lines * run;
    }
}

void walk_gather(const struct walk *walk, struct walk_range range, void *to)
{
    transfer(walk, range, (uintptr_t)to, true);
}

__attribute__((always_inline)) static inline void pick_sized(const struct operand *operand,
                                                             const uint64_t *places,
                                                             const volatile uint64_t *indices,
                                                             size_t count, char *to, size_t size)
{
    uint64_t last = (uint64_t)operand->index_length - 1, stride = (uint64_t)operand->index_stride;

    for (size_t i = 0; i < count; i++) {
        uint64_t index = indices[i];
        memcpy(to + i * size, pointer_to((places[i] + MIN(index, last) * stride) * size), size);
    }
}

void walk_pick(const struct operand *operand, const uint64_t *places, const uint64_t *indices,
               size_t count, void *to)
{
    switch (dtype_size(operand->dtype)) {
    case 1:
        pick_sized(operand, places, indices, count, to, 1);
        break;
    case 2:
        pick_sized(operand, places, indices, count, to, 2);
        break;
    case 4:
        pick_sized(operand, places, indices, count, to, 4);
        break;
    case 8:
        pick_sized(operand, places, indices, count, to, 8);
        break;
    default:
        pick_sized(operand, places, indices, count, to, 16);
    }
}

void walk_scatter(const struct walk *walk, struct walk_range range, const void *from)
{
    transfer(walk, range, (uintptr_t)from, false);
}
