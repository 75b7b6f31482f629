/*
 * Which names stand for the same memory, as they would in NumPy.
 *
 * Terms never change, so a change to an array gives its alias a new term. A view is an alias too:
 * it remembers the index or the call that made it, and takes that again from the changed array.
 *
 * Only the parser gives values their aliases, and only in a program that may change an array. What
 * a function does with the `alias` of an argument does not count.
 */
#ifndef KILN_LANG_ALIASES_H
#define KILN_LANG_ALIASES_H

#include "daemon/lang/functions/function.h"
#include "daemon/lang/scope.h"

enum {
    ALIAS_MAX_DEPTH = 200 /* of views of views, and of lists in lists */
};

/* What a value of no dimensions is to NumPy. All others are arrays. */
enum nature {
    NATURE_ARRAY,
    NATURE_SCALAR, /* never changes, so `+=` gives its name another */
    NATURE_EITHER,
};

/* How a view follows from its parent. */
struct view_step {
    struct value callee; /* or the index, a tuple */
    uint32_t first_argument;
    uint32_t argument_count;
    uint32_t subject; /* the argument that is the parent */
    uint32_t item;    /* of the result */
};

struct alias {
    uint64_t number;
    struct value value;
    uint32_t version; /* of the owner's value; in a view, the one that `value` was taken from */
    uint32_t owner;   /* of the memory: itself, unless it is a view */
    enum nature nature;

    /* Of a view. */
    uint32_t parent;
    uint32_t depth;
    bool is_read_only;
    struct view_step step;

    /* Of an owner. */
    term_id input;   /* that it began as, or 0 */
    term_id storage; /* the last term that its updates have made, or 0 */
    uint32_t kin;    /* the same for all that may be views of each other in NumPy, or may not */
    bool has_known_layout; /* in NumPy: that of its input, or else C order */
    bool is_changed;
    bool is_partly_changed;
    bool is_in_doubt; /* one of its kin has changed */
    /* A bit for each storage that `term` reads, while those inputs are updated in place. */
    struct surveyed_storages {
        term_id term;
        uint64_t updated_in_place, bits;
    } storages;
};

/* Valid until the next alias is made. */
static inline struct alias *alias_at(const struct front *front, uint32_t number)
{
    return interner_at(&front->aliases, number - 1);
}

static inline struct alias *alias_owner(const struct front *front, struct value value)
{
    return alias_at(front, alias_at(front, value.alias)->owner);
}

/* Gives the inputs, which are all that is in `scope`, their aliases. Only for the outermost
   program: a function's own must change no array. */
void aliases_start(struct front *front, struct scope *scope);
/* After the program: counts the inputs that it has changed, or may have, as assigned. */
void aliases_finish(struct front *front, struct scope *scope);

/* Of a number or a selection, which need have no alias. */
enum nature alias_nature(const struct front *front, struct value value);
/* Gives an array or a selection that has no alias one of its own. Any other value stays as it is.
 */
struct value alias_name(struct front *front, struct value value);
/* A new owner, which NumPy may or may not take for a view of `source`. */
struct value alias_name_kin(struct front *front, struct value value, struct value source);
/* For a view_step: gives the number of the first. */
uint32_t alias_keep_arguments(struct front *front, const struct argument *arguments,
                              uint32_t count);
/* `parent` has an alias, and `step` makes `value` of it. */
struct value alias_name_view(struct front *front, struct value value, struct value parent,
                             const struct view_step *step);

/* The value as it is now, with the items of a tuple or a list. Refuses one that is in doubt. */
struct value alias_read(struct front *front, struct value value);
/* The view that `value` is, taken of another term with the shape and dtype of its owner. */
struct value alias_view_of(struct front *front, struct value value, term_id whole);
/* Notes that the owner's elements have changed. */
void alias_note_change(struct front *front, uint32_t owner);

/* Whether NumPy gives the `result` of an index as a scalar, and not as an array. */
bool index_picks_scalar(const struct front *front, struct value index, struct value result);
/* Gives the `result` of an index the alias that it has in NumPy, or none. */
struct value alias_subscript(struct front *front, struct value value, struct value index,
                             struct value result);
/* Likewise, library_call(). `method` is the name of a method or a property, or else empty. */
struct value alias_call(struct front *front, struct value callee, struct word method,
                        const struct argument *given, uint32_t count);

#endif
