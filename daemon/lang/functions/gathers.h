/* Gathers as a program writes them: negative indices wrap, and bad ones fail the call. */
#ifndef KILN_LANG_FUNCTIONS_GATHERS_H
#define KILN_LANG_FUNCTIONS_GATHERS_H

#include "daemon/lang/gather.h"
#include "daemon/lang/value.h"

/* An int, or an array or list of them, becomes an array of int64. False after any failure. */
bool value_as_index(struct front *front, struct value *index);
/* As term_gather(), with indices from value_as_index(). */
struct value value_gather(struct front *front, struct value source, const struct shape *shape,
                          const struct index_map *map, const struct gather_index *indices,
                          uint32_t count);

#endif
