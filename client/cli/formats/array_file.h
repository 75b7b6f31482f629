/* An .npy, .safetensors or raw file, or a pipe that delivers one, as a streamed input's source. */
#ifndef KILN_CLI_FORMATS_ARRAY_FILE_H
#define KILN_CLI_FORMATS_ARRAY_FILE_H

#include "client/cli/formats/array.h"

struct array_file;
struct safetensors;

/*
 * Opens `path`, where "-" is standard input. On entry `type` is what the user stated: DTYPE_NONE
 * for no dtype and rank 0 for no shape. It becomes the array's. `tensor` is any other text that
 * followed a colon, or NULL. Gives NULL after complaining.
 */
struct array_file *array_file_open(const char *path, const char *tensor, struct array_type *type);
/*
 * Fills the zeroed `index` from a .safetensors file, and leaves `type` with DTYPE_NONE; or fills
 * `type` from an .npy file. Gives an exit status. The caller frees `index` in either case.
 */
int array_file_list(const char *path, struct safetensors *index, struct array_type *type);
/* A kiln_transfer_fn, which complains when it fails. */
int array_file_read(void *context, uint64_t first, uint64_t count, void *data);
/* Whether its elements lie in another order than that in which they are read. */
bool array_file_is_reordered(const struct array_file *file);
bool array_file_failed(const struct array_file *file);
/* Takes NULL. */
void array_file_close(struct array_file *file);

#endif
