/* How a phase reaches its arrays. */
#ifndef KILN_IR_OPERAND_H
#define KILN_IR_OPERAND_H

#include "daemon/ir/shape.h"

/* How often a value changes. */
enum level {
    LEVEL_CALL,    /* parameters, constants and what follows from them alone */
    LEVEL_ELEMENT, /* once for each position of the iteration space */
    LEVEL_ROW,     /* once for each row */
};

/* Which memory an operand lies in. */
enum home {
    HOME_ARGUMENT,
    HOME_TEMPORARIES,
    HOME_NONE,
};

/* What an operand does with the place that its offset and strides give for a position. */
enum access {
    ACCESS_AFFINE,  /* loads or stores the element there */
    ACCESS_COUNTER, /* gives the place itself, counted in int64 elements; it has HOME_NONE */
    /* Gives the place as an int64, in a form of the backend's own, for OP_GATHER alone to use,
       or if it is stored, for one OP_SCATTER. No other store of its phase shares an element with
       it, and if it is stored, no load does. */
    ACCESS_INDEXED,
};

struct operand {
    enum home home;
    /* The number of its argument, where inputs count first and then outputs, or of its temporary.
     */
    uint32_t argument;
    enum access access;
    enum dtype dtype;
    enum level level; /* LEVEL_ELEMENT, or LEVEL_ROW, whose strides along the row are zero */
    bool stored;      /* written by one store; otherwise only loaded */
    int64_t offset;   /* bytes from the argument's first element, or from the temporaries' start */
    int64_t strides[LIMIT_DIMS]; /* in elements, one for each dimension of the phase */
    /* One more dimension, or 0. With ACCESS_INDEXED, the index moves along it. An affine
       operand that has one slides: the int64 `index_parameter` moves it, once for the call. */
    int64_t index_length;
    int64_t index_stride;
    uint32_t index_parameter;
};

static inline bool operand_slides(const struct operand *operand)
{
    return operand->access == ACCESS_AFFINE && operand->index_length;
}

/* Its offset in one call. No parameter takes it out of its reach. */
static inline uint64_t operand_start(const struct operand *operand, const union scalar *parameters)
{
    if (!operand_slides(operand))
        return (uint64_t)operand->offset;
    uint64_t index = parameters[operand->index_parameter].u64;
    int64_t steps = index < (uint64_t)operand->index_length ? (int64_t)index : 0;
    return (uint64_t)(operand->offset + steps * operand->index_stride * dtype_size(operand->dtype));
}

/* Whether the two lie equally far into their arrays in every call. */
static inline bool operands_start_alike(const struct operand *a, const struct operand *b)
{
    return a->offset == b->offset && a->index_length == b->index_length &&
           a->index_stride == b->index_stride && a->index_parameter == b->index_parameter;
}

/* Whether its strides say where it touches memory, so that a phase can be laid out to suit it. */
static inline bool operand_is_affine(const struct operand *operand)
{
    return operand->access == ACCESS_AFFINE;
}

/* Whether a load of it gives a place, and not the element there. */
static inline bool operand_gives_place(const struct operand *operand)
{
    return operand->access == ACCESS_COUNTER || operand->access == ACCESS_INDEXED;
}

/* The bytes of memory that it moves for one element. */
static inline uint32_t operand_moved_bytes(const struct operand *operand)
{
    return operand->home == HOME_NONE ? 0 : dtype_size(operand->dtype);
}

/* [low, high), counted as an operand's offset is. */
struct byte_range {
    int64_t low;
    int64_t high;
};

enum {
    NEAR_ELEMENTS = 4,  /* elements up to this far apart can be moved together */
    CROSSING_SIDE = 16, /* along a shorter dimension, a cache serves in any order */
    SECTOR_BYTES = 32,  /* what one element costs where its neighbours go unused */
};

struct phase;

/* The bytes that it may touch: an empty range if there are none. */
struct byte_range operand_reach(const struct phase *phase, const struct operand *operand);
/* The same in elements, of an operand that lies in memory. */
uint64_t operand_span(const struct phase *phase, const struct operand *operand);
/* Whether the two may touch one byte, given that different arguments lie apart. */
bool operands_may_meet(const struct phase *a_phase, const struct operand *a,
                       const struct phase *b_phase, const struct operand *b);
/* Whether the two meet the same elements at the same positions. */
bool operands_walk_alike(const struct operand *a, const struct operand *b);
/* How many of the phase's positions the operand tells apart; an indexed one may tell all. */
uint64_t operand_elements(const struct phase *phase, const struct operand *operand);
/* Whether it is indexed, and takes neighbouring elements along some dimension, as of whole rows. */
bool operand_gathers_runs(const struct phase *phase, const struct operand *operand);
/* Whether a LEVEL_ELEMENT operand is in memory and is broadcast along no dimension. */
bool operand_streams(const struct phase *phase, const struct operand *operand);
/* Whether it is an input whose elements lie near along dimension `d`, and not along the last. */
bool operand_crosses(const struct phase *phase, const struct operand *operand, uint32_t d);

#endif
