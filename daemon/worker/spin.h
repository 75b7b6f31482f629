/*
 * Whether to poll for the next call or to sleep at once. A spin misses if no call comes, or if the
 * thread loses its core meanwhile; both happen all the time where processes outnumber cores. Each
 * miss in a row doubles the number of pauses that are slept through before the next try.
 */
#ifndef KILN_WORKER_SPIN_H
#define KILN_WORKER_SPIN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SPIN_MAX_SKIPS = 63
};

/* Starts zeroed. */
struct spin_record {
    uint32_t skips_left;
    uint32_t next_skips;
};

static inline bool spin_is_worth_trying(struct spin_record *record)
{
    if (!record->skips_left)
        return true;
    record->skips_left--;
    return false;
}

static inline void spin_note_hit(struct spin_record *record)
{
    record->next_skips = 0;
}

/* The first miss skips no spin, as every burst of calls ends with a miss. */
static inline void spin_note_miss(struct spin_record *record)
{
    record->skips_left = record->next_skips;
    if (record->next_skips < SPIN_MAX_SKIPS)
        record->next_skips = record->next_skips * 2 + 1;
}

#endif
