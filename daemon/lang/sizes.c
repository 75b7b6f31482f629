#include "daemon/lang/sizes.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_TRANSLATED_TERMS = 64
};

_Static_assert(RECIPE_MAX_STEPS + LIMIT_VALUES <= GUARD_MAX_STEPS, "a guard has no other steps");

/* Repeats the arithmetic that failed quietly. */
static void report_cause(const struct scalars *scalars, struct scalar_step step)
{
    struct diagnostic *report = scalars->graph->report;
    for (;;) {
        struct scalar_step a = scalars_step(scalars, step.args[0]);
        struct scalar_step b = scalars_step(scalars, step.args[1]);
        if (a.sample == SAMPLE_KNOWN && b.sample == SAMPLE_KNOWN) {
            report->at = step.at;
            weak_compute(step.op, step.type, scalar_step_value(a), scalar_step_value(b), report);
            return;
        }
        step = a.sample == SAMPLE_KNOWN ? b : a;
    }
}

bool scalars_sample(struct scalars *scalars, uint32_t id, const char *what, int128_t *sample)
{
    struct scalar_step step = scalars_step(scalars, id);
    if (step.sample == SAMPLE_FAILED)
        report_cause(scalars, step);
    if (step.sample == SAMPLE_NONE)
        report_mistake(scalars->graph->report,
                       "%s cannot come from a scalar input; write its value in the program", what);
    *sample = step.value.i128;
    return !scalars->graph->report->failed;
}

void scalars_confine(struct scalars *scalars, uint32_t id, int64_t low, int64_t high)
{
    uint32_t number = 0;
    if (scalars_step(scalars, id).origin == ORIGIN_CALL &&
        !interner_add(&scalars->ranges, &(struct scalar_range){low, high, id}, &number))
        report_no_memory(scalars->graph->report);
}

/* The range of just this value. It is empty past an int64, where a guard tells no values apart. */
static struct scalar_range range_of(int128_t value)
{
    if (value < INT64_MIN || value > INT64_MAX)
        return (struct scalar_range){.low = INT64_MAX, .high = INT64_MIN};
    return (struct scalar_range){.low = (int64_t)value, .high = (int64_t)value};
}

bool scalars_fix(struct scalars *scalars, uint32_t id, const char *what, int128_t *sample)
{
    if (scalars_sample(scalars, id, what, sample))
        scalars_confine(scalars, id, range_of(*sample).low, range_of(*sample).high);
    return !scalars->graph->report->failed;
}

/* NOLINTNEXTLINE(misc-no-recursion): the budget bounds it */
static bool translate(struct scalars *scalars, term_id id, uint32_t *budget, uint32_t *step)
{
    struct term term = *graph_term(scalars->graph, id);
    if (term.kind != TERM_OPERATION || term.dtype != DTYPE_INT64 || *budget == 0)
        return false;
    --*budget;
    uint32_t a = 0, b = 0;
    switch (term.op) {
    case OP_CONSTANT:
        *step = scalars_literal(scalars, weak_int(term.value.i64));
        return true;
    case OP_PARAMETER:
        *step = ((const struct scalar_use *)interner_at(&scalars->uses, term.index))->step;
        return true;
    case OP_ABS:
    case OP_NEGATIVE:
        if (!translate(scalars, term.args[0], budget, &a))
            return false;
        b = scalars_compute(scalars, OP_NEGATIVE, DTYPE_INT128, a, a);
        *step = term.op == OP_ABS ? scalars_compute(scalars, OP_MAXIMUM, DTYPE_INT128, a, b) : b;
        return true;
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_FLOOR_DIVIDE:
    case OP_REMAINDER:
    case OP_MINIMUM:
    case OP_MAXIMUM:
        if (!translate(scalars, term.args[0], budget, &a) ||
            !translate(scalars, term.args[1], budget, &b))
            return false;
        *step = scalars_compute(scalars, term.op, DTYPE_INT128, a, b);
        return true;
    default:
        return false;
    }
}

bool scalars_of_term(struct scalars *scalars, term_id term, uint32_t *id)
{
    uint32_t budget = MOST_TRANSLATED_TERMS;
    return !scalars->graph->report->failed && translate(scalars, term, &budget, id);
}

/* ---- The guard ---- */

/* One step of the scalars, as the guard sees it. */
struct watch {
    struct guard_step step; /* with no op if a guard cannot compute it */
    bool is_needed;
    uint16_t place;
};

static enum guard_op guard_op_of(enum op op)
{
    static const enum guard_op ops[OP_COUNT] = {
        [OP_ADD] = GUARD_ADD,
        [OP_SUBTRACT] = GUARD_SUBTRACT,
        [OP_MULTIPLY] = GUARD_MULTIPLY,
        [OP_FLOOR_DIVIDE] = GUARD_FLOOR_DIVIDE,
        [OP_REMAINDER] = GUARD_REMAINDER,
        [OP_MINIMUM] = GUARD_MINIMUM,
        [OP_MAXIMUM] = GUARD_MAXIMUM,
        [OP_CAST] = GUARD_MAXIMUM, /* of the int and itself */
        [OP_AND] = GUARD_AND,
        [OP_NEGATIVE] = GUARD_NEGATIVE,
        [OP_LESS] = GUARD_LESS,
        [OP_LESS_EQUAL] = GUARD_LESS_EQUAL,
        [OP_EQUAL] = GUARD_EQUAL,
    };
    return ops[op];
}

static struct guard_step guard_step_of(const struct scalar_step *step, const struct watch *watches)
{
    struct guard_step own = {.low = INT64_MIN, .high = INT64_MAX};
    int64_t value = range_of(step->value.i128).low;
    if (!weak_is_int(scalar_step_value(*step)))
        return own;
    if (scalar_step_is_computed(step)) {
        if (watches[step->args[0]].step.op && watches[step->args[1]].step.op)
            own.op = guard_op_of(step->op);
    } else if (step->origin == ORIGIN_CALL) {
        own.op = GUARD_INPUT;
        own.a = (uint16_t)step->args[1];
    } else if (value == step->value.i128) {
        own = (struct guard_step){.op = GUARD_CONSTANT, .low = value, .high = value};
    }
    return own;
}

static void narrow(struct watch *watch, int64_t low, int64_t high)
{
    watch->is_needed = true;
    watch->step.low = MAX(watch->step.low, low);
    watch->step.high = MIN(watch->step.high, high);
}

/* What a guard cannot compute stays the same while its arguments do. Gives the number of steps. */
static uint32_t mark_arguments(const struct scalars *scalars, struct watch *watches)
{
    const struct scalar_step *steps = scalars->steps.records;
    uint32_t count = 0;
    for (uint32_t i = scalars->steps.count; i-- > 0;) {
        count += watches[i].is_needed && watches[i].step.op;
        if (!watches[i].is_needed || !scalar_step_is_computed(&steps[i]))
            continue;
        for (const uint32_t *arg = steps[i].args; arg < steps[i].args + 2; arg++) {
            struct scalar_range sample = range_of(steps[*arg].value.i128);
            if (watches[i].step.op)
                watches[*arg].is_needed = true;
            else if (steps[*arg].origin == ORIGIN_CALL)
                narrow(&watches[*arg], sample.low, sample.high);
        }
    }
    return count;
}

static void copy_needed(const struct scalars *scalars, struct watch *watches, struct guard *guard)
{
    const struct scalar_step *steps = scalars->steps.records;
    for (uint32_t i = 0; i < scalars->steps.count; i++) {
        struct guard_step step = watches[i].step;
        if (!watches[i].is_needed || !step.op)
            continue;
        if (scalar_step_is_computed(&steps[i])) {
            step.a = watches[steps[i].args[0]].place;
            step.b = watches[steps[i].args[1]].place;
        }
        watches[i].place = (uint16_t)guard->step_count;
        guard->steps[guard->step_count++] = step;
    }
}

struct guard guard_make(const struct scalars *scalars)
{
    const struct scalar_range *ranges = scalars->ranges.records;
    struct guard guard = {0};
    if (!scalars->ranges.count)
        return guard;
    struct watch *watches = calloc(scalars->steps.count, sizeof *watches);
    if (watches) {
        for (uint32_t i = 0; i < scalars->steps.count; i++)
            watches[i].step = guard_step_of(interner_at(&scalars->steps, i), watches);
        for (uint32_t i = 0; i < scalars->ranges.count; i++)
            narrow(&watches[ranges[i].step], ranges[i].low, ranges[i].high);
        guard.steps = calloc(mark_arguments(scalars, watches) + 1, sizeof *guard.steps);
    }
    if (guard.steps)
        copy_needed(scalars, watches, &guard);
    else
        report_no_memory(scalars->graph->report);
    free(watches);
    return guard;
}
