/* Sorts the values of long rows with CUB, a row for each tile. Built only where there is CUB. */
#ifndef KILN_CUDA_ROUTINES_RADIX_SORT_H
#define KILN_CUDA_ROUTINES_RADIX_SORT_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/ranking.h"

/* Than merging. */
bool radix_sort_is_faster(const struct ranking *ranking);

/* Both load CUB, so they run off the loop and with the context current. */
enum status radix_sort_find(struct failure *failure);
/* Whether it can, and is faster. */
bool radix_sort_suits(const struct ranking *ranking);

extern const struct cuda_routine cuda_radix_sort;

#endif
