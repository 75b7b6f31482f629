/* What was used between two looks at the daemon's counters. */
#ifndef KILN_CLI_SAMPLE_H
#define KILN_CLI_SAMPLE_H

#include "client/kiln.h"

/* Its strings are its own, and printable. */
struct sample_row {
    kiln_usage_info usage;
    /* Since the earlier sample. */
    uint64_t calls, failed_calls, device_ns, queue_ns;
};

/* A zeroed one is empty. */
struct sample {
    uint64_t taken_ns;
    struct sample_row *rows;
    size_t count;
    size_t capacity;
    int status;
};

/* Replaces `sample`, and compares it with what it held. Gives an exit status. */
int sample_take(kiln_connection *connection, struct sample *sample);

/*
 * A copy of the rows in which each process has one for all its connections to a device, in order of
 * scope and then the busiest first. It shares the sample's strings; free() it. NULL is out of
 * memory.
 */
struct sample_row *sample_rank(const struct sample *sample, size_t *count);

void sample_free(struct sample *sample);

#endif
