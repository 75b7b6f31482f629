#include "daemon/common/number.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns what follows the digits, or NULL where there are none or they overflow. */
static const char *read_digits(const char *text, uint64_t *value)
{
    char *rest;
    if (!isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *value = strtoull(text, &rest, 10);
    return errno ? NULL : rest;
}

static bool apply_unit(const char *suffix, uint64_t *value)
{
    static const char units[] = "KMGT";
    if (!*suffix)
        return true;
    const char *unit = strchr(units, toupper((unsigned char)*suffix));
    if (!unit || (suffix[1] && strcmp(suffix + 1, "iB") != 0))
        return false;
    return !__builtin_mul_overflow(*value, UINT64_C(1) << (10 * (unit - units + 1)), value);
}

enum status number_parse(const char *option, const char *text, uint64_t least, uint64_t most,
                         uint64_t *value, struct failure *failure)
{
    uint64_t number;
    const char *rest = read_digits(text, &number);
    if (!rest || *rest || number < least || number > most)
        return fail(failure, STATUS_INVALID,
                    "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                    least, most, text);
    *value = number;
    return STATUS_OK;
}

enum status number_parse_size(const char *option, const char *text, uint64_t least, uint64_t most,
                              uint64_t *value, struct failure *failure)
{
    uint64_t number;
    const char *rest = read_digits(text, &number);
    if (!rest || !apply_unit(rest, &number) || number < least || number > most)
        return fail(failure, STATUS_INVALID,
                    "%s takes a size such as 4096 or 64M, from %" PRIu64 " to %" PRIu64
                    " bytes, not '%s'",
                    option, least, most, text);
    *value = number;
    return STATUS_OK;
}
