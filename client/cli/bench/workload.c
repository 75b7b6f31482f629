#include "client/cli/bench/workload.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_LOG2_ELEMENTS = 40
};

static const struct workload built_in[] = {
    {.name = "mul", .program = "s*c", .keeps_dtype = true},
    {.name = "add", .program = "a + b", .keeps_dtype = true},
    {.name = "triad", .program = "b + s*c", .keeps_dtype = true},
    {.name = "nstream", .program = "a + b + s*c", .keeps_dtype = true, .in_place = true},
    {.name = "sum", .program = "sum(a)", .keeps_dtype = true},
    {.name = "min", .program = "min(a)"},
    {.name = "argmin", .program = "argmin(a)"},
    {.name = "minmaxsum",
     .program = "lo = min(a); hi = max(a); total = sum(a)",
     .keeps_dtype = true},
    {.name = "cumsum", .program = "cumsum(a, dtype=a.dtype)"},
    {.name = "distance", .program = "sum((a - b)**2)", .keeps_dtype = true},
};

struct workload workload_named(const char *name, kiln_dtype dtype)
{
    struct workload workload = {.name = name, .program = name};
    for (size_t i = 0; i < sizeof built_in / sizeof *built_in; i++) {
        if (strcmp(built_in[i].name, name) == 0)
            workload = built_in[i];
    }
    workload.dtype = dtype;
    return workload;
}

bool workload_parse_size(struct workload *workload, const char *text)
{
    uint64_t room = (uint64_t)1 << MAX_LOG2_ELEMENTS;

    for (workload->ndim = 0; workload->ndim < KILN_MAX_DIMS;) {
        bool power = strncmp(text, "2^", 2) == 0;
        char *end;
        text += power ? 2 : 0;
        uint64_t length = strtoull(text, &end, 10);
        if (power)
            length = length <= MAX_LOG2_ELEMENTS ? (uint64_t)1 << length : 0;
        if (!isdigit((unsigned char)*text) || length == 0 || length > room)
            return false;
        room /= length;
        workload->shape[workload->ndim++] = (int64_t)length;
        if (*end != 'x')
            return *end == '\0';
        text = end + 1;
    }
    return false;
}

uint64_t workload_elements(const struct workload *workload)
{
    uint64_t elements = 1;
    for (uint32_t i = 0; i < workload->ndim; i++)
        elements *= (uint64_t)workload->shape[i];
    return elements;
}

struct size_text workload_format_size(const struct workload *workload)
{
    struct size_text size = {""};
    char *next = size.text;
    uint64_t first = (uint64_t)workload->shape[0];

    if (workload->ndim == 1 && (first & (first - 1)) == 0) {
        (void)sprintf(next, "2^%d", __builtin_ctzll(first));
        return size;
    }
    for (uint32_t i = 0; i < workload->ndim; i++)
        next += sprintf(next, "%s%" PRId64, i ? "x" : "", workload->shape[i]);
    return size;
}
