#include "daemon/cuda/routine.h"

#define ENTRY(KIND, name) [ROUTINE_##KIND] = &cuda_##name,

const struct cuda_routine *cuda_routine_of(enum routine_kind kind)
{
    static const struct cuda_routine *const routines[] = {FOR_EACH_ROUTINE(ENTRY)};
    return routines[kind];
}
