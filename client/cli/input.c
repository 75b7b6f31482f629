#include "client/cli/input.h"

#include "client/cli/formats/array_file.h"
#include "client/cli/formats/literal.h"
#include "client/cli/formats/safetensors.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

size_t identifier_length(const char *text)
{
    size_t length = 0;
    /* Beyond ASCII, the daemon knows which characters are letters. */
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || !isascii(text[length]))
        length++;
    return isdigit((unsigned char)text[0]) ? 0 : length;
}

size_t binding_length(const char *text)
{
    size_t length = identifier_length(text);
    return text[length] == '=' && text[length + 1] != '=' ? length : 0;
}

bool input_is_named_array(const struct input *input)
{
    return input->value[0] == '@';
}

bool input_is_stdin(const struct input *input)
{
    return strcmp(input->value, "-") == 0 || strncmp(input->value, "-:", 2) == 0;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool is_literal(const char *text)
{
    struct number number;
    return number_from_text(text, &number) ||
           (text[strspn(text, " \t\r\n")] == '[' && !exists(text));
}

static int open_scalar(struct input *input, const struct number *number, kiln_arg *arg)
{
    if (number->too_large)
        return failed("%s: %s is out of range for %s", input->name, input->value,
                      number->kind == NUMBER_INT ? "int128; add .0 to make it a float" : "float64");
    if (number->kind == NUMBER_COMPLEX) {
        *arg = kiln_complex(input->name, number->real, number->imag);
    } else if (number->kind == NUMBER_FLOAT) {
        *arg = kiln_float(input->name, number->real);
    } else {
        *arg = number->kind == NUMBER_BOOL ? kiln_bool(input->name, 0) : kiln_int(input->name, 0);
        memcpy(arg->integer, &number->integer, sizeof arg->integer);
    }
    return EXIT_SUCCESS;
}

static int open_file(struct input *input, const char *path, const char *tensor,
                     struct array_type type, kiln_arg *arg)
{
    input->file = array_file_open(path, tensor, &type);
    if (!input->file)
        return EXIT_FAILURE;
    *arg = kiln_streamed(input->name, array_file_read, input->file, (kiln_dtype)type.dtype,
                         type.rank, type.shape);
    arg->flags = array_file_is_reordered(input->file) ? KILN_REORDERED : 0;
    return EXIT_SUCCESS;
}

/* `type` holds what followed `source` in the value. */
static int open_array(struct input *input, const char *source, struct array_type type,
                      kiln_arg *arg)
{
    if (!is_literal(source))
        return open_file(input, source, NULL, type, arg);
    if (type.rank > 0)
        return failed("%s: only a raw file takes a shape; nest the list, or use reshape",
                      input->name);
    struct failure failure;
    if (literal_parse(source, type.dtype, &type, &input->memory, &failure) != STATUS_OK)
        return failed("%s: %s", input->name, failure.message);
    *arg = kiln_memory(input->name, input->memory, (kiln_dtype)type.dtype, type.rank, type.shape);
    return EXIT_SUCCESS;
}

static int parse_shape(const char *text, struct array_type *type)
{
    const char *at = text;
    bool valid = true;
    do {
        if (type->rank == LIMIT_DIMS)
            return failed("the shape %s has more than %d dimensions", text, LIMIT_DIMS);
        valid = scan_length(&at, &type->shape[type->rank++]) && (*at == 'x' || *at == '\0');
    } while (valid && *at++ == 'x');
    if (!valid)
        return failed("'%s' is not a shape; write lengths with x between them, as in 480x640",
                      text);
    return array_fits(type) ? EXIT_SUCCESS : failed("no file holds the shape %s", text);
}

/* Takes SOURCE:DTYPE[:SHAPE] or FILE:TENSOR apart, in `text`. Names may have colons too. */
static int open_with_suffix(struct input *input, char *text, kiln_arg *arg)
{
    struct array_type type = {0};
    size_t path_length = safetensors_path_length(text);
    if (path_length > 0 && text[path_length] == ':') {
        text[path_length] = '\0';
        return open_file(input, text, text + path_length + 1, type, arg);
    }
    const char *shape = NULL;
    for (char *colon = strrchr(text, ':'); colon; colon = strrchr(text, ':')) {
        *colon = '\0';
        const char *field = colon + 1;
        type.dtype = dtype_from_name(field, strlen(field));
        if (type.dtype) {
            if (shape && parse_shape(shape, &type) != EXIT_SUCCESS)
                return EXIT_FAILURE;
            return open_array(input, text, type, arg);
        }
        if (is_literal(text))
            return unknown_dtype(field);
        if (strcmp(text, "-") == 0 || exists(text))
            return open_file(input, text, input->value + (field - text), type, arg);
        if (shape)
            break;
        shape = field;
    }
    return open_array(input, input->value, type, arg);
}

int input_open(struct input *input, kiln_arg *arg)
{
    struct number number;
    if (number_from_text(input->value, &number))
        return open_scalar(input, &number, arg);
    if (exists(input->value))
        return open_array(input, input->value, (struct array_type){0}, arg);

    const char *value = input->value;
    if (strcmp(value, "None") == 0)
        return failed("%s: None is not a value; leave the input out", input->name);
    if (strpbrk(value, "0123456789") && !value[strspn(value, "0123456789+-*/.,_e() ")])
        return failed("%s: '%s' is not a number, a list or a file; write a number as 1234.5, and a "
                      "list as [1,2,3]",
                      input->name, value);
    char *text = strdup(value);
    int status = text ? open_with_suffix(input, text, arg) : failed("out of memory");
    free(text);
    return status;
}

void input_close(struct input *input)
{
    array_file_close(input->file);
    free(input->memory);
}
