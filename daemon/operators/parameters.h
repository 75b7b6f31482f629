/* Parameters and outputs that several families have. */
#ifndef KILN_OPERATORS_PARAMETERS_H
#define KILN_OPERATORS_PARAMETERS_H

#include "daemon/operators/operator.h"

/* clang-format off */
#define ANY_SHAPE_OF(set) {"x", PARAMETER_ARRAY, "the input", .dtypes = (set)}
#define ROWS_OF_FLOATS {"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES_FLOAT, .shape = "... n"}
#define LIKE_X {"y", "of x's shape and dtype"}
/* clang-format on */

#endif
