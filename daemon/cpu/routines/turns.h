/*
 * For a routine whose work comes in steps. Each tile draws a turn, in place of its index, and may
 * wait for earlier turns, since those are all running or done. Every tile ends its turn. This takes
 * the place of routine_tile_is_last().
 */
#ifndef KILN_CPU_ROUTINES_TURNS_H
#define KILN_CPU_ROUTINES_TURNS_H

#include "daemon/cpu/routine.h"

#include <sched.h>

/* The tiles' counter has the turns that were drawn in its low half, and those ended above. */
enum {
    TURN_BITS = 32
};

static inline uint64_t turn_draw(const struct routine_tile *tile)
{
    return (uint32_t)atomic_fetch_add(tile->arrivals, 1);
}

/* Waits until `count` turns have ended. The tile then sees what they stored. */
static inline void turn_await(const struct routine_tile *tile, uint64_t count)
{
    while (atomic_load(tile->arrivals) >> TURN_BITS < count)
        sched_yield();
}

static inline void turn_end(const struct routine_tile *tile)
{
    uint64_t before = atomic_fetch_add(tile->arrivals, (uint64_t)1 << TURN_BITS);
    if ((before >> TURN_BITS) + 1 == tile->cut->tile_count)
        atomic_store(tile->arrivals, 0);
}

#endif
