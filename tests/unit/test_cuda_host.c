/* The CUDA worker's policies, geometry, launch tables and cubin cache. */
#include "daemon/cuda/codegen/compiler.h"
#include "daemon/cuda/codegen/source.h"
#include "daemon/cuda/codegen/table.h"
#include "tests/unit/cuda_rig.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> (1 + (*state >> 20) % 63);
}

static void dividing_by_multiplying_is_exact(void **state)
{
    uint64_t seed = 1;
    (void)state;
    for (int i = 0; i < 200000; i++) {
        uint64_t size = next_random(&seed) + 1, n = next_random(&seed);
        struct call_dimension dimension = call_dimension_make(size);
        /* Mistakes show beside a multiple of the divisor. */
        if (i % 2 && n >= size)
            n = n / size * size - (i % 4 == 1);
        uint64_t high = (uint64_t)((uint128_t)n * dimension.magic >> 64);
        assert_int_equal((n + high) >> dimension.shift, n / size);
    }
}

static char *source_of(const char *program, int64_t rows, int64_t columns)
{
    struct plan *plan = rig_plan(program, DTYPE_FLOAT32, rows, columns);
    struct geometry geometry = rig_geometry(plan->phases, 90, NULL);
    char *source = source_generate(plan->phases, &geometry);
    plan_destroy(plan);
    assert_non_null(source);
    return source;
}

static void source_holds_no_size_and_no_user_text(void **state)
{
    static const char *const programs[] = {"secret = a + s*b # secret", "secret = mean(a)",
                                           "secret = mean(a, axis=0)", "secret = a + b[0]"};
    (void)state;
    /* Over views, it matters whether the sizes keep vectors whole. */
    for (size_t turn = 0; turn < 2 * sizeof programs / sizeof *programs; turn++) {
        int64_t odd = turn % 2;
        char *one = source_of(programs[turn / 2], 4000 + odd, 4100 + odd);
        char *other = source_of(programs[turn / 2], 4004 + odd, 4104 + 3 * odd);
        assert_string_equal(one, other);
        assert_null(strstr(one, "secret"));
        free(one);
        free(other);
    }
}

static uint32_t head_at(const char *program, uint64_t a, uint64_t b, uint64_t out, uint32_t *blocks)
{
    struct plan *plan = rig_plan(program, DTYPE_FLOAT32, 1, 4096);
    struct geometry geometry = rig_geometry(plan->phases, 90, NULL);
    struct job job = {.addresses = {a, b, 0, 0, out}};
    struct part part = {&job, 0, 0, 1};
    struct call_memory memory = {0};
    struct table table;
    struct call_tiles tiles;

    *blocks = table_write_call(table.words, &part, plan->phases, &geometry, &memory);
    memcpy(&tiles, table.words + 1 + plan->phases->operand_count, sizeof tiles);
    plan_destroy(plan);
    return tiles.head;
}

static void a_head_aligns_a_maps_output_or_all_of_a_reductions_inputs(void **state)
{
    uint32_t blocks;
    (void)state;
    assert_int_equal(head_at("a + b", 0x1000, 0x2010, 0x3000, &blocks), 0);
    assert_int_equal(blocks, 1);
    assert_int_equal(head_at("a + b", 0x1004, 0x2014, 0x3004, &blocks), 31);
    assert_int_equal(blocks, 2);
    assert_int_equal(head_at("a + b", 0x1000, 0x2004, 0x3008, &blocks), 30);
    assert_int_equal(head_at("a < b", 0x1004, 0x2004, 0x3001, &blocks), 127);
    assert_int_equal(head_at("sum(a * b)", 0x1008, 0x2018, 0x3004, &blocks), 30);
    assert_int_equal(head_at("sum(a * b)", 0x1008, 0x2004, 0x3000, &blocks), CALL_UNALIGNED);
}

static void scratch_is_small_beside_the_input(void **state)
{
    static const char *const programs[] = {"sum(a)", "argmax(a, axis=0)", "sum(a, axis=1)"};
    uint64_t seed = 2;
    (void)state;
    for (int i = 0; i < 600; i++) {
        int64_t rows = (int64_t)(next_random(&seed) % 2000000) + 2;
        int64_t columns = (int64_t)(next_random(&seed) % 2000000) + 2;
        struct plan *plan = rig_plan(programs[i % 3], DTYPE_FLOAT64, rows, columns);
        struct geometry geometry = rig_geometry(plan->phases, 90, NULL);
        assert_true(geometry.scratch_bytes <= 4096 + (uint64_t)(rows * columns) * 8 / 2);
        assert_true(geometry.tiling.width_tiles <= UINT32_MAX);
        plan_destroy(plan);
    }
}

static enum status load_text(const char *text, uint32_t architecture, struct policy **policy,
                             struct failure *failure)
{
    char path[] = "/tmp/kiln-policy-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);
    enum status status = policy_load(architecture, "NVIDIA X", path, policy, failure);
    unlink(path);
    return status;
}

static void check_row_layout(const struct phase *phase, const struct geometry *geometry,
                             uint32_t architecture)
{
    const struct row_layout *layout = &geometry->rows;
    uint32_t threads = geometry->variant.threads, vector = geometry->vector;
    assert_in_range(threads, 32, 1024);
    assert_in_range(layout->cluster, 1, architecture >= 90 ? 8 : 1);
    assert_int_equal(geometry->tiling.tile_rows * layout->lanes,
                     threads * layout->cluster * layout->depth);
    assert_true(layout->cluster == 1 || geometry->tiling.tile_rows == 1);
    assert_true(layout->depth == 1 || layout->lanes <= 32);
    assert_true(!layout->held || layout->lanes * geometry->unroll >= phase->width / vector);
    assert_true(layout->edges ? layout->edges * layout->lanes >= 2 * vector - 2
                              : phase->width % vector == 0);
    assert_true(geometry->tiling.width_tiles == 1 ||
                (layout->splits && geometry->tiling.tile_width % vector == 0));
}

static void a_rows_threads_cover_it_at_any_width(void **state)
{
    static const char *const programs[] = {"argmax(a, 1)", "exp(a) / sum(exp(a), 1)[:, None]"};
    static const char *const variants[] = {"flight=256", "threads=32,flight=1,vector=4",
                                           "threads=1024,flight=1024", "algorithm=plain"};
    uint32_t turn = 0;
    (void)state;
    for (int64_t width = 2; width < 3000000; width += width / 12 + 1) {
        for (size_t i = 0; i < 2; i++) {
            struct plan *plan = rig_plan(programs[i], width % 3 ? DTYPE_FLOAT16 : DTYPE_INT8,
                                         width % 5 ? 100000 : 3, width);
            uint32_t architecture = width % 7 ? 90 : 80;
            struct geometry geometry =
                rig_geometry(plan->phases, architecture, variants[(turn++ / 2) % 4]);
            check_row_layout(plan->phases, &geometry, architecture);
            plan_destroy(plan);
        }
    }
}

#define POLICY_FOR(target, rule) "{\"for\": \"" target "\", \"rules\": [{\"skeleton\": " rule "}]}"
#define POLICIES(list) "{\"kiln_policy\": 1,\r\n\"policies\": [" list "]}"

static void a_cards_rules_come_before_the_shipped_ones(void **state)
{
    static const char text[] = "\xef\xbb\xbf" POLICIES(
        POLICY_FOR("NVIDIA Y", "\"map\", \"variant\": \"threads=64\"") "," POLICY_FOR(
            "NVIDIA X",
            "\"map\", \"element\": 4, \"max_bytes\": 100, \"variant\": \"threads=32\""));
    struct policy *policy, *shipped;
    struct failure failure;
    struct policy_key key = {SKELETON_MAP, 4, 2, 100, 0};
    (void)state;

    assert_int_equal(load_text(text, 87, &policy, &failure), STATUS_OK);
    assert_int_equal(policy_load(86, "", NULL, &shipped, &failure), STATUS_OK);
    assert_int_equal(policy_choose(policy, &key).threads, 32);
    key.bytes = 1 << 30;
    struct variant chosen = policy_choose(policy, &key), expected = policy_choose(shipped, &key);
    assert_memory_equal(&chosen, &expected, sizeof chosen);
    policy_free(policy);
    policy_free(shipped);
}

static void a_stored_policy_of_format_1_opens_whole(void **state)
{
    /* Each of its rules has a `flight` of its own. */
    static const struct {
        struct policy_key key;
        uint32_t flight;
    } cases[] = {
        {{SKELETON_MAP, 4, 2, 4096, 0}, 1},           {{SKELETON_MAP, 4, 2, 4097, 0}, 2},
        {{SKELETON_MAP, 2, 2, 4096, 0}, 2},           {{SKELETON_MAP, 4, 1, 4096, 0}, 2},
        {{SKELETON_ROW_PROGRAM, 4, 1, 4096, 512}, 3}, {{SKELETON_ROWS, 4, 1, 4096, 512}, 4},
        {{SKELETON_ROW_PROGRAM, 4, 1, 4096, 513}, 5}, {{SKELETON_STRIDED_MAP, 4, 1, 4096, 0}, 6},
        {{SKELETON_TRANSPOSE, 4, 1, 4096, 0}, 7},     {{SKELETON_COLUMNS, 4, 1, 4096, 0}, 8},
        {{SKELETON_REDUCE, 4, 1, 4096, 0}, 1024},
    };
    const char *sources = getenv("srcdir"); /* from `make check`; a bundle's tests run at its top */
    char path[PATH_MAX];
    struct policy *policy;
    struct failure failure;
    (void)state;

    snprintf(path, sizeof path, "%s/tests/frozen/policy.json", sources ? sources : ".");
    if (policy_load(90, "NVIDIA X", path, &policy, &failure))
        fail_msg("%s", failure.message);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(policy_choose(policy, &cases[i].key).flight, cases[i].flight);
    policy_free(policy);
}

static void a_wrong_policy_file_names_its_fault(void **state)
{
    static const char *const cases[][2] = {
        {"", "not JSON at line 1"},
        {"\xff\xfe{", "UTF-8"},
        {"[]", "kiln tune writes one"},
        {"{\"kiln_policy\": 2}", "newer Kiln"},
        {POLICIES("{\"rules\": []}"), "for"},
        {POLICIES(POLICY_FOR("other", "\"scan\", \"variant\": \"\"")), "not 'scan'"},
        {POLICIES(POLICY_FOR("other", "\"map\", \"variant\": \"threads=48\"")), "power of two"},
        {POLICIES(POLICY_FOR("other", "\"map\", \"variant\": \"load=fast\"")), "streaming"},
        {POLICIES(POLICY_FOR("other", "\"map\", \"variant\": \"speed\"")), "'speed'"},
        {POLICIES(POLICY_FOR("other", "\"map\", \"size\": 4, \"variant\": \"\"")), "size"},
        {POLICIES(POLICY_FOR("sm_80", "\"map\", \"variant\": \"algorithm=bulk\"")), "sm_90"},
    };
    struct policy *policy;
    struct failure failure;
    (void)state;

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(load_text(cases[i][0], 80, &policy, &failure), STATUS_INVALID);
        if (!strstr(failure.message, cases[i][1]))
            fail_msg("'%s' does not say '%s'", failure.message, cases[i][1]);
    }
    assert_int_equal(policy_load(70, "", NULL, &policy, &failure), STATUS_DEVICE);
}

static bool build_is_cached(const struct compiler *compiler)
{
    struct cubin cubin;
    struct failure failure;
    assert_int_equal(
        compiler_build(compiler, "#include \"kernels/common/hold.cuh\"\n", &cubin, &failure), 0);
    assert_memory_equal(cubin.bytes, "\177ELF", 4);
    free(cubin.bytes);
    return cubin.cached;
}

static void a_damaged_cubin_is_compiled_again(void **state)
{
    char folder[] = "/tmp/kiln-cubins-XXXXXX", pattern[64];
    struct compiler compiler;
    glob_t entries;
    (void)state;

    assert_int_equal(compiler_init(&compiler, 90, mkdtemp(folder), &(struct failure){0}),
                     STATUS_OK);
    assert_false(build_is_cached(&compiler));
    assert_true(build_is_cached(&compiler));
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);

    FILE *entry = fopen(entries.gl_pathv[0], "r+e");
    assert_non_null(entry);
    fseek(entry, 500, SEEK_SET);
    fputs("damage", entry);
    fclose(entry);
    assert_false(build_is_cached(&compiler));
    assert_int_equal(truncate(entries.gl_pathv[0], 10), 0);
    assert_false(build_is_cached(&compiler));
    assert_true(build_is_cached(&compiler));

    unlink(entries.gl_pathv[0]);
    globfree(&entries);
    assert_int_equal(rmdir(folder), 0);
    assert_false(build_is_cached(&compiler));
}

static bool has_cubin(const char *folder, uint8_t name)
{
    struct cubin cubin;
    bool found = cubin_store_read(folder, &(struct digest){{name}}, &cubin);
    if (found)
        free(cubin.bytes);
    return found;
}

static void the_cache_drops_what_was_longest_unused(void **state)
{
    char folder[] = "/tmp/kiln-cubins-XXXXXX", other[64], bytes[1000] = {0};
    struct cubin cubin = {bytes, sizeof bytes, false};
    struct cubin_budget budget = {.limit = 4000};
    (void)state;

    snprintf(other, sizeof other, "%s/notes.cubin", mkdtemp(folder));
    assert_int_equal(symlink("elsewhere", other), 0);
    for (uint8_t name = 0; name < 5; name++) {
        cubin_store_write(folder, &(struct digest){{name}}, &cubin);
        cubin_store_trim(folder, &budget, cubin.size);
        usleep(12000); /* files' times are coarse */
        assert_true(has_cubin(folder, 0));
    }
    for (uint8_t name = 1; name < 5; name++)
        assert_int_equal(has_cubin(folder, name), name >= 3);

    cubin_store_trim(folder, &(struct cubin_budget){0}, 0);
    assert_int_equal(unlink(other), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dividing_by_multiplying_is_exact),
        cmocka_unit_test(source_holds_no_size_and_no_user_text),
        cmocka_unit_test(a_head_aligns_a_maps_output_or_all_of_a_reductions_inputs),
        cmocka_unit_test(scratch_is_small_beside_the_input),
        cmocka_unit_test(a_rows_threads_cover_it_at_any_width),
        cmocka_unit_test(a_cards_rules_come_before_the_shipped_ones),
        cmocka_unit_test(a_stored_policy_of_format_1_opens_whole),
        cmocka_unit_test(a_wrong_policy_file_names_its_fault),
        cmocka_unit_test(a_damaged_cubin_is_compiled_again),
        cmocka_unit_test(the_cache_drops_what_was_longest_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
