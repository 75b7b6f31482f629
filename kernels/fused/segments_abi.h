/*
 * What the worker and segments.cuh agree on. Whoever includes this has defined the stdint.h types.
 *
 * Stage 0 is the survey, stages 1 to `levels` each make that level of totals, and the next reduces
 * the segments. The levels lie one after another in the call's partial results.
 */
#ifndef KILN_KERNELS_FUSED_SEGMENTS_ABI_H
#define KILN_KERNELS_FUSED_SEGMENTS_ABI_H

enum {
    SEGMENT_FAN_LOG2 = 6,
    SEGMENT_FAN = 1 << SEGMENT_FAN_LOG2, /* a total has this many entries of the level below */
    SEGMENT_LONGEST_TOP = 256, /* so many totals are taken as they are, with no level above them */
    SEGMENT_MAX_LEVELS = 7,
    SEGMENT_MAX_STAGES = SEGMENT_MAX_LEVELS + 2,
    SEGMENT_SURVEYED_AT_ONCE = 4, /* by a thread */
};

struct segment_stage {
    uint32_t end_tile; /* the first of the next stage */
    uint32_t passes;   /* that a tile makes, in each of which every thread has one piece of work */
};

struct call_segments {
    uint64_t count;
    uint32_t verdict;
    uint32_t levels;         /* with none, there is no survey either, and no tile waits */
    uint32_t longest_direct; /* a longer segment takes totals; at least 2 * SEGMENT_FAN */
    uint32_t eager;          /* 1 if level 1 is made without waiting for the survey */
    struct segment_stage stages[SEGMENT_MAX_STAGES];
};

/* The call's scratch memory. Tiles poll the second cache line. */
struct segment_counters {
    uint32_t tickets;
    uint32_t released; /* tiles whose wait is over */
    uint32_t padding[30];
    /* Each stage's finished tiles. The survey's top byte has a bit for each level that it needs. */
    uint64_t finished[SEGMENT_MAX_STAGES - 1];
};

#endif
