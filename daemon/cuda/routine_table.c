#include "daemon/cuda/routine.h"

extern const struct cuda_routine cuda_matmul;
extern const struct cuda_routine cuda_packed_matmul;
extern const struct cuda_routine cuda_linear_attention;
extern const struct cuda_routine cuda_cumsum, cuda_histogram, cuda_index_copy, cuda_ranking;
extern const struct cuda_routine cuda_stencil;
extern const struct cuda_routine cuda_convolution;
extern const struct cuda_routine cuda_attention;

const struct cuda_routine *cuda_routine_of(enum routine_kind kind)
{
    static const struct cuda_routine *const routines[ROUTINE_COUNT] = {
        [ROUTINE_MATMUL] = &cuda_matmul,
        [ROUTINE_PACKED_MATMUL] = &cuda_packed_matmul,
        [ROUTINE_LINEAR_ATTENTION] = &cuda_linear_attention,
        [ROUTINE_CUMSUM] = &cuda_cumsum,
        [ROUTINE_TOPK] = &cuda_ranking,
        [ROUTINE_SORT] = &cuda_ranking,
        [ROUTINE_HISTOGRAM] = &cuda_histogram,
        [ROUTINE_INDEX_COPY] = &cuda_index_copy,
        [ROUTINE_STENCIL] = &cuda_stencil,
        [ROUTINE_CONVOLUTION] = &cuda_convolution,
        [ROUTINE_ATTENTION] = &cuda_attention,
        [ROUTINE_SPARSE_ATTENTION] = &cuda_attention,
    };
    return routines[kind];
}
