/* What the CPU backend asks of a routine. Each one is a file in routines/. */
#ifndef KILN_CPU_ROUTINE_H
#define KILN_CPU_ROUTINE_H

#include "daemon/ir/routine.h"
#include "proto/failure.h"

#include <stdatomic.h>

/* How a routine's work is cut into tiles. They run in any order, several at once. Each should take
   about a millisecond at most, since other users wait for it. */
struct routine_cut {
    uint64_t tile_count;    /* at least 1 */
    uint64_t copying_tiles; /* leading tiles that only copy; skipped when it runs in place */
    uint64_t shared_bytes;  /* for each call, not cleared, and charged to its user */
    uint64_t tile_ns;       /* about how long one takes; 0 to go by the bytes and operations */
    int64_t settings[4];    /* the routine's own, for its tiles */
};

struct routine_tile {
    const struct routine *routine;
    const struct routine_cut *cut;
    uint64_t index;
    void *arrays[ROUTINE_MAX_ARRAYS];
    double numbers[ROUTINE_MAX_NUMBERS];
    void *shared;  /* aligned as the arrays are */
    void *scratch; /* the thread's own SCRATCH_BYTES, not cleared, and aligned to a cache line */
    atomic_uint_fast64_t *arrivals;
    _Atomic uint8_t *verdict;
};

struct cpu_routine {
    /* Optional: fails, naming the cause, if it cannot run here at all. Off the loop. */
    enum status (*find)(struct failure *failure);
    /* Off the loop, and after find() has passed. `cut` is zeroed. */
    void (*prepare)(const struct routine *routine, struct routine_cut *cut);
    void (*run)(const struct routine_tile *tile);
    /* Optional, before all else: fails for arrays that pass a limit of this backend's. */
    enum status (*admit)(const struct routine *routine, struct failure *failure);
};

#define DECLARE_ROUTINE(KIND, name) extern const struct cpu_routine cpu_##name;
FOR_EACH_ROUTINE(DECLARE_ROUTINE)
#undef DECLARE_ROUTINE

const struct cpu_routine *cpu_routine_of(enum routine_kind kind);

/* True for the last tile to call it, which then sees the others' stores. If any tile of a routine
   calls it, all must. */
static inline bool routine_tile_is_last(const struct routine_tile *tile)
{
    bool last = atomic_fetch_add(tile->arrivals, 1) + 1 == tile->cut->tile_count;
    if (last)
        atomic_store(tile->arrivals, 0);
    return last;
}

static inline void routine_tile_refuse(const struct routine_tile *tile, uint32_t check)
{
    atomic_store(tile->verdict, (uint8_t)(tile->routine->first_verdict + check));
}

/* The backend's inner loops, of loops/loops.h. */
const struct loops *routine_loops(void);

/* Convert `count` contiguous elements as astype would: to read and write narrow floats, say. */
void routine_convert(void *to, enum dtype to_dtype, const void *from, enum dtype from_dtype,
                     uint64_t count);

#endif
