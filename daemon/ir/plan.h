/* A finished plan: its arguments, and the phases that a backend runs in order. */
#ifndef KILN_IR_PLAN_H
#define KILN_IR_PLAN_H

#include "daemon/ir/phase.h"
#include "proto/failure.h"
#include "proto/guard.h"

#include <stdlib.h>

struct plan_argument {
    char name[LIMIT_NAME_BYTES + 1];
    bool scalar;
    struct layout layout;
    /* Its bytes lie in [low, high) around its first element; both are 0 for an empty array. */
    int64_t low;
    int64_t high;
    bool repacked; /* of an input, as in a plan_input */
    /* Of an output that is updated in a copy: its input's bit. Calls then give only the elements
       that the phases touch, and `high` and the operands' offsets count from the first of those. */
    uint64_t cropped_twin;
    uint64_t first_kept;
    /* Of an output whose length depends on the data: the first output with the same length, and one
       that gives the length. Outputs count from 1, and 0 is none. */
    uint32_t selected_with;
    uint32_t length_given_by;
};

struct verdict {
    char message[192];
};

struct plan {
    uint32_t input_count;
    uint32_t output_count;
    struct plan_argument *arguments; /* the inputs, then the outputs */
    uint32_t extra_count;            /* scalar inputs that are not among the arguments */
    struct guard guard;              /* other values give wrong results, but no stray access */
    uint32_t phase_count;            /* 0 where every result is empty */
    struct phase *phases;            /* each starts when the one before has finished */
    uint32_t parameter_count;
    /* Each call has its own, 256-byte aligned and not cleared. A temporary's bytes may serve
       another one after the last phase that uses it. */
    uint64_t temporary_bytes;
    uint64_t bytes; /* of the arrays that a call reads and writes, each counted once */
    /* A bit for each argument that a routine uses where it lies, or that a product's formula reads
       many times. A call that cannot keep the promises of routine.h for some of them needs a plan
       with those as `copied_arguments`. */
    uint64_t routine_arguments;
    uint64_t work;       /* that planning took, in steps of roughly equal cost */
    bool minds_places;   /* it holds only for its request's `repacked`, `twins` and `copied` */
    bool takes_capacity; /* the program has a use for the input CAPACITY_NAME */
    uint32_t verdict_count;
    struct verdict *verdicts;   /* verdict v, which counts from 1, is verdicts[v - 1] */
    struct plan_binder *binder; /* what plan_bind() needs */
    /* NULL, or a faster plan that keeps values in temporaries where this one computes them again.
       It gives the same bits, suits any call that is bound to this one, and owns only its phases.
     */
    struct plan *storing;
};

static inline void plan_release_phases(struct plan *plan)
{
    for (uint32_t i = 0; i < plan->phase_count; i++)
        phase_release(&plan->phases[i]);
    free(plan->phases);
}

/* A call's bindings are those of its arguments, and from here on those of its extra scalars. */
enum {
    FIRST_EXTRA_BINDING = LIMIT_ARGUMENTS,
    MAX_BINDINGS = FIRST_EXTRA_BINDING + LIMIT_SCALARS
};

/* Where one call keeps one of the plan's arguments. */
struct binding {
    uint64_t memory; /* equal for two arguments exactly when they are in the same memory */
    uint64_t memory_size;
    bool read_only;
    uint64_t offset;     /* of the first element, in bytes */
    union scalar scalar; /* instead of the above, for a weak scalar */
};

#endif
