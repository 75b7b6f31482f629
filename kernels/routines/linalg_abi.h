/* The argument of the kernels of linalg.cuh and linalg_lu.cuh. */
#ifndef KILN_KERNELS_ROUTINES_LINALG_ABI_H
#define KILN_KERNELS_ROUTINES_LINALG_ABI_H

enum {
    LU_PANEL = 8,
    SUBSTITUTE_PANEL = 4,
    LU_MAX_SIDE = 512,
};

/* The workspace of Kiln's own LU has one for each matrix. It is zero before and after. */
struct lu_progress {
    uint32_t drawn;   /* panels */
    uint32_t columns; /* that are factorised */
};

/* A tile's addresses. The lists are of each matrix's address, for the batched calls. */
struct linalg_call {
    uint64_t given, results, factors, pivots;
    uint64_t result_list, factor_list;
    uint64_t infos; /* an int32 for each matrix, which is not 0 where the step has failed */
    uint64_t workspace;
    uint64_t result_bytes, factor_bytes; /* of one matrix */
    uint64_t spoilt; /* 0, or for a lone matrix an int32 that is set if it is not finite */
    uint64_t verdict;
    uint32_t first_verdict;
    uint32_t matrices, side, columns;
    uint32_t is_lower; /* the step reads only that triangle, and its diagonal's real parts */
};

#endif
