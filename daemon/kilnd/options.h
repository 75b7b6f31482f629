/* kilnd's command line. */
#ifndef KILN_KILND_OPTIONS_H
#define KILN_KILND_OPTIONS_H

#include "daemon/common/board.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    MAX_DEVICES = 64,
    DEVICE_NAME_BYTES = 48, /* a UUID is the longest */
};

/* A device with reservations serves only the groups that they name. */
struct reservation {
    char device[DEVICE_NAME_BYTES];
    const char *group;
    gid_t gid;
};

/* Who may have the descriptors of their own device buffers. */
enum exporters {
    EXPORTERS_SELF, /* the daemon's own user, and root */
    EXPORTERS_NOBODY,
    EXPORTERS_ALL,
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

    struct board_settings limits;
    uint64_t refuse_seconds;
    enum exporters exporters;
    uint32_t reservation_count;
    struct reservation reservations[MAX_DEVICES];

    uint64_t drain_seconds;
    uint64_t idle_exit_seconds; /* 0: never */
    bool wants_help;
    bool wants_version;
};

extern const char options_help[];

enum status options_parse(struct options *options, int argc, char **argv, struct failure *failure);

#endif
