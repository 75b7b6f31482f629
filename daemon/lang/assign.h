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

/* How the values go through indices that come with the call. */
struct storing {
    term_id mask;                 /* as for target_keys() */
    enum combination combination; /* with COMBINE_NONE, the last of repeated indices wins */
};

/* Gives `array` an alias, and refuses it if it cannot be changed. False after any failure. */
bool assign_begin(struct front *front, struct value *array);
bool index_has_mask(struct front *front, struct value index);
/* Where the index has selections of integers: puts whole arrays in their place and the value's, and
   gives their mask. Otherwise 0. */
term_id assign_unselect(struct front *front, struct value array, struct value *index,
                        struct value *value);
/* `array[index] = value`, of an array that assign_begin() has taken, with no mask or selection. */
void assign_through(struct front *front, struct value array, struct value index, struct value value,
                    struct storing how);

#endif
