#include "daemon/cpu/routine.h"

extern const struct cpu_routine cpu_matmul;
extern const struct cpu_routine cpu_linear_attention;

const struct cpu_routine *cpu_routine_of(enum routine_kind kind)
{
    static const struct cpu_routine *const routines[ROUTINE_COUNT] = {
        [ROUTINE_MATMUL] = &cpu_matmul,
        [ROUTINE_PACKED_MATMUL] = &cpu_matmul,
        [ROUTINE_LINEAR_ATTENTION] = &cpu_linear_attention,
    };
    return routines[kind];
}
