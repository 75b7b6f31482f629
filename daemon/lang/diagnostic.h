/* Mistakes in a program: where they are, and what may have been meant. */
#ifndef KILN_LANG_DIAGNOSTIC_H
#define KILN_LANG_DIAGNOSTIC_H

#include "proto/failure.h"
#include "proto/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Both count from 1, columns in characters. Line 0 is no place in the program. */
struct position {
    uint32_t line;
    uint32_t column;
};

/* Keeps the first failure. After it, the front end goes on with stand-in values until it next
   looks, so that a formula needs no check at each step. */
struct diagnostic {
    struct failure *failure;
    struct position at; /* of what is being worked on */
    const char *within; /* "softmax()", while a function's own program is read; else NULL */
    bool failed;
    uint64_t work;      /* tokens, terms and the like so far, each of roughly the same cost */
    uint64_t most_work; /* 0 for no limit */
};

void report_failure(struct diagnostic *report, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define report_mistake(report, ...) report_failure((report), STATUS_PROGRAM, __VA_ARGS__)
#define report_no_memory(report) report_failure((report), STATUS_NO_MEMORY, "out of memory")

static inline void report_work(struct diagnostic *report, uint32_t amount)
{
    report->work += amount;
    if (report->most_work && report->work > report->most_work)
        report_failure(report, STATUS_TIMEOUT, "planning takes longer than it was given");
}

/* Part of a longer string. */
struct word {
    const char *start;
    size_t length;
};

/* The arguments of a "%.*s". */
#define WORD_ARGS(word) (int)(word).length, (word).start

static inline struct word word_of(const char *string)
{
    return (struct word){string, strlen(string)};
}

static inline bool word_is(struct word word, const char *string)
{
    size_t same = 0;
    while (same < word.length && string[same] == word.start[same])
        same++;
    return same == word.length && string[same] == '\0';
}

/* Takes the first word off a list whose words are separated by single spaces. */
bool word_list_next(const char **list, struct word *word);
/* The word's place in the list, or -1. */
int word_list_find(const char *list, struct word word);

/* The nearest so far to a name that is not known. Starts zeroed but for `unknown`. */
struct suggestion {
    struct word unknown;
    size_t distance;
    char text[LIMIT_NAME_BYTES + 32]; /* "; did you mean 'sqrt'?", or empty */
};

void suggestion_offer(struct suggestion *suggestion, const char *list);

#endif
