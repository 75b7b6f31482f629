/* The command that lists the operators, or describes one. */
#include "client/cli/command.h"
#include "client/cli/table.h"

#include <stdio.h>

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_printable(text) : json_null();
}

/* The parts of `text` between the separators, as a JSON array. */
static json_t *split(const char *text, const char *separator)
{
    json_t *parts = json_array();
    while (*text) {
        size_t length = strcspn(text, separator);
        char *part = strndup(text, length);
        append_or_drop(&parts, part ? json_printable(part) : NULL);
        free(part);
        text += length + (text[length] != '\0');
    }
    return parts;
}

static json_t *parameter_object(const kiln_parameter_info *parameter)
{
    return json_pack("{so so so so so so}", "name", json_printable(parameter->name), "kind",
                     json_printable(parameter->kind), "default", text_or_null(parameter->fallback),
                     "dtypes", text_or_null(parameter->dtypes), "shape",
                     text_or_null(parameter->shape), "meaning", json_printable(parameter->meaning));
}

static void add_object(void *objects, const kiln_operator_info *info)
{
    json_t *parameters = json_array();
    json_t *outputs = json_array();
    json_t *programs = json_array();
    for (size_t i = 0; i < info->parameter_count; i++)
        append_or_drop(&parameters, parameter_object(info->parameters[i]));
    for (size_t i = 0; i < info->output_count; i++)
        append_or_drop(&outputs,
                       json_pack("{so so}", "name", json_printable(info->outputs[i]->name),
                                 "meaning", json_printable(info->outputs[i]->meaning)));
    for (size_t i = 0; i < info->form_count; i++)
        append_or_drop(&programs, json_pack("{so so}", "given", split(info->forms[i]->given, " "),
                                            "lines", split(info->forms[i]->program, "\n")));
    append_or_drop(objects,
                   json_pack("{so so so so so so so so so}", "name", json_printable(info->name),
                             "aliases", split(info->aliases, " "), "family",
                             json_printable(info->family), "summary", json_printable(info->summary),
                             "parameters", parameters, "outputs", outputs, "programs", programs,
                             "example", split(info->example, " "), "unavailable",
                             text_or_null(info->absence)));
}

/* From here on, all text is printable. */

static const char *text_or(const json_t *object, const char *key, const char *instead)
{
    return text_of(object, key) ? text_of(object, key) : instead;
}

/* Each string of the array, between `before` and `after`. */
static void print_each(const json_t *object, const char *key, const char *before, const char *after)
{
    const json_t *strings = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(strings); i++)
        (void)printf("%s%s%s", before, json_string_value(json_array_get(strings, i)), after);
}

static void print_overview(const json_t *operators)
{
    const char *family = "";
    for (size_t i = 0; i < json_array_size(operators); i++) {
        const json_t *entry = json_array_get(operators, i);
        if (strcmp(family, text_of(entry, "family")) != 0)
            (void)printf("%s%s:\n", i ? "\n" : "", text_of(entry, "family"));
        family = text_of(entry, "family");
        (void)printf("  %-20s %s\n", text_of(entry, "name"), text_of(entry, "summary"));
        if (json_array_size(json_object_get(entry, "aliases")) > 0) {
            (void)printf("%22s Also:", "");
            print_each(entry, "aliases", " ", "");
            (void)putchar('\n');
        }
        if (text_of(entry, "unavailable"))
            (void)printf("%22s Not on this device: %s\n", "", text_of(entry, "unavailable"));
    }
    (void)puts("\n'kiln ops NAME' describes one, and 'kiln run NAME' runs it.");
}

static void print_parameter(const json_t *parameter)
{
    (void)printf("  %-16s %s", text_of(parameter, "name"), text_of(parameter, "kind"));
    if (text_of(parameter, "shape"))
        (void)printf(" %s", text_of(parameter, "shape"));
    if (text_of(parameter, "dtypes"))
        (void)printf(" of %s", text_of(parameter, "dtypes"));
    (void)printf("; %s%s\n%18s %s\n", text_of(parameter, "default") ? "default " : "",
                 text_or(parameter, "default", "required"), "", text_of(parameter, "meaning"));
}

static void print_operator(const json_t *entry)
{
    const json_t *parameters = json_object_get(entry, "parameters");
    const json_t *outputs = json_object_get(entry, "outputs");
    const json_t *programs = json_object_get(entry, "programs");
    (void)fputs(text_of(entry, "name"), stdout);
    print_each(entry, "aliases", ", ", "");
    (void)printf("\n  %s\n", text_of(entry, "summary"));
    if (text_of(entry, "unavailable"))
        (void)printf("  Not on this device: %s\n", text_of(entry, "unavailable"));

    (void)puts("\nArguments:");
    for (size_t i = 0; i < json_array_size(parameters); i++)
        print_parameter(json_array_get(parameters, i));
    (void)puts("\nResults:");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        (void)printf("  %-16s %s\n", text_of(json_array_get(outputs, i), "name"),
                     text_of(json_array_get(outputs, i), "meaning"));
    for (size_t i = 0; i < json_array_size(programs); i++) {
        const json_t *program = json_array_get(programs, i);
        bool conditional = json_array_size(json_object_get(program, "given")) > 0;
        (void)printf("\nProgram%s", conditional ? ", given" : i ? ", otherwise" : "");
        print_each(program, "given", " ", "");
        (void)puts(":");
        print_each(program, "lines", "  ", "\n");
    }
    (void)printf("\nExample:\n  kiln run %s", text_of(entry, "name"));
    print_each(entry, "example", " '", "'");
    (void)putchar('\n');
}

static int print_operators(const struct invocation *invocation, const char *device,
                           json_t *operators)
{
    if (!operators)
        return failed("out of memory");
    if (invocation->json)
        return print_json_line(
            json_pack("{so sO}", "device", json_printable(device), "operators", operators));
    if (invocation->operand_count == 1 && json_array_size(operators) == 1)
        print_operator(json_array_get(operators, 0));
    else
        print_overview(operators);
    return EXIT_SUCCESS;
}

static int ops(const struct invocation *invocation)
{
    kiln_connection *connection = connect_to_device(invocation, NULL);
    if (!connection)
        return EXIT_FAILURE;
    const char *name = invocation->operand_count ? invocation->operands[0] : NULL;
    json_t *operators = json_array();
    kiln_stream *stream = NULL;
    kiln_status outcome = kiln_stream_open(connection, &stream);
    if (outcome == KILN_OK)
        outcome = kiln_list_operators(stream, name, add_object, (void *)&operators);
    int status = check_status(connection, outcome);
    if (status == EXIT_SUCCESS)
        status = print_operators(invocation, kiln_device(connection), operators);
    json_decref(operators);
    kiln_close(connection);
    return status;
}

const struct command ops_command = {
    .name = "ops",
    .summary = "list the operators, or describe one",
    .usage = "[OPERATOR]",
    .help = "Lists the operators that 'kiln run' takes by name, and says which of them the device\n"
            "lacks and why. For one, gives its arguments, their defaults and dtypes, its results,\n"
            "its program and an example.\n"
            "\n"
            "  kiln ops layer_norm\n",
    .max_operands = 1,
    .run = ops,
};
