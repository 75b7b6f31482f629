/* The NAME=VALUE operands of a call. */
#ifndef KILN_CLI_INPUT_H
#define KILN_CLI_INPUT_H

#include "client/cli/command.h"
#include "proto/limits.h"

struct input {
    char name[LIMIT_NAME_BYTES + 1];
    const char *value; /* as it was typed */
    struct array_file *file;
    void *memory;
};

/* The length of the identifier that `text` begins with, or 0. */
size_t identifier_length(const char *text);
/* The length of the NAME where `text` is NAME=VALUE, or 0. */
size_t binding_length(const char *text);

bool input_is_named_array(const struct input *input);
bool input_is_stdin(const struct input *input);

/*
 * Makes an argument of any value but a named array. Gives an exit status. The argument points into
 * `input`, which is to be closed in either case.
 */
int input_open(struct input *input, kiln_arg *arg);
void input_close(struct input *input);

#endif
