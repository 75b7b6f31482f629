#include "daemon/common/log.h"

#include "proto/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The variable alone proves nothing: it is inherited by programs whose output goes elsewhere. */
static bool writes_to_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat info;
    char own[48];
    if (!journal || fstat(STDERR_FILENO, &info) != 0)
        return false;
    (void)snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    return strcmp(own, journal) == 0;
}

void log_at(int priority, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    text_make_printable(text);
    if (writes_to_journal())
        (void)fprintf(stderr, "<%d>%s: %s\n", priority, program_invocation_short_name, text);
    else
        (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}
