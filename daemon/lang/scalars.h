/* A program's arithmetic on weak scalars, and the recipe that makes a call's parameters of it. */
#ifndef KILN_LANG_SCALARS_H
#define KILN_LANG_SCALARS_H

#include "daemon/lang/graph.h"
#include "daemon/lang/weak.h"

enum {
    RECIPE_MAX_STEPS = 2048
};

/* When a scalar's value is known. Only literals may shape the generated code. */
enum origin {
    ORIGIN_LITERAL,
    ORIGIN_SHAPE,
    ORIGIN_CALL,
};

/* What is known of a step's value in the call for which the plan is made. A step has the highest of
   its arguments'. */
enum sample_state {
    SAMPLE_KNOWN,
    SAMPLE_FAILED, /* as by a division by zero */
    SAMPLE_NONE,
};

struct scalar_step {
    union scalar value; /* as in struct weak; only a sample if it comes with the call */
    enum dtype type;
    enum origin origin;
    /* OP_CONSTANT, arithmetic on earlier steps, or OP_LOAD of the input number args[1], which has
       the binding args[0]. */
    enum op op;
    uint32_t args[3];
    struct position at;
    enum sample_state sample;
};

struct scalar_use {
    uint32_t step;
    enum dtype dtype;
    uint64_t is_exponent; /* of an integer, so that it may not be negative */
    struct position at;
};

/* The plan holds only while the step's value is in this range. */
struct scalar_range {
    int64_t low, high;
    uint64_t step;
};

struct scalars {
    struct graph *graph;
    struct interner steps;
    struct interner uses; /* one for each parameter */
    struct interner ranges;
};

/* As with the graph: step 0 stands in after a failure, and the caller releases in any case. */
void scalars_init(struct scalars *scalars, struct graph *graph);
void scalars_release(struct scalars *scalars);

static inline struct scalar_step scalars_step(const struct scalars *scalars, uint32_t id)
{
    return *(const struct scalar_step *)interner_at(&scalars->steps, id);
}

static inline struct weak scalar_step_value(struct scalar_step step)
{
    return (struct weak){step.type, step.value};
}

static inline bool scalar_step_is_computed(const struct scalar_step *step)
{
    return step->origin == ORIGIN_CALL && step->op != OP_LOAD;
}

uint32_t scalars_literal(struct scalars *scalars, struct weak value);
/* `sample` may be NULL. */
uint32_t scalars_input(struct scalars *scalars, uint32_t number, uint32_t binding, enum dtype type,
                       const union scalar *sample);
/* The product of some of a term's dimensions. */
uint32_t scalars_extent(struct scalars *scalars, term_id term, uint32_t axes);
/* `type` is what weak_result_type() gives, or what OP_CAST is to. */
uint32_t scalars_compute(struct scalars *scalars, enum op op, enum dtype type, uint32_t a,
                         uint32_t b);
/* A constant or a parameter; `dtype` is as for weak_convert(). */
term_id scalars_term(struct scalars *scalars, uint32_t id, enum dtype dtype, bool is_exponent);
/* An int64 parameter for a number that follows from shapes and strides. Those of different `user`s
   stay apart even where they happen to be equal. */
term_id scalars_size_term(struct scalars *scalars, int64_t size, term_id user);

struct recipe {
    uint32_t step_count;
    uint32_t use_count;
    struct scalar_step *steps;
    struct scalar_use *uses;
};

/* Reports any failure. The caller calls recipe_release() in any case. */
void recipe_init(struct recipe *recipe, const struct scalars *scalars);
void recipe_release(struct recipe *recipe);
enum status recipe_follow(const struct recipe *recipe, const struct binding *bindings,
                          union scalar *parameters, struct failure *failure);

#endif
