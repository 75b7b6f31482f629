/* From a program's text and its arguments' layouts to phases. Thread-safe; keeps no state. */
#ifndef KILN_PLAN_PLANNER_H
#define KILN_PLAN_PLANNER_H

#include "daemon/ir/plan.h"

/* Nothing in a request is trusted: plan_create() checks every field. */
struct plan_input {
    const char *name;
    /* A weak scalar, whose value comes with each call. Its layout has rank 0 and one of the dtypes
       bool, int128, float64 and complex128, for Python's bool, int, float and complex. */
    bool scalar;
    struct layout layout;
    bool repacked;  /* it is a copy of an array that has other strides */
    bool reordered; /* see reorder.h */
    /* Of an int or a bool, in the call that the plan is made for. An operator's plan holds for no
       other value; any other plan's guard says for which it does. */
    bool has_value;
    union scalar value;
};

struct plan_output {
    const char *name;
    struct layout layout; /* with DTYPE_NONE: the result's own dtype and shape, C-contiguous */
    uint64_t twins;       /* a bit for each input that calls are likely to give as the same array */
    bool copied; /* calls give copies of the two, and can give just one that serves as both */
};

struct plan_request {
    const char *program;
    uint32_t input_count;
    uint32_t output_count; /* 0 asks for the program's default results */
    const struct plan_input *inputs;
    const struct plan_output *outputs;
    /* Computes into temporaries and copies out last, for calls that plan_bind() finds need it. */
    bool copy_outputs;
    /* A SKELETON_ROW_PROGRAM's row has at most this many bytes, over the loads that move along
       every dimension, with narrow floats widened. With 0 there are no such phases. */
    uint64_t fused_row_bytes;
    /* Many rows of up to this many positions may also lie crosswise, as an image's channels do. */
    uint32_t crosswise_width;
    uint32_t pass_loads;   /* from a cache, that take as long as starting another pass */
    uint64_t most_work;    /* if not 0, a plan whose `work` would be more is STATUS_TIMEOUT */
    uint32_t extra_count;  /* more scalars, which follow the others in `inputs` */
    bool fixes_slices;     /* none slides, so that the arrays which are sliced can be fed */
    bool prefers_products; /* as routines, where they are thin: formulas are slow with short rows */
    bool hides_positions;  /* from messages, as the caller did not write the text */
    /* A bit for each argument that a routine may not use where it lies, but only a copy of it. */
    uint64_t copied_arguments;
    /* What plan_bind() has found for a call: a bit for each input that the program changes in part
       and for its output, where those are the same array. */
    uint64_t updated_in_place;
    const struct extension *extension; /* more functions for the program, or NULL */
};

/* The caller frees `*plan` with plan_destroy(). The request is not kept. */
enum status plan_create(const struct plan_request *request, struct plan **plan,
                        struct failure *failure);
void plan_destroy(struct plan *plan);
/* For a plan that is to be run. Its caller must not take an output's capacity for its length. */
enum status plan_check_lengths(const struct plan *plan, struct failure *failure);

/* Fields of a plan_request; all 0 where the plan in hand suits. */
struct plan_needs {
    bool copy_outputs; /* an output is exactly an input that the phases would overwrite too early */
    uint64_t updated_in_place;
};

/*
 * Checks one call: alignment, bounds, writability, overlap and the range of its scalars. Fills the
 * plan's `parameter_count` parameters, and says what the call `needs` of another plan instead.
 * The array arguments whose bit is set in `fed` are passed over. Allocates nothing, and is quick.
 */
enum status plan_bind(const struct plan *plan, const struct binding *bindings, uint64_t fed,
                      union scalar *parameters, struct plan_needs *needs, struct failure *failure);

#endif
