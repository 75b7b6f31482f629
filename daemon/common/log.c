#include "daemon/common/log.h"

#include "proto/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void log_line(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    text_make_printable(text);
    (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}
