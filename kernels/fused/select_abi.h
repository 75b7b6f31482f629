/* What select.cuh and the worker agree on. Whoever includes this has defined the stdint.h types. */
#ifndef KILN_KERNELS_FUSED_SELECT_ABI_H
#define KILN_KERNELS_FUSED_SELECT_ABI_H

/* Among a call's parameters, after those of its nodes. */
struct call_select {
    uint64_t chain; /* zero before and after the phase; 0 where there is one tile */
    uint64_t last_tile;
    uint64_t room; /* these two are as in phase.h */
    uint64_t unit;
};

/* The chain's words: two counters on lines of their own, and then each level's links. A level has
   one link for each of its groups of tiles but the last. */
enum {
    CHAIN_TICKETS = 0,
    CHAIN_LEAVERS = 16,
    CHAIN_LINKS = 32,
    CHAIN_LEVELS = 4,
    CHAIN_LEVEL_BITS = 5,
};

/* How a position's number gives its place in an operand. */
enum select_walk {
    WALK_FLAT,  /* it is the same */
    WALK_STILL, /* the place is 0 */
    WALK_STRIDED,
};

#endif
