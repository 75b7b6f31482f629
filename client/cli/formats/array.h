/* The dtype and shape of an array in a file or on the command line. */
#ifndef KILN_CLI_FORMATS_ARRAY_H
#define KILN_CLI_FORMATS_ARRAY_H

#include "proto/dtype.h"

struct array_type {
    enum dtype dtype;
    uint32_t rank;
    int64_t shape[LIMIT_DIMS];
};

struct array_shape_text {
    char text[LIMIT_DIMS * 22 + 4];
};

/* `rank` is at most LIMIT_DIMS. */
struct array_type array_type_of(enum dtype dtype, uint32_t rank, const int64_t *shape);
/* False where the lengths other than 0 multiply to more bytes than a file can hold. */
bool array_fits(const struct array_type *type);
/* These take a type that fits. */
uint64_t array_elements(const struct array_type *type);
uint64_t array_bytes(const struct array_type *type);

/* As Python writes a tuple. */
struct array_shape_text format_shape(uint32_t rank, const int64_t *shape);
/* Reads decimal digits, and moves `*text` past them. False for none, or more than int64 holds. */
bool scan_length(const char **text, int64_t *length);
/* Complains of what `name` has before any colon, and gives EXIT_FAILURE. */
int unknown_dtype(const char *name);

#endif
