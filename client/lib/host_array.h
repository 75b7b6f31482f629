/* An array of the caller's that is copied. Every such copy is made here. */
#ifndef KILN_LIB_HOST_ARRAY_H
#define KILN_LIB_HOST_ARRAY_H

#include "client/kiln.h"
#include "proto/convert.h"

#include <stdbool.h>

/* It owns nothing. */
struct host_array {
    void *data; /* the first element, or the context of `transfer` */
    kiln_transfer_fn *transfer;
    const char *name; /* valid only while there is a `transfer` to call */
    uint64_t first;   /* of the `count` elements that are copied, which are mostly all */
    uint64_t count;
    uint32_t element_bytes;
    uint32_t swapped_bytes; /* of each number whose bytes are reversed; 0 or 1 for none */
    uint32_t rank;          /* 0 if it is contiguous; the dimensions are merged, innermost first */
    int64_t shape[LIMIT_DIMS];
    int64_t strides[LIMIT_DIMS];
};

enum copy_direction {
    COPY_IN, /* from the caller's array */
    COPY_OUT
};

/* From an argument of that many `bytes`, whose dtype and shape have been checked. */
void host_array_init(struct host_array *array, const kiln_arg *arg, const char *name,
                     uint64_t flags, uint64_t bytes);

/* Whether its dimensions lie in memory in another order than C's. */
bool host_array_is_permuted(const struct host_array *array);
/* Makes copies follow the order in memory. `layout` was C order's, and becomes that of a copy. */
void host_array_take_memory_order(struct host_array *array, struct layout *layout);

/* Of an array in memory that is not empty: the addresses of its first byte, and past its last. */
void host_array_bounds(const struct host_array *array, uintptr_t *low, uintptr_t *high);
/* Whether each element lies as far from the first in both, and has the same size. */
bool host_array_same_layout(const struct host_array *a, const struct host_array *b);

/*
 * Copies `count` elements, from element `first` on, to or from contiguous `window`.
 * Copying out may spoil the window. It fails only if a transfer function does.
 */
enum status host_array_copy(const struct host_array *array, enum copy_direction direction,
                            uint64_t first, uint64_t count, unsigned char *window,
                            struct failure *failure);

#endif
