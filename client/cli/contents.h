/* What a file holds, as `kiln ls FILE` lists it. */
#ifndef KILN_CLI_CONTENTS_H
#define KILN_CLI_CONTENTS_H

#include <stdbool.h>

/* Gives an exit status. */
int print_contents(const char *path, bool as_json);

#endif
