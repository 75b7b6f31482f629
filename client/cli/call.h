/* One run of a program, from the command line's operands to its printed or saved results. */
#ifndef KILN_CLI_CALL_H
#define KILN_CLI_CALL_H

#include "client/cli/input.h"
#include "client/cli/output.h"

enum {
    CALL_MAX_INPUTS = KILN_MAX_INPUTS + KILN_MAX_SCALARS
};

/* It holds nothing to free outside call_run(). The functions give an exit status. */
struct command_call {
    const struct invocation *invocation;
    const char *program;
    bool may_be_operator;  /* so its first input needs no name */
    bool program_is_built; /* we wrote it, so show its text beside an error's position */
    struct input inputs[CALL_MAX_INPUTS];
    size_t input_count;
    struct output outputs[KILN_MAX_OUTPUTS];
    size_t output_count;
};

/* Adds the operands from `first` on. */
int call_add_inputs(struct command_call *call, size_t first);
/* Adds one for each -o. With `named`, NAME=FILE picks a result. */
int call_add_outputs(struct command_call *call, bool named);
int call_run(struct command_call *call);

#endif
