#include "daemon/lang/diagnostic.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void report_failure(struct diagnostic *report, enum status status, const char *format, ...)
{
    if (report->failed)
        return;
    report->failed = true;

    char cause[FAILURE_MESSAGE_BYTES];
    size_t length =
        report->within ? (size_t)snprintf(cause, sizeof cause, "%.64s: ", report->within) : 0;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause + length, sizeof cause - length, format, arguments);
    va_end(arguments);
    if (report->at.line)
        failure_set(report->failure, status, "%u:%u: %s", report->at.line, report->at.column,
                    cause);
    else
        failure_set(report->failure, status, "%s", cause);
}

/* The words are too short for libc's functions to pay for being called. */
static inline const char *after_word(const char *text, size_t *length)
{
    while (text[*length] != ' ' && text[*length])
        ++*length;
    return text + *length + (text[*length] == ' ');
}

bool word_list_next(const char **list, struct word *word)
{
    *word = (struct word){*list, 0};
    *list = after_word(*list, &word->length);
    return word->length > 0;
}

int word_list_find(const char *list, struct word word)
{
    for (int place = 0; *list && word.length; place++) {
        const char *entry = list;
        size_t length = 0;
        list = after_word(list, &length);
        if (length == word.length && *entry == *word.start &&
            memcmp(entry, word.start, length) == 0)
            return place;
    }
    return -1;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours each count one; case is free. */
static size_t edit_distance(struct word a, struct word b)
{
    size_t rows[3][LIMIT_NAME_BYTES + 1] = {0};
    for (size_t j = 0; j <= b.length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.length; j++) {
            row[j] = least(least(row[j - 1], above[j]) + 1,
                           above[j - 1] + !same_letter(a.start[i - 1], b.start[j - 1]));
            if (i > 1 && j > 1 && same_letter(a.start[i - 1], b.start[j - 2]) &&
                same_letter(a.start[i - 2], b.start[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.length % 3][b.length];
}

/* NumPy's word and PyTorch's. */
static bool names_an_axis(struct word name)
{
    return word_list_find("axis axes dim dims", name) >= 0;
}

void suggestion_offer(struct suggestion *suggestion, const char *list)
{
    size_t tolerated = least((suggestion->unknown.length + 1) / 3, 3);
    struct word name;
    while (word_list_next(&list, &name)) {
        size_t gap = name.length + suggestion->unknown.length -
                     2 * least(name.length, suggestion->unknown.length);
        bool is_synonym = names_an_axis(suggestion->unknown) && names_an_axis(name);
        if (name.length > LIMIT_NAME_BYTES || (gap > tolerated && !is_synonym))
            continue;
        size_t distance = edit_distance(suggestion->unknown, name);
        if ((distance > tolerated && !is_synonym) ||
            (suggestion->text[0] && distance >= suggestion->distance))
            continue;
        suggestion->distance = distance;
        (void)snprintf(suggestion->text, sizeof suggestion->text, "; did you mean '%.*s'?",
                       WORD_ARGS(name));
    }
}
