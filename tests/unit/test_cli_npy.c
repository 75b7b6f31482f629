/* The .npy header reader and writer. */
#include "client/cli/formats/foreign.h"
#include "client/cli/formats/npy.h"

#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define HEADER(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape ", }\n"

static struct failure failure;

/* In memory of the exact size, so that a sanitizer sees any read past it. */
static enum status parse_bytes(const char *bytes, size_t count, enum dtype stated,
                               struct npy_header *header)
{
    char *copy = calloc(count + 1, 1);
    if (!copy)
        return STATUS_NO_MEMORY;
    memcpy(copy, bytes, count);
    enum status status = npy_parse_header(copy, count, stated, header, &failure);
    free(copy);
    return status;
}

static enum status parse(char version, const char *text, enum dtype stated,
                         struct npy_header *header)
{
    char bytes[512] = "\x93NUMPY";
    size_t preamble = version == 1 ? 10 : 12;
    bytes[6] = version;
    bytes[8] = (char)strlen(text);
    memcpy(bytes + preamble, text, strlen(text) + 1);
    return parse_bytes(bytes, preamble + strlen(text), stated, header);
}

static void reads_every_version_and_spelling(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "{'descr': '>f4', 'fortran_order': True, 'shape': (10, 5000000000), }   \n",
        "{u'descr': u'>f4', u'fortran_order': True, u'shape': (10L, 5000000000L), }\n",
        "{\"shape\":(10,5000000000,),\"fortran_order\":True,\"descr\":\">f4\"}\n",
    };
    for (char version = 1; version <= 3; version++) {
        for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
            struct npy_header header = {0};
            assert_int_equal(parse(version, texts[i], DTYPE_NONE, &header), STATUS_OK);
            assert_true(header.big_endian && header.fortran_order);
            assert_int_equal(header.type.dtype, DTYPE_FLOAT32);
            assert_string_equal(format_shape(header.type.rank, header.type.shape).text,
                                "(10, 5000000000)");
            assert_int_equal(header.data_offset, strlen(texts[i]) + (version == 1 ? 10 : 12));
        }
    }
}

static void finds_dtypes_that_numpy_lacks(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum dtype stated, found;
    } cases[] = {
        {HEADER("'<V2'", "()"), DTYPE_NONE, DTYPE_BFLOAT16},
        {HEADER("'|V2'", "()"), DTYPE_BFLOAT16, DTYPE_BFLOAT16},
        {HEADER("'<f1'", "()"), DTYPE_NONE, DTYPE_FLOAT8_E5M2},
        {HEADER("'<V1'", "()"), DTYPE_FLOAT8_E4M3FN, DTYPE_FLOAT8_E4M3FN},
        {HEADER("'|V16'", "()"), DTYPE_INT128, DTYPE_INT128},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct npy_header header = {0};
        assert_int_equal(parse(1, cases[i].text, cases[i].stated, &header), STATUS_OK);
        assert_int_equal(header.type.dtype, cases[i].found);
    }
}

static void names_the_cause_of_a_refusal(void **state)
{
    (void)state;
    static const struct {
        const char *text, *cause;
        enum dtype stated;
    } cases[] = {
        {HEADER("'<V1'", "()"), ":float8_e4m3fn", DTYPE_NONE},
        {HEADER("'|V2'", "()"), "cannot be float32", DTYPE_FLOAT32},
        {HEADER("'<f8'", "()"), "holds float64, not float32", DTYPE_FLOAT32},
        {HEADER("''", "()"), "unknown dtype", DTYPE_NONE},
        {HEADER("[('int8', '|V2')]", "()"), "structured", DTYPE_NONE},
        {HEADER("'<f4'", "(-1,)"), "a length", DTYPE_NONE},
        {HEADER("'<f4'", "(1 2)"), "','", DTYPE_NONE},
        {HEADER("'<f4'", "(99999999999999999999,)"), "a length", DTYPE_NONE},
        {HEADER("'<f4'", "(0, 4294967296, 4294967296)"), "no file holds", DTYPE_NONE},
        {HEADER("'<f4'", "(1,1,1,1,1,1,1,1,1)"), "more than 8", DTYPE_NONE},
        {"{'descr': '<f4', 'shape': ()}\n", "once each", DTYPE_NONE},
        {"{'shape': (), 'shape': (), 'shape': ()}\n", "once each", DTYPE_NONE},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': ()}\r", "text mode", DTYPE_NONE},
    };
    struct npy_header header;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_not_equal(parse(1, cases[i].text, cases[i].stated, &header), STATUS_OK);
        if (!strstr(failure.message, cases[i].cause))
            fail_msg("'%s' is not in '%s'", cases[i].cause, failure.message);
    }
    assert_int_not_equal(parse(4, HEADER("'<f4'", "()"), DTYPE_NONE, &header), STATUS_OK);
    assert_non_null(strstr(failure.message, "version 4.0"));
}

static void reads_back_what_it_writes(void **state)
{
    (void)state;
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        for (uint32_t rank = 0; rank <= LIMIT_DIMS; rank++) {
            struct array_type type = {dtype, rank, {3, 0, 1234567890123, 1, 2, 1, 7, 10}};
            char bytes[NPY_WRITTEN_HEADER_BYTES];
            size_t size = npy_format_header(&type, bytes);
            struct npy_header header = {0};
            assert_int_equal(size % 64, 0);
            assert_int_equal(parse_bytes(bytes, size, DTYPE_NONE, &header), STATUS_OK);
            assert_int_equal(header.data_offset, size);
            assert_int_equal(header.type.dtype, dtype);
            assert_int_equal(header.type.rank, rank);
            assert_memory_equal(header.type.shape, type.shape, rank * sizeof *type.shape);
        }
    }
}

static void survives_every_cut_and_changed_byte(void **state)
{
    (void)state;
    char bytes[NPY_WRITTEN_HEADER_BYTES];
    size_t size = npy_format_header(&(struct array_type){DTYPE_INT16, 2, {12, 3}}, bytes);
    struct npy_header header = {0};
    for (size_t at = 0; at < size; at++) {
        assert_int_not_equal(parse_bytes(bytes, at, DTYPE_NONE, &header), STATUS_OK);
        assert_non_null(strstr(failure.message, "truncated"));
        char kept = bytes[at];
        for (int value = 0; value < 256; value++) {
            bytes[at] = (char)value;
            if (parse_bytes(bytes, size, DTYPE_NONE, &header) == STATUS_OK)
                assert_true(dtype_is_valid(header.type.dtype) && header.data_offset == size);
        }
        bytes[at] = kept;
    }
}

static void tells_text_from_raw_data(void **state)
{
    (void)state;
    const float floats[] = {1, 2, 3, 4};
    assert_null(foreign_format((const char *)floats, sizeof floats));
    assert_null(foreign_format("AAAAAAAAAAAAAAAA", 16));
    assert_non_null(foreign_format("1.5, 2.5", 8));
    assert_non_null(foreign_format("time;value\r\n1;2\r\n", 17));
    assert_non_null(foreign_format("\377\3761\0,\0002\0\n\0", 10));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_version_and_spelling),
        cmocka_unit_test(finds_dtypes_that_numpy_lacks),
        cmocka_unit_test(names_the_cause_of_a_refusal),
        cmocka_unit_test(reads_back_what_it_writes),
        cmocka_unit_test(survives_every_cut_and_changed_byte),
        cmocka_unit_test(tells_text_from_raw_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
