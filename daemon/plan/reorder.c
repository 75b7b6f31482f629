#include "daemon/plan/reorder.h"

#include <string.h>
#include <sys/param.h>

enum {
    TEMPORARY_ALIGNMENT = 256
};

enum status reorder_begin(struct plan_argument *input, struct failure *failure)
{
    struct layout *layout = &input->layout;
    if (input->scalar || !input->high || !layout_is_dense(layout) ||
        input->high == dtype_size(layout->dtype))
        return fail(failure, STATUS_INVALID,
                    "input '%s' cannot be reordered, as it is not several elements with no gaps",
                    input->name);
    struct shape shape = shape_of_layout(layout);
    shape_contiguous_strides(&shape, layout->strides);
    for (uint32_t d = 0; d < layout->rank; d++)
        layout->strides[d] *= dtype_size(layout->dtype);
    return STATUS_OK;
}

/* Elements are moved as integers, so that every bit is kept. */
static enum dtype carrier_of(enum dtype dtype)
{
    static const enum dtype by_size[] = {
        [1] = DTYPE_UINT8,  [2] = DTYPE_UINT16,  [4] = DTYPE_UINT32,
        [8] = DTYPE_UINT64, [16] = DTYPE_INT128,
    };
    return by_size[dtype_size(dtype)];
}

static bool make_copy(struct phase *phase, const struct plan_argument *array, uint32_t input,
                      const struct layout *own, uint64_t offset)
{
    enum dtype dtype = carrier_of(own->dtype);
    int64_t size = dtype_size(dtype);
    struct node load = {OP_LOAD, dtype, .level = LEVEL_ELEMENT};
    struct operand operands[] = {
        {HOME_ARGUMENT, input, .dtype = dtype, .level = LEVEL_ELEMENT},
        {HOME_TEMPORARIES, .dtype = dtype, .level = LEVEL_ELEMENT, .stored = true,
         .offset = (int64_t)offset},
    };
    *phase = (struct phase){
        SKELETON_STRIDED_MAP, .rows = 1,          .width = (uint64_t)(array->high / size),
        .node_count = 1,      .operand_count = 2, .store_count = 1};
    /* From the dimension that spans the whole array, inwards. */
    for (int64_t span = array->high; span > size; phase->rank++) {
        uint32_t d = 0;
        while (own->shape[d] == 1 || own->shape[d] * own->strides[d] != span)
            d++;
        span = own->strides[d];
        phase->shape[phase->rank] = own->shape[d];
        operands[0].strides[phase->rank] = span / size;
        operands[1].strides[phase->rank] = array->layout.strides[d] / size;
    }
    return phase_copy_lists(phase, &load, operands, &(struct store){.operand = 1});
}

/* Makes the phases read a copy of the input. False if none reads it. */
static bool redirect(struct plan *plan, uint32_t input, uint64_t offset)
{
    bool is_read = false;
    for (struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count; phase++) {
        for (struct operand *x = phase->operands; x < phase->operands + phase->operand_count; x++) {
            if (x->home == HOME_ARGUMENT && x->argument == input) {
                x->home = HOME_TEMPORARIES;
                x->offset += (int64_t)offset;
                is_read = true;
            }
        }
    }
    return is_read;
}

static enum status add_copy(struct plan *plan, uint32_t input, const struct layout *own,
                            struct failure *failure)
{
    const struct plan_argument *array = &plan->arguments[input];
    uint64_t offset = roundup(plan->temporary_bytes, (uint64_t)TEMPORARY_ALIGNMENT);
    if (!redirect(plan, input, offset))
        return STATUS_OK;
    if (plan->phase_count == PLAN_MAX_PHASES || (offset + (uint64_t)array->high) >> 60)
        return fail(failure, STATUS_LIMIT, "the plan has no room to reorder input '%s'",
                    array->name);
    struct phase copy, *phases = reallocarray(plan->phases, plan->phase_count + 1, sizeof copy);
    if (!phases)
        return fail_no_memory(failure);
    plan->phases = phases;
    if (!make_copy(&copy, array, input, own, offset)) {
        phase_release(&copy);
        return fail_no_memory(failure);
    }
    memmove(phases + 1, phases, plan->phase_count++ * sizeof copy);
    phases[0] = copy;
    plan->temporary_bytes = roundup(offset + (uint64_t)array->high, (uint64_t)TEMPORARY_ALIGNMENT);
    plan->routine_arguments &= ~(UINT64_C(1) << input);
    return STATUS_OK;
}

enum status reorder_finish(struct plan *plan, uint32_t input, const struct layout *own,
                           struct failure *failure)
{
    if (add_copy(plan, input, own, failure) ||
        (plan->storing && add_copy(plan->storing, input, own, failure)))
        return failure->status;
    plan->arguments[input].layout = *own;
    return STATUS_OK;
}
