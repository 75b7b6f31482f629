/* Words for the user. Text from elsewhere is escaped, so that it cannot steer a terminal. */
#ifndef KILN_CLI_REPORT_H
#define KILN_CLI_REPORT_H

#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2 /* besides EXIT_SUCCESS and EXIT_FAILURE */
};

/* One line on standard error, after "kiln: ". */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
void complain_with(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
/* One line on standard output. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Gives an exit status, and complains if anything that was printed is lost. */
int flush_stdout(void);

/* Replaces the last such line, where standard error is a terminal. Empty text clears it. */
void show_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For `return failed(...)`. */
#define failed(...) (complain(__VA_ARGS__), EXIT_FAILURE)

/* A copy with \xNN for all but printable UTF-8, or NULL. The caller frees it. */
char *printable(const char *text);

/* A quantity in a unit that suits it. */
struct quantity {
    char text[32];
};
struct quantity format_bytes(uint64_t bytes);
struct quantity format_microseconds(double microseconds);

#endif
