/* Aligned columns on standard output. */
#ifndef KILN_CLI_TABLE_H
#define KILN_CLI_TABLE_H

#include <jansson.h>

/*
 * Prints and releases an array of rows, each an array of printable strings. NULL is out of memory.
 * Gives an exit status.
 */
int print_table(json_t *rows);

/* Adds `item` to `*array`. Where that fails, releases both and leaves NULL. */
void append_or_drop(json_t **array, json_t *item);

#endif
