/* The typed graph: a program as primitives over whole arrays, before it is cut into phases. */
#ifndef KILN_LANG_GRAPH_H
#define KILN_LANG_GRAPH_H

#include "daemon/ir/plan.h"
#include "daemon/ir/shape.h"
#include "daemon/lang/diagnostic.h"
#include "daemon/lang/interner.h"

enum {
    GRAPH_MAX_TERMS = 65536
};

/* Equal terms have one id, and a term's arguments have lower ids than itself. */
typedef uint32_t term_id;

enum term_kind {
    TERM_OPERATION, /* `op` as in a node, element by element, with broadcasting */
    TERM_INPUT,     /* the plan's arguments[index] */
    TERM_VIEW,      /* args[0] through maps[index]; never of another view */
    TERM_REDUCTION, /* `op` of args[0] over the axes in `index`: two elements or more */
    TERM_SEGMENTS,  /* the same over segments of one axis; see term_segments() */
    TERM_COPY,      /* args[0], laid out in C order */
    TERM_COUNTER,   /* 0, 1, 2... */
    TERM_ROUTINE,   /* routines[index] of its args; no array, but followed by its results */
    TERM_RESULT,    /* output `index` of the routine args[0], in C order */
    TERM_GATHER,    /* gathers[index] of args[0], which lies in memory, by the index args[1] */
    TERM_STORAGE,   /* memory in C order, which updates fill */
    /* args[0], with args[1] in place of the elements that gathers[index] finds, by the index
       args[2] if it has one. It lies in the same memory: args[0] is storage, an input that is
       updated in place, or an update, and no other update follows it. No pass with a higher id
       reads the replaced elements from an earlier term, and this one does so only position by
       position. */
    TERM_UPDATE,
};

/* Where a gather or an update finds its elements, counted from its source's first. */
struct gather {
    int64_t first;
    int64_t strides[LIMIT_DIMS]; /* along its own dimensions */
    int64_t length;              /* the index lies below this */
    int64_t stride;              /* along the index; not 0 */
};

/* A term that has elements depends only on others that have. */
struct term {
    union scalar value;
    struct shape shape;
    enum term_kind kind;
    enum op op;
    enum dtype dtype; /* as it is computed, so never a narrow float */
    uint32_t index;
    uint32_t arg_count;
    enum dtype stored; /* of a term that lies in memory, as it does */
    term_id args[ROUTINE_MAX_INPUTS];
    uint64_t joints; /* dimensions that can merge in every array that it reads; see shape.h */
};

struct graph {
    struct diagnostic *report;
    const struct plan_argument *arguments;
    struct interner terms;
    struct interner maps;
    struct interner routines;
    struct interner gathers;
    struct interner as_results;
    uint64_t copied_arguments; /* as in a plan_request */
    uint64_t updated_in_place; /* likewise */
    uint64_t offered_in_place; /* inputs that join those when they are first changed, in part */
    uint64_t reused_arguments; /* inputs that are read too often to stay in the host's memory */
    bool has_updates;
    uint32_t verdict_count;
    struct verdict *verdicts; /* the graph's, until a plan takes them */
};

/* Once the report has a failure, every function here returns term 0, a constant. Unless this one
   fails, that term exists. The caller calls graph_release() in any case. */
void graph_init(struct graph *graph, const struct plan_argument *arguments,
                struct diagnostic *report);
void graph_release(struct graph *graph);

/* Valid until the next term is made. */
static inline const struct term *graph_term(const struct graph *graph, term_id id)
{
    return interner_at(&graph->terms, id);
}

static inline const struct index_map *graph_map(const struct graph *graph, const struct term *view)
{
    return interner_at(&graph->maps, view->index);
}

static inline const struct gather *graph_gather(const struct graph *graph, const struct term *term)
{
    return interner_at(&graph->gathers, term->index);
}

/* Whether a gather's or an update's index is one parameter, so that its operand can slide. */
static inline bool index_slides(const struct graph *graph, term_id index)
{
    return graph_term(graph, index)->op == OP_PARAMETER;
}

static inline bool term_slides(const struct graph *graph, const struct term *term)
{
    return term->kind == TERM_GATHER && index_slides(graph, term->args[1]);
}

static inline const struct routine *graph_routine(const struct graph *graph, term_id routine)
{
    return interner_at(&graph->routines, graph_term(graph, routine)->index);
}

static inline enum combination update_combination(const struct term *update)
{
    return (enum combination)update->value.words[1];
}

static inline term_id routine_result(term_id routine, uint32_t output)
{
    return routine + 1 + output;
}

static inline enum dtype term_dtype(const struct graph *graph, term_id id)
{
    return graph_term(graph, id)->dtype;
}

static inline struct shape term_shape(const struct graph *graph, term_id id)
{
    return graph_term(graph, id)->shape;
}

/* False after any failure, as for a shape that is past the limit. */
bool graph_check_size(struct graph *graph, const struct shape *shape);

/* In elements; 0 along a dimension that has only one. */
void argument_strides(const struct plan_argument *argument, int64_t strides[LIMIT_DIMS]);
/* Likewise, of an input, or of any other term as it would lie in a temporary. */
void term_strides(const struct graph *graph, term_id id, int64_t strides[LIMIT_DIMS]);
/* The same, but a view's are those within the term under it. Gives its first element's place. */
int64_t term_viewed_strides(const struct graph *graph, term_id id, int64_t strides[LIMIT_DIMS]);

term_id term_input(struct graph *graph, uint32_t argument);
term_id term_counter(struct graph *graph, int64_t length);
term_id term_parameter(struct graph *graph, enum dtype dtype, uint32_t index);
term_id term_constant(struct graph *graph, enum dtype dtype, union scalar value);
/* A constant with the dtype of `like`. For an integer dtype, `number` is one of its values. */
term_id term_number(struct graph *graph, term_id like, double number);
/* The same, in the dtype and shape that are given. */
term_id term_filled(struct graph *graph, enum dtype dtype, const struct shape *shape,
                    double number);

/* The arguments have the dtypes that ops.h asks for. */
term_id term_op1(struct graph *graph, enum op op, term_id a);
term_id term_op2(struct graph *graph, enum op op, term_id a, term_id b);
term_id term_op3(struct graph *graph, enum op op, term_id a, term_id b, term_id c);
/* The operation `like`, of other arguments with the same dtypes. */
term_id term_with_arguments(struct graph *graph, term_id like, const term_id args[3]);
/* As astype; to a narrow float it rounds, and gives float32. */
term_id term_cast(struct graph *graph, term_id a, enum dtype dtype);
/* The same bits, in a dtype of the same size. */
term_id term_reinterpret(struct graph *graph, term_id a, enum dtype dtype);

term_id term_view(struct graph *graph, term_id a, const struct shape *shape,
                  const struct index_map *map);
/* `a` broadcasts to `shape`. */
term_id term_broadcast(struct graph *graph, term_id a, const struct shape *shape);
/* With `count` more dimensions of size 1 at the end. They fit the limit. */
term_id term_with_unit_axes(struct graph *graph, term_id a, uint32_t count);
/* A TERM_GATHER, for gather.c. The int64 `index` broadcasts to `shape`. */
term_id term_indexed(struct graph *graph, term_id source, term_id index, const struct shape *shape,
                     const struct gather *gather);
/* Those with different tags are different memory. */
term_id term_storage(struct graph *graph, enum dtype stored, const struct shape *shape,
                     uint32_t tag);
/* A TERM_UPDATE, `values` has the place's shape. `index` is 0, or as OP_SCATTER takes it and
   the combination. */
term_id term_update(struct graph *graph, term_id before, term_id values, term_id index,
                    const struct gather *place, enum combination combination);
/* The storage or input that the term is, or updates; 0 if updates do not write where it lies. */
term_id term_storage_of(const struct graph *graph, term_id id);
/* Whether an operation or a view has its argument's elements, each once and in the same order. */
bool term_keeps_order(const struct graph *graph, const struct term *term, const struct term *arg);
/* `a` has the size of `shape`. */
term_id term_reshape(struct graph *graph, term_id a, const struct shape *shape);
/* `stored` is computed as the dtype of `a`. */
term_id term_copy_as(struct graph *graph, term_id a, enum dtype stored);
/* The result lacks `axes`. They are empty only where `op` has an identity. */
term_id term_reduce(struct graph *graph, enum op op, term_id a, uint32_t axes);
/* As struct segments says, along an axis of two elements or more. `starts` is a vector of 32- or
   64-bit integers. The term keeps the verdict as its value, and `starts` in memory as args[1]. */
term_id term_segments(struct graph *graph, enum op op, term_id a, uint32_t axis, term_id starts,
                      struct word out_of_range);

/* Notes that `better` has the elements of `id`, and is the cheaper one to store as a result. */
void graph_prefer_as_result(struct graph *graph, term_id id, term_id better);
term_id term_as_result(const struct graph *graph, term_id id);

/* Gives the next verdict's number. */
uint32_t graph_add_verdict(struct graph *graph, struct word message);
term_id term_require(struct graph *graph, term_id condition, struct word message);
/* The same, but it shares an earlier verdict that has this message. */
term_id term_require_as_before(struct graph *graph, term_id condition, struct word message);
/* Each of `args` lies in memory, where it may slide, with the dtype and strides that the routine
 * reads. */
term_id term_routine(struct graph *graph, const struct routine *routine, const term_id *args);

/* Consecutive elements, in C order, of an input, a copy, an update or a routine's result. */
struct contiguous_span {
    term_id base;
    int64_t first;
    int64_t strides[LIMIT_DIMS];
};

/* Where it is not, but is a view of such a term, `span` still says how it lies. */
bool term_is_span(const struct graph *graph, term_id id, struct contiguous_span *span);
/* Takes one that slides too. `*window` is then the gather that moves it, and otherwise 0. */
bool term_is_sliding_span(const struct graph *graph, term_id id, struct contiguous_span *span,
                          term_id *window);

#endif
