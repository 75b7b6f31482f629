/* Reads a program and types it in one pass, as Python would run it. */
#ifndef KILN_LANG_PARSER_H
#define KILN_LANG_PARSER_H

#include "daemon/lang/scope.h"

/* `scope` starts with the inputs, and gains what the program assigns. Reports any failure. Where
   the user did not write the text, all of it counts as being `at` one position; else that is NULL.
 */
void parse_program(struct front *front, struct scope *scope, const char *program,
                   const struct position *at);

#endif
