#include "client/cli/call.h"

#include "client/cli/atomic_file.h"
#include "client/cli/formats/array_file.h"
#include "client/cli/formats/foreign.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/lengths.h"
#include "client/cli/print.h"
#include "client/cli/progress.h"

#include <stdio.h>
#include <unistd.h>

/* What a call holds while it runs. */
struct call_resources {
    struct command_call *call;
    kiln_connection *connection;
    kiln_stream *stream;
    kiln_arg inputs[CALL_MAX_INPUTS];
    kiln_arg outputs[KILN_MAX_OUTPUTS];
    struct counted_call counted; /* those, and any that the lengths of results have added */
    struct result_lengths lengths;
};

static int copy_name(char name[LIMIT_NAME_BYTES + 1], const char *text, size_t length)
{
    if (length > LIMIT_NAME_BYTES)
        return failed("the name '%.20s...' is longer than %d bytes", text, LIMIT_NAME_BYTES);
    *(char *)mempcpy(name, text, length) = '\0';
    return EXIT_SUCCESS;
}

static int add_input(struct command_call *call, const char *operand, bool alone)
{
    const struct invocation *invocation = call->invocation;
    /* A single operand that names a file, such as lr=0.1.npy, is not NAME=VALUE. */
    size_t length = alone && access(operand, F_OK) == 0 ? 0 : binding_length(operand);
    if (length == 0 && operand[0] == '-' && identifier_length(operand + 1) && !alone)
        return usage_error(invocation, "unknown option '%s'", operand);
    if (length == 0 && call->may_be_operator && call->input_count > 0)
        return usage_error(invocation,
                           "'%s' has no name: write each argument after the first as NAME=VALUE; "
                           "'kiln ops %s' lists the names",
                           operand, call->program);
    if (length == 0 && !alone && !call->may_be_operator)
        return usage_error(invocation,
                           "'%s' has no name: with several inputs, write each as NAME=VALUE, and "
                           "quote whatever holds spaces",
                           operand);

    struct input *input = &call->inputs[call->input_count];
    *input = (struct input){.name = "x", .value = length ? operand + length + 1 : operand};
    if (length > 0 && copy_name(input->name, operand, length) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (!input->value[0] || strcmp(input->value, "@") == 0)
        return usage_error(invocation, "the input %s has no value", input->name);
    for (const struct input *other = call->inputs; other < input; other++) {
        if (strcmp(other->name, input->name) == 0)
            return usage_error(invocation, "the input %s is given twice", input->name);
        if (input_is_stdin(other) && input_is_stdin(input))
            return usage_error(invocation, "only one input can come from standard input");
    }
    call->input_count++;
    return EXIT_SUCCESS;
}

int call_add_inputs(struct command_call *call, size_t first)
{
    size_t count = call->invocation->operand_count - first;
    if (count > CALL_MAX_INPUTS)
        return failed("there are %zu inputs, and the limit is %d arrays and %d scalars", count,
                      KILN_MAX_INPUTS, KILN_MAX_SCALARS);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < count && status == EXIT_SUCCESS; i++)
        status = add_input(call, call->invocation->operands[first + i], count == 1);
    return status;
}

static int check_target(const struct command_call *call, const char *target)
{
    const struct invocation *invocation = call->invocation;
    if (!target[0] || strcmp(target, "@") == 0)
        return usage_error(invocation, "-o needs a file, - or @NAME");
    bool to_stdout = target_is_stdout(target);
    if (to_stdout && invocation->json)
        return usage_error(invocation, "-o - and --json would both write to standard output");
    if (to_stdout && isatty(STDOUT_FILENO))
        return usage_error(invocation, "-o - would write binary data to a terminal; redirect it, "
                                       "or leave -o off to print the result");
    for (size_t i = 0; i < call->output_count; i++) {
        const char *other = call->outputs[i].target;
        if (to_stdout ? target_is_stdout(other) : target[0] == '@' && strcmp(other, target) == 0)
            return usage_error(invocation, "two results cannot both go to %s", target);
    }
    if (target[0] != '@' && safetensors_path_length(target) == 0 && foreign_name(target))
        complain("warning: %s gets .npy data, whatever its name says; -o writes only .npy and "
                 ".safetensors files, and without it the result is printed as text",
                 target);
    return EXIT_SUCCESS;
}

static int add_output(struct command_call *call, const char *value, size_t name_length)
{
    if (call->output_count == KILN_MAX_OUTPUTS)
        return failed("there are more outputs than the limit of %d", KILN_MAX_OUTPUTS);
    struct output *output = &call->outputs[call->output_count];
    *output = OUTPUT_INIT;
    output->target = name_length ? value + name_length + 1 : value;
    int status = copy_name(output->name, value, name_length);
    if (status == EXIT_SUCCESS)
        status = check_target(call, output->target);
    call->output_count++;
    return status;
}

int call_add_outputs(struct command_call *call, bool named)
{
    const struct invocation *invocation = call->invocation;
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < invocation->option_count && status == EXIT_SUCCESS; i++) {
        const struct given_option *option = &invocation->options[i];
        if (strcmp(option->spec->name, "--output") == 0)
            status = add_output(call, option->value, named ? binding_length(option->value) : 0);
    }
    return status;
}

/* Before connecting, so that a bad file starts no daemon. */
static int open_inputs(struct call_resources *run)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < run->call->input_count && status == EXIT_SUCCESS; i++) {
        if (!input_is_named_array(&run->call->inputs[i]))
            status = input_open(&run->call->inputs[i], &run->inputs[i]);
    }
    return status;
}

/* The device of the first named array, unless the user chose one. */
static const char *choose_device(const struct command_call *call)
{
    const char *chosen = call->invocation->device;
    for (size_t i = 0; i < call->input_count && (!chosen || strcmp(chosen, "auto") == 0); i++) {
        if (input_is_named_array(&call->inputs[i]))
            return call->inputs[i].value;
    }
    return chosen;
}

static int connect_run(struct call_resources *run)
{
    const struct command_call *call = run->call;
    run->connection = connect_to_device(call->invocation, choose_device(call));
    if (!run->connection)
        return EXIT_FAILURE;
    kiln_status status = kiln_stream_open(run->connection, &run->stream);
    for (size_t i = 0; i < call->input_count && status == KILN_OK; i++) {
        const struct input *input = &call->inputs[i];
        if (input_is_named_array(input)) {
            run->inputs[i] = kiln_arg_of(input->name, KILN_ARG_VIEW, KILN_NO_DTYPE, 0, NULL);
            status = kiln_open_named(run->connection, input->value + 1, &run->inputs[i]);
        }
    }
    return check_status(run->connection, status);
}

static int check_call(const struct call_resources *run, kiln_status status)
{
    if (status == KILN_PROGRAM && run->call->program_is_built)
        return failed("in '%s': %s", run->call->program, kiln_error(run->connection));
    return check_status(run->connection, status);
}

/* Gives each output its result's name, dtype and shape. With no -o, adds the default results. */
static int describe_results(struct call_resources *run)
{
    struct command_call *call = run->call;
    bool by_default =
        call->output_count == 0 || (call->output_count == 1 && !call->outputs->name[0]);
    size_t count = by_default ? 0 : call->output_count;
    for (size_t i = 0; i < KILN_MAX_OUTPUTS; i++) {
        const char *name = call->outputs[i].name[0] ? call->outputs[i].name : "out";
        run->outputs[i] = kiln_arg_of(name, KILN_ARG_VIEW, KILN_NO_DTYPE, 0, NULL);
    }
    int status =
        check_call(run, kiln_describe(run->stream, call->program, run->inputs, call->input_count,
                                      run->outputs, KILN_MAX_OUTPUTS, &count));
    if (status != EXIT_SUCCESS)
        return status;
    const char *shared = by_default && call->output_count == 1 ? call->outputs->target : NULL;
    if (shared && count > 1 && !target_takes_several(shared))
        return usage_error(call->invocation,
                           "the program has %zu results; say which to save, as in "
                           "'kiln run ... -o %s=%s'",
                           count, run->outputs[0].name, shared);

    for (; call->output_count < count; call->output_count++) {
        call->outputs[call->output_count] = OUTPUT_INIT;
        call->outputs[call->output_count].target = shared;
    }
    for (size_t i = 0; i < count && status == EXIT_SUCCESS; i++) {
        const char *name = run->outputs[i].name;
        if (!call->outputs[i].name[0])
            status = copy_name(call->outputs[i].name, name, strlen(name));
    }
    return status;
}

/* Named arrays first: the daemon may yet refuse one, while a rename hardly fails. */
static int commit_outputs(struct call_resources *run)
{
    struct command_call *call = run->call;
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < call->output_count && status == EXIT_SUCCESS; i++)
        status = output_finish(&call->outputs[i]);
    for (size_t i = 0; i < call->output_count && status == EXIT_SUCCESS; i++) {
        if (call->outputs[i].view.buffer)
            status = output_commit(&call->outputs[i], run->connection);
    }
    hold_signals(true);
    for (size_t i = 0; i < call->output_count && status == EXIT_SUCCESS; i++) {
        if (!call->outputs[i].view.buffer)
            status = output_commit(&call->outputs[i], run->connection);
    }
    hold_signals(false);
    return status;
}

/* A transfer function that failed has already printed why. */
static bool transfer_failed(const struct command_call *call)
{
    bool found = false;
    for (size_t i = 0; i < call->input_count; i++)
        found |= call->inputs[i].file && array_file_failed(call->inputs[i].file);
    for (size_t i = 0; i < call->output_count; i++)
        found |= call->outputs[i].write_failed;
    return found;
}

static uint64_t streamed_bytes(const kiln_arg *args, size_t count)
{
    uint64_t total = 0;
    for (const kiln_arg *arg = args; arg < args + count; arg++) {
        struct array_type type = array_type_of((enum dtype)arg->dtype, arg->ndim, arg->shape);
        total += arg->kind == KILN_ARG_STREAMED ? array_bytes(&type) : 0;
    }
    return total;
}

/* If so, show no progress: the program that reads the pipe may be using the terminal. */
static bool feeds_a_pipe(const struct command_call *call)
{
    bool to_stdout = false;
    for (size_t i = 0; i < call->output_count; i++)
        to_stdout |= call->outputs[i].target && target_is_stdout(call->outputs[i].target);
    struct stat info;
    return to_stdout && fstat(STDOUT_FILENO, &info) == 0 && S_ISFIFO(info.st_mode);
}

static int check_outcome(const struct call_resources *run, kiln_status outcome)
{
    if (outcome == KILN_CANCELLED && transfer_failed(run->call))
        return EXIT_FAILURE;
    return check_call(run, outcome);
}

static int find_lengths(struct call_resources *run)
{
    const struct command_call *call = run->call;
    run->counted = (struct counted_call){
        .stream = run->stream,
        .program = call->program,
        .inputs = run->inputs,
        .input_count = call->input_count,
        .most_inputs = sizeof run->inputs / sizeof *run->inputs,
        .outputs = run->outputs,
        .output_count = call->output_count,
    };
    kiln_status outcome = KILN_OK;
    if (!feeds_a_pipe(call))
        progress_begin("counting", streamed_bytes(run->inputs, call->input_count));
    int status = lengths_find(&run->lengths, &run->counted, &outcome);
    progress_end();
    return status == EXIT_SUCCESS ? check_outcome(run, outcome) : status;
}

static int execute(struct call_resources *run)
{
    struct command_call *call = run->call;
    for (size_t i = 0; i < call->output_count; i++) {
        if (output_open(&call->outputs[i], call->outputs, run->connection, &run->outputs[i]) !=
            EXIT_SUCCESS)
            return EXIT_FAILURE;
    }
    if (!feeds_a_pipe(call))
        progress_begin("computing", streamed_bytes(run->inputs, call->input_count) +
                                        streamed_bytes(run->outputs, call->output_count));
    kiln_timings timings = KILN_TIMINGS_INIT;
    kiln_status outcome =
        kiln_run(run->stream, call->program, run->inputs, run->counted.input_count, run->outputs,
                 run->counted.output_count, &timings);
    progress_end();
    if (check_outcome(run, outcome) != EXIT_SUCCESS ||
        lengths_check(&run->lengths) != EXIT_SUCCESS || commit_outputs(run) != EXIT_SUCCESS)
        return EXIT_FAILURE;

    const char *device = kiln_device(run->connection);
    int status = call->invocation->json
                     ? print_results_as_json(call->outputs, call->output_count, device, &timings)
                     : print_results(call->outputs, call->output_count);
    if (status == EXIT_SUCCESS)
        status = flush_stdout();
    if (status == EXIT_SUCCESS && !option_value(call->invocation, "--quiet"))
        print_timings(device, &timings);
    return status;
}

int call_run(struct command_call *call)
{
    struct call_resources run = {.call = call};
    int status = open_inputs(&run);
    if (status == EXIT_SUCCESS)
        status = connect_run(&run);
    if (status == EXIT_SUCCESS)
        status = describe_results(&run);
    if (status == EXIT_SUCCESS)
        status = find_lengths(&run);
    if (status == EXIT_SUCCESS)
        status = execute(&run);

    for (size_t i = 0; i < call->output_count; i++)
        output_close(&call->outputs[i]);
    kiln_close(run.connection);
    for (size_t i = 0; i < call->input_count; i++)
        input_close(&call->inputs[i]);
    return status;
}
