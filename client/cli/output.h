/* Where a result goes: a file, standard output, a named array, or aside until it is printed. */
#ifndef KILN_CLI_OUTPUT_H
#define KILN_CLI_OUTPUT_H

#include "client/cli/command.h"
#include "client/cli/formats/array.h"

struct output {
    char name[LIMIT_NAME_BYTES + 1]; /* of the result */
    const char *target;              /* as it followed -o; NULL for a result that is printed */
    const char *group;               /* that may read a named array, or NULL */
    const char *tensor;              /* its name in a .safetensors file, if not the result's */

    struct array_type type;
    kiln_arg view; /* of a named array; the connection frees its buffer */
    struct atomic_file *atomic;
    struct tensor_file *tensor_file; /* the first of the outputs that share it owns it */
    bool owns_tensor_file;
    char *memory; /* a small result that is printed; a large one waits in `fd` */
    int fd;
    bool write_failed;
    bool header_written;
};

#define OUTPUT_INIT ((struct output){.fd = -1})

bool target_is_stdout(const char *target);
/* Whether it is a .safetensors file with no :TENSOR, which takes any number of results. */
bool target_takes_several(const char *target);

/*
 * These return an exit status. A result is opened, filled by the call, finished and committed; only
 * the last step replaces anything. Always close it, even after a failure.
 */

/*
 * Turns `arg`, as kiln_describe() left it, into the argument that fills the output. Those from
 * `first` up to this one are open already.
 */
int output_open(struct output *output, const struct output *first, kiln_connection *connection,
                kiln_arg *arg);
int output_finish(struct output *output);
int output_commit(struct output *output, kiln_connection *connection);
void output_close(struct output *output);

/* Reads back elements of a result that is printed. */
int output_read(const struct output *output, uint64_t first, uint64_t count, void *data);

#endif
