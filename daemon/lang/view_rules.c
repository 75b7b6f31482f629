/* Which of NumPy's indices and functions give views. */
#include "daemon/lang/aliases.h"
#include "daemon/lang/update.h"

static const char gives_views[] = "transpose permute_dims matrix_transpose linalg.matrix_transpose "
                                  "swapaxes moveaxis flip squeeze expand_dims split array_split "
                                  "unstack real imag";
static const char gives_read_only_views[] = "broadcast_to broadcast_arrays diagonal diag";
/* Whether these give back an argument itself depends on NumPy's version, or is not documented. */
static const char may_give_argument[] = "diff round around histogram require";

/* Where their arguments lie in C order, so do the results of these two lists. */
static const char gives_arrays[] =
    "zeros ones empty full zeros_like ones_like empty_like full_like "
    "array asarray where eye identity";
static const char gives_scalars[] =
    "sum prod mean var std min max amin amax nansum nanprod nanmean nanvar nanstd nanmin nanmax "
    "argmin argmax nanargmin nanargmax any all count_nonzero ptp clip dot vdot matmul trace "
    "linalg.norm len shape size ndim arange";

enum outcome {
    OUTCOME_COPY,
    OUTCOME_SAME,
    OUTCOME_VIEW,
    OUTCOME_READ_ONLY,
    OUTCOME_EITHER, /* a view or a copy */
};

struct viewing {
    struct front *front;
    struct value callee;
    struct word name;
    struct word method;
    const struct argument *arguments;
    uint32_t count;
};

static uint32_t rank_of(const struct front *front, struct value array)
{
    return graph_term(&front->graph, array.id)->shape.rank;
}

static struct value settle(struct front *front, enum outcome outcome, struct value result,
                           struct value source, const struct view_step *step)
{
    result.alias = 0;
    if (outcome == OUTCOME_COPY || alias_nature(front, source) == NATURE_SCALAR)
        return result;
    source = alias_name(front, source);
    if (outcome == OUTCOME_EITHER || source.kind == VALUE_SELECTION ||
        alias_nature(front, source) == NATURE_EITHER)
        return alias_name_kin(front, result, source);
    if (outcome == OUTCOME_SAME)
        return source;
    result = alias_name_view(front, result, source, step);
    if (result.alias)
        alias_at(front, result.alias)->is_read_only |= outcome == OUTCOME_READ_ONLY;
    return result;
}

bool index_picks_scalar(const struct front *front, struct value index, struct value result)
{
    for (uint32_t i = 0; i < index.count; i++)
        if (value_item(front, index, i).kind == VALUE_ELLIPSIS)
            return false;
    return rank_of(front, result) == 0;
}

struct value alias_subscript(struct front *front, struct value value, struct value index,
                             struct value result)
{
    if (!value_has_elements(value) || front->report->failed)
        return result;
    enum outcome outcome = index_picks_scalar(front, index, result) ? OUTCOME_COPY : OUTCOME_VIEW;
    for (uint32_t i = 0; i < index.count; i++) {
        struct value item = value_item(front, index, i);
        if (!value_has_elements(item) && !value_is_sequence(item) && item.dtype != DTYPE_BOOL)
            continue;
        /* A NumPy integer is as good as an int, but an array of no dimensions is not. */
        enum nature nature = value_is_sequence(item) || item.dtype == DTYPE_BOOL
                                 ? NATURE_ARRAY
                                 : alias_nature(front, item);
        front->may_be_disordered |= nature != NATURE_SCALAR && rank_of(front, result) > 1;
        if (nature == NATURE_ARRAY)
            outcome = OUTCOME_COPY;
        else if (nature == NATURE_EITHER && outcome == OUTCOME_VIEW)
            outcome = OUTCOME_EITHER;
    }
    result = settle(front, outcome, result, value, &(struct view_step){.callee = index});
    if (!result.alias && !index_picks_scalar(front, index, result))
        result = alias_name(front, result);
    if (result.alias && outcome != OUTCOME_EITHER)
        alias_at(front, result.alias)->nature = NATURE_ARRAY;
    return result;
}

static bool is_named(const struct viewing *call, const char *names)
{
    return word_list_find(names, call->name) >= 0;
}

static bool wants_copy(const struct viewing *call, bool by_default)
{
    int place = word_list_find(call->callee.function->parameters, word_of("copy"));
    bool is_positional = call->callee.function->parameters[0] != '*';
    for (uint32_t i = 0; i < call->count; i++) {
        const struct argument *argument = &call->arguments[i];
        if (argument->keyword.length ? word_is(argument->keyword, "copy")
                                     : is_positional && (int)i == place) {
            by_default = false;
            if (value_is_given(argument->value))
                value_as_flag(call->front, argument->value, "copy", &by_default);
        }
    }
    return by_default;
}

/* NumPy's reshape() gives a view where strides can express it, and ravel() where they are C's. */
static enum outcome judge_reshape(const struct viewing *call, struct value source,
                                  struct value result)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    struct shape from = term_shape(graph, source.id), to = term_shape(graph, result.id);
    struct index_map map;
    if (shape_size(&to) == 0 || (is_named(call, "reshape") && wants_copy(call, false)))
        return OUTCOME_COPY;
    if (is_named(call, "reshape") && index_map_reshape(&to, &from, 0, &map))
        return OUTCOME_VIEW;
    const struct alias owner = *alias_owner(front, source);
    struct shape whole = term_shape(graph, owner.value.id);
    term_id layout = owner.input ? owner.input : term_storage(graph, owner.value.dtype, &whole, 0);
    struct target target;
    if (!owner.has_known_layout || source.kind == VALUE_SELECTION ||
        !target_find(graph, alias_view_of(front, source, layout).id, layout, &target))
        return OUTCOME_EITHER;
    const int64_t *strides = target.footprint.place.strides;
    bool is_view = is_named(call, "ravel")
                       ? strides_are_c_order(strides, from.dims, from.rank, 1)
                       : index_map_reshape(&to, &from, joints_of_strides(&from, strides), &map);
    return is_view ? OUTCOME_VIEW : OUTCOME_COPY;
}

static bool reduces(const struct graph *graph, struct value result)
{
    const struct term *term = graph_term(graph, result.id);
    while (term->kind == TERM_VIEW || term->op == OP_CAST)
        term = graph_term(graph, term->args[0]);
    return term->kind == TERM_REDUCTION;
}

static enum outcome judge(const struct viewing *call, struct value source, struct value result)
{
    const struct front *front = call->front;
    bool is_complex = dtype_is_complex(source.dtype);
    if (call->callee.kind == VALUE_DTYPE)
        return source.dtype == result.dtype && rank_of(front, result) ? OUTCOME_SAME : OUTCOME_COPY;
    if (word_list_find("conj conjugate real", call->method) >= 0 && !is_complex)
        return OUTCOME_SAME;
    if (is_named(call, "asarray array astype"))
        return source.dtype != result.dtype || wants_copy(call, !is_named(call, "asarray"))
                   ? OUTCOME_COPY
                   : OUTCOME_SAME;
    if (is_named(call, "reshape ravel"))
        return judge_reshape(call, source, result);
    if (is_named(call, "flip unstack") && rank_of(front, result) == 0)
        return OUTCOME_COPY;
    if (is_named(call, "diag") && rank_of(front, source) == 1)
        return OUTCOME_COPY;
    if (is_named(call, gives_read_only_views) || (is_named(call, "imag") && !is_complex))
        return OUTCOME_READ_ONLY;
    if (is_named(call, gives_views))
        return OUTCOME_VIEW;
    bool may_be_view = (is_named(call, may_give_argument) && result.id == source.id) ||
                       (is_named(call, "meshgrid nan_to_num") && !wants_copy(call, true)) ||
                       (is_named(call, "einsum") && !reduces(&front->graph, result) &&
                        (call->count < 3 || call->arguments[2].keyword.length));
    return may_be_view ? OUTCOME_EITHER : OUTCOME_COPY;
}

/* The argument that an item of the result may be a view of; `count` if there is none. */
static uint32_t find_subject(const struct viewing *call, uint32_t item)
{
    uint32_t subject = is_named(call, "broadcast_arrays meshgrid histogram") ? item : 0;
    while (subject < call->count && !value_has_elements(call->arguments[subject].value)) {
        bool is_elsewhere = is_named(call, "einsum") || call->arguments[subject].keyword.length;
        subject = is_elsewhere ? subject + 1 : call->count;
    }
    return subject < call->count ? subject : call->count;
}

static bool is_element_wise(const struct viewing *call)
{
    return call->callee.kind == VALUE_DTYPE ||
           (call->callee.function && call->callee.function->element_wise);
}

static bool keeps_order(const struct viewing *call)
{
    return is_element_wise(call) || is_named(call, gives_arrays) || is_named(call, gives_scalars) ||
           is_named(call, "copy astype reshape ravel flatten squeeze expand_dims");
}

/* A new array that has dimensions needs no alias until it gets a name. */
static struct value describe_new(const struct viewing *call, struct value result)
{
    struct front *front = call->front;
    bool is_plain_copy = word_is(call->method, "copy");
    if (rank_of(front, result) && !is_plain_copy && !is_named(call, "zeros ones empty full eye"))
        return result;
    result = alias_name(front, result);
    if (!result.alias)
        return result;
    struct alias *alias = alias_at(front, result.alias);
    alias->has_known_layout = true;
    if (rank_of(front, result) || is_named(call, gives_arrays))
        alias->nature = NATURE_ARRAY;
    else if (is_named(call, "copy astype") ||
             !(is_named(call, gives_scalars) || is_element_wise(call)))
        alias->nature = NATURE_EITHER;
    return result;
}

static struct value follow_item(const struct viewing *call, struct argument *arguments,
                                uint32_t item, struct value result)
{
    struct front *front = call->front;
    result.alias = 0;
    if (!value_has_elements(result) || front->report->failed)
        return result;
    struct view_step step = {.callee = call->callee, .argument_count = call->count, .item = item};
    step.subject = find_subject(call, item);
    if (step.subject == call->count)
        return describe_new(call, result);
    struct value *source = &arguments[step.subject].value;
    if (is_named(call, "reshape ravel split array_split unstack"))
        *source = alias_name(front, *source);
    enum outcome outcome = front->report->failed ? OUTCOME_COPY : judge(call, *source, result);
    /* A cast rounds a narrow float, so the source cannot stand for the result. */
    if (outcome == OUTCOME_SAME && dtype_is_narrow(result.dtype) && result.id != source->id)
        outcome = source->alias ? OUTCOME_EITHER : OUTCOME_COPY;
    if (outcome == OUTCOME_VIEW || outcome == OUTCOME_READ_ONLY)
        step.first_argument = alias_keep_arguments(front, arguments, call->count);
    result = settle(front, outcome, result, *source, &step);
    return result.alias || front->report->failed ? result : describe_new(call, result);
}

struct value alias_call(struct front *front, struct value callee, struct word method,
                        const struct argument *given, uint32_t count)
{
    struct argument arguments[TUPLE_MAX_ITEMS] = {0};
    struct value items[TUPLE_MAX_ITEMS];
    memcpy(arguments, given, count * sizeof *given);
    struct viewing call = {front, callee, library_name(callee), method, arguments, count};
    /* A generator keeps its seed's term, and has no alias by which it could be saved. */
    if (is_named(&call, "random.default_rng") && arguments->value.kind == VALUE_ARRAY)
        arguments->value.id = term_copy_as(&front->graph, given->value.id,
                                           term_dtype(&front->graph, given->value.id));
    struct value result = library_call(front, callee, arguments, count);
    if (front->report->failed)
        return (struct value){0};
    front->may_be_disordered |= !keeps_order(&call);
    if (!value_is_sequence(result))
        return follow_item(&call, arguments, 0, result);
    for (uint32_t i = 0; i < result.count; i++)
        items[i] =
            alias_name(front, follow_item(&call, arguments, i, value_item(front, result, i)));
    result.id = value_sequence(front, result.kind, items, result.count).id;
    return front->report->failed ? (struct value){0} : result;
}
