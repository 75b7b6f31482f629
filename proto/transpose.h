/* The inner loop of a copy between two orders of an array. */
#ifndef KILN_PROTO_TRANSPOSE_H
#define KILN_PROTO_TRANSPOSE_H

#include <stdint.h>

/* Lines of adjacent elements, which need no alignment. Steps between lines are in bytes. */
struct transposition {
    void *to;
    const void *from;
    int64_t to_step, from_step;
    int64_t to_lines, from_lines;
};

/* Element j of line i becomes element i of line j. `size` is 1, 2, 4, 8 or 16 bytes. */
void transpose(const struct transposition *job, uint32_t size);

#endif
