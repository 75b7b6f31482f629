#include "daemon/cpu/routine.h"

#define ENTRY(KIND, name) [ROUTINE_##KIND] = &cpu_##name,

const struct cpu_routine *cpu_routine_of(enum routine_kind kind)
{
    static const struct cpu_routine *const routines[] = {FOR_EACH_ROUTINE(ENTRY)};
    return routines[kind];
}
