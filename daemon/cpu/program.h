/*
 * A phase as the CPU runs it: steps over registers, each of which holds one block of values.
 *
 * A block is a range of the flattened iteration space. A column reduction is flattened with its
 * rows fastest, so that there too a block's elements are neighbours in memory.
 */
#ifndef KILN_CPU_PROGRAM_H
#define KILN_CPU_PROGRAM_H

#include "daemon/cpu/loops/loops.h"
#include "daemon/cpu/routine.h"
#include "daemon/cpu/walk.h"
#include "proto/failure.h"

enum {
    NO_OPERAND = PHASE_MAX_OPERANDS,
    TILE_MAX_BLOCKS = 16384, /* along one row */
    CASCADE_RUN = 8,         /* blocks that a column reduction adds one after another */
    CASCADE_BUFFERS = 13,    /* log2(TILE_MAX_BLOCKS / CASCADE_RUN) + 2 */
    STRIP_WIDTH = 512,
    TILE_COST = 200 * 1000 * 1000, /* picoseconds; a thread turns to other calls between tiles */
    SCRATCH_BYTES = 32 << 20 /* a thread's; the most that a phase needs, and far more than most */
};

enum step_kind {
    STEP_LOAD,      /* operands[index], as it is stored */
    STEP_PARAMETER, /* parameters[index] */
    STEP_CONSTANT,  /* nodes[index].value */
    STEP_LOOP,      /* may write straight to operands[index], unless that is NO_OPERAND */
    STEP_GATHER,    /* from operands[index], as it is stored */
    STEP_SCATTER,   /* for stores[index] */
};

struct step {
    enum step_kind kind;
    uint32_t index;
    uint32_t out;
    uint32_t args[3]; /* a missing one repeats the first */
    uint8_t sizes[4]; /* as in struct loop_call */
    bool spread; /* a LEVEL_CALL result that is repeated through a block, for the other levels */
    uint8_t verdict; /* to give if any of the results is false; or 0 */
    loop_fn *loop;
};

struct reduction_step {
    uint32_t in;   /* register */
    uint32_t out;  /* register */
    uint32_t size; /* of a partial result */
    uint32_t element_size;
    union scalar identity[2]; /* a state is longer than an element */
    loop_fn *combine;         /* not used by a stateful fold, nor by argmin and argmax */
    fold_fn *fold;            /* of partial results; NULL for argmin and argmax */
    const struct stateful_fold *stateful; /* or NULL, if elements are partial results already */
    search_fn *search_rows;               /* only for argmin and argmax, as is the next */
    search_fn *search_columns;
    uint64_t partials; /* where its [rows][width_tiles] values lie among the partial results */
    uint64_t partial_positions; /* likewise, for a search */
};

/* Of SKELETON_SEGMENTS; see segments.c. */
struct segment_cut {
    uint32_t levels;
    uint64_t longest_direct;
    uint64_t tile_elements;
    uint64_t tile_segments;
};

struct program {
    const struct phase *phase;
    bool by_columns;    /* flattened with its rows fastest */
    struct walk *walks; /* one for each operand */

    /* Those of level L are steps[level_starts[L]] up to steps[level_starts[L + 1]]. */
    struct step *steps;
    uint32_t level_starts[LEVEL_ROW + 2];
    uint32_t stored[PHASE_MAX_OPERANDS]; /* the register of each store */
    struct reduction_step *reductions;
    uint32_t reduction_count;
    uint32_t mask;       /* the register of a SKELETON_SELECT's */
    uint32_t mask_steps; /* the step of LEVEL_ELEMENT after those that it needs */
    uint32_t register_count;
    uint32_t widest;              /* element, in bytes */
    uint64_t cost[LEVEL_ROW + 1]; /* of one element of each level: roughly, in picoseconds */

    /* Set by program_shape(), from the phase alone. */
    struct tiling tiling;
    size_t block;        /* the most elements that a register holds */
    size_t block_rows;   /* of a reduction's block */
    size_t block_width;  /* likewise */
    size_t group_rows;   /* that are reduced, then finished together; at most `block` */
    uint64_t strip_line; /* above 0: a map is crossed in strips, and its lines are this long */
    size_t register_bytes;
    size_t reduction_bytes; /* of working space for each reduction */
    uint64_t partial_bytes; /* 0 where no row spans several tiles */
    uint64_t tile_cost;
    struct segment_cut segments;

    struct routine_cut cut; /* for a routine, which has no steps; and for segments */
    struct sweeps *sweeps;  /* for a row program, which has no steps either */
};

/* `phase` outlives the program. After a failure too, program_free() releases what it holds. */
enum status program_build(struct program *program, const struct phase *phase,
                          const struct loops *loops, struct failure *failure);
void program_free(struct program *program);

/* Two parts of program_build(), in order. */
enum status program_translate(struct program *program, const struct loops *loops,
                              struct failure *failure);
void program_shape(struct program *program);

#endif
