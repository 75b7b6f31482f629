#include "daemon/cuda/codegen/skeletons.h"

#include "daemon/cuda/codegen/contiguous.h"
#include "daemon/cuda/codegen/pairs.h"
#include "daemon/cuda/codegen/rows.h"
#include "daemon/cuda/codegen/runs.h"
#include "daemon/cuda/codegen/scatter.h"
#include "daemon/cuda/codegen/segments.h"
#include "daemon/cuda/codegen/select.h"

static uint32_t plain_traits(const struct phase *phase, const struct operand *operand)
{
    return operand_varies(phase, operand);
}

const struct skeleton_code skeleton_table[SKELETON_COUNT] = {
    [SKELETON_MAP] = {contiguous_policy_key, contiguous_fit, contiguous_print,
                      contiguous_write_call, plain_traits},
    [SKELETON_REDUCE] = {contiguous_policy_key, contiguous_fit, contiguous_print,
                         contiguous_write_call, plain_traits},
    [SKELETON_STRIDED_MAP] = {runs_policy_key, runs_fit_map, runs_print, runs_write_call,
                              plain_traits},
    [SKELETON_TRANSPOSE] = {runs_policy_key, runs_fit_map, runs_print, runs_write_call,
                            plain_traits},
    [SKELETON_SCATTER] = {runs_policy_key, scatter_fit, runs_print, runs_write_call,
                          scatter_operand_traits},
    [SKELETON_SELECT] = {contiguous_policy_key, select_fit, select_print, select_write_call,
                         select_operand_traits},
    [SKELETON_COLUMNS] = {runs_policy_key, runs_fit_columns, runs_print, runs_write_call,
                          plain_traits},
    [SKELETON_PAIRS] = {runs_policy_key, pairs_fit, pairs_print, pairs_write_call,
                        pairs_operand_traits},
    [SKELETON_ROWS] = {rows_policy_key, rows_fit, rows_print, rows_write_call, rows_operand_traits},
    [SKELETON_ROW_PROGRAM] = {rows_policy_key, rows_fit, rows_print, rows_write_call,
                              rows_operand_traits},
    [SKELETON_SEGMENTS] = {runs_policy_key, segments_fit, segments_print, segments_write_call,
                           segments_operand_traits},
};

enum status skeleton_fit(struct geometry *geometry, const struct phase *phase,
                         const struct gpu_limits *gpu, const struct policy *policy,
                         const char *forced, struct failure *failure)
{
    const struct skeleton_code *code = &skeleton_table[phase->skeleton];
    struct policy_key key = code->policy_key(phase);
    struct variant variant = phase->order_cost ? variant_default : policy_choose(policy, &key);

    enum status status = forced ? variant_apply(&variant, forced, failure) : STATUS_OK;
    if (status)
        return status;
    if (variant.algorithm == ALGORITHM_BULK && gpu->architecture < 90)
        return fail(failure, STATUS_INVALID, "the bulk algorithm needs sm_90; this GPU is sm_%u",
                    gpu->architecture);
    if (variant.load == LOAD_WIDE && gpu->architecture < 80)
        variant.load = LOAD_NO_L1;

    /* Vectors follow the operands' widths and alignment, which a fixed order may not. */
    if (phase->order_cost)
        variant.algorithm = ALGORITHM_PLAIN;

    geometry_begin(geometry, phase, variant);
    code->fit(geometry, phase, gpu);
    geometry_finish(geometry, phase);
    return STATUS_OK;
}
