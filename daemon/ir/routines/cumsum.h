/* ROUTINE_CUMSUM: the running sums, products or extremes of its one input, in the dtype and shape
   of its one output. The two dtypes are the same if either is complex or the output's is a narrow
   float. The output's is never bool. */
#ifndef KILN_IR_ROUTINES_CUMSUM_H
#define KILN_IR_ROUTINES_CUMSUM_H

enum cumsum_option {
    /* The arrays are scanned along the middle of these three dimensions. */
    CUMSUM_OUTER,
    CUMSUM_LENGTH,
    CUMSUM_INNER,
    CUMSUM_REDUCTION, /* OP_REDUCE_SUM, OP_REDUCE_PROD, OP_REDUCE_MIN or OP_REDUCE_MAX */
};

#endif
