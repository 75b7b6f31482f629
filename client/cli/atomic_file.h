/* Files that appear whole or not at all, even when a signal ends the command. */
#ifndef KILN_CLI_ATOMIC_FILE_H
#define KILN_CLI_ATOMIC_FILE_H

#include <stdbool.h>
#include <sys/stat.h>

struct atomic_file;

/*
 * Opens a temporary file beside `path`, or beside where its symbolic links lead. Gives 0 or an
 * errno value, which is EEXIST where another such file has the same destination. The caller
 * closes `*fd`, and ends `*file` with atomic_file_free() in either case.
 */
int atomic_file_open(const char *path, struct atomic_file **file, int *fd);
/* Puts the file in its place. Gives 0 or an errno value. */
int atomic_file_commit(struct atomic_file *file);
/* The same, but ESTALE if the destination has changed from `old`. NULL means it did not exist. */
int atomic_file_commit_over(struct atomic_file *file, const struct stat *old);
/* Whether `path` leads to the file's destination. */
bool atomic_file_is_for(const struct atomic_file *file, const char *path);
/* As strerror(), with the meanings above. */
const char *atomic_file_error(int error);
/* Removes the file unless it was committed. Takes NULL. */
void atomic_file_free(struct atomic_file *file);

/* Puts off the signals that would end the command, so that several commits happen together. */
void hold_signals(bool hold);
/* Sets a function for the signal handler to run, or clears it with NULL. Hold signals first. */
void undo_on_signal(void (*undo)(void *context), void *context);

#endif
