/* What a slice takes of a dimension, where its bounds may come with the call. */
#ifndef KILN_LANG_FUNCTIONS_SLICES_H
#define KILN_LANG_FUNCTIONS_SLICES_H

#include "daemon/lang/value.h"

struct slice_range {
    int64_t start;
    int64_t step;
    int64_t count;
    uint32_t sliding_start; /* 0, or the scalar that each call has in place of `start` */
};

/* Confines the call's scalars to those that give this count, and unless the range slides, this
   start. False after any failure. */
bool read_slice(struct front *front, struct value slice, int64_t length, bool may_slide,
                struct slice_range *range);

#endif
