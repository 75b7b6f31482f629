/* The commands that run a program: transform, reduce and run. */
#include "client/cli/call.h"
#include "client/cli/formats/safetensors.h"
#include "proto/reduction.h"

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

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

/* Catches a file name given as the program. A real program could end in one only in a comment. */
static int check_program_given(const struct invocation *invocation, const char *text)
{
    if (strchr(text, '#'))
        return EXIT_SUCCESS;
    if (ends_with(text, ".py"))
        return usage_error(invocation, "a program is given as its text, as with \"$(cat %s)\"",
                           text);
    if (ends_with(text, ".npy") || safetensors_path_length(text) > 0)
        return usage_error(invocation, "'%s' stands where an expression should; inputs follow that",
                           text);
    return EXIT_SUCCESS;
}

static int run_first_operand(const struct invocation *invocation, bool named_outputs)
{
    struct command_call call = {.invocation = invocation, .program = invocation->operands[0]};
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

/* Otherwise ddof=1 would be taken as an unused input, and silently give the wrong answer. */
static int check_no_keywords(const struct invocation *invocation)
{
    static const char *const keywords[] = {"axis", "keepdims", "dtype", "ddof", "dim", "keepdim"};
    const char *expression = invocation->operands[1];
    for (size_t i = 2; i < invocation->operand_count; i++) {
        const char *operand = invocation->operands[i];
        for (size_t k = 0; k < sizeof keywords / sizeof *keywords; k++) {
            size_t length = strlen(keywords[k]);
            if (binding_length(operand) != length || strncmp(operand, keywords[k], length) != 0 ||
                strstr(expression, keywords[k]))
                continue;
            if (strcmp(keywords[k], "dim") == 0)
                return usage_error(invocation, "reduce takes --axis %s, not %s",
                                   operand + length + 1, operand);
            return usage_error(invocation,
                               "of NumPy's keywords, reduce has only --axis; write the call "
                               "out, as in kiln run '%s(x, %s)'",
                               invocation->operands[0], operand);
        }
    }
    return EXIT_SUCCESS;
}

static int run_reduction(struct command_call *call, struct reduction_text text)
{
    static char program[LIMIT_PROGRAM_BYTES + 1];
    for (size_t i = 0; i < call->input_count; i++)
        text.op_is_hidden |= strcmp(call->inputs[i].name, text.op) == 0;
    struct failure failure;
    if (reduction_write(&text, program, &failure) != STATUS_OK)
        return failed("%s", failure.message);
    call->program = program;
    return call_run(call);
}

static int reduce(const struct invocation *invocation)
{
    const char *op = invocation->operands[0];
    const char *axis = option_value(invocation, "--axis");
    if (!is_reduction(op))
        return usage_error(invocation, "unknown reduction '%s'; there are " ALL_REDUCTIONS, op);
    if (axis && !is_axis_list(axis))
        return usage_error(invocation, "--axis takes a number such as -1, or several as 0,2");
    if (check_no_keywords(invocation) != EXIT_SUCCESS)
        return EXIT_USAGE;

    const char *expression = invocation->operand_count > 2 ? invocation->operands[1] : NULL;
    if (expression && binding_length(expression))
        return usage_error(invocation, "with several inputs, say what to reduce, as in "
                                       "kiln reduce sum 'a*b' a=... b=...");
    struct command_call call = {.invocation = invocation, .program_is_built = true};
    int status = expression ? check_program_given(invocation, expression) : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        status = call_add_inputs(&call, expression ? 2 : 1);
    if (status == EXIT_SUCCESS)
        status = call_add_outputs(&call, false);
    if (status != EXIT_SUCCESS)
        return status;
    if (!expression)
        expression = call.inputs[0].name;
    return run_reduction(&call,
                         (struct reduction_text){.op = op, .expression = expression, .axis = axis});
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
