/* Assignment to an array's elements, by NumPy's rules. Arrays have been read by alias_read(). */
#ifndef KILN_LANG_ASSIGN_H
#define KILN_LANG_ASSIGN_H

#include "daemon/lang/aliases.h"

/* The operator of an augmented assignment. */
struct augmentation {
    const char *function;
    const char *name; /* for messages: "'+='" */
};

/* `array[index] = value`, or with `how`, which may be NULL, `array[index] += value` or the like. */
void assign_elements(struct front *front, struct value array, struct value index,
                     const struct augmentation *how, struct value value);
/* `array += value` or the like, of what is no scalar. Gives what its name is then to hold. */
struct value assign_augmented(struct front *front, struct value array,
                              const struct augmentation *how, struct value value);

#endif
