/* Which elements of the arrays that are updated a term reads or writes. */
#ifndef KILN_LANG_FOOTPRINT_H
#define KILN_LANG_FOOTPRINT_H

#include "daemon/lang/graph.h"

enum {
    FOOTPRINT_MAX_STEPS = 1 << 23 /* of a survey's searching and comparing, in all */
};

struct footprint {
    term_id storage;
    term_id index; /* that moves it, or 0 */
    struct shape shape;
    struct gather place;
};

/* Searches terms. Starts zeroed but for `graph`; the caller calls survey_release(). */
struct survey {
    const struct graph *graph;
    /* What the last search found. */
    struct surveyed_read {
        struct footprint footprint;
        bool in_step; /* each position of the term reads it at that position, and nowhere else */
    } * reads;
    uint32_t read_count;
    uint32_t load_count; /* of any arrays; a view of a computed value may make for more */
    uint32_t operation_count;
    bool rearranges; /* it views a computed value, which each such view computes again */

    uint32_t steps;
    uint32_t search;
    uint32_t capacity;
    uint32_t *marks;
    uint32_t *stack;
};

void survey_release(struct survey *survey);
/* Counts other work against the limit. False after any failure. */
bool survey_spend(struct survey *survey, uint32_t steps);
/* Finds what a pass reads to compute the term. It stops at values that other passes compute. After
   any failure it finds nothing. Without `minds_steps` it is quicker, and no read is in step. */
void survey_reads(struct survey *survey, term_id root, bool minds_steps);
/* False only if they have no element in common. */
bool footprints_may_meet(struct survey *survey, const struct footprint *a,
                         const struct footprint *b);
/* Whether they have the same elements in the same order, each once. */
bool footprints_coincide(const struct graph *graph, const struct footprint *a,
                         const struct footprint *b);
/* What a TERM_UPDATE writes. */
struct footprint footprint_of_update(const struct graph *graph, term_id update);

#endif
