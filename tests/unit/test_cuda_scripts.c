/* Translating phases for the interpreter. What it computes is tested on a GPU. */
#include "daemon/cuda/codegen/planes.h"
#include "daemon/cuda/codegen/script.h"
#include "daemon/cuda/codegen/translation.h"
#include "tests/unit/cuda_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct script_target usual = {64 << 10, 132};

static const char *const programs[] = {
    "a + s*b",
    "where(a < b, a, c).T[::-1]",
    "a[1:, 1:] - a[:-1, :-1]",
    "a[int64(real(b[:, 0]))]",
    "a[a != b]",
    "t = a[0] + a[1]; t[int32(real(b[0]))] = c[0]; t",
    "x = sum(a*b); y = any(c)",
    "sum(a + b, axis=0)",
    "sum(a, axis=1) + c[:, 0]",
    "d = a + mean(a, 1, keepdims=True); out = d * b[0] / sum(d*d, 1, keepdims=True)",
};
static const int64_t shapes[][2] = {{2, 3}, {100003, 3}, {301, 101}, {3, 200003}, {4096, 4096}};

static void each_phase(void (*check)(const struct phase *phase))
{
    for (size_t p = 0; p < sizeof programs / sizeof *programs; p++) {
        for (enum dtype dtype = DTYPE_INT8; dtype < DTYPE_COUNT; dtype++) {
            for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++) {
                struct plan *plan = rig_plan(programs[p], dtype, shapes[s][0], shapes[s][1]);
                for (uint32_t i = 0; i < plan->phase_count; i++)
                    check(&plan->phases[i]);
                plan_destroy(plan);
            }
        }
    }
}

static struct script *script_of(const struct phase *phase, struct script_target target)
{
    struct geometry geometry = rig_geometry(phase, 90, NULL);
    return script_make(phase, &geometry, target);
}

static void check_script(const struct phase *phase)
{
    struct script *script = script_of(phase, (struct script_target){96 << 10, 132});
    if (!script) {
        fail_msg("no script for skeleton %d, %lu x %lu of %s", phase->skeleton, phase->rows,
                 phase->width, dtype_name(phase->operands[0].dtype));
        return;
    }
    assert_in_range(script->plane_bytes, 0, 96 << 10);
    assert_in_range(script->word_count, 4, TASK_MAX_WORDS);
    assert_int_equal(script->word_count % 2, 0);
    assert_int_equal(script->scratch_bytes > 0,
                     phase->skeleton > SKELETON_SCATTER && script->tiling.width_tiles > 1);
    free(script);
}

static void usual_phases_have_scripts(void **state)
{
    (void)state;
    each_phase(check_script);
}

static uint32_t plane_end(const struct bytecode_value *value, uint32_t items)
{
    return value->place +
           (value->varies ? howmany(items * value->size, CELL_BYTES) : value->least_planes);
}

/* Follows the instructions, and notes whose each plane is. */
static void check_planes(const struct phase *phase)
{
    static struct bytecode code;
    const uint16_t operand_words[PHASE_MAX_OPERANDS] = {0};
    const uint32_t items = 8, reserved = 2;
    uint16_t owners[PLANES_MAX] = {0};
    assert_true(bytecode_make(&code, phase, operand_words, true));
    uint32_t total = planes_assign(&code, items, reserved);
    assert_in_range(total, reserved, PLANES_MAX);

    for (uint32_t i = 0; i < code.instruction_count; i++) {
        const struct instruction *instruction = &code.instructions[i];
        for (uint32_t f = 4; f--;) {
            uint16_t number = instruction->values >> f & 1 ? instruction->fields[f] : 0;
            const struct bytecode_value *value = &code.values[number];
            bool is_written = f == 0 && (value->first_use == i || instruction->code == CODE_TAKE);
            for (uint32_t p = value->place;
                 number && !value->is_immediate && p < plane_end(value, items); p++) {
                assert_in_range(p, reserved, total - 1);
                if (is_written)
                    owners[p] = number;
                assert_int_equal(owners[p], number);
            }
        }
    }
}

static void no_value_is_overwritten_before_its_last_use(void **state)
{
    (void)state;
    each_phase(check_planes);
}

static bool has_script(const char *program, enum dtype dtype, int64_t rows,
                       struct script_target target)
{
    struct plan *plan = rig_plan(program, dtype, rows, 4096);
    struct script *script = script_of(plan->phases, target);
    bool has_one = script;
    free(script);
    plan_destroy(plan);
    return has_one;
}

static void what_the_interpreter_cannot_run_has_no_script(void **state)
{
    static char chain[16 * TASK_MAX_WORDS] = "t = a";
    (void)state;
    for (int i = 0; i < TASK_MAX_WORDS / 2; i++)
        sprintf(chain + strlen(chain), "\nt = t*a + b");

    assert_false(has_script(chain, DTYPE_FLOAT32, 2, usual));
    assert_false(has_script("max(a)", DTYPE_COMPLEX64, 2, usual));
    assert_true(has_script("var(a)", DTYPE_FLOAT64, 4096, usual));
    assert_false(has_script("add.reduceat(a[0], b[0])", DTYPE_INT64, 2, usual));
    assert_false(has_script("a + b", DTYPE_INT8, 1 << 19, usual));
    assert_true(has_script("a + b", DTYPE_INT8, 1 << 18, usual));
    assert_false(has_script("a + b", DTYPE_FLOAT32, 2, (struct script_target){PLANE_BYTES, 8}));
    assert_true(has_script("a + b", DTYPE_FLOAT32, 2, (struct script_target){2 * PLANE_BYTES, 8}));
}

static void large_pairs_wait_for_their_kernel(void **state)
{
    (void)state;
    static const char distances[] = "sum((a[:, None] - b)**2, axis=-1)";
    assert_true(has_script(distances, DTYPE_FLOAT32, 2048, usual));
    assert_false(has_script(distances, DTYPE_FLOAT32, 2049, usual));
    assert_false(has_script("t = a.reshape(-1, 8192); sum((t[:, None] - t)**2, axis=-1)",
                            DTYPE_FLOAT32, 512, usual));
}

static void loads_wait_for_their_use_where_planes_are_few(void **state)
{
    (void)state;
    assert_true(has_script("a[0] + a[1] + a[2] + a[3] + a[4] + a[5] + a[6]", DTYPE_FLOAT32, 7,
                           (struct script_target){2 * PLANE_BYTES, 8}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_phases_have_scripts),
        cmocka_unit_test(no_value_is_overwritten_before_its_last_use),
        cmocka_unit_test(what_the_interpreter_cannot_run_has_no_script),
        cmocka_unit_test(large_pairs_wait_for_their_kernel),
        cmocka_unit_test(loads_wait_for_their_use_where_planes_are_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
