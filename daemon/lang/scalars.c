#include "daemon/lang/scalars.h"

#include "daemon/ir/promotion.h"

#include <stdlib.h>

static uint32_t add_step(struct scalars *scalars, struct scalar_step step)
{
    struct diagnostic *report = scalars->graph->report;
    uint32_t id = 0;
    step.at = report->at;
    report_work(report, 1);
    if (!report->failed && !interner_add(&scalars->steps, &step, &id))
        report_no_memory(report);
    return id;
}

void scalars_init(struct scalars *scalars, struct graph *graph)
{
    *scalars = (struct scalars){
        .graph = graph,
        .steps = INTERNER_UP_TO(struct scalar_step, at),
        .uses = INTERNER_UP_TO(struct scalar_use, at),
        .ranges = INTERNER_OF(struct scalar_range),
    };
    scalars_literal(scalars, weak_int(0));
}

void scalars_release(struct scalars *scalars)
{
    interner_clear(&scalars->ranges);
    interner_clear(&scalars->uses);
    interner_clear(&scalars->steps);
}

uint32_t scalars_literal(struct scalars *scalars, struct weak value)
{
    return add_step(
        scalars, (struct scalar_step){.value = value.value, .type = value.type, .op = OP_CONSTANT});
}

uint32_t scalars_input(struct scalars *scalars, uint32_t number, uint32_t binding, enum dtype type,
                       const union scalar *sample)
{
    struct scalar_step step = {
        .type = type, .origin = ORIGIN_CALL, .op = OP_LOAD, .args = {binding, number}};
    if (sample && !dtype_is_inexact(type))
        step.value = weak_from_element(type, sample).value;
    else
        step.sample = SAMPLE_NONE;
    return add_step(scalars, step);
}

uint32_t scalars_extent(struct scalars *scalars, term_id term, uint32_t axes)
{
    struct shape part = shape_without(&graph_term(scalars->graph, term)->shape, ~axes);
    /* `args` keep apart two sizes that only happen to be equal. */
    struct scalar_step step = {.origin = ORIGIN_SHAPE, .op = OP_CONSTANT, .args = {term, axes}};
    step.type = DTYPE_INT128;
    step.value.i128 = shape_size(&part);
    return add_step(scalars, step);
}

uint32_t scalars_compute(struct scalars *scalars, enum op op, enum dtype type, uint32_t a,
                         uint32_t b)
{
    struct scalar_step left = scalars_step(scalars, a);
    struct scalar_step right = scalars_step(scalars, b);
    struct scalar_step step = {.type = type, .op = op, .args = {a, b}};
    step.origin = left.origin > right.origin ? left.origin : right.origin;
    step.sample = left.sample > right.sample ? left.sample : right.sample;
    if (step.origin == ORIGIN_CALL && step.sample == SAMPLE_KNOWN) {
        struct failure unused; /* other calls' values may be sound */
        struct diagnostic quiet = {.failure = &unused};
        step.value =
            weak_compute(op, type, scalar_step_value(left), scalar_step_value(right), &quiet).value;
        step.sample = quiet.failed ? SAMPLE_FAILED : SAMPLE_KNOWN;
    }
    if (step.origin == ORIGIN_CALL || scalars->graph->report->failed)
        return add_step(scalars, step);

    if (op == OP_POWER)
        step.type = weak_power_type(scalar_step_value(left), scalar_step_value(right));
    struct weak result = weak_compute(op, step.type, scalar_step_value(left),
                                      scalar_step_value(right), scalars->graph->report);
    step.value = result.value;
    return step.origin == ORIGIN_LITERAL ? scalars_literal(scalars, result)
                                         : add_step(scalars, step);
}

static union scalar use_value(const struct scalar_use *use, struct weak value,
                              struct diagnostic *report)
{
    if (use->is_exponent)
        weak_check_exponent(value, report);
    return weak_convert(value, use->dtype, report);
}

term_id scalars_term(struct scalars *scalars, uint32_t id, enum dtype dtype, bool is_exponent)
{
    struct diagnostic *report = scalars->graph->report;
    struct scalar_step step = scalars_step(scalars, id);
    struct scalar_use use = {id, dtype, is_exponent, report->at};
    if (step.origin != ORIGIN_CALL) {
        union scalar value = use_value(&use, scalar_step_value(step), report);
        if (step.origin == ORIGIN_LITERAL)
            return term_constant(scalars->graph, dtype, value);
    }
    uint32_t parameter = 0;
    if (!interner_add(&scalars->uses, &use, &parameter))
        report_no_memory(report);
    if (parameter >= PLAN_MAX_PARAMETERS)
        report_failure(report, STATUS_LIMIT,
                       "the program is past the limit of %d values that come from scalar inputs "
                       "or from shapes",
                       PLAN_MAX_PARAMETERS);
    return term_parameter(scalars->graph, dtype, parameter);
}

term_id scalars_size_term(struct scalars *scalars, int64_t size, term_id user)
{
    struct scalar_step step = {.origin = ORIGIN_SHAPE, .op = OP_CONSTANT, .args = {user, 0, 1}};
    step.type = DTYPE_INT128;
    step.value.i128 = size;
    return scalars_term(scalars, add_step(scalars, step), DTYPE_INT64, false);
}

/* Gives each step that a call needs its place in the recipe plus one, and returns how many. */
static uint32_t number_steps(const struct scalars *scalars, uint32_t *places)
{
    const struct scalar_step *steps = scalars->steps.records;
    const struct scalar_use *uses = scalars->uses.records;
    for (uint32_t i = 0; i < scalars->uses.count; i++)
        places[uses[i].step] = 1;
    for (uint32_t i = 0; i < scalars->steps.count; i++)
        if (scalar_step_is_computed(&steps[i]))
            places[i] = places[steps[i].args[0]] = places[steps[i].args[1]] = 1;
    uint32_t count = 0;
    for (uint32_t i = 0; i < scalars->steps.count; i++)
        if (places[i])
            places[i] = ++count;
    return count;
}

static void copy_steps(struct recipe *recipe, const struct scalars *scalars, const uint32_t *places)
{
    for (uint32_t i = 0; i < scalars->steps.count; i++) {
        struct scalar_step step = scalars_step(scalars, i);
        if (scalar_step_is_computed(&step)) {
            step.args[0] = places[step.args[0]] - 1;
            step.args[1] = places[step.args[1]] - 1;
        }
        if (places[i])
            recipe->steps[places[i] - 1] = step;
    }
    for (uint32_t i = 0; i < recipe->use_count; i++) {
        recipe->uses[i] = *(const struct scalar_use *)interner_at(&scalars->uses, i);
        recipe->uses[i].step = places[recipe->uses[i].step] - 1;
    }
}

void recipe_init(struct recipe *recipe, const struct scalars *scalars)
{
    struct diagnostic *report = scalars->graph->report;
    *recipe = (struct recipe){.use_count = scalars->uses.count};
    uint32_t *places = calloc(scalars->steps.count, sizeof *places);
    if (!places) {
        report_no_memory(report);
        return;
    }
    recipe->step_count = number_steps(scalars, places);
    recipe->steps = calloc(recipe->step_count + 1, sizeof *recipe->steps);
    recipe->uses = calloc(recipe->use_count + 1, sizeof *recipe->uses);
    if (recipe->step_count > RECIPE_MAX_STEPS)
        report_failure(report, STATUS_LIMIT,
                       "the arithmetic on scalar inputs is past the limit of %d values",
                       RECIPE_MAX_STEPS);
    else if (!recipe->steps || !recipe->uses)
        report_no_memory(report);
    else
        copy_steps(recipe, scalars, places);
    free(places);
}

void recipe_release(struct recipe *recipe)
{
    free(recipe->uses);
    free(recipe->steps);
}

enum status recipe_follow(const struct recipe *recipe, const struct binding *bindings,
                          union scalar *parameters, struct failure *failure)
{
    struct diagnostic report = {.failure = failure};
    struct weak values[RECIPE_MAX_STEPS];
    for (uint32_t i = 0; i < recipe->step_count; i++) {
        const struct scalar_step *step = &recipe->steps[i];
        report.at = step->at;
        if (step->origin != ORIGIN_CALL)
            values[i] = scalar_step_value(*step);
        else if (step->op == OP_LOAD)
            values[i] = weak_from_element(step->type, &bindings[step->args[0]].scalar);
        else
            values[i] = weak_compute(step->op, step->type, values[step->args[0]],
                                     values[step->args[1]], &report);
    }
    for (uint32_t i = 0; i < recipe->use_count; i++) {
        const struct scalar_use *use = &recipe->uses[i];
        report.at = use->at;
        parameters[i] = use_value(use, values[use->step], &report);
    }
    /* The program is sound; it is this call's scalars that are not. */
    if (report.failed)
        failure->status = STATUS_INVALID;
    return report.failed ? STATUS_INVALID : STATUS_OK;
}
