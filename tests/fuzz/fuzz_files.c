/*
 * The command's readers of files and values. An input is a line and then a file's bytes. The line
 * is a literal, or "-" for the file, with any :DTYPE and :SHAPE, or :TENSOR, after it.
 */
#include "client/cli/formats/array_file.h"
#include "client/cli/formats/literal.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/number.h"
#include "client/cli/input.h"
#include "tests/fuzz/fuzz.h"

#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

enum {
    MAX_PRINTED = 8,
    PIPE_BYTES = 4096 /* every pipe holds this many */
};

/* As in a terminal, where text is UTF-8. */
__attribute__((constructor)) static void set_locale(void)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
}

static bool same_real(enum dtype dtype, const char *a, const char *b)
{
    return memcmp(a, b, dtype_size(dtype)) == 0 ||
           (dtype_kind(dtype) == KIND_FLOAT && isnan(float_load(dtype, a)) &&
            isnan(float_load(dtype, b)));
}

static void check_reads_back(enum dtype dtype, const char *element)
{
    struct array_type type;
    struct failure failure;
    void *again = NULL;
    struct number_text printed = format_element(dtype, element, NOTATION_PYTHON);
    if (literal_parse(printed.text, dtype, &type, &again, &failure) != STATUS_OK)
        fail_msg("%s", failure.message);
    enum dtype part = dtype_of_parts(dtype);
    for (uint32_t at = 0; at < dtype_size(dtype); at += dtype_size(part))
        if (!same_real(part, element + at, (const char *)again + at))
            fail_msg("%s %s does not read back", dtype_name(dtype), printed.text);
    free(again);
}

static void check_saves(const struct array_type *type)
{
    char bytes[NPY_WRITTEN_HEADER_BYTES + 1] = "";
    size_t size = npy_format_header(type, bytes);
    struct npy_header header;
    struct failure failure;
    assert_int_equal(npy_parse_header(bytes, size, DTYPE_NONE, &header, &failure), STATUS_OK);
    assert_true(header.type.dtype == type->dtype && header.type.rank == type->rank);
    assert_memory_equal(header.type.shape, type->shape, type->rank * sizeof type->shape[0]);
}

/* Whole, and then from any element on, which must agree. The caller frees the elements. */
static char *read_file(struct dice *dice, const kiln_arg *arg, uint64_t count)
{
    size_t size = dtype_size((enum dtype)arg->dtype);
    uint64_t first = roll(dice, count);
    char *whole = malloc(count * size);
    char *rest = malloc((count - first) * size);
    assert_int_equal(arg->transfer(arg->data, 0, count, whole), 0);
    assert_int_equal(arg->transfer(arg->data, first, count - first, rest), 0);
    assert_int_equal(memcmp(rest, whole + first * size, (count - first) * size), 0);
    free(rest);
    return whole;
}

static void check_array(struct dice *dice, const kiln_arg *arg, size_t input_bytes)
{
    struct array_type type = {(enum dtype)arg->dtype, arg->ndim, {0}};
    memcpy(type.shape, arg->shape, sizeof type.shape);
    assert_true(dtype_is_valid(type.dtype) && type.rank <= LIMIT_DIMS && array_fits(&type));
    check_saves(&type);
    uint64_t count = array_elements(&type);
    assert_true(count <= input_bytes);
    if (count == 0)
        return;
    char *read = arg->kind == KILN_ARG_STREAMED ? read_file(dice, arg, count) : NULL;
    const char *elements = read ? read : arg->data;
    for (uint64_t i = count; i-- > 0 && count - i <= MAX_PRINTED;)
        check_reads_back(type.dtype, elements + i * dtype_size(type.dtype));
    free(read);
}

static void put_on_stdin(const uint8_t *bytes, size_t count, bool piped)
{
    int ends[2];
    if (piped) {
        assert_int_equal(pipe(ends), 0);
    } else {
        ends[0] = memfd_create("array", 0);
        ends[1] = dup(ends[0]);
    }
    assert_int_equal(write(ends[1], bytes, count), count);
    assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    assert_true(piped || lseek(STDIN_FILENO, 0, SEEK_SET) == 0);
    (void)close(ends[0]);
    (void)close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *line_end = memchr(data, '\n', size);
    size_t line = line_end ? (size_t)(line_end - data) : size;
    size_t file_bytes = line_end ? size - line - 1 : 0;
    /* So that no value names a file outside the working folder. */
    if (memchr(data, '/', line))
        return 0;

    struct dice dice = dice_of(data, size);
    char *value = strndup((const char *)data, line);
    struct input input = {.name = "x", .value = value};
    kiln_arg arg;
    put_on_stdin(data + size - file_bytes, file_bytes,
                 file_bytes <= PIPE_BYTES && roll(&dice, 8) == 0);
    if (input_open(&input, &arg) == EXIT_SUCCESS && (input.file || input.memory))
        check_array(&dice, &arg, size);
    input_close(&input);
    free(value);
    return 0;
}
