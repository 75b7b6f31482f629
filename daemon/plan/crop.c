#include "daemon/plan/crop.h"

#include <sys/param.h>

enum {
    KEPT_ALIGNMENT = 256 /* so that reductions have the bits that they would in the whole array */
};

static bool lies_in(const struct operand *operand, uint32_t argument)
{
    return operand->home == HOME_ARGUMENT && operand->argument == argument;
}

static struct byte_range touched_bytes(const struct plan *plan, uint32_t argument)
{
    struct byte_range all = {plan->arguments[argument].high, 0};
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            if (!lies_in(&phase->operands[i], argument))
                continue;
            struct byte_range own = operand_reach(phase, &phase->operands[i]);
            all = (struct byte_range){MIN(all.low, own.low), MAX(all.high, own.high)};
        }
    }
    return all;
}

void plan_crop(struct plan *plan, uint32_t input, uint32_t output, bool whole)
{
    struct plan_argument *array = &plan->arguments[output];
    struct byte_range kept =
        whole ? (struct byte_range){0, array->high} : touched_bytes(plan, output);
    kept.low -= kept.low % KEPT_ALIGNMENT;
    for (struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count; phase++)
        for (uint32_t i = 0; i < phase->operand_count; i++)
            phase->operands[i].offset -= lies_in(&phase->operands[i], output) ? kept.low : 0;
    array->cropped_twin = (uint64_t)1 << input;
    array->first_kept = (uint64_t)kept.low / dtype_size(array->layout.dtype);
    array->high = kept.high - kept.low;
    plan->arguments[input].low = plan->arguments[input].high = 0;
}
