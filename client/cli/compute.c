/* The commands that run a program: transform, reduce and run. */
#include "client/cli/call.h"
#include "client/cli/safetensors.h"

#include <stdio.h>

#define VALUE_HELP                                                                                 \
    "VALUE is one of:\n"                                                                           \
    "  2.5  -3  1+2j  True  inf  a number, weak as in NumPy; 2:float32 gives it a dtype\n"         \
    "  [1,2,3]  [[1,2],[3,4]]    a list; [1,2,3]:float32 gives it a dtype\n"                       \
    "  FILE.npy                  a NumPy file, or - for standard input\n"                          \
    "  FILE.safetensors:TENSOR   a tensor; :TENSOR may be left out where there is only one\n"      \
    "  FILE:DTYPE[:D0xD1...]     a raw file, or what a void dtype in an .npy file holds\n"         \
    "  @NAME                     a named array (see 'kiln put')\n"                                 \
    "Where there is one input, NAME= may be left out, and it is x.\n"                              \
    "\n"                                                                                           \
    "FILE after -o is an .npy file, FILE.safetensors[:TENSOR], - for standard output, or @NAME.\n" \
    "A file appears whole or not at all, and a .safetensors file keeps its other tensors.\n"       \
    "With no -o, results are printed. Timings go to standard error.\n"

#define REDUCTIONS "sum prod min max ptp argmin argmax mean var std any all count_nonzero"
#define NAN_REDUCTIONS "nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar nanstd"
#define ALL_REDUCTIONS REDUCTIONS " " NAN_REDUCTIONS

static bool is_identifier(const char *text)
{
    return text[0] && identifier_length(text) == strlen(text);
}

/* An operator's alias may start with a digit. */
static bool is_word(const char *text)
{
    return is_identifier(text + strspn(text, "0123456789"));
}

/* No program ends as a file's name does. */
static int check_program_given(const struct invocation *invocation, const char *text)
{
    size_t length = strlen(text);
    bool is_npy = length >= 4 && strcmp(text + length - 4, ".npy") == 0;
    if (!(is_npy || safetensors_path_length(text) > 0) || strchr(text, '#'))
        return EXIT_SUCCESS;
    return usage_error(invocation, "'%s' stands where an expression should; inputs follow that",
                       text);
}

static int run_first_operand(const struct invocation *invocation, bool named_outputs)
{
    struct call call = {.invocation = invocation, .program = invocation->operands[0]};
    call.may_be_operator = named_outputs && is_word(call.program);
    int status = check_program_given(invocation, call.program);
    if (status == EXIT_SUCCESS)
        status = call_add_inputs(&call, 1);
    if (status == EXIT_SUCCESS)
        status = call_add_outputs(&call, named_outputs);
    return status == EXIT_SUCCESS ? call_run(&call) : status;
}

static int transform(const struct invocation *invocation)
{
    return run_first_operand(invocation, false);
}

static int run(const struct invocation *invocation)
{
    return run_first_operand(invocation, true);
}

static bool is_reduction(const char *op)
{
    char word[32];
    return is_identifier(op) && snprintf(word, sizeof word, " %s ", op) < (int)sizeof word &&
           strstr(" " ALL_REDUCTIONS " ", word);
}

/* N, or several with commas between. */
static bool is_axis_list(const char *text)
{
    int64_t axis = 0;
    do {
        text += *text == '-';
        if (!scan_length(&text, &axis))
            return false;
    } while (*text++ == ',');
    return text[-1] == '\0';
}

/* NULL where there is no memory. The caller frees it. */
static char *reduction_program(const char *op, const char *expression, const char *axis)
{
    char *program = NULL;
    int length = 0;
    if (!axis)
        length = asprintf(&program, "%s(%s)", op, expression);
    else if (strchr(axis, ','))
        length = asprintf(&program, "%s(%s, axis=(%s))", op, expression, axis);
    else
        length = asprintf(&program, "%s(%s, axis=%s)", op, expression, axis);
    return length < 0 ? NULL : program;
}

static int reduce(const struct invocation *invocation)
{
    const char *op = invocation->operands[0];
    const char *axis = option_value(invocation, "--axis");
    if (!is_reduction(op))
        return usage_error(invocation, "unknown reduction '%s'; there are " ALL_REDUCTIONS, op);
    if (axis && !is_axis_list(axis))
        return usage_error(invocation, "--axis takes a number such as -1, or several as 0,2");

    const char *expression = invocation->operand_count > 2 ? invocation->operands[1] : NULL;
    if (expression && binding_length(expression))
        return usage_error(invocation, "with several inputs, say what to reduce, as in "
                                       "kiln reduce sum 'a*b' a=... b=...");
    struct call call = {.invocation = invocation, .program_is_built = true};
    int status = expression ? check_program_given(invocation, expression) : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        status = call_add_inputs(&call, expression ? 2 : 1);
    if (status == EXIT_SUCCESS)
        status = call_add_outputs(&call, false);
    if (status != EXIT_SUCCESS)
        return status;

    char *program = reduction_program(op, expression ? expression : call.inputs[0].name, axis);
    call.program = program;
    status = program ? call_run(&call) : failed("out of memory");
    free(program);
    return status;
}

const struct command transform_command = {
    .name = "transform",
    .summary = "evaluate an expression over arrays",
    .usage = "EXPR NAME=VALUE... [-o FILE]",
    .help = "Evaluates a NumPy expression, written as after 'from numpy import *'.\n"
            "\n"
            "  kiln transform 'b + s*c' b=b.npy c=c.npy s=2.5 -o out.npy\n"
            "  kiln transform '-sqrt(x)' '[1,4,9]'\n"
            "\n" VALUE_HELP,
    .options = (const struct option_spec[]){{"--output", "-o", true, false}, {0}},
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = transform,
};

const struct command reduce_command = {
    .name = "reduce",
    .summary = "reduce an array or an expression",
    .usage = "OP [EXPR] NAME=VALUE... [--axis N] [-o FILE]",
    .help = "Reduces EXPR over all axes, or over those of --axis (such as -1, or 0,2). With one\n"
            "input, EXPR may be left out.\n"
            "\n"
            "  kiln reduce max data.npy\n"
            "  kiln reduce sum '(a - b)**2' a=a.npy b=b.npy --axis 0 -o sums.npy\n"
            "\n"
            "OP is one of:\n"
            "  " REDUCTIONS "\n"
            "  " NAN_REDUCTIONS "\n"
            "\n" VALUE_HELP,
    .options = (const struct option_spec[]){{"--output", "-o", true, false},
                                            {"--axis", NULL, true, false},
                                            {0}},
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .run = reduce,
};

const struct command run_command = {
    .name = "run",
    .summary = "run an operator, or a program with several results",
    .usage = "PROGRAM|OPERATOR NAME=VALUE... [-o [NAME=]FILE]...",
    .help = "Runs NumPy assignments, separated by ; or new lines. A last bare expression is named\n"
            "out. The results are the names given to -o; by default out if there is one, else\n"
            "every assigned name.\n"
            "\n"
            "  kiln run 'lo = min(x); hi = max(x); i = argmax(x)' data.npy\n"
            "  kiln run 'm = mean(x); y = x - m' data.npy -o y=centred.npy -o m=@mean\n"
            "\n"
            "A lone name is an operator (see 'kiln ops'). Its x may come first, with no name.\n"
            "\n"
            "  kiln run softmax scores.npy dim=0 -o y.npy\n"
            "\n" VALUE_HELP,
    .options = (const struct option_spec[]){{"--output", "-o", true, true}, {0}},
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
