/*
 * What the worker and the device agree on for the skeletons over views. There a thread takes runs:
 * VECTOR neighbouring positions along one dimension, at each of FOLD positions along another.
 */
#ifndef KILN_KERNELS_FUSED_RUNS_ABI_H
#define KILN_KERNELS_FUSED_RUNS_ABI_H

/* How a launch goes, in call_tiles.head. */
enum run_mode {
    RUNS_ALIGNED, /* every run is whole, and every window starts at a multiple of its piece */
    RUNS_SHIFTED, /* any addresses and lengths */
    RUNS_NONE,    /* an element at a time, so that no block touches a position outside its tile */
};

enum run_role {
    RUN_STREAMED, /* moved about once, so with the policy's cache hint */
    RUN_REUSED,
    RUN_TURNED,  /* loaded in runs across the others', and handed over in shared memory */
    RUN_COUNTER, /* it gives places, and moves no memory */
    RUN_KNOWN,   /* a counter that varies only along the fold; `step` holds its first value */
    /* Indexed, with one index for a whole run of neighbours, which is loaded in pieces. Every item
       gets the place of the first. */
    RUN_GATHERED,
};

enum {
    RUN_ANY = 127 /* a stride that is not known until the call's table gives it */
};

/* How one operand's elements lie in a run. Strides are in elements. */
struct run_pattern {
    enum run_role role;
    int step;
    int fold_step;
    int piece;   /* bytes of one access to the window that holds a run; 0: element by element */
    bool steady; /* in a column reduction: it is the same all down a column */
};

#endif
