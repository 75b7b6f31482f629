#include "daemon/worker/findings.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void finding(const char *verdict, const char *subject, const char *format, ...)
{
    char detail[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    text_make_printable(detail);
    dprintf(STDOUT_FILENO, "%s\t%s\t%s\n", verdict, subject, detail);
}

static int match_library(struct dl_phdr_info *library, size_t size, void *context)
{
    const char **name = context;
    (void)size;
    if (!strstr(basename(library->dlpi_name), *name))
        return 0;
    *name = library->dlpi_name;
    return 1;
}

const char *loaded_library(const char *part)
{
    dl_iterate_phdr(match_library, (void *)&part);
    return part;
}

void library_finding(const char *subject, const char *file, const char *cost, enum status status,
                     const struct failure *failure)
{
    if (status)
        finding(FINDING_MISSING, subject, "%s: %s", cost, failure->message);
    else
        finding(FINDING_OK, subject, "%s", loaded_library(file));
}

int examine_list(const struct backend_table *table)
{
    struct device_info devices[BACKEND_MAX_DEVICES];
    struct failure failure;
    uint32_t count = 0;
    if (table->list(NULL, devices, &count, &failure)) {
        finding(FINDING_FAILED, "", "%s", failure.message);
        return EXIT_FAILURE;
    }
    table->examine(NULL);
    if (!count)
        finding(FINDING_MISSING, "GPU", "the driver shows none%s",
                getenv("CUDA_VISIBLE_DEVICES") ? "; CUDA_VISIBLE_DEVICES is set" : "");
    for (uint32_t i = 0; i < count; i++)
        finding(FINDING_LISTED, devices[i].name, "%s", devices[i].uuid);
    return EXIT_SUCCESS;
}

static void wake_nobody(void *context)
{
    (void)context;
}

int examine_device(const struct backend_table *table, const char *uuid)
{
    struct backend_config config = {.uuid = uuid, .threads = 1, .wake = wake_nobody};
    struct backend_traits traits = {0};
    struct backend *backend;
    struct failure failure;
    if (table->open(&config, &backend, &traits, &failure)) {
        finding(FINDING_FAILED, "", "%s", failure.message);
        return EXIT_FAILURE;
    }
    finding(FINDING_OK, "", "%s, %.1f GiB%s%s", traits.device.model,
            (double)traits.device.memory_bytes / (1 << 30), uuid ? ", " : "", traits.device.uuid);
    table->examine(backend);
    table->close(backend);
    return EXIT_SUCCESS;
}
