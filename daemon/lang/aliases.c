#include "daemon/lang/aliases.h"

struct kept_argument {
    uint64_t number;
    struct argument argument;
};

static struct value add_alias(struct front *front, struct alias alias)
{
    uint32_t place = 0;
    alias.number = alias.value.alias = front->aliases.count + 1;
    if (!alias.owner)
        alias.owner = alias.kin = alias.value.alias;
    if (!front->report->failed && !interner_add(&front->aliases, &alias, &place))
        report_no_memory(front->report);
    return front->report->failed ? (struct value){0} : alias.value;
}

enum nature alias_nature(const struct front *front, struct value value)
{
    if (!value_has_elements(value))
        return NATURE_SCALAR;
    if (value.alias)
        return alias_at(front, value.alias)->nature;
    return graph_term(&front->graph, value.id)->shape.rank ? NATURE_ARRAY : NATURE_SCALAR;
}

struct value alias_name(struct front *front, struct value value)
{
    if (!value_has_elements(value) || value.alias)
        return value;
    struct shape shape = term_shape(&front->graph, value.id);
    return add_alias(front, (struct alias){
                                .value = value,
                                .nature = alias_nature(front, value),
                                .has_known_layout =
                                    !front->may_be_disordered || shape_squeezed(&shape).rank <= 1,
                            });
}

static struct value name_input(struct front *front, struct value value)
{
    if (value.kind != VALUE_ARRAY)
        return value;
    const struct term *term = graph_term(&front->graph, value.id);
    bool repacked = front->graph.arguments[term->index].repacked;
    int64_t strides[LIMIT_DIMS];
    term_strides(&front->graph, value.id, strides);
    front->may_be_disordered |=
        shape_squeezed(&term->shape).rank > 1 &&
        (repacked || !strides_are_c_order(strides, term->shape.dims, term->shape.rank, 1));
    return add_alias(front, (struct alias){
                                .value = value,
                                .nature = term->shape.rank ? NATURE_ARRAY : NATURE_EITHER,
                                .input = value.id,
                                .has_known_layout = !repacked,
                            });
}

void aliases_start(struct front *front, struct scope *scope)
{
    front->aliases = INTERNER_UP_TO(struct alias, value);
    front->kept_arguments = INTERNER_UP_TO(struct kept_argument, argument);
    for (uint32_t i = 0; i < scope->input_count; i++) {
        struct variable *input = interner_at(&scope->variables, i);
        input->value = name_input(front, input->value);
    }
}

void aliases_finish(struct front *front, struct scope *scope)
{
    for (uint32_t i = 0; i < scope->input_count; i++) {
        const struct variable input = *scope_at(scope, i);
        const struct alias *owner = input.value.alias ? alias_owner(front, input.value) : NULL;
        if (owner && (owner->is_changed || owner->is_in_doubt))
            scope_set(scope, word_of(input.name), input.value, false, front->report);
    }
}

uint32_t alias_keep_arguments(struct front *front, const struct argument *arguments, uint32_t count)
{
    uint32_t first = front->kept_arguments.count, place = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!interner_add(&front->kept_arguments, &(struct kept_argument){first + i, arguments[i]},
                          &place))
            report_no_memory(front->report);
    return first;
}

struct value alias_name_kin(struct front *front, struct value value, struct value source)
{
    value.alias = 0;
    value = alias_name(front, value);
    if (value.alias && source.alias) {
        struct alias *alias = alias_at(front, value.alias);
        alias->kin = alias_owner(front, source)->kin;
        alias->has_known_layout = false;
        alias->nature = alias->nature == NATURE_ARRAY ? NATURE_ARRAY : NATURE_EITHER;
    }
    return value;
}

static bool check_depth(struct front *front, uint32_t depth)
{
    if (depth > ALIAS_MAX_DEPTH)
        report_failure(front->report, STATUS_LIMIT,
                       "views of views, or lists in lists, are past the limit of %d levels in a "
                       "program that changes an array",
                       ALIAS_MAX_DEPTH);
    return !front->report->failed;
}

struct value alias_name_view(struct front *front, struct value value, struct value parent,
                             const struct view_step *step)
{
    if (front->report->failed)
        return (struct value){0};
    const struct alias *from = alias_at(front, parent.alias);
    check_depth(front, from->depth + 1);
    return add_alias(front, (struct alias){
                                .value = value,
                                .version = alias_owner(front, parent)->version,
                                .owner = from->owner,
                                .parent = parent.alias,
                                .depth = from->depth + 1,
                                .is_read_only = from->is_read_only,
                                .step = *step,
                            });
}

/* NOLINTBEGIN(misc-no-recursion): check_depth() bounds it */

static struct value take_step(struct front *front, const struct view_step *step,
                              struct value parent)
{
    struct argument arguments[TUPLE_MAX_ITEMS];
    if (!survey_spend(&front->survey, 16))
        return (struct value){0};
    if (step->callee.kind == VALUE_TUPLE)
        return value_subscript(front, parent, alias_read(front, step->callee));
    const struct kept_argument *kept = interner_at(&front->kept_arguments, step->first_argument);
    for (uint32_t i = 0; i < step->argument_count; i++)
        arguments[i] = kept[i].argument;
    arguments[step->subject].value = parent;
    struct value result = library_call(front, step->callee, arguments, step->argument_count);
    return value_item(front, result, step->item);
}

struct value alias_view_of(struct front *front, struct value value, term_id whole)
{
    struct alias alias = *alias_at(front, value.alias);
    if (!alias.parent)
        return value_array(whole, alias.value.dtype);
    value.alias = alias.parent;
    return take_step(front, &alias.step, alias_view_of(front, value, whole));
}

static struct value read_array(struct front *front, struct value value)
{
    const struct alias owner = *alias_owner(front, value);
    if (owner.is_in_doubt)
        return refuse(front, "this array may share memory with one that has been changed, or may "
                             "not, as NumPy lays them out; take a copy() of one of them first");
    if (alias_at(front, value.alias)->version != owner.version) {
        struct value now = alias_view_of(front, value, owner.value.id);
        now.alias = value.alias;
        alias_at(front, value.alias)->value = now;
        alias_at(front, value.alias)->version = owner.version;
    }
    return front->report->failed ? (struct value){0} : alias_at(front, value.alias)->value;
}

static struct value read_nested(struct front *front, struct value value, uint32_t depth)
{
    if (!check_depth(front, depth) || !survey_spend(&front->survey, 1))
        return (struct value){0};
    if (value_has_elements(value) && value.alias)
        return read_array(front, value);
    for (uint32_t i = 0; value_is_sequence(value) && i < value.count; i++) {
        struct value item = read_nested(front, value_item(front, value, i), depth + 1);
        front->items[value.id + i] = item;
    }
    return front->report->failed ? (struct value){0} : value;
}

struct value alias_read(struct front *front, struct value value)
{
    return front->aliases.count ? read_nested(front, value, 0) : value;
}

/* NOLINTEND(misc-no-recursion) */

void alias_note_change(struct front *front, uint32_t owner)
{
    alias_at(front, owner)->is_changed = true;
    survey_spend(&front->survey, front->aliases.count / 16);
    for (uint32_t other = 1; other <= front->aliases.count; other++)
        alias_at(front, other)->is_in_doubt |=
            other != owner && alias_at(front, other)->kin == alias_at(front, owner)->kin;
}
