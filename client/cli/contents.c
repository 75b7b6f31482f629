#include "client/cli/contents.h"

#include "client/cli/formats/array_file.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/report.h"
#include "client/cli/table.h"

#include <string.h>

/* As format_shape(), but a file's tensor may have any number of dimensions. */
static json_t *shape_as_tuple(const json_t *shape)
{
    char *list = json_dumps(shape, JSON_EMBED);
    json_t *text =
        list ? json_sprintf("(%s%s)", list, json_array_size(shape) == 1 ? "," : "") : NULL;
    free(list);
    return text;
}

/* An .npy file's array has no name. */
static json_t *entry_of(const struct tensor *tensor, const char *dtype, bool as_json)
{
    if (as_json)
        return json_pack("{ss? ss sO sI}", "name", tensor->name, "dtype", dtype, "shape",
                         tensor->shape, "bytes", (json_int_t)tensor->bytes);
    return json_pack("[ooos]", json_printable(tensor->name ? tensor->name : "-"),
                     json_printable(dtype), shape_as_tuple(tensor->shape),
                     format_bytes(tensor->bytes).text);
}

static int by_name(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;
    return strverscmp(a->name, b->name);
}

/* By name, so that two files' lists can be compared whatever the order of their data. */
static void add_tensors(json_t **list, struct safetensors *index, bool as_json)
{
    qsort(index->tensors, index->count, sizeof *index->tensors, by_name);
    for (size_t i = 0; i < index->count; i++) {
        const struct tensor *tensor = &index->tensors[i];
        enum dtype dtype = safetensors_dtype(tensor->code);
        append_or_drop(list, entry_of(tensor, dtype ? dtype_name(dtype) : tensor->code, as_json));
    }
}

static void add_array(json_t **list, const struct array_type *type, bool as_json)
{
    struct tensor array = {.shape = json_shape(type->rank, type->shape),
                           .bytes = array_bytes(type)};
    append_or_drop(list, entry_of(&array, dtype_name(type->dtype), as_json));
    json_decref(array.shape);
}

int print_contents(const char *path, bool as_json)
{
    struct safetensors index = {0};
    struct array_type type;
    int status = array_file_list(path, &index, &type);
    if (status == EXIT_SUCCESS) {
        json_t *list =
            as_json ? json_array() : json_pack("[[ssss]]", "NAME", "DTYPE", "SHAPE", "SIZE");
        if (type.dtype)
            add_array(&list, &type, as_json);
        else
            add_tensors(&list, &index, as_json);
        status = as_json ? print_json_line(json_pack("{so}", "tensors", list)) : print_table(list);
    }
    safetensors_free(&index);
    return status;
}
