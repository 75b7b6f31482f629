/* The header of a .safetensors file: its length in 8 bytes, and JSON that lists the tensors. */
#ifndef KILN_CLI_FORMATS_SAFETENSORS_H
#define KILN_CLI_FORMATS_SAFETENSORS_H

#include "client/cli/formats/array.h"

#include <jansson.h>

#define SAFETENSORS_SUFFIX ".safetensors"
#define SAFETENSORS_METADATA "__metadata__"

enum {
    SAFETENSORS_LENGTH_BYTES = 8,
    SAFETENSORS_MAX_HEADER_BYTES = 32 << 20
};

struct tensor {
    const char *name;
    const char *code; /* of its dtype, which Kiln need not have */
    json_t *shape;
    uint64_t begin; /* in the data */
    uint64_t bytes;
};

/* A zeroed one is empty. Its tensors point into `header`, and are in the order of their data. */
struct safetensors {
    json_t *header;
    struct tensor *tensors;
    size_t count;
    uint64_t data_offset;
    uint64_t data_bytes;
};

/* The length of the FILE where `text` is FILE.safetensors or FILE.safetensors:TENSOR, or 0. */
size_t safetensors_path_length(const char *text);
/* The format has no signature, so this guesses from the first bytes. */
bool safetensors_recognised(const char *bytes, size_t count);
/* NULL and DTYPE_NONE where there is none. */
const char *safetensors_code(enum dtype dtype);
enum dtype safetensors_dtype(const char *code);

/* These complain of the file as `label`, and give an exit status. */

/* From a file's first bytes, finds where its data starts. */
int safetensors_begin(struct safetensors *index, const char *label, const char *bytes,
                      size_t count);
/* Then reads the header of the `size` bytes at `start` of `fd`. Free `index` in either case. */
int safetensors_read(struct safetensors *index, const char *label, int fd, uint64_t start,
                     uint64_t size);
/* Whether the tensors fill a file of `size` bytes exactly. */
int safetensors_check_size(const struct safetensors *index, const char *label, uint64_t size);
/* With no `name`, takes the only tensor. `*offset` is from the file's start. */
int safetensors_find(const struct safetensors *index, const char *label, const char *name,
                     struct array_type *type, uint64_t *offset);

void safetensors_free(struct safetensors *index);

#endif
