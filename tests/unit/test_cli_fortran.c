/* Fortran-order files, with blocks small enough that bands and transposed copies have edges. */
#include "client/cli/formats/fortran.h"
#include "client/cli/io.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    OFFSET = 10,
    MAX_BYTES = 1 << 18
};

static unsigned char stored[MAX_BYTES], expected[MAX_BYTES], found[MAX_BYTES];

/* Fills `expected` too. */
static int make_file(const struct array_type *type)
{
    size_t size = dtype_size(type->dtype);
    uint32_t random = 1;
    assert_true(array_bytes(type) <= MAX_BYTES);
    for (size_t i = 0; i < array_bytes(type); i++) {
        random = random * 1664525 + 1013904223;
        stored[i] = (unsigned char)(random >> 24);
    }
    for (uint64_t from = 0; from < array_elements(type); from++) {
        uint64_t to = 0;
        uint64_t rest = from;
        for (uint32_t d = 0; d < type->rank; d++) {
            to = to * (uint64_t)type->shape[d] + rest % (uint64_t)type->shape[d];
            rest /= (uint64_t)type->shape[d];
        }
        memcpy(expected + to * size, stored + from * size, size);
    }
    int fd = -1;
    assert_int_equal(scratch_open(&fd), 0);
    assert_int_equal(write_at(fd, stored, array_bytes(type), OFFSET), 0);
    return fd;
}

static void read_backwards(int fd, const struct array_type *type, uint64_t block_bytes)
{
    struct fortran_reader *reader = fortran_open(fd, OFFSET, type, block_bytes);
    assert_non_null(reader);
    memset(found, 0, sizeof found);
    for (uint64_t end = array_elements(type); end > 0;) {
        uint64_t count = end < 777 ? end : 777;
        end -= count;
        bool in_scratch = false;
        assert_int_equal(
            fortran_read(reader, end, count, found + end * dtype_size(type->dtype), &in_scratch),
            0);
    }
    fortran_close(reader);
    assert_memory_equal(found, expected, array_bytes(type));
}

static void gives_c_order_for_any_block_size(void **state)
{
    (void)state;
    static const struct array_type types[] = {
        {DTYPE_INT8, 2, {3001, 3}},          {DTYPE_INT16, 2, {3, 3001}},
        {DTYPE_FLOAT32, 2, {131, 67}},       {DTYPE_FLOAT64, 3, {2, 1501, 2}},
        {DTYPE_INT128, 5, {67, 1, 3, 5, 2}}, {DTYPE_INT8, 8, {2, 3, 4, 2, 3, 5, 2, 3}},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        assert_true(fortran_order_differs(&types[i]));
        int fd = make_file(&types[i]);
        for (uint64_t block_bytes = 256; block_bytes <= MAX_BYTES; block_bytes *= 4)
            read_backwards(fd, &types[i], block_bytes);
        close(fd);
    }
}

static void blames_a_file_that_shrank(void **state)
{
    (void)state;
    const struct array_type type = {DTYPE_INT32, 2, {50, 50}};
    int fd = make_file(&type);
    assert_int_equal(ftruncate(fd, 5000), 0);
    for (uint64_t block_bytes = 256; block_bytes <= MAX_BYTES; block_bytes *= 256) {
        struct fortran_reader *reader = fortran_open(fd, OFFSET, &type, block_bytes);
        bool in_scratch = true;
        assert_int_equal(fortran_read(reader, 0, 2500, found, &in_scratch), ENODATA);
        assert_false(in_scratch);
        fortran_close(reader);
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_c_order_for_any_block_size),
        cmocka_unit_test(blames_a_file_that_shrank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
