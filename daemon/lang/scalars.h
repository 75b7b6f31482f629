/* A program's arithmetic on weak scalars, and the recipe that makes a call's parameters of it. */
#ifndef KILN_LANG_SCALARS_H
#define KILN_LANG_SCALARS_H

#include "daemon/lang/graph.h"
#include "daemon/lang/weak.h"

enum {
    RECIPE_MAX_STEPS = 512
};

/* When a scalar's value is known. Only literals may shape the generated code. */
enum origin {
    ORIGIN_LITERAL,
    ORIGIN_SHAPE, /* or an input whose value is part of the plan */
    ORIGIN_CALL,
};

struct scalar_step {
    union scalar value; /* as in struct weak, unless it comes with the call */
    enum dtype type;
    enum origin origin;
    enum op op; /* OP_CONSTANT, OP_LOAD of the argument args[0], or arithmetic on earlier steps */
    uint32_t args[3];
    struct position at;
    uint64_t inputs; /* a bit for each one that it follows from, and that comes with the call */
};

struct scalar_use {
    uint32_t step;
    enum dtype dtype;
    uint64_t is_exponent; /* of an integer, so that it may not be negative */
    struct position at;
};

struct scalars {
    struct graph *graph;
    struct interner steps;
    struct interner uses; /* one for each parameter */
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

uint32_t scalars_literal(struct scalars *scalars, struct weak value);
/* `value` is NULL if it comes with each call. */
uint32_t scalars_input(struct scalars *scalars, uint32_t argument, const union scalar *value);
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
