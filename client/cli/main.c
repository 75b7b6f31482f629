#include "client/cli/command.h"
#include "proto/standard_descriptors.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

static const struct command *const commands[] = {
    &transform_command, &reduce_command, &run_command,     &ops_command,
    &put_command,       &get_command,    &ls_command,      &rm_command,
    &status_command,    &top_command,    &metrics_command, &doctor_command,
    &bench_command,     &tune_command,   &stop_command,    NULL,
};

static const char common_help[] =
    "Options of every command:\n"
    "  --socket PATH  the daemon's socket (KILN_SOCKET); by default your own, then the system's\n"
    "  --device DEV   auto, cpu, cuda:N or a GPU's UUID (KILN_DEVICE)\n"
    "  --json         print one JSON object\n"
    "  --quiet        print no line of timings\n"
    "  -h, --help     print this help\n"
    "  --version      print the version\n"
    "\n"
    "Exit status: 0 done, 1 refused or failed, 2 wrong usage.\n";

static void print_overview(FILE *out)
{
    (void)fputs("Usage: kiln COMMAND [ARGUMENT...]\n\n"
                "Runs NumPy expressions on a device that the Kiln daemon keeps warm.\n\n"
                "  kiln transform 'b + s*c' b=b.npy c=c.npy s=2.5 -o out.npy\n"
                "  kiln reduce sum '(a - b)**2' a=a.npy b=b.npy\n\n"
                "Commands, each with its own --help:\n",
                out);
    for (const struct command *const *command = commands; *command; command++)
        (void)fprintf(out, "  %-10s %s\n", (*command)->name, (*command)->summary);
    (void)fprintf(out, "\n%s", common_help);
}

static int dispatch(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    bool help = option_value(invocation, "--help") != NULL;
    if (option_value(invocation, "--version")) {
        (void)printf("kiln %s\n", kiln_version());
        return EXIT_SUCCESS;
    }
    if (!command) {
        print_overview(help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (help) {
        (void)printf("Usage: kiln %s %s\n\n%s\n%s", command->name, command->usage, command->help,
                     common_help);
        return EXIT_SUCCESS;
    }
    if (invocation->operand_count < command->min_operands)
        return usage_error(invocation, "too few arguments");
    if (invocation->operand_count > command->max_operands)
        return usage_error(invocation, "unexpected argument '%s'",
                           invocation->operands[command->max_operands]);
    return command->run(invocation);
}

int main(int argc, char **argv)
{
    if (!reserve_standard_descriptors())
        return failed("cannot open /dev/null");
    /* Text is taken as UTF-8, and numbers never follow the user's locale. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    /* Past the limit on file size, a write then fails as it does on a full disk. */
    (void)signal(SIGXFSZ, SIG_IGN);

    struct invocation invocation;
    int status = invocation_parse(&invocation, commands, argc > 0 ? argv + 1 : argv);
    if (status == EXIT_SUCCESS)
        status = dispatch(&invocation);
    invocation_free(&invocation);
    return status == EXIT_SUCCESS ? flush_stdout() : status;
}
