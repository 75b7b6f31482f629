/* Single elements, to and from doubles and text. */
#ifndef KILN_CLI_FORMATS_NUMBER_H
#define KILN_CLI_FORMATS_NUMBER_H

#include "proto/dtype.h"

enum notation {
    NOTATION_PYTHON,
    NOTATION_JSON /* nan and infinities are strings, and a complex number is [real, imag] */
};

struct number_text {
    char text[96];
};

/* These two take a real float dtype. Storing rounds to the nearest, and ties to even. */
double float_load(enum dtype dtype, const void *element);
void float_store(enum dtype dtype, double value, void *element);

/* float32 for complex64, float64 for complex128, otherwise `dtype` itself. */
enum dtype dtype_of_parts(enum dtype dtype);

/* With the fewest digits that read back as the same value of `dtype`. */
struct number_text format_element(enum dtype dtype, const void *element, enum notation notation);

#endif
