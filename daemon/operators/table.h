/* Every operator, by family. */
#ifndef KILN_OPERATORS_TABLE_H
#define KILN_OPERATORS_TABLE_H

#include "daemon/lang/diagnostic.h"
#include "daemon/operators/operator.h"

/* Starts zeroed. */
struct operator_cursor {
    const struct operator_family *family;
    const struct operator_entry *entry;
};

/* Moves to the next operator; false after the last. */
bool operators_next(struct operator_cursor *cursor);
/* By its name or an alias; NULL where there is none. */
const struct operator_entry *operators_find(const char *name);
void operators_offer(struct suggestion *suggestion);

uint32_t operator_parameter_count(const struct operator_entry *entry);
uint32_t operator_output_count(const struct operator_entry *entry);

struct phrase {
    char text[256];
};

/* Adds to the phrase, after `separator` unless it is empty. What does not fit is cut. */
void phrase_add(struct phrase *phrase, const char *separator, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
struct phrase operator_parameter_names(const struct operator_entry *entry, const char *separator);
/* "bool, any integer, float32" */
struct phrase dtypes_phrase(uint32_t dtypes);
/* "(..., rows, 2*k)", for a parameter's shape. */
struct phrase pattern_phrase(const char *pattern);

#endif
