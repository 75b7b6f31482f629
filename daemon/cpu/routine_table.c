#include "daemon/cpu/routine.h"

const struct cpu_routine *cpu_routine_of(enum routine_kind kind)
{
    static const struct cpu_routine *const routines[ROUTINE_COUNT] = {0};
    return routines[kind];
}
