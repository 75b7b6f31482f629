/* Files that appear whole or not at all, even when a signal ends the command. */
#ifndef KILN_CLI_ATOMIC_FILE_H
#define KILN_CLI_ATOMIC_FILE_H

#include <stdbool.h>
#include <sys/stat.h>

struct staged_file;

/*
 * Opens a temporary file beside `path`, or beside where its symbolic links lead. Gives 0 or an
 * errno value, which is EEXIST where another staged file has the same destination. The caller
 * closes `*fd`, and ends `*file` with staged_free() in either case.
 */
int staged_open(const char *path, struct staged_file **file, int *fd);
/* Puts the file in its place. Gives 0 or an errno value. */
int staged_commit(struct staged_file *file);
/* The same, or ESTALE if the destination is no longer `old`, where NULL is no file. */
int staged_commit_over(struct staged_file *file, const struct stat *old);
/* Whether `path` leads to the file's destination. */
bool staged_is_for(const struct staged_file *file, const char *path);
/* As strerror(), with the meanings above. */
const char *staged_error(int error);
/* Removes the file unless it was committed. Takes NULL. */
void staged_free(struct staged_file *file);

/* Puts off the signals that would end the command, so that several commits happen together. */
void hold_signals(bool hold);
/* With signals held: has `undo` run in their handler too, or with NULL no longer. */
void undo_on_signal(void (*undo)(void *context), void *context);

#endif
