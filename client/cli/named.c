/* The commands for arrays that stay on the device: put, get, ls and rm. */
#include "client/cli/call.h"
#include "client/cli/contents.h"
#include "client/cli/table.h"

#include <stdio.h>

/* The @ is optional where only a named array can be meant. */
static const char *array_name(const char *operand)
{
    return operand + (operand[0] == '@');
}

/* Runs the program that copies, with the named array as its output or its input. */
static int copy(const struct invocation *invocation, bool to_named)
{
    const char *name = array_name(invocation->operands[0]);
    if (!name[0] || (to_named && !invocation->operands[1][0]))
        return usage_error(invocation, "an argument is empty");
    char *reference = NULL;
    if (asprintf(&reference, "@%s", name) < 0)
        return failed("out of memory");

    struct command_call call = {.invocation = invocation, .program = "x", .input_count = 1};
    call.inputs[0] =
        (struct input){.name = "x", .value = to_named ? invocation->operands[1] : reference};
    int status = call_add_outputs(&call, false);
    if (to_named) {
        call.outputs[call.output_count++] = OUTPUT_INIT;
        call.outputs[0].target = reference;
        call.outputs[0].group = option_value(invocation, "--group");
    } else {
        call.outputs[0].tensor = name;
    }
    if (status == EXIT_SUCCESS)
        status = call_run(&call);
    free(reference);
    return status;
}

static int put(const struct invocation *invocation)
{
    return copy(invocation, true);
}

static int get(const struct invocation *invocation)
{
    return copy(invocation, false);
}

static uint64_t named_bytes(const kiln_named_info *array)
{
    struct array_type type = array_type_of((enum dtype)array->dtype, array->ndim, array->shape);
    return array_bytes(&type);
}

static void add_object(void *objects, const kiln_named_info *array)
{
    append_or_drop(
        objects,
        json_pack("{so ss so sI so so so}", "name", json_printable(array->name), "dtype",
                  kiln_dtype_name(array->dtype), "shape", json_shape(array->ndim, array->shape),
                  "bytes", (json_int_t)named_bytes(array), "device", json_printable(array->device),
                  "owner", json_printable(array->owner), "group",
                  array->group[0] ? json_printable(array->group) : json_null()));
}

static void add_row(void *rows, const kiln_named_info *array)
{
    append_or_drop(rows, json_pack("[osssooo]", json_printable(array->name),
                                   kiln_dtype_name(array->dtype),
                                   format_shape(array->ndim, array->shape).text,
                                   format_bytes(named_bytes(array)).text,
                                   json_printable(array->device), json_printable(array->owner),
                                   json_printable(array->group[0] ? array->group : "-")));
}

static int list_named(const struct invocation *invocation)
{
    json_t *list = invocation->json ? json_array()
                                    : json_pack("[[sssssss]]", "NAME", "DTYPE", "SHAPE", "SIZE",
                                                "DEVICE", "OWNER", "GROUP");
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    const char *from_environment = getenv("KILN_SOCKET");
    if (outcome == KILN_OK)
        outcome =
            kiln_list_named(connection, invocation->json ? add_object : add_row, (void *)&list);
    /* A user's own daemon exits when it holds no arrays, so no daemon means an empty list. */
    else if (outcome == KILN_NO_DAEMON && !invocation->socket &&
             !(from_environment && *from_environment))
        outcome = KILN_OK;
    int status = check_status(connection, outcome);
    kiln_close(connection);

    if (status == EXIT_SUCCESS && invocation->json)
        return print_json_line(json_pack("{so}", "arrays", list));
    if (status == EXIT_SUCCESS && json_array_size(list) != 1)
        return print_table(list);
    json_decref(list);
    return status;
}

static int ls(const struct invocation *invocation)
{
    return invocation->operand_count ? print_contents(invocation->operands[0], invocation->json)
                                     : list_named(invocation);
}

static int rm(const struct invocation *invocation)
{
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    int status = check_status(connection, outcome);
    json_t *removed = json_array();
    for (size_t i = 0; i < invocation->operand_count && outcome == KILN_OK; i++) {
        const char *name = array_name(invocation->operands[i]);
        if (check_status(connection, kiln_remove_named(connection, name)) == EXIT_SUCCESS)
            append_or_drop(&removed, json_printable(name));
        else
            status = EXIT_FAILURE;
    }
    kiln_close(connection);
    if (status == EXIT_SUCCESS && invocation->json)
        return print_json_line(json_pack("{so}", "removed", removed));
    json_decref(removed);
    return status;
}

const struct command put_command = {
    .name = "put",
    .summary = "keep an array on the device under a name",
    .usage = "NAME FILE [--group G]",
    .help = "Copies an array to the device, where later commands use it as @NAME. It replaces any\n"
            "array of that name in one step, and stays until 'kiln rm' or the daemon's end. FILE\n"
            "is any VALUE of 'kiln transform'.\n"
            "\n"
            "  kiln put weights w.npy\n"
            "  kiln reduce sum 'w*x' w=@weights x=x.npy\n"
            "\n"
            "With --group, the members of group G can read it, as @USER/NAME.\n",
    .options = (const struct option_spec[]){{"--group", NULL, true, false}, {0}},
    .min_operands = 2,
    .max_operands = 2,
    .run = put,
};

const struct command get_command = {
    .name = "get",
    .summary = "copy a named array back",
    .usage = "NAME [-o FILE]",
    .help = "Saves a named array as an .npy file or in FILE.safetensors[:TENSOR], or with -o -\n"
            "writes an .npy file to standard output. With no -o, prints it.\n"
            "An array that another user shares is USER/NAME.\n",
    .options = (const struct option_spec[]){{"--output", "-o", true, false}, {0}},
    .min_operands = 1,
    .max_operands = 1,
    .run = get,
};

const struct command ls_command = {
    .name = "ls",
    .summary = "list named arrays, or the tensors of a file",
    .usage = "[FILE] [--json]",
    .help =
        "Lists your named arrays, and those that others share with you. With a .safetensors or\n"
        ".npy FILE, or - for standard input, lists its tensors instead. Starts no daemon.\n",
    .max_operands = 1,
    .run = ls,
};

const struct command rm_command = {
    .name = "rm",
    .summary = "remove named arrays",
    .usage = "NAME...",
    .help = "Removes named arrays of yours. Whoever has one open keeps its data until they are\n"
            "done. Starts no daemon.\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = rm,
};
