/* One thread's interpreter of one phase of one call. */
#ifndef KILN_CPU_RUNNER_H
#define KILN_CPU_RUNNER_H

#include "daemon/cpu/program.h"

#include <stdatomic.h>

/* What the threads that work on one call share. */
struct tile_args {
    const uint64_t *addresses; /* as a job's */
    const union scalar *parameters;
    char *temporaries;
    char *partials;
    atomic_uint_fast64_t *arrivals; /* for each row tile; 0 before and after every phase */
    _Atomic uint8_t *verdict;
};

/* Of the operand's first element. */
static inline uint64_t call_address(const struct tile_args *call, const struct operand *operand)
{
    uint64_t start = operand->home == HOME_ARGUMENT      ? call->addresses[operand->argument]
                     : operand->home == HOME_TEMPORARIES ? (uintptr_t)call->temporaries
                                                         : 0;
    return start + operand_start(operand, call->parameters);
}

/* It lies at the start of a thread's scratch memory, and its registers after it. */
struct runner {
    const struct program *program;
    struct tile_args call;
    uint64_t bases[PHASE_MAX_OPERANDS];
    bool shared[PHASE_MAX_OPERANDS]; /* both loaded and stored, through two operands */
    const void **views; /* where each register's values are: in the register, or in an array */
    char *registers;
    char *reduction_space; /* or the caches of its scatters */
};

/* The scratch memory that a runner of the program uses. */
size_t runner_bytes(const struct program *program);

/* Evaluates LEVEL_CALL. The runner may then run any number of tiles. */
void runner_start(struct runner *runner, const struct program *program,
                  const struct tile_args *call);
void runner_run_tile(struct runner *runner, uint64_t tile);
/* Runs a range of a map's positions, ignoring the program's tiling. */
void runner_run_span(struct runner *runner, uint64_t first, uint64_t end);

void runner_run_step(struct runner *runner, const struct step *step, struct walk_range range);
/* Evaluates one block of LEVEL_ELEMENT or LEVEL_ROW, and makes that level's stores. */
void runner_run_block(struct runner *runner, enum level level, uint64_t first, size_t count);

static inline char *runner_register(const struct runner *runner, uint32_t index)
{
    return runner->registers + index * runner->program->register_bytes;
}

#endif
