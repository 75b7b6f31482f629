/* Files that are mistaken for arrays. */
#ifndef KILN_CLI_FORMATS_FOREIGN_H
#define KILN_CLI_FORMATS_FOREIGN_H

#include <stdbool.h>
#include <stddef.h>

enum {
    FOREIGN_SAMPLE_BYTES = 512
};

/* From a file's first bytes, names its format and how to convert it. NULL if it may be raw data. */
const char *foreign_format(const char *bytes, size_t count);
/* The same from its name, for the formats that have no signature. */
const char *foreign_suffix(const char *path);
/* Whether other programs would expect something else than .npy data under this name. */
bool foreign_name(const char *path);

#endif
