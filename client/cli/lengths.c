#include "client/cli/lengths.h"

#include <stdio.h>

static kiln_status run_for(const struct counted_call *call, const kiln_arg *outputs, size_t count)
{
    return kiln_run(call->stream, call->program, call->inputs, call->input_count, outputs, count,
                    NULL);
}

/* What one value needs may show only once another has had room. */
static kiln_status add_capacity(struct counted_call *call)
{
    kiln_arg *input = &call->inputs[call->input_count++];
    int64_t given, needed = CAPACITY_DEFAULT;
    kiln_arg output = kiln_value(KILN_CAPACITY, &needed, KILN_INT64);
    kiln_status status;
    do {
        given = needed;
        *input = kiln_int(KILN_CAPACITY, given);
        status = run_for(call, &output, 1);
    } while (status == KILN_OK && needed > given);
    *input = kiln_int(KILN_CAPACITY, needed);
    return status;
}

int lengths_find(struct result_lengths *lengths, struct counted_call *call, kiln_status *outcome)
{
    size_t results = call->output_count;
    const int64_t *length_of[KILN_MAX_OUTPUTS] = {0};
    for (size_t i = 0; i < results; i++) {
        int first = kiln_selected_with(call->stream, i);
        if (first != (int)i) {
            length_of[i] = first < 0 ? NULL : length_of[first];
            continue;
        }
        if (call->output_count == KILN_MAX_OUTPUTS)
            return failed("with their lengths, the results are more than the limit of %d",
                          KILN_MAX_OUTPUTS);
        char *name = lengths->names[lengths->count];
        int64_t *length = &lengths->latest[lengths->count++];
        (void)snprintf(name, sizeof *lengths->names, "len(%s)", call->outputs[i].name);
        call->outputs[call->output_count++] = kiln_value(name, length, KILN_INT64);
        length_of[i] = length;
    }

    *outcome = KILN_OK;
    if (kiln_takes_capacity(call->stream)) {
        if (call->input_count == call->most_inputs)
            return failed("the program's capacity takes one input more than the limit of %zu",
                          call->most_inputs);
        *outcome = add_capacity(call);
    }
    if (*outcome == KILN_OK && lengths->count > 0)
        *outcome = run_for(call, call->outputs + results, lengths->count);
    for (size_t i = 0; i < results; i++) {
        if (length_of[i])
            call->outputs[i].shape[0] = *length_of[i];
    }
    memcpy(lengths->found, lengths->latest, sizeof lengths->found);
    return EXIT_SUCCESS;
}

int lengths_check(const struct result_lengths *lengths)
{
    if (memcmp(lengths->found, lengths->latest, sizeof lengths->found) != 0)
        return failed("an input changed while it was being read");
    return EXIT_SUCCESS;
}
