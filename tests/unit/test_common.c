#include "daemon/common/list.h"
#include "daemon/common/log.h"
#include "daemon/common/map.h"
#include "daemon/common/number.h"
#include "tests/unit/sockets.h"

#include <stdlib.h>
#include <string.h>

static void a_map_agrees_with_an_array(void **state)
{
    (void)state;
    enum {
        KEYS = 300
    };
    static char values[7];
    void *expected[KEYS] = {0};
    unsigned short seed[3] = {1, 2, 3};
    struct map map = {0};

    for (int step = 0; step < 20000; step++) {
        uint64_t index = (uint64_t)nrand48(seed) % KEYS;
        uint64_t key = index << 55; /* 0 too, and alike in all the low bits */
        assert_ptr_equal(map_get(&map, key), expected[index]);
        if (nrand48(seed) % 3) {
            expected[index] = &values[step % 7];
            assert_true(map_put(&map, key, expected[index]));
        } else {
            assert_ptr_equal(map_remove(&map, key), expected[index]);
            expected[index] = NULL;
        }
    }

    size_t present = 0, visited = 0, cursor = 0;
    for (int i = 0; i < KEYS; i++)
        present += expected[i] != NULL;
    while (map_next(&map, &cursor))
        visited++;
    assert_int_equal(map.count, present);
    assert_int_equal(visited, present);
    map_free(&map);
    assert_null(map_get(&map, 0));
}

static void a_list_keeps_its_order_through_splicing_and_removal(void **state)
{
    (void)state;
    struct list first, second, links[5];
    list_init(&first);
    list_init(&second);
    for (int i = 0; i < 5; i++)
        list_append(i < 2 ? &first : &second, &links[i]);
    list_splice(&first, &second);
    assert_true(list_is_empty(&second));

    list_for_each (link, &first) {
        if ((link - links) % 2)
            list_remove(link);
    }
    list_remove(&links[1]);
    for (int i = 0; i < 5; i += 2)
        assert_ptr_equal(list_pop(&first), &links[i]);
    assert_null(list_pop(&first));
}

static void sizes_take_binary_units(void **state)
{
    (void)state;
    const struct {
        const char *text;
        uint64_t value;
    } cases[] = {{"0", 0},          {"010", 10},       {"4k", 4096},
                 {"3MiB", 3 << 20}, {"1G", 1UL << 30}, {"16777215T", 16777215UL << 40}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct failure failure;
        uint64_t value = 1;
        assert_int_equal(number_parse_size("-s", cases[i].text, 0, UINT64_MAX, &value, &failure),
                         0);
        assert_int_equal(value, cases[i].value);
    }
}

static void what_is_no_number_is_refused_by_name(void **state)
{
    (void)state;
    const char *const cases[] = {"",   "-1",  " 1",  "1 ",        "1.5",
                                 "1x", "1KB", "0x1", "16777216T", "18446744073709551616"};
    struct failure failure;
    uint64_t value;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_true(number_parse_size("--size", cases[i], 0, UINT64_MAX, &value, &failure));
        assert_non_null(strstr(failure.message, "--size"));
        assert_true(number_parse("--count", cases[i], 0, UINT64_MAX, &value, &failure));
    }
    assert_true(number_parse("--count", "1", 2, 4, &value, &failure));
    assert_true(number_parse("--count", "5", 2, 4, &value, &failure));
    assert_false(number_parse("--count", "4", 2, 4, &value, &failure));
    assert_true(number_parse_size("--size", "1K", 0, 1023, &value, &failure));
}

static void a_log_line_is_one_write_of_plain_text(void **state)
{
    const struct sockets *sockets = *state;
    char line[128] = {0};
    int usual = dup(STDERR_FILENO);
    dup2(sockets->far, STDERR_FILENO);
    log_line("name %s", "a\nb\x1b[2J\xc2\x9b é \x9b \xe2\x80\xa8 \xc0\x8a € \xe2\x82");
    dup2(usual, STDERR_FILENO);
    close(usual);

    assert_true(recv(sockets->near, line, sizeof line - 1, MSG_DONTWAIT) > 0);
    assert_string_equal(line + strcspn(line, ":"), ": name a?b?[2J?? é ? ??? ?? € ??\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(a_list_keeps_its_order_through_splicing_and_removal),
        cmocka_unit_test(sizes_take_binary_units),
        cmocka_unit_test(what_is_no_number_is_refused_by_name),
        cmocka_unit_test_setup_teardown(a_log_line_is_one_write_of_plain_text, sockets_open,
                                        sockets_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
