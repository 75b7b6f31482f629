/* Numbers and nested lists, as Python spells them. */
#ifndef KILN_CLI_FORMATS_LITERAL_H
#define KILN_CLI_FORMATS_LITERAL_H

#include "client/cli/formats/array.h"
#include "proto/failure.h"

enum number_kind {
    NUMBER_BOOL,
    NUMBER_INT,
    NUMBER_FLOAT,
    NUMBER_COMPLEX
};

struct number {
    int128_t integer;  /* of a bool or an int */
    double real, imag; /* of every kind */
    enum number_kind kind;
    bool too_large;   /* an int beyond int128, or digits beyond float64 */
    const char *text; /* its spelling, in the text that was read */
    int length;
};

/* Whether all of `text` is one number. */
bool number_from_text(const char *text, struct number *number);

/*
 * Reads a number or a list as `dtype`; with DTYPE_NONE, as the dtype that NumPy would give it.
 * On success the caller frees `*data`.
 */
enum status literal_parse(const char *text, enum dtype dtype, struct array_type *type, void **data,
                          struct failure *failure);

#endif
