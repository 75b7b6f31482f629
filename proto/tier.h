/* The ways in which a GPU runs a phase. They are bits, since one call may use several. */
#ifndef KILN_PROTO_TIER_H
#define KILN_PROTO_TIER_H

enum tier {
    TIER_COMPILED = 1,    /* a kernel of its own, or a routine's */
    TIER_INTERPRETED = 2, /* a launch of the interpreter */
    TIER_RESIDENT = 4,    /* the interpreter that stays on the GPU */
};

#endif
