/* Reads a Fortran-order file in C order, in bounded memory and linear time. */
#ifndef KILN_CLI_FORMATS_FORTRAN_H
#define KILN_CLI_FORMATS_FORTRAN_H

#include "client/cli/formats/array.h"

struct fortran_reader;

/* Whether the two orders of this type differ. */
bool fortran_order_differs(const struct array_type *type);

/*
 * For a type whose orders differ, and whose data is at `offset` of `fd`, which stays the caller's.
 * Uses twice `block_bytes` of memory. NULL where that is not to be had.
 */
struct fortran_reader *fortran_open(int fd, uint64_t offset, const struct array_type *type,
                                    uint64_t block_bytes);
/* Gives 0 or an errno value, and says in `*in_scratch` whether that is a temporary file's. */
int fortran_read(struct fortran_reader *reader, uint64_t first, uint64_t count, void *data,
                 bool *in_scratch);
/* Takes NULL. */
void fortran_close(struct fortran_reader *reader);

#endif
