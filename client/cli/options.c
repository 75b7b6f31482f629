/* Not getopt: here a word such as -x*2 or -5 is an operand. */
#include "client/cli/command.h"

#include <stdarg.h>
#include <stdio.h>

static const struct option_spec common_options[] = {
    {.name = "--socket", .takes_value = true},
    {.name = "--device", .takes_value = true},
    {.name = "--json", .repeats = true},
    {.name = "--help", .alias = "-h", .repeats = true},
    {.name = "--version", .repeats = true},
    {.name = "--quiet", .repeats = true},
    {0},
};

int usage_error(const struct invocation *invocation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);

    const struct command *command = invocation->command;
    if (command)
        (void)fprintf(stderr, "Usage: kiln %s %s\nTry 'kiln %s --help'.\n", command->name,
                      command->usage, command->name);
    else
        (void)fputs("Try 'kiln --help'.\n", stderr);
    return EXIT_USAGE;
}

const char *option_value(const struct invocation *invocation, const char *name)
{
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].spec->name, name) == 0)
            return invocation->options[i].value;
    }
    return NULL;
}

int option_number(const struct invocation *invocation, const char *name, unsigned long least,
                  unsigned long most, unsigned long *value)
{
    const char *text = option_value(invocation, name);
    char *end;
    if (!text)
        return EXIT_SUCCESS;
    *value = strtoul(text, &end, 10);
    if (end == text || *end || *value < least || *value > most)
        return usage_error(invocation, "%s takes a whole number from %lu to %lu, not '%s'", name,
                           least, most, text);
    return EXIT_SUCCESS;
}

static const struct option_spec *find_in(const struct option_spec *spec, const char *word)
{
    size_t length = strcspn(word, "=");
    for (; spec && spec->name; spec++) {
        if (strlen(spec->name) == length && strncmp(spec->name, word, length) == 0)
            return spec;
        if (spec->alias && strcmp(spec->alias, word) == 0)
            return spec;
    }
    return NULL;
}

static const struct option_spec *find_option(const struct command *command, const char *word)
{
    const struct option_spec *spec = find_in(common_options, word);
    return spec || !command ? spec : find_in(command->options, word);
}

/* Leaves `*word` at the last word that it used. */
static int add_option(struct invocation *invocation, const struct option_spec *spec, char ***word)
{
    const char *equals = strchr(**word, '=');
    const char *value = "";
    if (equals && !spec->takes_value)
        return usage_error(invocation, "%s takes no value", spec->name);
    if (spec->takes_value) {
        const char *spelling = equals ? spec->name : **word;
        value = equals ? equals + 1 : *++*word;
        if (!value || !*value || (!equals && strncmp(value, "--", 2) == 0))
            return usage_error(invocation, "%s needs a value", spelling);
        if (!spec->repeats && option_value(invocation, spec->name))
            return usage_error(invocation, "%s is given twice", spelling);
    }
    invocation->options[invocation->option_count++] = (struct given_option){spec, value};
    return EXIT_SUCCESS;
}

static int add_operand(struct invocation *invocation, const struct command *const *commands,
                       const char *word)
{
    if (invocation->command) {
        invocation->operands[invocation->operand_count++] = word;
        return EXIT_SUCCESS;
    }
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, word) == 0) {
            invocation->command = *commands;
            return EXIT_SUCCESS;
        }
    }
    return usage_error(invocation, "unknown %s '%s'", word[0] == '-' ? "option" : "command", word);
}

int invocation_parse(struct invocation *invocation, const struct command *const *commands,
                     char **argv)
{
    size_t room = 1;
    while (argv[room - 1])
        room++;
    *invocation = (struct invocation){
        .operands = (const char **)calloc(room, sizeof *invocation->operands),
        .options = calloc(room, sizeof *invocation->options),
    };
    if (!invocation->operands || !invocation->options)
        return failed("out of memory");

    bool options_ended = false;
    for (char **word = argv; *word; word++) {
        const struct option_spec *spec = find_option(invocation->command, *word);
        int status = EXIT_SUCCESS;
        if (options_ended || (!spec && strncmp(*word, "--", 2) != 0))
            status = add_operand(invocation, commands, *word);
        else if (spec)
            status = add_option(invocation, spec, &word);
        else if (strcmp(*word, "--") == 0)
            options_ended = true;
        else
            status = usage_error(invocation, "unknown option '%s'", *word);
        if (status != EXIT_SUCCESS)
            return status;
    }
    invocation->socket = option_value(invocation, "--socket");
    invocation->device = option_value(invocation, "--device");
    invocation->json = option_value(invocation, "--json") != NULL;
    return EXIT_SUCCESS;
}

void invocation_free(struct invocation *invocation)
{
    free((void *)invocation->operands);
    free(invocation->options);
}
