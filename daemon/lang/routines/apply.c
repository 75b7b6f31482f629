#include "daemon/lang/routines/apply.h"

#include "daemon/lang/routines/bias.h"

/* Takes an array that lies in memory. */
static struct routine_array array_of(const struct graph *graph, struct value array)
{
    struct contiguous_span span;
    term_id window = 0;
    term_is_sliding_span(graph, array.id, &span, &window);
    struct routine_array lying = {term_shape(graph, array.id), .dtype = array.dtype};
    memcpy(lying.strides, span.strides, sizeof lying.strides);
    return lying;
}

/* The input or temporary in which the array lies as a routine needs it, or NULL. */
static const struct term *aligned_base(const struct graph *graph, struct value array,
                                       strides_test *takes_strides)
{
    struct contiguous_span span;
    term_id window = 0;
    bool is_span = term_is_sliding_span(graph, array.id, &span, &window);
    int64_t stride = window ? graph_gather(graph, graph_term(graph, window))->stride : 0;
    const struct term *base = graph_term(graph, span.base);
    if (base->stored != array.dtype ||
        (span.first | stride) * dtype_size(array.dtype) % ROUTINE_ALIGNMENT)
        return NULL;
    struct routine_array lying = array_of(graph, array);
    return is_span || (takes_strides && takes_strides(&lying)) ? base : NULL;
}

bool routine_reads_in_place(struct front *front, struct value array)
{
    return aligned_base(&front->graph, array, NULL) != NULL;
}

/* A reshape's copy of narrow floats holds float32s. The routine gets one of its own in its place,
   and not a copy of that, unless an update may have changed the source since. */
static term_id with_narrow_copy(struct graph *graph, struct value array)
{
    struct term view = *graph_term(graph, array.id);
    const struct term *base = graph_term(graph, view.args[0]);
    if (graph->has_updates || view.kind != TERM_VIEW || base->kind != TERM_COPY ||
        base->stored != base->dtype || base->stored == array.dtype ||
        shape_size(&base->shape) != shape_size(&view.shape))
        return array.id;
    struct index_map map = *graph_map(graph, &view);
    return term_view(graph, term_copy_as(graph, base->args[0], array.dtype), &view.shape, &map);
}

static term_id readable(struct front *front, struct value array, strides_test *takes_strides)
{
    struct graph *graph = &front->graph;
    array.id = bias_absorb(front, array.id, array.dtype);
    struct value narrow = value_array(with_narrow_copy(graph, array), array.dtype);
    const struct term *base = aligned_base(graph, narrow, takes_strides);
    if (base && base->kind == TERM_UPDATE)
        base = graph_term(graph, term_storage_of(graph, base->args[0]));
    if (base && (base->kind != TERM_INPUT || !(graph->copied_arguments >> base->index & 1)))
        return narrow.id;
    return term_copy_as(graph, array.id, array.dtype);
}

static struct routine_number number_of(struct front *front, struct value value)
{
    term_id id = scalars_term(&front->scalars, value.id, DTYPE_FLOAT64, false);
    const struct term *term = graph_term(&front->graph, id);
    return (struct routine_number){term->value.f64, term->op == OP_PARAMETER, term->index};
}

static void describe_arrays(struct front *front, const struct application *application,
                            struct routine *routine, term_id *args)
{
    struct routine_array *array = routine->arrays;
    for (uint32_t i = 0; i < ROUTINE_MAX_INPUTS && application->inputs[i].kind; i++) {
        struct value input = application->inputs[i];
        args[routine->input_count++] = readable(front, input, application->takes_strides[i]);
        *array++ = array_of(&front->graph, value_array(args[i], input.dtype));
    }
    for (uint32_t i = 0; i < ROUTINE_MAX_OUTPUTS && application->outputs[i].dtype; i++) {
        routine->output_count++;
        *array = (struct routine_array){application->outputs[i].shape,
                                        .dtype = application->outputs[i].dtype};
        if (graph_check_size(&front->graph, &array->shape))
            shape_contiguous_strides(&array->shape, array->strides);
        array++;
    }
}

struct value routine_apply(struct front *front, const struct application *application)
{
    struct routine routine = {.kind = application->kind, .operations = application->operations};
    term_id args[ROUTINE_MAX_INPUTS] = {0};
    if (front->report->failed)
        return (struct value){0};

    describe_arrays(front, application, &routine, args);
    routine.may_run_in_place = application->may_run_in_place;
    memcpy(routine.options, application->options, sizeof routine.options);
    for (uint32_t i = 0; i < ROUTINE_MAX_NUMBERS && application->numbers[i].kind; i++)
        routine.numbers[i] = number_of(front, application->numbers[i]);
    for (uint32_t i = 0; i < ROUTINE_MAX_CHECKS && application->checks[i]; i++)
        routine.first_verdict =
            graph_add_verdict(&front->graph, word_of(application->checks[i])) - i;

    term_id term = term_routine(&front->graph, &routine, args);
    if (front->report->failed)
        return (struct value){0};
    struct value results[ROUTINE_MAX_OUTPUTS] = {0};
    for (uint32_t i = 0; i < routine.output_count; i++)
        results[i] = value_array(routine_result(term, i), application->outputs[i].dtype);
    return routine.output_count == 1
               ? results[0]
               : value_sequence(front, VALUE_TUPLE, results, routine.output_count);
}

struct value routine_first_columns(struct front *front, struct value padded,
                                   const struct shape *shape)
{
    if (front->report->failed)
        return padded;
    struct index_map same = {0};
    for (uint32_t d = 0; d < shape->rank; d++)
        index_map_follow(&same, d, d, 1);
    return value_array(term_view(&front->graph, padded.id, shape, &same), padded.dtype);
}
