/* A .safetensors file that receives results, and keeps the other tensors that it had. */
#ifndef KILN_CLI_FORMATS_TENSOR_FILE_H
#define KILN_CLI_FORMATS_TENSOR_FILE_H

#include "client/cli/formats/array.h"

struct tensor_file;

/* Gives NULL after complaining. */
struct tensor_file *tensor_file_open(const char *path);
/* Whether `path` leads to this file too. */
bool tensor_file_is_at(const struct tensor_file *file, const char *path);

/*
 * These give an exit status. Add every result, then write them, finish and commit; only the last
 * step replaces anything. A `name` outlives the file.
 */
int tensor_file_add(struct tensor_file *file, const char *name, const struct array_type *type);
int tensor_file_write(struct tensor_file *file, const char *name, uint64_t offset, const void *data,
                      size_t bytes);
int tensor_file_finish(struct tensor_file *file);
int tensor_file_commit(struct tensor_file *file);

/* Takes NULL. */
void tensor_file_close(struct tensor_file *file);

#endif
