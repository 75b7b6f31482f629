/* For the kernels of matmul() in which a block of threads computes a square of results. */
#ifndef KILN_CUDA_ROUTINES_MATMUL_BLOCKS_H
#define KILN_CUDA_ROUTINES_MATMUL_BLOCKS_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"
#include "kernels/routines/products_abi.h"

#include <sys/param.h>

static inline uint64_t count_blocks(const struct product *p, int64_t side)
{
    return (uint64_t)(p->batch * howmany(p->m, side) * howmany(p->n, side));
}

static inline struct blocks_call blocks_call_of(const struct routine_run *run, int64_t side)
{
    struct product p = product_of(run->build->routine);
    return (struct blocks_call){
        .sums.results = run->arrays[run->build->routine->input_count],
        .a = run->arrays[PRODUCT_LEFT],
        .b = run->arrays[PRODUCT_RIGHT],
        .a_stride = p.a.shared ? 0 : (uint64_t)(p.m * p.k),
        .b_stride = p.b.shared ? 0 : (uint64_t)(p.k * p.n),
        .m = (uint32_t)p.m,
        .n = (uint32_t)p.n,
        .k = (uint32_t)p.k,
        .down = (uint32_t)howmany(p.m, side),
        .across = (uint32_t)howmany(p.n, side),
    };
}

#endif
