/* Builds a phase by hand, and runs it through the CPU backend's table. */
#ifndef KILN_TESTS_CPU_RIG_H
#define KILN_TESTS_CPU_RIG_H

#include "daemon/cpu/cpu.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define DIMS(...) ((int64_t[LIMIT_DIMS]){__VA_ARGS__})

/* Seeded, so that every run sees the same cases. */
static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state ^ *state >> 29) * 0x9e3779b97f4a7c15U >> 32 | *state >> 32 << 32;
}

/* Every operand is an argument of its own. */
struct cpu_rig {
    struct backend *backend;
    struct backend_traits traits;
    struct plan plan;
    struct phase phase;
    struct job job;
    struct node nodes[PHASE_MAX_NODES];
    struct operand operands[LIMIT_ARGUMENTS];
    struct store stores[LIMIT_OUTPUTS];
};

struct cpu_rig *rig_open(uint32_t threads);
void rig_close(struct cpu_rig *rig);

/* Starts a new phase. */
void rig_begin(struct cpu_rig *rig, enum skeleton skeleton, uint32_t row_rank, uint32_t rank,
               const int64_t *shape);
/* These return the new node. `b` is ignored by an op of one argument. */
uint32_t rig_load(struct cpu_rig *rig, enum dtype dtype, const void *array, const int64_t *strides);
uint32_t rig_constant(struct cpu_rig *rig, enum dtype dtype, union scalar value);
uint32_t rig_op(struct cpu_rig *rig, enum op op, enum dtype dtype, uint32_t a, uint32_t b);
void rig_store(struct cpu_rig *rig, uint32_t node, enum dtype dtype, void *array,
               const int64_t *strides);

/* Makes `job` ready to launch, and undoes that. */
void rig_compile(struct cpu_rig *rig);
void rig_discard(struct cpu_rig *rig);
void rig_launch(struct cpu_rig *rig, struct launch *launch);
void rig_wait(struct cpu_rig *rig, struct launch *launch);

/* Compiles and runs the phase, and returns its number of tiles. A `seed` of 0 makes one launch;
   any other shuffles the tiles among many launches, parts and lanes. */
uint64_t rig_run(struct cpu_rig *rig, uint64_t seed);

#endif
