/* Whole reads and writes. Those that give an int give 0 or an errno value. */
#ifndef KILN_CLI_IO_H
#define KILN_CLI_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* ENODATA where the file ends early. Large reads are shared among a few threads. */
int read_at(int fd, void *data, size_t bytes, uint64_t offset);
int write_at(int fd, const void *data, size_t bytes, uint64_t offset);
int write_all(int fd, const void *data, size_t bytes);

/* Whether it is one file, and nothing wrote to it in between. A new name or mode is no change. */
bool file_is_unchanged(const struct stat *before, const struct stat *after);

/* $TMPDIR, or /tmp. */
const char *scratch_folder(void);
/* A file there with no name. The caller closes `*fd`. */
int scratch_open(int *fd);
/* Complains of an error with such a file, and gives EXIT_FAILURE. */
int scratch_failed(int error);

#endif
