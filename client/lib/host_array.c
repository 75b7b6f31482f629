#include "client/lib/host_array.h"

#include "proto/transpose.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    GROUP_BYTES = 32,
    /* A block of an array that is transposed: this many runs of adjacent elements, this long. */
    BLOCK_RUNS = 256,
    BLOCK_RUN_BYTES = 2048,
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

bool host_array_is_permuted(const struct host_array *array)
{
    bool permuted = false;
    for (uint32_t i = 0; i < array->rank; i++) {
        if (!array->strides[i])
            return false;
        permuted |= i > 0 && llabs(array->strides[i]) < llabs(array->strides[i - 1]);
    }
    return permuted;
}

void host_array_take_memory_order(struct host_array *array, struct layout *layout)
{
    const struct layout c_order = *layout;
    kiln_arg sorted = {.ndim = array->rank};
    int64_t pitch = array->element_bytes; /* of the dimension in C order */
    for (uint32_t i = 0; i < array->rank; pitch *= array->shape[i++]) {
        int64_t new_pitch = array->element_bytes;
        uint32_t place = array->rank - 1;
        for (uint32_t j = 0; j < array->rank; j++) {
            int64_t theirs = llabs(array->strides[j]), own = llabs(array->strides[i]);
            if (theirs < own || (theirs == own && j < i)) {
                new_pitch *= array->shape[j];
                place--;
            }
        }
        sorted.shape[place] = array->shape[i];
        sorted.strides[place] = array->strides[i];
        for (uint32_t d = 0; d < layout->rank; d++) { /* those that were merged into it */
            if (c_order.strides[d] >= pitch && c_order.strides[d] < pitch * array->shape[i])
                layout->strides[d] = c_order.strides[d] / pitch * new_pitch;
        }
    }
    merge_dimensions(array, &sorted);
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

/* An element of a strided array. */
struct cursor {
    int64_t index[LIMIT_DIMS];
    unsigned char *address;
};

static struct cursor cursor_at(const struct host_array *array, int64_t element)
{
    struct cursor at = {.address = array->data};
    for (uint32_t i = 0; i < array->rank; element /= array->shape[i++]) {
        at.index[i] = element % array->shape[i];
        at.address += at.index[i] * array->strides[i];
    }
    return at;
}

/* By a `length` that goes no further than the end of the innermost dimension. */
static inline void cursor_advance(struct cursor *at, const struct host_array *array, int64_t length)
{
    at->index[0] += length;
    at->address += length * array->strides[0];
    for (uint32_t i = 0; i + 1 < array->rank && at->index[i] == array->shape[i]; i++) {
        at->address += array->strides[i + 1] - array->shape[i] * array->strides[i];
        at->index[i] = 0;
        at->index[i + 1]++;
    }
}

static void copy_in_order(const struct host_array *array, enum copy_direction direction,
                          int64_t first, int64_t count, unsigned char *window)
{
    uint32_t size = array->element_bytes;
    for (struct cursor at = cursor_at(array, first); count;) {
        int64_t length = MIN(count, array->shape[0] - at.index[0]);
        if (direction == COPY_IN)
            move_row(window, size, at.address, array->strides[0], length, size);
        else
            move_row(at.address, array->strides[0], window, size, length, size);
        window += length * size;
        count -= length;
        cursor_advance(&at, array, length);
    }
}

/* Of an array whose adjacent elements lie a `pitch` apart in C order, which makes that a row. */
struct patch {
    int64_t first, pitch, rows, columns;
};

static void copy_patch(const struct host_array *array, enum copy_direction direction,
                       struct patch patch, unsigned char *window)
{
    int64_t size = array->element_bytes, step = array->strides[0], pitch = patch.pitch * size;
    struct cursor at = cursor_at(array, patch.first);
    for (int64_t left = patch.columns; left;) {
        int64_t runs = MIN(MIN(left, array->shape[0] - at.index[0]), BLOCK_RUNS);
        struct transposition in = {window, at.address, pitch, step, patch.rows, runs};
        struct transposition out = {at.address, window, step, pitch, runs, patch.rows};
        transpose(direction == COPY_IN ? &in : &out, array->element_bytes);
        window += runs * size;
        left -= runs;
        cursor_advance(&at, array, runs);
    }
}

/* A range within one plane. It may start and end inside one, so its columns fall into
   three groups, each with its own first and last row. */
static void copy_band(const struct host_array *array, enum copy_direction direction, int64_t pitch,
                      int64_t first, int64_t count, unsigned char *window)
{
    int64_t start = first % pitch, end = (first + count) % pitch;
    int64_t edges[] = {0, MIN(start, end), MAX(start, end), pitch};
    for (int i = 0; i < 3; i++) {
        int64_t skipped = edges[i] - start + (edges[i] < start ? pitch : 0);
        struct patch patch = {first + skipped, pitch, howmany(count - skipped, pitch),
                              edges[i + 1] - edges[i]};
        if (skipped < count && patch.columns)
            copy_patch(array, direction, patch, window + skipped * array->element_bytes);
    }
}

/* Where the adjacent elements are those of an outer dimension, goes in bands of that dimension, so
   that each cache line is fetched once. */
static void copy_strided(const struct host_array *array, enum copy_direction direction,
                         int64_t first, int64_t count, unsigned char *window)
{
    int64_t size = array->element_bytes, pitch = 1;
    uint32_t adjacent = 0;
    while (adjacent < array->rank && array->strides[adjacent] != size)
        pitch *= array->shape[adjacent++];
    if (adjacent == 0 || adjacent == array->rank || !array->strides[0] || count <= pitch) {
        copy_in_order(array, direction, first, count, window);
        return;
    }
    int64_t plane = pitch * array->shape[adjacent];
    int64_t band = pitch * MIN(array->shape[adjacent], BLOCK_RUN_BYTES / size);
    while (count) {
        int64_t length = MIN(MIN(count, band - first % pitch), plane - first % plane);
        copy_band(array, direction, pitch, first, length, window);
        first += length;
        count -= length;
        window += length * size;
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
