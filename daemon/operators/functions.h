/* Lets programs call the operators. A call reads the operator's program into the caller's graph. */
#ifndef KILN_OPERATORS_FUNCTIONS_H
#define KILN_OPERATORS_FUNCTIONS_H

#include "daemon/lang/functions/function.h"

extern const struct extension operators_as_functions;

#endif
