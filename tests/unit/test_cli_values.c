/* Numbers and lists on the command line, and how elements and other text are printed. */
#include "client/cli/formats/literal.h"
#include "client/cli/formats/number.h"
#include "client/cli/report.h"

#include <locale.h>
#include <math.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static struct failure failure;

static void prints_numbers_as_python_does(void **state)
{
    (void)state;
    static const struct {
        const char *text, *python, *json;
        enum dtype dtype;
    } cases[] = {
        {"true", "True", "true", DTYPE_BOOL},
        {"-0x80", "-128", "-128", DTYPE_INT8},
        {"1e3", "1000", "1000", DTYPE_UINT16},
        {"18446744073709551615", "18446744073709551615", "18446744073709551615", DTYPE_UINT64},
        {"-170141183460469231731687303715884105728", "-170141183460469231731687303715884105728",
         "-170141183460469231731687303715884105728", DTYPE_INT128},
        {"0.1", "0.1", "0.1", DTYPE_FLOAT16},
        {"0.1", "0.1", "0.1", DTYPE_FLOAT32},
        {"3.14159", "3.14", "3.14", DTYPE_BFLOAT16},
        {"464", "448.0", "448.0", DTYPE_FLOAT8_E4M3FN},
        {"2049", "2048.0", "2048.0", DTYPE_FLOAT16},
        {"2051", "2052.0", "2052.0", DTYPE_FLOAT16},
        {"6e-8", "6e-08", "6e-08", DTYPE_FLOAT16},
        {"-0.0", "-0.0", "-0.0", DTYPE_FLOAT64},
        {"0.0001", "0.0001", "0.0001", DTYPE_FLOAT64},
        {"0.00001", "1e-05", "1e-05", DTYPE_FLOAT64},
        {"1e16", "1e+16", "1e+16", DTYPE_FLOAT64},
        {"12345678901234568", "1.2345678901234568e+16", "1.2345678901234568e+16", DTYPE_FLOAT64},
        {"4.9e-324", "5e-324", "5e-324", DTYPE_FLOAT64},
        {"0x1p-44", "5.684341886080802e-14", "5.684341886080802e-14", DTYPE_FLOAT64},
        {"-inf", "-inf", "\"-inf\"", DTYPE_FLOAT8_E5M2},
        {"-nan", "nan", "\"nan\"", DTYPE_FLOAT8_E4M3FN},
        {"(1-0.1j)", "(1-0.1j)", "[1.0, -0.1]", DTYPE_COMPLEX64},
        {"infj", "(0+infj)", "[0.0, \"inf\"]", DTYPE_COMPLEX128},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct array_type type;
        void *data = NULL;
        enum dtype dtype = cases[i].dtype;
        assert_int_equal(literal_parse(cases[i].text, dtype, &type, &data, &failure), STATUS_OK);
        assert_string_equal(format_element(dtype, data, NOTATION_PYTHON).text, cases[i].python);
        assert_string_equal(format_element(dtype, data, NOTATION_JSON).text, cases[i].json);
        free(data);
    }
}

static void printed_floats_read_back_exactly(void **state)
{
    (void)state;
    for (enum dtype dtype = DTYPE_FLOAT8_E4M3FN; dtype <= DTYPE_FLOAT64; dtype++) {
        /* An odd step visits every pattern of a narrow float. */
        uint64_t bits = 0;
        for (int i = 0; i < (dtype_size(dtype) == 1 ? 256 : 65536); i++) {
            bits += 0x9e3779b97f4a7c15;
            if (isnan(float_load(dtype, &bits)))
                continue;
            struct number_text printed = format_element(dtype, &bits, NOTATION_PYTHON);
            struct array_type type;
            void *data = NULL;
            assert_int_equal(literal_parse(printed.text, dtype, &type, &data, &failure), STATUS_OK);
            assert_memory_equal(data, &bits, dtype_size(dtype));
            free(data);
        }
    }
}

static void lists_get_numpys_dtype_and_shape(void **state)
{
    (void)state;
    static const struct {
        const char *text, *shape;
        enum dtype dtype;
    } cases[] = {
        {"[]", "(0,)", DTYPE_FLOAT64},
        {"[[],[]]", "(2, 0)", DTYPE_FLOAT64},
        {"[True,False]", "(2,)", DTYPE_BOOL},
        {" [ [1, True,],\r\n [-3,4] ] ", "(2, 2)", DTYPE_INT64},
        {"[9223372036854775808]", "(1,)", DTYPE_UINT64},
        {"[-1,9223372036854775808]", "(2,)", DTYPE_INT128},
        {"[[[1,2.,nan]]]", "(1, 1, 3)", DTYPE_FLOAT64},
        {"[1,2 + 3j]", "(2,)", DTYPE_COMPLEX128},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct array_type type;
        void *data = NULL;
        assert_int_equal(literal_parse(cases[i].text, DTYPE_NONE, &type, &data, &failure),
                         STATUS_OK);
        assert_int_equal(type.dtype, cases[i].dtype);
        assert_string_equal(format_shape(type.rank, type.shape).text, cases[i].shape);
        free(data);
    }
}

static void bad_lists_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *text, *cause;
        enum dtype dtype;
    } cases[] = {
        {"[[1,2],[3]]", "ragged", DTYPE_NONE},
        {"[1,[2]]", "ragged", DTYPE_NONE},
        {"[[],[[]]]", "ragged", DTYPE_NONE},
        {"[[],1]", "ragged", DTYPE_NONE},
        {"[1 2]", "',' or ']' at character 4", DTYPE_NONE},
        {"[1,,2]", "a number at character 4", DTYPE_NONE},
        {"[1,000]", "000 begins with a zero", DTYPE_NONE},
        {"[1,", "quote it", DTYPE_NONE},
        {"[1]]", "nothing more", DTYPE_NONE},
        {"[[[[[[[[[1]]]]]]]]]", "at most 8", DTYPE_NONE},
        {"[170141183460469231731687303715884105728]", "range for int128", DTYPE_NONE},
        {"[1e999]", "range for float64", DTYPE_NONE},
        {"[127,128]", "128 is out of range for int8", DTYPE_INT8},
        {"[-1]", "range for uint64", DTYPE_UINT64},
        {"[2]", "range for bool", DTYPE_BOOL},
        {"[1.5]", "not a whole number", DTYPE_INT32},
        {"[nan]", "not a whole number", DTYPE_INT32},
        {"[inf]", "range for int128", DTYPE_INT128},
        {"[1j]", "is complex", DTYPE_FLOAT32},
        {"[65520]", "range for float16", DTYPE_FLOAT16},
        {"[inf]", "range for float8_e4m3fn", DTYPE_FLOAT8_E4M3FN},
        {"[1e39j]", "range for complex64", DTYPE_COMPLEX64},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct array_type type;
        void *data = NULL;
        assert_int_not_equal(literal_parse(cases[i].text, cases[i].dtype, &type, &data, &failure),
                             STATUS_OK);
        if (!strstr(failure.message, cases[i].cause))
            fail_msg("'%s' is not in '%s'", cases[i].cause, failure.message);
    }
}

static void file_names_are_not_numbers(void **state)
{
    (void)state;
    static const char *const names[] = {"",       "-",       "1.npy", "info", "nan.npy", "1e",
                                        "2j.bin", "Trueish", "1+2",   "(1",   "1,5"};
    struct number number;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_false(number_from_text(names[i], &number));
}

static void text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    char *text = printable("d\xc3\xa9j\xc3\xa0 \x1b[2J\n\xc2\x9b \xff \xe2\x80");
    assert_string_equal(text, "d\xc3\xa9j\xc3\xa0 \\x1b[2J\\x0a\\xc2\\x9b \\xff \\xe2\\x80");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prints_numbers_as_python_does),
        cmocka_unit_test(printed_floats_read_back_exactly),
        cmocka_unit_test(lists_get_numpys_dtype_and_shape),
        cmocka_unit_test(bad_lists_are_refused_with_the_cause),
        cmocka_unit_test(file_names_are_not_numbers),
        cmocka_unit_test(text_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
