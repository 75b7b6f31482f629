#include "daemon/operators/table.h"

#include "daemon/lang/missing_names.h"

#include <stdarg.h>
#include <stdio.h>

extern const struct operator_entry elementwise_operators[];
extern const struct operator_entry normalising_operators[];
extern const struct operator_entry loss_operators[];
extern const struct operator_entry movement_operators[];
extern const struct operator_entry product_operators[];
extern const struct operator_entry selection_operators[];
extern const struct operator_entry window_operators[];
extern const struct operator_entry attention_operators[];

/* In the order in which they are listed to users. */
/* clang-format off */
static const struct operator_family families[] = {
    {"Element-wise", elementwise_operators},
    {"Reducing and normalising", normalising_operators},
    {"Losses and merging", loss_operators},
    {"Movement", movement_operators},
    {"Products", product_operators},
    {"Scans, selections and sorts", selection_operators},
    {"Windows and convolutions", window_operators},
    {"Attention", attention_operators},
    {0},
};
/* clang-format on */

bool operators_next(struct operator_cursor *cursor)
{
    if (cursor->entry && (++cursor->entry)->name)
        return true;
    cursor->family = cursor->family ? cursor->family + 1 : families;
    cursor->entry = cursor->family->entries;
    return cursor->entry;
}

const struct operator_entry *operators_find(const char *name)
{
    for (struct operator_cursor at = {0}; operators_next(&at);)
        if (strcmp(at.entry->name, name) == 0 ||
            (at.entry->aliases && word_list_find(at.entry->aliases, word_of(name)) >= 0))
            return at.entry;
    return NULL;
}

void operators_offer(struct suggestion *suggestion)
{
    if (suggestion_explain_missing(suggestion))
        return;
    for (struct operator_cursor at = {0}; operators_next(&at);) {
        suggestion_offer(suggestion, at.entry->name);
        if (at.entry->aliases)
            suggestion_offer(suggestion, at.entry->aliases);
    }
}

uint32_t operator_parameter_count(const struct operator_entry *entry)
{
    uint32_t count = 0;
    while (count < OPERATOR_MAX_PARAMETERS && entry->parameters[count].name)
        count++;
    return count;
}

uint32_t operator_output_count(const struct operator_entry *entry)
{
    uint32_t count = 0;
    while (count < OPERATOR_MAX_OUTPUTS && entry->outputs[count].name)
        count++;
    return count;
}

void phrase_add(struct phrase *phrase, const char *separator, const char *format, ...)
{
    size_t length = strlen(phrase->text);
    if (length > 0)
        (void)snprintf(phrase->text + length, sizeof phrase->text - length, "%s", separator);
    length = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase->text + length, sizeof phrase->text - length, format, arguments);
    va_end(arguments);
}

struct phrase operator_parameter_names(const struct operator_entry *entry, const char *separator)
{
    struct phrase names = {""};
    for (uint32_t i = 0; i < operator_parameter_count(entry); i++)
        phrase_add(&names, separator, "%s", entry->parameters[i].name);
    return names;
}

struct phrase dtypes_phrase(uint32_t dtypes)
{
    static const struct {
        uint32_t dtypes;
        const char *name;
    } groups[] = {
        {DTYPES_ANY, "any dtype"},
        {DTYPES_INTEGER, "any integer"},
        {DTYPES_FLOAT, "any float"},
        {DTYPES_COMPLEX, "any complex"},
    };
    struct phrase phrase = {""};
    while (dtypes) {
        enum dtype first = (enum dtype)__builtin_ctz(dtypes);
        const char *name = dtype_name(first);
        uint32_t named = 1U << first;
        for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
            if ((groups[i].dtypes & named) == named && !(groups[i].dtypes & ~dtypes)) {
                name = groups[i].name;
                named = groups[i].dtypes;
            }
        }
        phrase_add(&phrase, ", ", "%s", name);
        dtypes &= ~named;
    }
    return phrase;
}

struct phrase pattern_phrase(const char *pattern)
{
    struct phrase phrase = {""};
    const char *opening = "(";
    for (struct word word; word_list_next(&pattern, &word); opening = "")
        phrase_add(&phrase, ", ", "%s%.*s", opening, WORD_ARGS(word));
    phrase_add(&phrase, "", "%s)", opening);
    return phrase;
}
