/*
 * Memory that kilnd shares with one device's workers, but not with clients. It outlives each
 * worker, so it tells kilnd what a dead worker was doing, and tells the next worker which programs
 * are suspects.
 */
#ifndef KILN_DAEMON_COMMON_BOARD_H
#define KILN_DAEMON_COMMON_BOARD_H

#include "daemon/common/quota.h"
#include "daemon/common/tally.h"

#include <stdatomic.h>

enum {
    BOARD_FD = 4, /* in a worker that is started with --board */
    BOARD_LAUNCHES = 64,
    BOARD_LAUNCH_PARTS = 32,
    BOARD_BUILDS = 48,
    BOARD_SUSPECTS = 4096,
    BOARD_ACCOUNTS = 1 << 20, /* only the pages in use take memory */
    BOARD_PULSES = 8,         /* in each `hang_seconds` */
};

/* A user's program: the uid above a hash that only workers can make. It is never 0. */
typedef uint64_t fingerprint;

static inline uint32_t fingerprint_uid(fingerprint program)
{
    return (uint32_t)(program >> 32);
}

struct board_launch {
    uint32_t part_count; /* 0 while none is in flight */
    bool is_trial;       /* a suspect is running alone on the device */
    fingerprint programs[BOARD_LAUNCH_PARTS];
};

struct board_build {
    _Atomic fingerprint program; /* 0 in a free slot */
    bool is_trial;               /* a suspect is being compiled alone */
};

/* kilnd writes these while there is no worker. A worker only counts trials down. */
struct suspect {
    fingerprint program;
    uint64_t until_ns; /* CLOCK_MONOTONIC; the record means nothing after it */
    uint32_t faults;
    uint32_t trials_left; /* calls that have yet to succeed alone */
    bool is_built_alone;  /* a worker crashed while building it */
    bool is_refused;
    char reason[160];
};

/* Device memory in use. Each side writes its own count, and checks the sum against the quota. */
struct board_account {
    _Atomic uint64_t buffer_bytes;    /* kilnd's */
    _Atomic uint64_t workspace_bytes; /* the worker's */
};

struct board_settings {
    struct quotas quotas;
    uint64_t hang_seconds; /* 0: never give up on a worker */
    uint64_t cache_bytes;
};

struct board {
    struct board_settings settings;
    _Atomic uint64_t pulse; /* counts up for as long as the worker's loop turns */
    struct board_launch launches[BOARD_LAUNCHES];
    struct board_build builds[BOARD_BUILDS];
    uint32_t suspect_count;
    struct suspect suspects[BOARD_SUSPECTS];
    struct board_account total;
    uint32_t account_count; /* accounts from this index on have never been used */
    struct board_account accounts[BOARD_ACCOUNTS];
    struct tally tallies[TALLY_TABLE_SIZE];
};

void board_settings_init(struct board_settings *settings);

/* The caller closes `*fd`, and unmaps the board. */
enum status board_create(const struct board_settings *settings, struct board **board, int *fd,
                         struct failure *failure);
/* `fd` stays the caller's. */
enum status board_map(int fd, struct board **board, struct failure *failure);
/* Takes NULL. */
void board_unmap(struct board *board);

/* Whether that account may have `bytes` more of the device's memory. */
enum status board_check_memory(const struct board *board, uint32_t account,
                               const struct allowance *allowance, uint64_t bytes,
                               struct failure *failure);

/* NULL unless the program has a record, which may be out of date. */
struct suspect *board_find_suspect(struct board *board, fingerprint program);

#endif
