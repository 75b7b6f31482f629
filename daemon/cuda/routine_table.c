#include "daemon/cuda/routine.h"

const struct cuda_routine *cuda_routine_of(enum routine_kind kind)
{
    static const struct cuda_routine *const routines[ROUTINE_COUNT] = {0};
    return routines[kind];
}
