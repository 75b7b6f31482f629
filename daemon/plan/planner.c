#include "daemon/plan/planner.h"

#include "daemon/lang/aliases.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/parser.h"
#include "daemon/lang/routines/bias.h"
#include "daemon/lang/sizes.h"
#include "daemon/plan/bind.h"
#include "daemon/plan/crop.h"
#include "daemon/plan/emit.h"
#include "daemon/plan/reorder.h"
#include "daemon/plan/request.h"
#include "daemon/plan/selected.h"
#include "daemon/plan/share.h"

#include <stdlib.h>

enum {
    NAMES_PER_WORK = 16 /* each input's name has been compared with all before it */
};

struct planner {
    const struct plan_request *request;
    struct plan *plan;
    struct diagnostic report;
    struct front front;
    struct scope scope;
    struct passes passes;
    uint64_t updatable[LIMIT_OUTPUTS]; /* as in a plan_binder */
    uint64_t updated_in_place;         /* as in a plan_request */
    bool keeps_biases_apart;           /* as in a front */
    bool starts_again;
    bool has_started_again;
    struct selected_results selected;
};

static void read_inputs(struct planner *planner)
{
    struct front *front = &planner->front;
    const struct plan_request *request = planner->request;
    for (uint32_t i = 0; i < request->input_count + request->extra_count; i++) {
        const struct plan_input *input = &request->inputs[i];
        bool is_extra = i >= request->input_count;
        struct plan_argument extra, *argument = is_extra ? &extra : &planner->plan->arguments[i];
        if (argument_from_input(argument, input, planner->report.failure) ||
            (input->reordered && reorder_begin(argument, planner->report.failure))) {
            planner->report.failed = true;
            return;
        }
        argument->repacked = input->repacked;
        report_work(&planner->report, 1 + i / NAMES_PER_WORK);
        enum dtype dtype = argument->layout.dtype;
        uint32_t binding = is_extra ? FIRST_EXTRA_BINDING + i - request->input_count : i;
        struct value value =
            argument->scalar
                ? value_scalar(front, scalars_input(&front->scalars, i, binding, dtype,
                                                    input->has_value ? &input->value : NULL))
                : value_array(term_input(&front->graph, i), dtype);
        if (strcmp(argument->name, CAPACITY_NAME) == 0)
            front->capacity.given = value;
        else
            scope_set(&planner->scope, word_of(argument->name), value, true, &planner->report);
    }
    planner->plan->input_count = request->input_count;
    planner->plan->extra_count = request->extra_count;
}

static bool is_contiguous(const struct layout *layout)
{
    return strides_are_c_order(layout->strides, layout->shape, layout->rank,
                               dtype_size(layout->dtype));
}

/* The input that an output is likely to be, if the plan may update it where it lies; or 0. */
static uint64_t likely_twin(const struct plan_request *request, uint32_t result)
{
    if (result >= request->output_count || request->copy_outputs || request->outputs[result].copied)
        return 0;
    return request->outputs[result].twins;
}

/* Most programs that change an input in part give it as its own result. Taking that for granted
   saves reading them twice. Their targets are found in C order until then. */
static uint64_t offered_inputs(const struct plan_request *request, const struct plan *plan)
{
    uint64_t offered = 0;
    for (uint32_t i = 0; i < request->output_count && !request->copied_arguments; i++)
        offered |= likely_twin(request, i);
    for (uint32_t i = 0; i < request->input_count; i++)
        if (plan->arguments[i].scalar || !is_contiguous(&plan->arguments[i].layout))
            offered &= ~((uint64_t)1 << i);
    return offered;
}

static void read_program(struct planner *planner)
{
    static const struct position nowhere;
    planner->front.graph.offered_in_place =
        planner->has_started_again ? 0 : offered_inputs(planner->request, planner->plan);
    planner->front.extension = planner->request->extension;
    planner->front.fixes_slices = planner->request->fixes_slices;
    planner->front.prefers_products = planner->request->prefers_products;
    planner->front.pass_loads = planner->request->pass_loads;
    planner->front.fused_row_bytes = planner->request->fused_row_bytes;
    for (uint32_t i = 0; i < planner->request->output_count; i++)
        planner->front.capacity.is_asked_for |=
            strcmp(planner->request->outputs[i].name, CAPACITY_NAME) == 0;
    parse_program(&planner->front, &planner->scope, planner->request->program,
                  planner->request->hides_positions ? &nowhere : NULL);
}

static struct layout contiguous_layout(enum dtype dtype, const struct shape *shape)
{
    struct layout layout = {.dtype = dtype, .rank = shape->rank};
    shape_contiguous_strides(shape, layout.strides);
    for (uint32_t d = 0; d < shape->rank; d++) {
        layout.shape[d] = shape->dims[d];
        layout.strides[d] *= dtype_size(dtype);
    }
    return layout;
}

static bool has_direct_result(const struct passes *passes, term_id term)
{
    for (uint32_t i = 0; i < passes->result_count; i++)
        if (passes->results[i].is_direct && passes->results[i].term == term)
            return true;
    return false;
}

/* A result that is all of a temporary, in order, is written to a contiguous output instead. */
static void skip_temporaries(const struct planner *planner, struct placed_result *result,
                             const struct shape *shape)
{
    const struct graph *graph = &planner->front.graph;
    const struct layout *output = &planner->plan->arguments[result->argument].layout;
    if (!strides_are_c_order(output->strides, shape->dims, shape->rank, dtype_size(output->dtype)))
        return;
    struct contiguous_span span;
    while (term_is_span(graph, result->term, &span)) {
        const struct term *base = graph_term(graph, span.base);
        if (base->kind == TERM_INPUT || shape_size(&base->shape) != shape_size(shape) ||
            shape_size(&graph_term(graph, result->term)->shape) != shape_size(shape))
            return;
        if (base->kind == TERM_UPDATE &&
            graph_term(graph, term_storage_of(graph, span.base))->kind == TERM_INPUT)
            return;
        /* A copy may be of elements that are updated before the results are stored. */
        if (base->kind != TERM_COPY || graph->has_updates) {
            result->is_direct = base->stored == output->dtype &&
                                !(graph->copied_arguments >> result->argument & 1) &&
                                !has_direct_result(&planner->passes, span.base);
            result->term = result->is_direct ? span.base : result->term;
            result->in_order |= result->is_direct;
            return;
        }
        result->term = base->args[0];
        result->in_order = true;
    }
}

/* A store to `dtype` rounds a float32 to it anyway. */
static term_id without_last_rounding(const struct graph *graph, term_id id, enum dtype dtype)
{
    const struct term *term = graph_term(graph, id);
    bool rounds = term->kind == TERM_OPERATION && term->op == OP_NARROW && term->index == dtype;
    return rounds && term_dtype(graph, term->args[0]) == DTYPE_FLOAT32 ? term->args[0] : id;
}

/* Updates are the cheaper way to a result only if they can be made in its output. */
static term_id cheaper_result(struct planner *planner, term_id term, uint32_t argument,
                              const struct shape *shape)
{
    struct graph *graph = &planner->front.graph;
    struct placed_result trial = {.term = term_as_result(graph, term), .argument = argument};
    if (graph_term(graph, trial.term)->kind != TERM_UPDATE)
        return trial.term;
    if (!planner->request->copy_outputs)
        skip_temporaries(planner, &trial, shape);
    graph->has_updates |= trial.is_direct;
    return trial.is_direct ? trial.term : term;
}

static void place_result(struct planner *planner, term_id term, uint32_t argument,
                         const struct shape *shape)
{
    struct graph *graph = &planner->front.graph;
    enum dtype dtype = planner->plan->arguments[argument].layout.dtype;
    term = without_last_rounding(graph, cheaper_result(planner, term, argument, shape), dtype);
    term = bias_absorb(&planner->front, term, dtype);
    struct placed_result result = {.term = term, .argument = argument};
    struct contiguous_span span;
    bool is_in_temporary =
        term_is_span(graph, term, &span) && graph_term(graph, span.base)->kind != TERM_INPUT;
    if (!planner->request->copy_outputs)
        skip_temporaries(planner, &result, shape);
    /* The store rounds a float32 to a narrow float by itself. */
    if (term_dtype(graph, result.term) != dtype_computed_as(dtype))
        result.term = term_cast(graph, result.term, dtype);
    if (planner->request->copy_outputs && !is_in_temporary)
        result.term = term_copy_as(graph, result.term, dtype);
    if (!result.in_order && !result.is_direct)
        result.term = term_broadcast(graph, result.term, shape);
    planner->passes.results[planner->passes.result_count++] = result;
}

/* The bit of the input that the program has changed in part to give this result, or 0. */
static uint64_t updated_input(const struct planner *planner, struct value value,
                              const struct layout *layout)
{
    const struct alias *owner = value.alias ? alias_owner(&planner->front, value) : NULL;
    if (!owner || !owner->input || !owner->is_partly_changed || owner->value.id != value.id)
        return 0;
    uint32_t input = graph_term(&planner->front.graph, owner->input)->index;
    const struct layout *own = &planner->plan->arguments[input].layout;
    return own->dtype == layout->dtype && own->rank == layout->rank ? (uint64_t)1 << input : 0;
}

static void place_output(struct planner *planner, struct value value, uint32_t argument)
{
    const struct layout *layout = &planner->plan->arguments[argument].layout;
    struct shape shape = shape_of_layout(layout);
    uint32_t result = argument - planner->plan->input_count;
    uint64_t input = planner->updatable[result] = updated_input(planner, value, layout);
    uint64_t taken = planner->front.graph.updated_in_place & ~planner->updated_in_place;
    if ((input & taken) && input == likely_twin(planner->request, result))
        planner->updated_in_place |= input | (uint64_t)1 << argument;
    if (planner->updated_in_place >> argument & 1) {
        term_id array = alias_owner(&planner->front, value)->value.id;
        planner->passes.results[planner->passes.result_count++] =
            (struct placed_result){.term = array, .argument = argument, .is_direct = true};
        return;
    }
    place_result(planner, value.id, argument, &shape);
}

static void place_selection(struct planner *planner, struct value selection, uint32_t argument)
{
    struct graph *graph = &planner->front.graph;
    enum dtype dtype = planner->plan->arguments[argument].layout.dtype;
    term_id whole = without_last_rounding(graph, selection.id, dtype);
    if (term_dtype(graph, whole) != dtype_computed_as(dtype))
        whole = term_cast(graph, whole, dtype);
    selected_place(&planner->selected, selection, whole, argument, planner->request->copy_outputs);
}

/* `layout` is NULL, or has no dtype, for the result's own. */
static void add_result(struct planner *planner, const struct variable *variable,
                       const struct layout *layout)
{
    struct plan *plan = planner->plan;
    planner->report.within = variable->name;
    struct value value = alias_read(&planner->front, variable->value);
    planner->report.within = NULL;
    /* A weak int may need more than its default dtype. */
    if (value.kind == VALUE_SCALAR && value.dtype == DTYPE_INT128 && layout &&
        layout->dtype == DTYPE_INT128)
        value = value_cast(&planner->front, value, DTYPE_INT128);
    bool is_selection = value.kind == VALUE_SELECTION;
    if (!value_is_number(value) && !is_selection)
        report_mistake(&planner->report, "'%s' is %s, which cannot be a result", variable->name,
                       value_description(value));
    if (is_selection ? planner->report.failed
                     : !value_as_array(&planner->front, &value, variable->name))
        return;

    planner->selected.values[plan->output_count] = value;
    struct shape own = is_selection ? selection_shape(&planner->front, value)
                                    : term_shape(&planner->front.graph, value.id);
    struct layout natural = contiguous_layout(value.dtype, &own);
    if (!layout || layout->dtype == DTYPE_NONE)
        layout = &natural;
    uint32_t index = plan->input_count + plan->output_count++;
    if (argument_from_output(&plan->arguments[index], variable->name, layout,
                             planner->report.failure)) {
        planner->report.failed = true;
        return;
    }
    struct shape shape = shape_of_layout(layout);
    if (is_selection)
        place_selection(planner, value, index);
    else if (!shape_broadcasts_to(&own, &shape))
        report_failure(&planner->report, STATUS_INVALID,
                       "output '%s' has shape %s, but its result has shape %s", variable->name,
                       shape_format(&shape).text, shape_format(&own).text);
    else if (shape_size(&shape) > 0)
        place_output(planner, value, index);
}

/* For one that is no variable of the program's. */
static void add_derived_result(struct planner *planner, const struct plan_output *output,
                               struct value value)
{
    struct variable variable = {.value = value};
    memcpy(variable.name, output->name, strlen(output->name));
    add_result(planner, &variable, &output->layout);
}

static void add_named_result(struct planner *planner, const struct plan_output *output)
{
    struct front *front = &planner->front;
    if (strcmp(output->name, CAPACITY_NAME) == 0) {
        term_id needed = front->capacity.needed;
        add_derived_result(planner, output,
                           needed ? value_array(needed, DTYPE_INT64) : value_int(front, 0));
        return;
    }
    struct word name = word_of(output->name);
    bool is_length = name_is_of_length(output->name, &name);
    const struct variable *variable = scope_find(&planner->scope, name);
    if (variable && variable->assigned) {
        if (is_length)
            add_derived_result(planner, output,
                               FORMULA(front, "x", "len(x)", alias_read(front, variable->value)));
        else
            add_result(planner, variable, &output->layout);
        return;
    }
    struct suggestion near = {.unknown = name};
    scope_offer(&planner->scope, false, &near);
    const struct variable *out = scope_find(&planner->scope, word_of("out"));
    report_mistake(&planner->report, "the program assigns no '%.*s'%s", WORD_ARGS(name),
                   !near.text[0] && out && out->assigned ? "; its result is named 'out'"
                                                         : near.text);
}

/* Every assigned number or array, in the order in which the names were first assigned. */
static void add_all_results(struct planner *planner)
{
    const struct variable *results[LIMIT_OUTPUTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < planner->scope.variables.count; i++) {
        const struct variable *variable = scope_at(&planner->scope, i);
        if (!variable->assigned || !value_is_number(selection_whole(variable->value)))
            continue;
        if (count == LIMIT_OUTPUTS) {
            report_failure(&planner->report, STATUS_LIMIT,
                           "the program assigns more names than the limit of %d results; ask for "
                           "some by name, or assign 'out'",
                           LIMIT_OUTPUTS);
            return;
        }
        uint32_t at = count++;
        for (; at > 0 && results[at - 1]->assigned > variable->assigned; at--)
            results[at] = results[at - 1];
        results[at] = variable;
    }
    if (count == 0)
        report_mistake(&planner->report, "the program is empty, or assigns no array or number");
    for (uint32_t i = 0; i < count; i++)
        add_result(planner, results[i], NULL);
}

static void read_results(struct planner *planner)
{
    const struct plan_request *request = planner->request;
    const struct variable *out = scope_find(&planner->scope, word_of("out"));
    if (request->output_count > 0) {
        for (uint32_t i = 0; i < request->output_count && !planner->report.failed; i++)
            add_named_result(planner, &request->outputs[i]);
    } else if (out && out->assigned) {
        add_result(planner, out, NULL);
    } else {
        add_all_results(planner);
    }
    if (!planner->report.failed)
        selected_find_lengths(&planner->selected);
    planner->plan->takes_capacity = planner->front.capacity.needed != 0;
}

/* Whether the result of that number is to be updated in the client's one copy of its input. */
static bool updates_a_copy(const struct planner *planner, uint32_t result)
{
    const struct plan_output *output = &planner->request->outputs[result];
    uint64_t input = planner->updatable[result];
    return output->copied && (output->twins & input) && is_contiguous(&output->layout) &&
           is_contiguous(&planner->plan->arguments[__builtin_ctzll(input)].layout);
}

/* Only now is it known which result is which input, and the program may need reading again. */
static void choose_in_place(struct planner *planner)
{
    const struct plan_request *request = planner->request;
    planner->plan->minds_places = planner->front.aliases.count > 0;
    planner->starts_again = planner->front.graph.updated_in_place & ~planner->updated_in_place;
    for (uint32_t i = 0; i < request->output_count; i++) {
        uint64_t input = planner->updatable[i],
                 both = input | (uint64_t)1 << (request->input_count + i);
        bool is_likely = input && input == likely_twin(request, i);
        if ((is_likely || updates_a_copy(planner, i)) && !(planner->updated_in_place & both)) {
            planner->updated_in_place |= both;
            planner->starts_again = true;
        }
    }
}

/* A call may yet move to a plan that updates other arrays in place, and touches other elements. */
static void crop_copies(struct planner *planner)
{
    const struct plan_request *request = planner->request;
    bool may_vary = false;
    for (uint32_t i = 0; i < request->output_count; i++)
        may_vary |= planner->updatable[i] && !request->outputs[i].copied;
    for (uint32_t i = 0; i < request->output_count; i++) {
        uint32_t output = request->input_count + i;
        if (!updates_a_copy(planner, i) || !(planner->updated_in_place >> output & 1))
            continue;
        plan_crop(planner->plan, (uint32_t)__builtin_ctzll(planner->updatable[i]), output,
                  may_vary);
        planner->plan->binder->in_place &= ~((uint64_t)1 << output);
    }
}

static void make_passes(struct planner *planner)
{
    passes_make(&planner->passes, &planner->front.graph);
}

/* Only now is it known whether a product that has absorbed its bias is also needed without it. */
static void check_biases(struct planner *planner)
{
    const struct pass *list = planner->passes.list, *end = list + planner->passes.pass_count;
    for (const struct pass *first = list; first < end; first++)
        for (const struct pass *second = first + 1; first->routine && second < end; second++)
            if (second->routine &&
                bias_repeats_product(&planner->front.graph, first->routine, second->routine))
                planner->keeps_biases_apart = planner->starts_again = true;
}

static void make_phases(struct planner *planner)
{
    const struct plan_request *request = planner->request;
    struct interner temporaries = INTERNER_OF(uint64_t);
    /* Fusing would undo the copies. */
    emit_phases(planner->plan, &planner->front.graph, &planner->passes,
                (struct row_limits){request->copy_outputs ? 0 : request->fused_row_bytes,
                                    request->crosswise_width},
                &temporaries);
    interner_clear(&temporaries);
    planner->plan->routine_arguments |= planner->front.graph.reused_arguments;
    planner->plan->parameter_count = planner->front.scalars.uses.count;
}

static void store_shared_values(struct planner *planner)
{
    share_values(planner->plan, &planner->front.graph, &planner->passes);
}

static void make_binder(struct planner *planner)
{
    planner->plan->binder = binder_create(planner->plan, &planner->front.scalars);
    if (!planner->plan->binder)
        return;
    memcpy(planner->plan->binder->updatable, planner->updatable, sizeof planner->updatable);
    planner->plan->binder->in_place = planner->updated_in_place;
}

static void make_guard(struct planner *planner)
{
    planner->plan->guard = guard_make(&planner->front.scalars);
}

static void take_verdicts(struct planner *planner)
{
    struct graph *graph = &planner->front.graph;
    planner->plan->verdict_count = graph->verdict_count;
    planner->plan->verdicts = graph->verdicts;
    graph->verdicts = NULL;
}

static uint64_t distinct_elements(const struct layout *layout)
{
    uint64_t elements = 1;
    for (uint32_t d = 0; d < layout->rank; d++)
        if (layout->strides[d] != 0)
            elements *= (uint64_t)layout->shape[d];
    return elements;
}

static void count_bytes(struct planner *planner)
{
    struct plan *plan = planner->plan;
    uint128_t touched[LIMIT_ARGUMENTS] = {0};
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        const struct phase *phase = &plan->phases[p];
        for (uint32_t i = 0; i < phase->operand_count; i++)
            if (phase->operands[i].home == HOME_ARGUMENT)
                touched[phase->operands[i].argument] +=
                    phase->routine ? (uint64_t)shape_size(&phase->routine->arrays[i].shape)
                                   : operand_elements(phase, &phase->operands[i]);
    }
    for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
        const struct layout *layout = &plan->arguments[i].layout;
        uint64_t whole = distinct_elements(layout);
        plan->bytes +=
            (touched[i] < whole ? (uint64_t)touched[i] : whole) * dtype_size(layout->dtype);
    }
}

static void reorder_inputs(struct planner *planner)
{
    for (uint32_t i = 0; i < planner->plan->input_count && !planner->report.failed; i++) {
        const struct plan_input *input = &planner->request->inputs[i];
        if (input->reordered &&
            reorder_finish(planner->plan, i, &input->layout, planner->report.failure))
            planner->report.failed = true;
    }
}

static void run_planner(struct planner *planner)
{
    static void (*const steps[])(struct planner *) = {
        read_inputs,  read_program, read_results,  choose_in_place, make_passes,
        check_biases, make_phases,  take_verdicts, count_bytes,     store_shared_values,
        make_binder,  make_guard,   crop_copies,   reorder_inputs,
    };
    front_init(&planner->front, planner->plan->arguments, &planner->report);
    planner->front.keeps_biases_apart = planner->keeps_biases_apart;
    uint64_t copied = planner->request->copied_arguments;
    uint64_t in_place = planner->updated_in_place;
    /* Such an input is read where its output lies, and it is not yet known which that is. */
    planner->front.graph.copied_arguments = copied & in_place ? copied | in_place : copied;
    planner->front.graph.updated_in_place = in_place;
    planner->selected = (struct selected_results){
        .front = &planner->front, .plan = planner->plan, .passes = &planner->passes};
    scope_init(&planner->scope);
    for (size_t i = 0;
         i < sizeof steps / sizeof steps[0] && !planner->report.failed && !planner->starts_again;
         i++)
        steps[i](planner);
    passes_release(&planner->passes);
    scope_release(&planner->scope);
    front_release(&planner->front);
}

enum status plan_create(const struct plan_request *request, struct plan **plan,
                        struct failure *failure)
{
    *plan = NULL;
    enum status status = request_check(request, failure);
    if (status != STATUS_OK)
        return status;
    struct planner planner = {.request = request,
                              .updated_in_place = request->updated_in_place,
                              .report = {.failure = failure, .most_work = request->most_work}};
    planner.plan = calloc(1, sizeof *planner.plan);
    if (!planner.plan)
        return fail_no_memory(failure);
    uint32_t most_outputs = request->output_count ? request->output_count : LIMIT_OUTPUTS;
    planner.plan->arguments =
        calloc(request->input_count + most_outputs, sizeof *planner.plan->arguments);
    if (planner.plan->arguments)
        run_planner(&planner);
    else
        report_no_memory(&planner.report);
    while (planner.starts_again) {
        *planner.plan = (struct plan){.arguments = planner.plan->arguments};
        planner = (struct planner){request,
                                   planner.plan,
                                   planner.report,
                                   .updated_in_place = planner.updated_in_place,
                                   .has_started_again = true,
                                   .keeps_biases_apart = planner.keeps_biases_apart};
        run_planner(&planner);
    }
    if (planner.report.failed) {
        plan_destroy(planner.plan);
        return failure->status;
    }
    planner.plan->work = planner.report.work;
    *plan = planner.plan;
    return STATUS_OK;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;
    binder_destroy(plan->binder);
    if (plan->storing)
        plan_release_phases(plan->storing);
    free(plan->storing);
    plan_release_phases(plan);
    free(plan->guard.steps);
    free(plan->verdicts);
    free(plan->arguments);
    free(plan);
}
