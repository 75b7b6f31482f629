/* The header of NumPy's .npy format, versions 1 to 3. */
#ifndef KILN_CLI_FORMATS_NPY_H
#define KILN_CLI_FORMATS_NPY_H

#include "client/cli/formats/array.h"
#include "proto/failure.h"

enum {
    NPY_PREAMBLE_BYTES = 12, /* enough to tell how long the header is */
    NPY_MAX_HEADER_BYTES = 1 << 20,
    NPY_WRITTEN_HEADER_BYTES = 320 /* the most that npy_format_header() writes */
};

struct npy_header {
    struct array_type type;
    bool big_endian;
    bool fortran_order;
    uint64_t data_offset;
};

bool npy_has_magic(const char *bytes, size_t count);
/* From a file's first bytes, finds where its data starts. */
enum status npy_header_size(const char *bytes, size_t count, size_t *size, struct failure *failure);
/*
 * `bytes` holds the first `count` bytes of a file, and a zero byte after them. `stated` is the
 * dtype that the user gave, or DTYPE_NONE: it says what a void dtype holds, and must match any
 * other.
 */
enum status npy_parse_header(const char *bytes, size_t count, enum dtype stated,
                             struct npy_header *header, struct failure *failure);

/* Gives the header's length. */
size_t npy_format_header(const struct array_type *type, char out[NPY_WRITTEN_HEADER_BYTES]);

#endif
