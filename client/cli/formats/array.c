#include "client/cli/formats/array.h"

#include "client/cli/report.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct array_type array_type_of(enum dtype dtype, uint32_t rank, const int64_t *shape)
{
    struct array_type type = {.dtype = dtype, .rank = rank};
    memcpy(type.shape, shape, rank * sizeof *shape);
    return type;
}

bool array_fits(const struct array_type *type)
{
    int64_t bytes = dtype_size(type->dtype);
    for (uint32_t i = 0; i < type->rank; i++) {
        if (type->shape[i] != 0 && __builtin_mul_overflow(bytes, type->shape[i], &bytes))
            return false;
    }
    return true;
}

uint64_t array_elements(const struct array_type *type)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < type->rank; i++)
        count *= (uint64_t)type->shape[i];
    return count;
}

uint64_t array_bytes(const struct array_type *type)
{
    return array_elements(type) * dtype_size(type->dtype);
}

struct array_shape_text format_shape(uint32_t rank, const int64_t *shape)
{
    struct array_shape_text out = {"("};
    size_t used = 1;
    for (uint32_t i = 0; i < rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 i ? ", " : "", shape[i]);
    (void)snprintf(out.text + used, sizeof out.text - used, "%s", rank == 1 ? ",)" : ")");
    return out;
}

bool scan_length(const char **text, int64_t *length)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    errno = 0;
    *length = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

int unknown_dtype(const char *name)
{
    char names[DTYPE_COUNT * 16] = "";
    char *end = names;
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        end = stpcpy(stpcpy(end, " "), dtype_name(dtype));
    return failed("unknown dtype '%.*s'; there are%s", (int)strcspn(name, ":"), name, names);
}
