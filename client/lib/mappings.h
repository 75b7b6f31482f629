/* Which memory lies behind an address, so that two mappings of the same memory can be told. */
#ifndef KILN_LIB_MAPPINGS_H
#define KILN_LIB_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapped_range {
    uintptr_t low, high; /* its addresses; equal for none */

    /* mappings_locate() fills the rest, which starts as zeros. */
    uint64_t device, inode; /* of the file or shared memory that is mapped; 0 for none */
    uint64_t shift;         /* added to an address, gives its offset in that file */
    bool is_scattered;      /* its pages do not come from one stretch of one file */
    bool is_device_memory;  /* a buffer that the CPU device has exported */
};

/* Whether the page at this readable address is the process's own. Far quicker than locating. */
bool mappings_is_private(const void *address);
/* Without /proc, it leaves every range as private memory. */
void mappings_locate(struct mapped_range *ranges, size_t count);

#endif
