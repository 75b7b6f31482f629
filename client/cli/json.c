#include "client/cli/json.h"

#include "client/cli/report.h"

#include <stdio.h>

void append_or_drop(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

json_t *json_printable(const char *text)
{
    char *copy = printable(text);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *json_shape(uint32_t rank, const int64_t *shape)
{
    json_t *lengths = json_array();
    for (uint32_t i = 0; i < rank; i++)
        append_or_drop(&lengths, json_integer(shape[i]));
    return lengths;
}

const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int print_json(json_t *value)
{
    if (!value)
        return failed("out of memory");
    /* A failed write is reported when the command ends. */
    (void)json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    json_decref(value);
    return EXIT_SUCCESS;
}

int print_json_line(json_t *value)
{
    int status = print_json(value);
    if (status == EXIT_SUCCESS)
        (void)putchar('\n');
    return status;
}
