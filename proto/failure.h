/* How every part of Kiln reports that something went wrong. */
#ifndef KILN_PROTO_FAILURE_H
#define KILN_PROTO_FAILURE_H

#include <stdint.h>

/* The numbers travel on the wire and equal those of the public kiln_status. */
enum status {
    STATUS_OK = 0,
    STATUS_INVALID = 1,
    STATUS_PROGRAM = 2,
    STATUS_LIMIT = 3,
    STATUS_NO_MEMORY = 4,
    STATUS_NOT_FOUND = 5,
    STATUS_DENIED = 6,
    STATUS_NO_DAEMON = 7,
    STATUS_DISCONNECTED = 8,
    STATUS_WORKER_LOST = 9,
    STATUS_DEVICE = 10,
    STATUS_PROTOCOL = 11,
    STATUS_TIMEOUT = 12,
    STATUS_FORKED = 13,
    STATUS_SYSTEM = 14,
    STATUS_CANCELLED = 15,
    STATUS_EXPIRED = 16,
};

enum {
    FAILURE_MESSAGE_BYTES = 448
};

struct failure {
    enum status status;
    char message[FAILURE_MESSAGE_BYTES]; /* one line that names the cause; no final full stop */
};

/* Fills `failure`. Control characters become '?', so quoted client text is safe to print. */
void failure_set(struct failure *failure, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Replaces with '?' each byte that is invalid UTF-8, controls a terminal or breaks a line. */
void text_make_printable(char *text);

/* For `return fail(...)`. A macro, so that static analysis sees which status comes back. */
#define fail(failure, status, ...) (failure_set((failure), (status), __VA_ARGS__), (status))

#define fail_no_memory(failure) fail((failure), STATUS_NO_MEMORY, "out of memory")

#endif
