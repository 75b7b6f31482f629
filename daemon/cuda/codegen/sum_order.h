/* The order in which a compiled kernel reduces, as the interpreter is told it. */
#ifndef KILN_CUDA_CODEGEN_SUM_ORDER_H
#define KILN_CUDA_CODEGEN_SUM_ORDER_H

#include "daemon/cuda/codegen/geometry.h"

#include "kernels/interpreter/abi.h"

/* Sets the header's vector, and the order's tiles, trees, batches and edges. Where the order cannot
   show, it may make one that suits so many `blocks`. False if the interpreter cannot follow it. */
bool sum_order_describe(struct task_header *header, struct task_order *order,
                        const struct phase *phase, const struct geometry *geometry,
                        const uint16_t *operand_words, uint32_t blocks);

/* Then changes what depends on one call's `addresses`. */
void sum_order_adapt(struct task_header *header, struct task_order *order,
                     const struct phase *phase, const struct geometry *geometry,
                     const uint64_t *addresses);

#endif
