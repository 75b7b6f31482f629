#include "tests/unit/cuda_rig.h"

#include "daemon/cuda/codegen/skeletons.h"

struct plan *rig_plan(const char *program, enum dtype dtype, int64_t rows, int64_t columns)
{
    int64_t size = dtype_size(dtype);
    struct layout matrix = {dtype, 2, {rows, columns}, {columns * size, size}};
    struct plan_input inputs[] = {
        {"a", false, .layout = matrix},
        {"b", false, .layout = matrix},
        {"c", false, .layout = matrix},
        {"s", true, .layout = {.dtype = DTYPE_INT128}},
    };
    struct plan_request request = {
        .program = program, .input_count = 4, .inputs = inputs, .fused_row_bytes = 1 << 20};
    struct plan *plan = NULL;
    struct failure failure;

    if (plan_create(&request, &plan, &failure))
        fail_msg("%s on %s: %s", program, dtype_name(dtype), failure.message);
    return plan;
}

struct geometry rig_geometry(const struct phase *phase, uint32_t architecture, const char *variant)
{
    struct gpu_limits gpu = {architecture, 132, 2048, .cluster_blocks = 8};
    struct policy *policy = NULL;
    struct geometry geometry = {0};
    struct failure failure;

    if (policy_load(architecture, "a card", NULL, &policy, &failure) ||
        skeleton_fit(&geometry, phase, &gpu, policy, variant, &failure))
        fail_msg("%s", failure.message);
    policy_free(policy);
    return geometry;
}
