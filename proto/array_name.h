/* What a named array may be called. */
#ifndef KILN_PROTO_ARRAY_NAME_H
#define KILN_PROTO_ARRAY_NAME_H

#include "proto/failure.h"

/* Checks the spelling of NAME, which has no user before it. */
enum status array_name_check(const char *name, struct failure *failure);

#endif
