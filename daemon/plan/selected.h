/* Results that are selections, and the results that give their lengths. */
#ifndef KILN_PLAN_SELECTED_H
#define KILN_PLAN_SELECTED_H

#include "daemon/lang/selection.h"
#include "daemon/plan/passes.h"

struct selected_results {
    struct front *front;
    struct plan *plan;
    struct passes *passes;
    /* For each output, what its value is before it is cast or copied. */
    struct value values[LIMIT_OUTPUTS];
};

/* Adds what stores the selection to the plan's argument. `whole` is its whole array, in the
   argument's computed dtype. With `copies`, it is stored from temporaries. Reports any failure. */
void selected_place(struct selected_results *results, struct value selection, term_id whole,
                    uint32_t argument, bool copies);

/* Once all results are placed: tells each selection's output of its length, and has the
   selection's own pass store that where it can. */
void selected_find_lengths(struct selected_results *results);

#endif
