/* Reads the JSON files that users keep: policies and benchmark results. Not part of libkiln. */
#ifndef KILN_PROTO_JSON_FILE_H
#define KILN_PROTO_JSON_FILE_H

#include "proto/failure.h"

#include <jansson.h>

enum {
    POLICY_FORMAT = 1
};

/* The caller owns `*root`. The message does not name the file. STATUS_NOT_FOUND if it is absent. */
enum status json_file_load(const char *path, json_t **root, struct failure *failure);

#endif
