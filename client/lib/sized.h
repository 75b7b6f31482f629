/* Public structs begin with their size, which may be that of an older or a newer header. */
#ifndef KILN_LIB_SIZED_H
#define KILN_LIB_SIZED_H

#include <stdbool.h>
#include <string.h>

static inline size_t sized_length(const void *theirs)
{
    size_t size;
    memcpy(&size, theirs, sizeof size);
    return size;
}

/* False if the size is so far off that the struct cannot have been initialised. */
static inline bool sized_is_plausible(const void *theirs)
{
    size_t size = sized_length(theirs);
    return size >= sizeof size && size <= 4096;
}

/* Copies the fields that both sides know. The size of `to` is set already, and stays. */
static inline void sized_copy(void *to, const void *from)
{
    size_t shared = sized_length(to) < sized_length(from) ? sized_length(to) : sized_length(from);
    memcpy((char *)to + sizeof shared, (const char *)from + sizeof shared, shared - sizeof shared);
}

#endif
