/* The inner loops of the CPU backend: one for each primitive and dtype. */
#ifndef KILN_CPU_LOOPS_H
#define KILN_CPU_LOOPS_H

#include "daemon/ir/phase.h"

/* Loops have no scalar tails, so every element meets the same instructions wherever it lies. */
enum {
    LOOP_GRAIN = 64
};

/* May run on from `count` to the next multiple of LOOP_GRAIN, and accepts any bits there. `out`
   overlaps no argument. */
typedef void loop_fn(void *out, const void *a, const void *b, const void *c, size_t count);

/* Reduces each of `rows` consecutive rows of `width` > 0 elements. Floats are paired in a tree
   that depends on `width` alone. `out` may be `in`. */
typedef void fold_fn(void *out, const void *in, size_t rows, size_t width);

/* The running state of an argmin or argmax over several rows. */
struct extreme_search {
    void *values;
    int64_t *positions;
    int64_t next; /* the position of the first element that is offered now */
    bool fresh;   /* nothing has been offered yet */
};

/* Offers `width` > 0 more elements to each of `rows` rows. */
typedef void search_fn(const struct extreme_search *search, const void *in, size_t rows,
                       size_t width);

/* A reduction whose state is more than an element. Only a product's rows may be empty, and its
   state starts with its number. */
struct stateful_fold {
    uint32_t state_size;
    fold_fn *fold_rows; /* from elements to states; `out` is not `in` */
    /* By columns, each place in a block has a state, which the two buffers hold in any layout.
       Blocks count from 0, and only the last may be shorter than the first. */
    void (*take_block)(void *values, uint64_t *exponents, const void *in, size_t count,
                       size_t block);
    /* Gives a state for each row. `count` is the first block's, a multiple of `rows`. */
    void (*join_blocks)(void *out, const void *values, const uint64_t *exponents, size_t count,
                        size_t rows);
    fold_fn *fold;  /* of states */
    loop_fn *leave; /* from states to elements */
};

/* Indexed by the dtype of the arguments; NULL where ops.h asks for nothing. */
struct loops {
    /* Under OP_LOAD: from a stored dtype to its computed one, where the bits differ.
       Under OP_NARROW: from float32 to a narrow float, or from float64 to the float32 that rounds
       to a narrow float as the float64 would. Under a reduction: brings in its identity, where
       that can change a result. */
    loop_fn *element[OP_COUNT][DTYPE_COUNT];
    loop_fn *cast[DTYPE_COUNT][DTYPE_COUNT]; /* from, to */
    fold_fn *fold[OP_COUNT][DTYPE_COUNT];
    search_fn *search_rows[OP_COUNT][DTYPE_COUNT];               /* `in` is [rows][width] */
    search_fn *search_columns[OP_COUNT][DTYPE_COUNT];            /* `in` is [width][rows] */
    const struct stateful_fold *stateful[OP_COUNT][DTYPE_COUNT]; /* instead of a fold */
};

enum isa {
    ISA_BASELINE,
    ISA_AVX2,
    ISA_AVX512,
};

/* The widest instruction set that this processor runs; it runs the earlier ones too. */
enum isa isa_best(void);
const char *isa_name(enum isa isa);

void loops_init(struct loops *loops, enum isa isa);

/* One loop with its arrays. */
struct loop_call {
    loop_fn *loop;
    void *out;
    const void *args[3];
    const uint8_t *sizes; /* of an element of `out` and of each argument; 0 for a missing one */
};

/* Touches exactly `count` elements of each array, or LOOP_GRAIN of them if that is more. */
static inline void loop_run(const struct loop_call *call, size_t count)
{
    size_t body = count > LOOP_GRAIN ? count - count % LOOP_GRAIN : count;

    call->loop(call->out, call->args[0], call->args[1], call->args[2], body);
    if (body == count)
        return;

    /* The last grain overlaps the body, and writes the same values there again. */
    size_t last = count - LOOP_GRAIN;
    call->loop((char *)call->out + last * call->sizes[0],
               (const char *)call->args[0] + last * call->sizes[1],
               (const char *)call->args[1] + last * call->sizes[2],
               (const char *)call->args[2] + last * call->sizes[3], LOOP_GRAIN);
}

#endif
