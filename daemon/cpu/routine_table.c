#include "daemon/cpu/routine.h"

extern const struct cpu_routine cpu_matmul;
extern const struct cpu_routine cpu_linear_attention;
extern const struct cpu_routine cpu_cumsum, cpu_histogram, cpu_index_copy, cpu_ranking;
extern const struct cpu_routine cpu_stencil;
extern const struct cpu_routine cpu_convolution;
extern const struct cpu_routine cpu_attention;

const struct cpu_routine *cpu_routine_of(enum routine_kind kind)
{
    static const struct cpu_routine *const routines[ROUTINE_COUNT] = {
        [ROUTINE_MATMUL] = &cpu_matmul,
        [ROUTINE_PACKED_MATMUL] = &cpu_matmul,
        [ROUTINE_LINEAR_ATTENTION] = &cpu_linear_attention,
        [ROUTINE_CUMSUM] = &cpu_cumsum,
        [ROUTINE_TOPK] = &cpu_ranking,
        [ROUTINE_SORT] = &cpu_ranking,
        [ROUTINE_HISTOGRAM] = &cpu_histogram,
        [ROUTINE_INDEX_COPY] = &cpu_index_copy,
        [ROUTINE_STENCIL] = &cpu_stencil,
        [ROUTINE_CONVOLUTION] = &cpu_convolution,
        [ROUTINE_ATTENTION] = &cpu_attention,
        [ROUTINE_SPARSE_ATTENTION] = &cpu_attention,
    };
    return routines[kind];
}
