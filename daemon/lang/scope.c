#include "daemon/lang/scope.h"

void scope_init(struct scope *scope)
{
    *scope = (struct scope){.variables = INTERNER_UP_TO(struct variable, value)};
}

void scope_release(struct scope *scope)
{
    interner_clear(&scope->variables);
}

static struct variable variable_named(struct word name)
{
    struct variable variable = {0};
    memcpy(variable.name, name.start, name.length);
    return variable;
}

void scope_set(struct scope *scope, struct word name, struct value value, bool is_input,
               struct diagnostic *report)
{
    struct variable key = variable_named(name);
    uint32_t index = 0;
    if (!interner_add(&scope->variables, &key, &index)) {
        report_no_memory(report);
        return;
    }
    struct variable *variable = interner_at(&scope->variables, index);
    variable->value = value;
    scope->input_count += is_input;
    if (!is_input && !variable->assigned)
        variable->assigned = ++scope->assigned_count;
}

const struct variable *scope_find(const struct scope *scope, struct word name)
{
    struct variable key = variable_named(name);
    uint32_t index = 0;
    return interner_find(&scope->variables, &key, &index) ? scope_at(scope, index) : NULL;
}

void scope_offer(const struct scope *scope, bool inputs_too, struct suggestion *suggestion)
{
    for (uint32_t i = 0; i < scope->variables.count; i++)
        if (inputs_too || scope_at(scope, i)->assigned)
            suggestion_offer(suggestion, scope_at(scope, i)->name);
}
