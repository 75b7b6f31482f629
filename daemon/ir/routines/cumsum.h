/* ROUTINE_CUMSUM: the running sums of its one input, in the dtype and shape of its one output. The
   two dtypes are the same if either is complex or the output's is a narrow float. The output's
   is never bool. */
#ifndef KILN_IR_ROUTINES_CUMSUM_H
#define KILN_IR_ROUTINES_CUMSUM_H

/* The arrays are summed along the middle of these three dimensions. */
enum cumsum_option {
    CUMSUM_OUTER,
    CUMSUM_LENGTH,
    CUMSUM_INNER,
};

#endif
