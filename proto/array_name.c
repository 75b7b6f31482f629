#include "proto/array_name.h"

#include "proto/limits.h"

#include <ctype.h>
#include <string.h>

enum status array_name_check(const char *name, struct failure *failure)
{
    size_t length = strlen(name);
    if (!length)
        return fail(failure, STATUS_INVALID, "an array's name cannot be empty");
    if (length > LIMIT_NAME_BYTES)
        return fail(failure, STATUS_LIMIT, "an array's name has %zu bytes; the limit is %d", length,
                    LIMIT_NAME_BYTES);

    for (size_t i = 0; i < length; i++) {
        if (!isalnum((unsigned char)name[i]) && !strchr(i ? "_.-" : "_", name[i]))
            return fail(failure, STATUS_INVALID,
                        "'%s' cannot name an array: use ASCII letters, digits and '_', and after "
                        "the first also '.' and '-'",
                        name);
    }
    return STATUS_OK;
}
