/* What each sweep over a row works out, and what it takes over from the sweeps before it. */
#ifndef KILN_CUDA_CODEGEN_SWEEPS_H
#define KILN_CUDA_CODEGEN_SWEEPS_H

#include "daemon/ir/phase.h"

/* For each LEVEL_ELEMENT node, a bit for each sweep. Sweep number `rounds` makes the stores. */
struct sweep_plan {
    uint16_t uses[PHASE_MAX_NODES];
    uint16_t computes[PHASE_MAX_NODES];
};

/* With `keeps`, a value stays in registers for later sweeps if it is costly, or takes less room
   than the loads that it comes from. Other values are computed again. */
void sweeps_init(struct sweep_plan *sweeps, const struct phase *phase, bool keeps);

static inline bool sweeps_keep(const struct sweep_plan *sweeps, uint32_t node)
{
    return sweeps->uses[node] != sweeps->computes[node];
}

#endif
