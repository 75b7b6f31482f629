/* kilnd's command line. */
#ifndef KILN_KILND_OPTIONS_H
#define KILN_KILND_OPTIONS_H

#include "proto/failure.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_DEVICES = 64,
    DEVICE_NAME_BYTES = 48, /* a UUID is the longest */
};

/* The pointers are into argv, and NULL for an option that was not given. */
struct options {
    const char *socket;
    const char *policy;
    char cache_dir[PATH_MAX]; /* empty: none */

    bool serves_cpu;
    bool serves_every_gpu;
    uint32_t gpu_count; /* of those that --device names */
    char gpus[MAX_DEVICES][DEVICE_NAME_BYTES];

    /* Checked here, and passed to the workers as they were written. */
    const char *threads;
    const char *spin_us;
    const char *slice_bytes;

    uint64_t idle_exit_seconds; /* 0: never */
    bool wants_help;
    bool wants_version;
};

extern const char options_help[];

enum status options_parse(struct options *options, int argc, char **argv, struct failure *failure);

#endif
