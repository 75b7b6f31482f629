#include "daemon/plan/bind.h"

#include "daemon/ir/overlap.h"
#include "daemon/plan/planner.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_in_step(const struct phase *phase, const struct operand *load,
                       const struct operand *store)
{
    const struct routine *routine = phase->routine;
    if (routine)
        return routine->may_run_in_place && store - load == routine->input_count &&
               operands_start_alike(load, store);
    return phase->skeleton != SKELETON_SELECT && operand_is_affine(load) &&
           load->level == store->level && operands_start_alike(load, store) &&
           memcmp(load->strides, store->strides, sizeof load->strides) == 0;
}

/* A bit for each input that the phase loads, other than in step with `store`, which may be NULL. */
static uint64_t loaded_inputs(const struct phase *phase, const struct operand *store)
{
    uint64_t inputs = 0;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *load = &phase->operands[i];
        bool in_step = store && is_in_step(phase, load, store);
        if (!load->stored && load->home == HOME_ARGUMENT && !in_step)
            inputs |= (uint64_t)1 << load->argument;
    }
    return inputs;
}

void find_hazards(const struct plan *plan, uint64_t hazards[LIMIT_OUTPUTS])
{
    uint64_t loaded_later = 0;
    for (uint32_t p = plan->phase_count; p-- > 0;) {
        const struct phase *phase = &plan->phases[p];
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            const struct operand *store = &phase->operands[i];
            if (store->stored && store->home == HOME_ARGUMENT)
                hazards[store->argument - plan->input_count] |=
                    loaded_later | loaded_inputs(phase, store);
        }
        loaded_later |= loaded_inputs(phase, NULL);
    }
}

struct plan_binder *binder_create(const struct plan *plan, const struct scalars *scalars)
{
    struct plan_binder *binder = calloc(1, sizeof *binder);
    if (!binder) {
        report_no_memory(scalars->graph->report);
        return NULL;
    }
    recipe_init(&binder->recipe, scalars);
    find_hazards(plan, binder->hazards);
    return binder;
}

void binder_destroy(struct plan_binder *binder)
{
    if (binder)
        recipe_release(&binder->recipe);
    free(binder);
}

static const char *role(const struct plan *plan, uint32_t index)
{
    return index < plan->input_count ? "input" : "output";
}

static enum status check_place(const struct plan *plan, uint32_t index,
                               const struct binding *binding, struct failure *failure)
{
    const struct plan_argument *argument = &plan->arguments[index];
    uint32_t size = dtype_size(argument->layout.dtype);
    if (index >= plan->input_count && binding->read_only)
        return fail(failure, STATUS_DENIED, "output '%s' is in read-only memory", argument->name);
    if (binding->offset & (size - 1))
        return fail(failure, STATUS_INVALID,
                    "%s '%s' has offset %" PRIu64
                    ", which is not a multiple of its element size, %u",
                    role(plan, index), argument->name, binding->offset, size);
    if (binding->offset < (uint64_t)-argument->low)
        return fail(failure, STATUS_INVALID,
                    "%s '%s' is out of bounds: its strides reach %" PRId64
                    " bytes back from offset %" PRIu64,
                    role(plan, index), argument->name, -argument->low, binding->offset);
    if (binding->offset > binding->memory_size ||
        (uint64_t)argument->high > binding->memory_size - binding->offset)
        return fail(failure, STATUS_INVALID,
                    "%s '%s' is out of bounds: it needs %" PRId64 " bytes from offset %" PRIu64
                    ", but its buffer has %" PRIu64,
                    role(plan, index), argument->name, argument->high, binding->offset,
                    binding->memory_size);
    return STATUS_OK;
}

/* `other` comes before `output`, and is in the same memory. */
static enum status check_pair(const struct plan *plan, const struct binding *bindings,
                              uint32_t output, uint32_t other, uint32_t *patience, uint64_t *twins,
                              struct failure *failure)
{
    const struct plan_argument *a = &plan->arguments[output];
    const struct plan_argument *b = &plan->arguments[other];
    enum overlap overlap = overlap_between(
        a, b, (int64_t)(bindings[other].offset - bindings[output].offset), patience);
    if (overlap == OVERLAP_NONE)
        return STATUS_OK;
    if (overlap == OVERLAP_SAME && other < plan->input_count) {
        *twins |= (uint64_t)1 << other;
        return STATUS_OK;
    }
    if (overlap == OVERLAP_UNDECIDED)
        return fail(failure, STATUS_INVALID,
                    "the strides of output '%s' and %s '%s' are too tangled to rule out an "
                    "overlap; put the output in another buffer",
                    a->name, role(plan, other), b->name);
    return fail(failure, STATUS_INVALID, "output '%s' overlaps %s '%s'%s", a->name,
                role(plan, other), b->name,
                other < plan->input_count ? "; it must be exactly that array, or apart from it"
                                          : "");
}

/* `twins` has a bit for each input that is exactly the output. */
static void note_needs(const struct plan *plan, uint32_t output, uint64_t twins,
                       struct plan_needs *needs)
{
    bool is_updatable = twins == plan->binder->updatable[output - plan->input_count];
    if (plan->binder->in_place >> output & 1)
        needs->copy_outputs |= !is_updatable; /* such a plan trusts no request's twins */
    else if (is_updatable)
        needs->updated_in_place |= twins | (uint64_t)1 << output;
    else
        needs->copy_outputs |= (plan->binder->hazards[output - plan->input_count] & twins) != 0;
}

enum status plan_bind(const struct plan *plan, const struct binding *bindings, uint64_t fed,
                      union scalar *parameters, struct plan_needs *needs, struct failure *failure)
{
    uint64_t occupied = 0; /* a bit for each array so far that has elements */
    uint32_t patience = OVERLAP_PATIENCE;
    *needs = (struct plan_needs){0};
    for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
        if (plan->arguments[i].high == 0 || (fed >> i & 1))
            continue;
        uint64_t twins = 0;
        enum status status = check_place(plan, i, &bindings[i], failure);
        for (uint32_t j = 0; i >= plan->input_count && j < i && status == STATUS_OK; j++)
            if ((occupied >> j & 1) && bindings[j].memory == bindings[i].memory)
                status = check_pair(plan, bindings, i, j, &patience, &twins, failure);
        if (status != STATUS_OK)
            return status;
        if (twins || (i >= plan->input_count && plan->binder->in_place >> i & 1))
            note_needs(plan, i, twins, needs);
        occupied |= (uint64_t)1 << i;
    }
    return recipe_follow(&plan->binder->recipe, bindings, parameters, failure);
}
