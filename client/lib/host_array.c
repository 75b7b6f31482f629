#include "client/lib/host_array.h"

#include <sys/param.h>

enum {
    GROUP_BYTES = 32,
    CACHED_BYTES = 16 << 10 /* this much is still in the cache when it is read again */
};

static void merge_dimensions(struct host_array *array, const kiln_arg *arg)
{
    uint32_t rank = 0;
    for (uint32_t i = arg->ndim; i-- > 0;) {
        int64_t following;
        if (arg->shape[i] == 1)
            continue;
        if (rank &&
            !__builtin_mul_overflow(array->shape[rank - 1], array->strides[rank - 1], &following) &&
            arg->strides[i] == following) {
            array->shape[rank - 1] *= arg->shape[i];
        } else {
            array->shape[rank] = arg->shape[i];
            array->strides[rank++] = arg->strides[i];
        }
    }
    array->rank = rank == 1 && array->strides[0] == array->element_bytes ? 0 : rank;
}

void host_array_init(struct host_array *array, const kiln_arg *arg, const char *name,
                     uint64_t flags, uint64_t bytes)
{
    bool is_complex = arg->dtype == KILN_COMPLEX64 || arg->dtype == KILN_COMPLEX128;
    array->data = arg->data;
    array->transfer = arg->kind == KILN_ARG_STREAMED ? arg->transfer : NULL;
    array->name = name;
    array->first = 0;
    array->element_bytes = (uint32_t)dtype_size((enum dtype)arg->dtype);
    array->count = bytes >> __builtin_ctz(array->element_bytes);
    array->swapped_bytes = flags & KILN_BYTE_SWAPPED ? array->element_bytes >> is_complex : 0;
    array->rank = 0;
    if (flags & KILN_STRIDED && bytes)
        merge_dimensions(array, arg);
}

void host_array_bounds(const struct host_array *array, uintptr_t *low, uintptr_t *high)
{
    *low = (uintptr_t)array->data;
    *high = *low + (array->rank ? 1 : array->count) * array->element_bytes;
    for (uint32_t i = 0; i < array->rank; i++)
        *(array->strides[i] < 0 ? low : high) +=
            (uintptr_t)array->strides[i] * (uintptr_t)(array->shape[i] - 1);
}

bool host_array_same_layout(const struct host_array *a, const struct host_array *b)
{
    return a->count == b->count && a->element_bytes == b->element_bytes && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0 &&
           memcmp(a->strides, b->strides, a->rank * sizeof *a->strides) == 0;
}

/* For a function whose callers pass a constant `size`, which makes its loop a simple one. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void move_each(unsigned char *to, int64_t to_step, const unsigned char *from,
                           int64_t from_step, int64_t count, int64_t size)
{
    if (to_step == size) {
        int64_t i = 0, per_group = GROUP_BYTES / size;
        /* In groups that are stored at once, since the worker's core may own the window's lines. */
        for (unsigned char group[GROUP_BYTES]; i + per_group <= count; i += per_group) {
#pragma GCC unroll 32
            for (int64_t j = 0; j < per_group; j++)
                memcpy(group + j * size, from + (i + j) * from_step, (size_t)size);
            memcpy(to + i * size, group, sizeof group);
        }
        for (; i < count; i++)
            memcpy(to + i * size, from + i * from_step, (size_t)size);
    } else {
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step, from + i * size, (size_t)size);
    }
}

static void repeat(unsigned char *to, const unsigned char *element, size_t size, size_t bytes)
{
    memcpy(to, element, size);
    for (size_t done = size, more; done < bytes; done += more) {
        more = MIN(MIN(done, CACHED_BYTES), bytes - done);
        memcpy(to + done, to, more);
    }
}

/* One of the steps is `size`. */
static void move_row(unsigned char *to, int64_t to_step, const unsigned char *from,
                     int64_t from_step, int64_t count, uint32_t size)
{
    if (to_step == from_step)
        memcpy(to, from, (size_t)count * size);
    else if (!from_step && count > 64)
        repeat(to, from, size, (size_t)count * size);
    else if (size == 4)
        move_each(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        move_each(to, to_step, from, from_step, count, 8);
    else if (size == 2)
        move_each(to, to_step, from, from_step, count, 2);
    else if (size == 1)
        move_each(to, to_step, from, from_step, count, 1);
    else
        move_each(to, to_step, from, from_step, count, 16);
}

static void copy_strided(const struct host_array *array, enum copy_direction direction,
                         int64_t first, int64_t count, unsigned char *window)
{
    const int64_t *shape = array->shape, *strides = array->strides;
    uint32_t size = array->element_bytes;
    int64_t index[LIMIT_DIMS] = {0};
    int64_t offset = 0;
    for (uint32_t i = 0; i < array->rank; first /= shape[i++]) {
        index[i] = first % shape[i];
        offset += index[i] * strides[i];
    }

    while (count) {
        int64_t length = MIN(count, shape[0] - index[0]);
        unsigned char *row = (unsigned char *)array->data + offset;
        if (direction == COPY_IN)
            move_row(window, size, row, strides[0], length, size);
        else
            move_row(row, strides[0], window, size, length, size);
        window += length * size;
        count -= length;
        for (uint32_t i = 0; i + 1 < array->rank; i++) {
            offset += strides[i + 1] - index[i] * strides[i];
            index[i] = 0;
            if (++index[i + 1] < shape[i + 1])
                break;
        }
    }
}

typedef uint16_t lanes16 __attribute__((vector_size(16)));
typedef uint32_t lanes32 __attribute__((vector_size(16)));
typedef uint64_t lanes64 __attribute__((vector_size(16)));

/* Exchanges ever wider halves, which needs no instruction that a baseline processor lacks. */
SPECIALISED void swap_vector(unsigned char *to, const unsigned char *from, size_t bytes,
                             uint32_t size)
{
    lanes16 v = {0};
    memcpy(&v, from, bytes);
    v = v << 8 | v >> 8;
    if (size >= 4)
        v = (lanes16)((lanes32)v << 16 | (lanes32)v >> 16);
    if (size >= 8)
        v = (lanes16)((lanes64)v << 32 | (lanes64)v >> 32);
    if (size == 16)
        v = (lanes16)(lanes64){((lanes64)v)[1], ((lanes64)v)[0]};
    memcpy(to, &v, bytes);
}

SPECIALISED void swap_each(unsigned char *to, const unsigned char *from, uint64_t bytes,
                           uint32_t size)
{
    uint64_t whole = bytes - bytes % sizeof(lanes16);
#pragma GCC unroll 4
    for (uint64_t at = 0; at < whole; at += sizeof(lanes16))
        swap_vector(to + at, from + at, sizeof(lanes16), size);
    swap_vector(to + whole, from + whole, bytes - whole, size);
}

/* Reverses the bytes of each number of that `size`. `to` may be `from`. */
static void copy_swapped(unsigned char *to, const unsigned char *from, uint64_t bytes,
                         uint32_t size)
{
    if (size == 2)
        swap_each(to, from, bytes, 2);
    else if (size == 4)
        swap_each(to, from, bytes, 4);
    else if (size == 8)
        swap_each(to, from, bytes, 8);
    else
        swap_each(to, from, bytes, 16);
}

static void copy_contiguous(const struct host_array *array, enum copy_direction direction,
                            uint64_t first, uint64_t bytes, unsigned char *window)
{
    unsigned char *memory = (unsigned char *)array->data + first * array->element_bytes;
    unsigned char *to = direction == COPY_IN ? window : memory;
    const unsigned char *from = direction == COPY_IN ? memory : window;
    if (array->swapped_bytes > 1)
        copy_swapped(to, from, bytes, array->swapped_bytes);
    else
        memcpy(to, from, bytes);
}

enum status host_array_copy(const struct host_array *array, enum copy_direction direction,
                            uint64_t first, uint64_t count, unsigned char *window,
                            struct failure *failure)
{
    uint64_t bytes = count * array->element_bytes;
    if (!count)
        return STATUS_OK;
    first += array->first;
    if (!array->transfer && !array->rank) {
        copy_contiguous(array, direction, first, bytes, window);
        return STATUS_OK;
    }

    if (array->swapped_bytes > 1 && direction == COPY_OUT)
        copy_swapped(window, window, bytes, array->swapped_bytes);
    if (!array->transfer)
        copy_strided(array, direction, (int64_t)first, (int64_t)count, window);
    else if (array->transfer(array->data, first, count, window) != 0)
        return fail(failure, STATUS_CANCELLED, "the transfer function of '%s' failed", array->name);
    if (array->swapped_bytes > 1 && direction == COPY_IN)
        copy_swapped(window, window, bytes, array->swapped_bytes);
    return STATUS_OK;
}
