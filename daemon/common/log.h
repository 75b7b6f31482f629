/* One line to standard error for each event. Safe from any thread. */
#ifndef KILN_DAEMON_COMMON_LOG_H
#define KILN_DAEMON_COMMON_LOG_H

/* Writes "PROGRAM: text". Control characters become '?', and a long line is cut. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
