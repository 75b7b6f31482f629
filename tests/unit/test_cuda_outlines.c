/* An outline stands for a kernel's source, so the two must agree. */
#include "daemon/cuda/codegen/skeletons.h"
#include "daemon/cuda/codegen/source.h"
#include "tests/unit/cuda_rig.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_OUTLINES = 2048
};

struct seen {
    uint32_t skeletons; /* a bit for each */
    uint32_t source_count, count;
    struct digest outlines[MOST_OUTLINES];
    char *sources[MOST_OUTLINES];
};

static void compare_with_earlier(struct seen *seen, const struct phase *phase,
                                 const struct policy *policy)
{
    struct geometry geometry;
    struct digest outline;
    struct failure failure;
    assert_int_equal(skeleton_fit(&geometry, phase,
                                  &(struct gpu_limits){90, 132, 2048, .cluster_blocks = 8}, policy,
                                  NULL, &failure),
                     STATUS_OK);
    assert_true(source_outline(phase, &geometry, &outline));
    seen->skeletons |= 1U << phase->skeleton;
    char *source = source_generate(phase, &geometry);
    bool is_new = true;
    for (uint32_t i = 0; i < seen->count; i++) {
        if (memcmp(&seen->outlines[i], &outline, sizeof outline) == 0) {
            assert_string_equal(seen->sources[i], source);
            free(source);
            return;
        }
        is_new = is_new && strcmp(seen->sources[i], source) != 0;
    }
    assert_true(seen->count < MOST_OUTLINES);
    seen->source_count += is_new;
    seen->outlines[seen->count] = outline;
    seen->sources[seen->count++] = source;
}

static void equal_outlines_have_equal_sources_and_few_others_do(void **state)
{
    static const char *const programs[] = {
        "a*s + b",
        "a + b[0, 0]",
        "a + b[0]",
        "a[:, 1:] - b[:, :-1]",
        "a[:, ::2] * arange(a.shape[0])[:, None]",
        "a.T + 1",
        "sum(a)",
        "sum(a, 0)",
        "sum(a, 1)",
        "sum(a[::2], 1)",
        "sum(a * b[0], 1)",
        "sum(a[:, :1] * b, 1)",
        "argmax(a * arange(a.shape[1]), 1)",
        "e = exp(a - max(a, 1, keepdims=True)); e / sum(e, 1, keepdims=True)",
        "a[int32(b[:, 0])]",
        "sum(a[:, None] * b[:900], -1)",
        "a[a > s]",
        "a[:, 1:][b[:, 0] > s]",
        "a.T[b.T > s]",
        "out = a[0] * 1; maximum.at(out, int32(b[:, 0]), c[:, 0])",
        "bincount(int32(b[:, 0]), c[:, 0], a.shape[1])",
        "sum(a[:, int32(b[0])], 1)",
        "add.reduceat(a * c[:, :1], int32(b[:, 0]), 1)",
        "maximum.reduceat(a, int64(b[0]))",
    };
    static const int64_t sides[] = {2,    3,    8,    33,   64,   100,  1000,
                                    1001, 1024, 1500, 3001, 4000, 70000};
    const size_t count = sizeof sides / sizeof *sides;
    static struct seen seen;
    struct policy *policy = NULL;
    struct failure failure;
    (void)state;
    assert_int_equal(policy_load(90, "a card", NULL, &policy, &failure), STATUS_OK);
    for (size_t p = 0; p < sizeof programs / sizeof *programs; p++) {
        for (size_t i = 0; i < count * count; i++) {
            struct plan *plan =
                rig_plan(programs[p], DTYPE_FLOAT32, sides[i / count], sides[i % count]);
            for (uint32_t k = 0; k < plan->phase_count; k++)
                compare_with_earlier(&seen, &plan->phases[k], policy);
            plan_destroy(plan);
        }
    }
    for (uint32_t skeleton = 0; skeleton < SKELETON_COUNT; skeleton++)
        assert_int_equal(seen.skeletons >> skeleton & 1,
                         skeleton_table[skeleton].operand_traits != NULL);
    assert_true(seen.count <= seen.source_count * 3 / 2);
    while (seen.count)
        free(seen.sources[--seen.count]);
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_outlines_have_equal_sources_and_few_others_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
