/* Prepares a routine's phase and queues its tiles. */
#ifndef KILN_CUDA_ROUTINE_PHASE_H
#define KILN_CUDA_ROUTINE_PHASE_H

#include "daemon/cuda/codegen/table.h"
#include "daemon/cuda/routine.h"

struct build_order {
    const char *variant; /* NULL, or the text that a caller forced */
    bool must_not_wait;
    bool is_ahead; /* nobody waits for it, so it is compiled at a low priority */
};

enum status routine_find(struct backend *backend, enum routine_kind kind, struct failure *failure);

/* Unless `*build` is NULL, the caller discards it, also after a failure. */
enum status routine_phase_build(struct backend *backend, const struct phase *phase,
                                struct build_order order, struct routine_build **build,
                                struct failure *failure);
/* Lets go of one of its holds. */
void routine_phase_discard(struct routine_build *build);

/* The sources of its kernels, which the caller frees; NULL when out of memory. */
char *routine_phase_source(const struct routine_build *build);

enum status routine_phase_queue(const struct routine_build *build, const struct part *part,
                                const struct call_memory *memory, uint32_t lane,
                                struct failure *failure);

#endif
