/* One line to standard error for each event. Safe from any thread. */
#ifndef KILN_DAEMON_COMMON_LOG_H
#define KILN_DAEMON_COMMON_LOG_H

#include <syslog.h>

/*
 * Writes "PROGRAM: text", after the priority where standard error is the journal. What is not
 * printable becomes '?', and a long line is cut.
 */
void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The ordinary course of things. */
#define log_line(...) log_at(LOG_INFO, __VA_ARGS__)
/* Something went wrong, and the daemon has dealt with it. */
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
/* Something needs an administrator. */
#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)

#endif
