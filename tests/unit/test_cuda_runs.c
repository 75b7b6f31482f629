/* How strided maps, transposes and column reductions are laid over threads and launches. */
#include "daemon/cuda/codegen/table.h"
#include "tests/unit/cuda_rig.h"

#include <string.h>
#include <sys/param.h>

#define PAIRS "where(arange(2) == 0, a[..., None], b[..., None])"

static void runs_follow_the_layouts(void **state)
{
    static const struct {
        const char *program;
        int64_t columns;
        uint32_t vector, fold;
        bool turns, alignable;
    } cases[] = {
        {"a[:, ::-1]", 4096, 8, 1, false, true},
        {"a[:, ::-1]", 4099, 8, 1, false, false},
        {"a[:, 1:] + 1", 4096, 8, 1, false, false},
        {"a[:, ::2] + 1", 4096, 8, 1, false, true},
        {"a[:, :7] + 1", 4096, 1, 1, false, true},
        {"a + b[0]", 4096, 8, 2, false, true},
        {PAIRS, 4096, 4, 2, false, true},
        {"a.reshape(-1, 3).T", 4098, 8, 3, false, true},
        {"a.T", 4096, 8, 1, true, true},
        {"a.T", 4099, 8, 1, true, false},
        {"sum(a, axis=0)", 4096, 8, 1, false, true},
        {"sum(a.reshape(-1, 3), axis=0)", 4098, 8, 3, false, true},
        {"sum(a, axis=0)", 4099, 8, 1, false, false},
    };
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct plan *plan = rig_plan(cases[i].program, DTYPE_FLOAT16, 1024, cases[i].columns);
        struct geometry geometry = rig_geometry(plan->phases, 90, "vector=16,flight=64");
        const struct runs *runs = &geometry.runs;
        if (geometry.vector != cases[i].vector || runs->fold != cases[i].fold ||
            (runs->patch_x != 0) != cases[i].turns || runs->alignable != cases[i].alignable)
            fail_msg("case %zu: vector %u, fold %u, patch %u, alignable %d", i, geometry.vector,
                     runs->fold, runs->patch_x, runs->alignable);
        plan_destroy(plan);
    }
}

static void indices_are_narrow_only_where_they_fit(void **state)
{
    (void)state;
    for (int64_t rows = 1 << 14; rows <= 1 << 15; rows *= 2) {
        struct plan *plan = rig_plan("a[:, :16] + 1", DTYPE_INT8, rows + 1, 1 << 16);
        assert_int_equal(rig_geometry(plan->phases, 90, NULL).runs.narrow, rows < 1 << 15);
        plan_destroy(plan);
    }
}

static struct call_tiles launch_of(const struct phase *phase, const struct geometry *geometry,
                                   const struct part *part)
{
    struct call_memory memory = {0};
    struct table table;
    struct call_tiles tiles;
    uint32_t blocks = table_write_call(table.words, part, phase, geometry, &memory);
    memcpy(&tiles, table.words + 1 + phase->operand_count, sizeof tiles);
    assert_int_equal(blocks, tiles.tile_count);
    return tiles;
}

static void check_slices(const char *program, const struct job *job, enum run_mode mode)
{
    struct plan *plan = rig_plan(program, DTYPE_FLOAT32, 1000, 1000);
    struct geometry geometry = rig_geometry(plan->phases, 90, "flight=64");
    uint64_t count = tiling_count(&geometry.tiling), next = 0;

    for (uint64_t first = 0; first < count; first += 7) {
        struct part part = {job, 0, first, MIN(7, count - first)};
        struct call_tiles tiles = launch_of(plan->phases, &geometry, &part);
        assert_int_equal(tiles.head, mode);
        assert_int_equal(tiles.first_tile, next);
        assert_true(job->fed ? tiles.tile_count == part.tile_count : tiles.tile_count > 0);
        next += tiles.tile_count;
    }
    assert_int_equal(
        next, launch_of(plan->phases, &geometry, &(struct part){job, 0, 0, count}).tile_count);
    plan_destroy(plan);
}

static void slices_share_out_the_blocks(void **state)
{
    static const struct job aligned = {0}, shifted = {.addresses = {4}}, fed = {.fed = true};
    (void)state;
    check_slices("a.T", &aligned, RUNS_ALIGNED);
    check_slices("a.T", &shifted, RUNS_SHIFTED);
    check_slices("a.T", &fed, RUNS_NONE);
    check_slices("a + b[0]", &shifted, RUNS_SHIFTED);
    check_slices("a + b[0]", &fed, RUNS_NONE);
    check_slices(PAIRS, &fed, RUNS_ALIGNED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_follow_the_layouts),
        cmocka_unit_test(indices_are_narrow_only_where_they_fit),
        cmocka_unit_test(slices_share_out_the_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
