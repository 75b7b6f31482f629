/* Results whose lengths depend on the data. A first call counts, so that the second can fill
   outputs of their true sizes, and a file's header is right from the start. */
#ifndef KILN_CLI_LENGTHS_H
#define KILN_CLI_LENGTHS_H

#include "client/cli/command.h"
#include "proto/limits.h"

/* A call's arguments, in arrays that have room for as many as a call may have. */
struct counted_call {
    kiln_stream *stream;
    const char *program;
    kiln_arg *inputs;
    size_t input_count;
    size_t most_inputs;
    kiln_arg *outputs;
    size_t output_count;
};

/* The outputs that lengths_find() adds point into this. */
struct result_lengths {
    size_t count;
    char names[KILN_MAX_OUTPUTS][LIMIT_NAME_BYTES + sizeof "len()"];
    int64_t found[KILN_MAX_OUTPUTS];
    int64_t latest[KILN_MAX_OUTPUTS];
};

/*
 * Follows the kiln_describe() that filled the outputs in. Gives those their true shapes, and adds
 * the inputs and outputs that the call then needs. Returns an exit status, unless `*outcome` says
 * that a call of its own has failed.
 */
int lengths_find(struct result_lengths *lengths, struct counted_call *call, kiln_status *outcome);
/* After the call. Returns an exit status. */
int lengths_check(const struct result_lengths *lengths);

#endif
