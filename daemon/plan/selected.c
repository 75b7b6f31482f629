#include "daemon/plan/selected.h"

#include "daemon/plan/planner.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_REACH_LOG2 = 60 /* in bytes, of an output's strides over the whole array */
};

static bool check_output(struct diagnostic *report, const struct plan_argument *output,
                         const struct shape *own)
{
    struct shape given = shape_of_layout(&output->layout);
    struct shape row = shape_without(own, 1), given_row = shape_without(&given, 1);
    if (given.rank != own->rank || !shape_equal(&row, &given_row))
        report_failure(report, STATUS_INVALID,
                       "output '%s' has shape %s, but its result is a selection of up to %s",
                       output->name, shape_format(&given).text, shape_format(own).text);
    else if (output->high > 0 && given.dims[0] > 1 &&
             (int128_t)labs(output->layout.strides[0]) * own->dims[0] >> MAX_REACH_LOG2)
        report_failure(report, STATUS_LIMIT,
                       "the rows of output '%s' would span more than the limit of 2^%d bytes",
                       output->name, MAX_REACH_LOG2);
    return !report->failed;
}

/* Those of the output as if it had the whole array's shape. */
static void spread_strides(const struct plan_argument *output, const struct shape *whole,
                           int64_t unit, int64_t strides[LIMIT_DIMS])
{
    int64_t own[LIMIT_DIMS];
    argument_strides(output, own);
    uint32_t last = whole->rank - output->layout.rank; /* of the mask's dimensions */
    memcpy(strides + last, own, output->layout.rank * sizeof *own);
    strides[last] = own[0] ? own[0] : unit; /* a stride that is never taken may as well merge */
    for (uint32_t d = last; d-- > 0;)
        strides[d] = strides[d + 1] * whole->dims[d + 1];
}

void selected_place(struct selected_results *results, struct value selection, term_id whole,
                    uint32_t argument, bool copies)
{
    struct graph *graph = &results->front->graph;
    const struct plan_argument *output = &results->plan->arguments[argument];
    struct shape own = selection_shape(results->front, selection), shape = term_shape(graph, whole);
    if (!check_output(graph->report, output, &own) || shape_size(&own) == 0)
        return;

    struct verdict verdict;
    (void)snprintf(verdict.message, sizeof verdict.message,
                   "more is selected than output '%s' has room for", output->name);
    if (copies) {
        whole = term_copy_as(graph, whole, output->layout.dtype);
        selection.mask = term_copy_as(graph, selection.mask, DTYPE_BOOL);
    }
    if (graph->report->failed)
        return;
    int64_t rows = output->layout.shape[0] < own.dims[0] ? output->layout.shape[0] : own.dims[0];
    struct placed_result result = {
        .term = whole,
        .argument = argument,
        .mask = term_broadcast(graph, selection_mask(results->front, selection), &shape),
        .unit = shape_size(&own) / own.dims[0],
        .lack_of_room = graph_add_verdict(graph, word_of(verdict.message)),
    };
    result.room = rows * result.unit;
    spread_strides(output, &shape, result.unit, result.strides);
    results->passes->results[results->passes->result_count++] = result;
}

static void count_in_passing(struct passes *passes, uint32_t argument, term_id length)
{
    const struct placed_result *selection = NULL;
    struct placed_result *end = passes->results + passes->result_count;
    for (struct placed_result *result = passes->results; result < end; result++)
        selection = result->argument == argument ? result : selection;
    for (struct placed_result *result = passes->results; selection && result < end; result++) {
        if (result->term != length || result->mask)
            continue;
        uint32_t own = result->argument;
        *result = *selection;
        result->term = selection->mask;
        result->argument = own;
        result->is_length = true;
    }
}

void selected_find_lengths(struct selected_results *results)
{
    struct plan *plan = results->plan;
    const struct value *values = results->values;
    for (uint32_t i = 0; i < plan->output_count; i++) {
        if (values[i].kind != VALUE_SELECTION)
            continue;
        struct plan_argument *output = &plan->arguments[plan->input_count + i];
        term_id length = selection_length(results->front, values[i]);
        for (uint32_t k = plan->output_count; k-- > 0;) {
            if (values[k].kind == VALUE_SELECTION && values[k].mask == values[i].mask)
                output->selected_with = k + 1;
            if (values[k].kind == VALUE_ARRAY && values[k].id == length)
                output->length_given_by = k + 1;
        }
        count_in_passing(results->passes, plan->input_count + i, length);
    }
}

enum status plan_check_lengths(const struct plan *plan, struct failure *failure)
{
    for (uint32_t i = 0; i < plan->output_count; i++) {
        const struct plan_argument *output = &plan->arguments[plan->input_count + i];
        if (output->selected_with && !output->length_given_by)
            return fail(failure, STATUS_INVALID,
                        "the length of output '%s' depends on the data, so the call needs the "
                        "output 'len(%s)' too",
                        output->name, output->name);
    }
    return STATUS_OK;
}
