/*
 * ROUTINE_INDEX_COPY has one or two parts, each with an output. That is the part's x, but with row
 * index[i] taken from row i of its source, and may be x itself. The inputs are each x, each source,
 * and the index, which holds integers of up to 64 bits. The one check is that each names a row.
 */
#ifndef KILN_IR_ROUTINES_INDEX_COPY_H
#define KILN_IR_ROUTINES_INDEX_COPY_H

#include "daemon/ir/routine.h"

/* How one input is copied to its part's output: an x whole, or a source row by row. */
struct index_copy_move {
    uint32_t to; /* the output's place in the routine's arrays */
    bool is_indexed;
    uint64_t bytes;
    uint64_t rows, row_bytes; /* of the output */
};

/* The index's place among the inputs. Each input before it is an x or a source, with a move. */
static inline uint32_t index_copy_index(const struct routine *routine)
{
    return routine->input_count - 1;
}

static inline struct index_copy_move index_copy_move(const struct routine *routine, uint32_t input)
{
    uint32_t part = input < routine->output_count ? input : input - routine->output_count;
    uint64_t rows = (uint64_t)routine->arrays[part].shape.dims[0];
    return (struct index_copy_move){
        .to = routine->input_count + part,
        .is_indexed = input != part,
        .bytes = routine_array_bytes(&routine->arrays[input]),
        .rows = rows,
        .row_bytes = routine_array_bytes(&routine->arrays[part]) / rows,
    };
}

#endif
