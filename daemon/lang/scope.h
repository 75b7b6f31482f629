/* The names that a program is given and assigns. */
#ifndef KILN_LANG_SCOPE_H
#define KILN_LANG_SCOPE_H

#include "daemon/lang/value.h"

struct variable {
    char name[LIMIT_NAME_BYTES + 8];
    struct value value;
    uint32_t assigned; /* the program's nth name, counting from 1; 0 for an untouched input */
};

struct scope {
    struct interner variables;
    uint32_t input_count; /* these come first */
    uint32_t assigned_count;
};

void scope_init(struct scope *scope);
void scope_release(struct scope *scope);

/* Names have at most LIMIT_NAME_BYTES. */
void scope_set(struct scope *scope, struct word name, struct value value, bool is_input,
               struct diagnostic *report);
/* NULL where there is none. Valid until the next scope_set(). */
const struct variable *scope_find(const struct scope *scope, struct word name);
void scope_offer(const struct scope *scope, bool inputs_too, struct suggestion *suggestion);

static inline const struct variable *scope_at(const struct scope *scope, uint32_t index)
{
    return interner_at(&scope->variables, index);
}

#endif
