#include "client/cli/report.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

/* Guarded by the lock of stderr. */
static bool progress_is_shown;

static bool reorders_text(wchar_t c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *printable(const char *text)
{
    size_t left = strlen(text);
    char *copy = malloc(4 * left + 1);
    if (!copy)
        return NULL;
    char *end = copy;
    while (left > 0) {
        wchar_t c = 0;
        size_t length = mbrtowc(&c, text, left, &(mbstate_t){0});
        if (length <= left && iswprint((wint_t)c) && !reorders_text(c)) {
            end = mempcpy(end, text, length);
        } else {
            length = 1;
            end += snprintf(end, 5, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
    *end = '\0';
    return copy;
}

__attribute__((format(printf, 3, 0))) static void write_line(FILE *out, const char *prefix,
                                                             const char *format, va_list arguments)
{
    char *raw = NULL;
    if (vasprintf(&raw, format, arguments) < 0)
        raw = NULL;
    char *line = raw ? printable(raw) : NULL;
    (void)fprintf(out, "%s%s\n", prefix, line ? line : "out of memory");
    free(line);
    free(raw);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(stdout, "", format, arguments);
    va_end(arguments);
}

void complain_with(const char *format, va_list arguments)
{
    flockfile(stderr);
    write_line(stderr, progress_is_shown ? "\r\033[Kkiln: " : "kiln: ", format, arguments);
    progress_is_shown = false;
    funlockfile(stderr);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);
}

void show_progress(const char *format, ...)
{
    char raw[80];
    va_list arguments;
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    /* A line that wraps could not be replaced. */
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
        window.ws_col <= sizeof raw)
        raw[window.ws_col - 1] = '\0';
    char *line = printable(raw);
    flockfile(stderr);
    if (raw[0] || progress_is_shown)
        (void)fprintf(stderr, "\r%s\033[K", line ? line : "");
    progress_is_shown = raw[0] != '\0';
    funlockfile(stderr);
    free(line);
}

int flush_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    return failed("cannot write to standard output: %s", strerror(errno));
}

static struct quantity scaled(double value, double step, const char *const *unit, int decimals)
{
    for (; value >= step && unit[1]; unit++) {
        value /= step;
        decimals = 1;
    }
    struct quantity quantity;
    (void)snprintf(quantity.text, sizeof quantity.text, "%.*f %s", decimals, value, *unit);
    return quantity;
}

struct quantity format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    return scaled((double)bytes, 1024, units, 0);
}

struct quantity format_microseconds(double microseconds)
{
    static const char *const units[] = {"us", "ms", "s", NULL};
    return scaled(microseconds, 1000, units, 1);
}
