/* Decides which phase computes what. */
#ifndef KILN_PLAN_PASSES_H
#define KILN_PLAN_PASSES_H

#include "daemon/lang/graph.h"

enum pass_kind {
    PASS_REDUCE,  /* reductions, and the arithmetic that follows them row by row */
    PASS_COPY,    /* fills temporaries, with copies or shared values */
    PASS_ROUTINE, /* runs the term `routine` */
    PASS_UPDATE,  /* replaces elements, each update different ones */
    PASS_RESULTS, /* stores outputs, after every other kind */
};

/* An unrolled loop of assignments has many small reductions and copies that could share a phase.
   Past these limits the GPU's interpreter could not hold their values, and the call would wait for
   a compile. */
enum {
    SMALL_PASS_POSITIONS = 1 << 16,
    SMALL_PASS_REDUCTIONS = 4,
    SMALL_PASS_BYTES = 64, /* at one position */
};

static inline bool pass_is_kept_small(bool has_updates, const struct shape *space)
{
    return has_updates && shape_size(space) <= SMALL_PASS_POSITIONS;
}

/* What will be one phase. */
struct pass {
    struct shape space; /* with no dimension of size 1 */
    enum pass_kind kind;
    uint32_t reduced; /* a bit for each dimension of the space that lies along a row */
    uint32_t depth;   /* passes of one depth do not depend on each other */
    uint32_t members;
    bool scatters;     /* its updates have indices */
    uint32_t operands; /* roughly, of updates */
    uint32_t held;     /* of SMALL_PASS_BYTES, if it is kept small */
    term_id routine;
    term_id mask;     /* of results that are selections; else 0 */
    int64_t unit;     /* theirs, by which the phase divides its count */
    term_id starts;   /* or 0, unless it reduces segments */
    uint32_t verdict; /* for those */
    bool fixed_order; /* its phase gets an order_cost */
};

struct placement {
    bool live;
    uint32_t depth;
    uint32_t after; /* how many passes it waits for */
    /* The last of them has the value: one element for each of its rows, or for a copy each of its
       positions. Later passes load it, where they compute any other term again. */
    bool materialised;
    uint32_t pass; /* of an update, which may come before those of the updates that it follows */
};

struct passes {
    uint32_t pass_count;
    struct pass list[PLAN_MAX_PHASES];
    struct placement *placements; /* one for each term */
    uint32_t result_count;
    struct placed_result {
        term_id term;
        uint32_t argument;
        bool in_order;  /* the term fills the contiguous output in C order, whatever its shape */
        bool is_direct; /* the term would have a temporary, and lies in the output instead */
        uint32_t pass;

        /* Of a selection, whose term is its whole array; see SKELETON_SELECT. */
        term_id mask;   /* of the term's shape; 0 for any other result */
        bool is_length; /* the output gets the selection's length, and the term is the mask */
        uint32_t lack_of_room;
        int64_t room;
        int64_t unit;
        int64_t strides[LIMIT_DIMS]; /* of the output, along the term's dimensions */
    } results[LIMIT_OUTPUTS];
};

/* The caller has set the results' terms, none of them empty, and zeroed the rest. Reports any
   failure. The caller calls passes_release() in any case. */
void passes_make(struct passes *passes, const struct graph *graph);
void passes_release(struct passes *passes);

#endif
