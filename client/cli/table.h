/* Aligned columns on standard output. */
#ifndef KILN_CLI_TABLE_H
#define KILN_CLI_TABLE_H

#include "client/cli/json.h"

/*
 * Prints and releases an array of rows, each an array of printable strings. NULL is out of memory.
 * Gives an exit status.
 */
int print_table(json_t *rows);

#endif
