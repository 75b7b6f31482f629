#include "client/cli/formats/safetensors.h"

#include "client/cli/formats/foreign.h"
#include "client/cli/formats/npy.h"
#include "client/cli/io.h"
#include "client/cli/report.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_LISTED_NAMES = 24
};

static const char *const codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",           [DTYPE_INT8] = "I8",
    [DTYPE_INT16] = "I16",           [DTYPE_INT32] = "I32",
    [DTYPE_INT64] = "I64",           [DTYPE_UINT8] = "U8",
    [DTYPE_UINT16] = "U16",          [DTYPE_UINT32] = "U32",
    [DTYPE_UINT64] = "U64",          [DTYPE_FLOAT8_E4M3FN] = "F8_E4M3",
    [DTYPE_FLOAT8_E5M2] = "F8_E5M2", [DTYPE_FLOAT16] = "F16",
    [DTYPE_BFLOAT16] = "BF16",       [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64",         [DTYPE_COMPLEX64] = "C64",
};

const char *safetensors_code(enum dtype dtype)
{
    return codes[dtype];
}

enum dtype safetensors_dtype(const char *code)
{
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        if (codes[dtype] && strcmp(codes[dtype], code) == 0)
            return dtype;
    }
    return DTYPE_NONE;
}

size_t safetensors_path_length(const char *text)
{
    for (const char *at = text; (at = strcasestr(at, SAFETENSORS_SUFFIX)) != NULL;) {
        at += strlen(SAFETENSORS_SUFFIX);
        if (*at == ':' || *at == '\0')
            return (size_t)(at - text);
    }
    return 0;
}

static uint64_t header_length(const char *bytes)
{
    uint64_t length = 0;
    memcpy(&length, bytes, sizeof length);
    return le64toh(length);
}

bool safetensors_recognised(const char *bytes, size_t count)
{
    const char *json = bytes + SAFETENSORS_LENGTH_BYTES;
    return count >= SAFETENSORS_LENGTH_BYTES + 2 && header_length(bytes) >= 2 &&
           header_length(bytes) <= UINT32_MAX && json[0] == '{' && json[1] &&
           strchr("\"} \t\r\n", json[1]);
}

int safetensors_begin(struct safetensors *index, const char *label, const char *bytes, size_t count)
{
    if (count < SAFETENSORS_LENGTH_BYTES)
        return failed("%s: the file is truncated: it has only %zu bytes; save or copy it again",
                      label, count);
    uint64_t length = header_length(bytes);
    if (length <= SAFETENSORS_MAX_HEADER_BYTES) {
        index->data_offset = SAFETENSORS_LENGTH_BYTES + length;
        return EXIT_SUCCESS;
    }
    if (npy_has_magic(bytes, count))
        return failed("%s: this is an .npy file, which has no tensors; name it so", label);
    const char *foreign = foreign_format(bytes, count);
    if (foreign)
        return failed("%s is not a .safetensors file: %s", label, foreign);
    return failed("%s: its header claims %" PRIu64 " bytes, and the limit is %d; the file is "
                  "damaged, too large or of another format",
                  label, length, SAFETENSORS_MAX_HEADER_BYTES);
}

static bool is_shape(const json_t *shape)
{
    for (size_t i = 0; i < json_array_size(shape); i++) {
        const json_t *length = json_array_get(shape, i);
        if (!json_is_integer(length) || json_integer_value(length) < 0)
            return false;
    }
    return json_is_array(shape);
}

static int add_tensor(struct safetensors *index, const char *label, const char *name, json_t *entry)
{
    struct tensor tensor = {.name = name};
    json_int_t begin = 0;
    json_int_t end = 0;
    json_error_t error;
    const char *fault = NULL;
    if (json_unpack_ex(entry, &error, 0, "{ss so s[II!]}", "dtype", &tensor.code, "shape",
                       &tensor.shape, "data_offsets", &begin, &end) != 0)
        fault = error.text;
    else if (!is_shape(tensor.shape))
        fault = "its shape is not a list of lengths";
    else if (begin < 0 || end < begin)
        fault = "its data_offsets are not a range";
    if (fault)
        return failed("%s: the header is damaged at the tensor '%.200s': %s", label, name, fault);
    tensor.begin = (uint64_t)begin;
    tensor.bytes = (uint64_t)(end - begin);
    index->tensors[index->count++] = tensor;
    return EXIT_SUCCESS;
}

static int by_position(const void *left, const void *right)
{
    const struct tensor *a = left;
    const struct tensor *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int list_tensors(struct safetensors *index, const char *label)
{
    if (!json_is_object(index->header))
        return failed("%s: the header is damaged: it is not a JSON object", label);
    index->tensors = calloc(json_object_size(index->header) + 1, sizeof *index->tensors);
    if (!index->tensors)
        return failed("out of memory");
    for (void *at = json_object_iter(index->header); at;
         at = json_object_iter_next(index->header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, SAFETENSORS_METADATA) != 0 &&
            add_tensor(index, label, name, json_object_iter_value(at)) != EXIT_SUCCESS)
            return EXIT_FAILURE;
    }
    qsort(index->tensors, index->count, sizeof *index->tensors, by_position);
    for (size_t i = 0; i < index->count; i++) {
        const struct tensor *tensor = &index->tensors[i];
        if (tensor->begin != index->data_bytes)
            return failed("%s: the header is damaged: the tensor '%.200s' %s", label, tensor->name,
                          tensor->begin < index->data_bytes ? "overlaps another"
                                                            : "follows a gap in the data");
        index->data_bytes += tensor->bytes;
    }
    return EXIT_SUCCESS;
}

int safetensors_read(struct safetensors *index, const char *label, int fd, uint64_t start,
                     uint64_t size)
{
    if (size < index->data_offset)
        return failed("%s: the file is truncated: its header takes %" PRIu64
                      " bytes, and there are %" PRIu64 "; save or copy it again",
                      label, index->data_offset, size);
    size_t length = index->data_offset - SAFETENSORS_LENGTH_BYTES;
    char *text = malloc(length + 1);
    if (!text)
        return failed("out of memory");
    json_error_t fault;
    int error = read_at(fd, text, length, start + SAFETENSORS_LENGTH_BYTES);
    if (!error)
        index->header = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    free(text);
    if (error)
        return failed("%s: %s", label, strerror(error));
    if (!index->header)
        return failed("%s: the header is damaged at byte %d: %s", label,
                      fault.position + SAFETENSORS_LENGTH_BYTES, fault.text);
    return list_tensors(index, label);
}

int safetensors_check_size(const struct safetensors *index, const char *label, uint64_t size)
{
    uint64_t expected = index->data_offset + index->data_bytes;
    if (size < expected)
        return failed("%s: the file is truncated: its tensors end at byte %" PRIu64
                      ", and there are %" PRIu64 "; save or copy it again",
                      label, expected, size);
    if (size > expected)
        return failed("%s: the file is damaged: it goes on after its tensors end at byte %" PRIu64
                      "; copy it again in binary mode",
                      label, expected);
    return EXIT_SUCCESS;
}

static size_t count_containing(const struct safetensors *index, const char *part)
{
    size_t count = 0;
    for (size_t i = 0; i < index->count; i++)
        count += strcasestr(index->tensors[i].name, part) != NULL;
    return count;
}

/* A model has hundreds of tensors, so in a large file list only names containing the one wanted. */
static void list_names(FILE *out, const struct safetensors *index, const char *wanted)
{
    bool search = wanted && index->count > MAX_LISTED_NAMES && count_containing(index, wanted) > 0;
    const char *part = search ? wanted : "";
    size_t listed = 0;
    (void)fprintf(out, search ? "of its %zu, these contain that:" : "it has %zu:", index->count);
    for (size_t i = 0; i < index->count && listed < MAX_LISTED_NAMES; i++) {
        if (strcasestr(index->tensors[i].name, part))
            (void)fprintf(out, "%s '%.200s'", listed++ ? "," : "", index->tensors[i].name);
    }
    size_t left = count_containing(index, part) - listed;
    if (left > 0)
        (void)fprintf(
            out, " and %zu more; give part of a name to search, or list them with 'kiln ls FILE'",
            left);
}

static int no_such_tensor(const struct safetensors *index, const char *label, const char *name)
{
    if (index->count == 0)
        return failed("%s: the file holds no tensors", label);
    char *names = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&names, &length);
    if (out)
        list_names(out, index, name);
    if (!out || fclose(out) != 0)
        complain("out of memory");
    else if (name)
        complain("%s: there is no tensor '%s'; %s", label, name, names);
    else
        complain("%s: name a tensor, as FILE:TENSOR; %s", label, names);
    free(names);
    return EXIT_FAILURE;
}

static int type_of(const struct tensor *tensor, const char *label, struct array_type *type)
{
    size_t rank = json_array_size(tensor->shape);
    *type = (struct array_type){.dtype = safetensors_dtype(tensor->code), .rank = (uint32_t)rank};
    if (!type->dtype)
        return failed("%s: the tensor '%.200s' has the dtype %.40s, which Kiln lacks", label,
                      tensor->name, tensor->code);
    if (rank > LIMIT_DIMS)
        return failed("%s: the tensor '%.200s' has %zu dimensions, and the limit is %d", label,
                      tensor->name, rank, LIMIT_DIMS);
    for (size_t i = 0; i < rank; i++)
        type->shape[i] = json_integer_value(json_array_get(tensor->shape, i));
    if (array_fits(type) && array_bytes(type) == tensor->bytes)
        return EXIT_SUCCESS;
    return failed("%s: the header is damaged: the tensor '%.200s' has %" PRIu64
                  " bytes, which is not the size of %s of shape %s",
                  label, tensor->name, tensor->bytes, dtype_name(type->dtype),
                  format_shape(type->rank, type->shape).text);
}

int safetensors_find(const struct safetensors *index, const char *label, const char *name,
                     struct array_type *type, uint64_t *offset)
{
    for (size_t i = 0; i < index->count; i++) {
        const struct tensor *tensor = &index->tensors[i];
        if (name ? strcmp(tensor->name, name) == 0 : index->count == 1) {
            *offset = index->data_offset + tensor->begin;
            return type_of(tensor, label, type);
        }
    }
    return no_such_tensor(index, label, name);
}

void safetensors_free(struct safetensors *index)
{
    free(index->tensors);
    json_decref(index->header);
}
