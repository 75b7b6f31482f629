#include "proto/json_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum status json_file_load(const char *path, json_t **root, struct failure *failure)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        enum status status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_SYSTEM;
        return fail(failure, status, "%s", strerror(errno));
    }

    /* Some editors begin with a byte order mark, which JSON does not allow. */
    int first = getc(file);
    if (first != 0xef || getc(file) != 0xbb || getc(file) != 0xbf)
        ungetc(first, file);
    json_error_t error;
    *root = json_loadf(file, JSON_REJECT_DUPLICATES, &error);

    enum status status = STATUS_OK;
    if (!*root && ferror(file))
        status = fail(failure, STATUS_SYSTEM, "%s", strerror(errno));
    else if (!*root && json_error_code(&error) == json_error_invalid_utf8)
        status = fail(failure, STATUS_INVALID, "line %d is not UTF-8; save the file as UTF-8",
                      error.line);
    else if (!*root)
        status = fail(failure, STATUS_INVALID, "not JSON at line %d, column %d: %s", error.line,
                      error.column, error.text);
    fclose(file);
    return status;
}
