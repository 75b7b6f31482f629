#include "daemon/ir/routines/index_copy.h"

#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"

/* Gives the source the dtype of `x`. False after any failure, or with nothing to copy. */
static bool read_part(const struct call_site *call, struct value *x, struct value index,
                      struct value *source)
{
    struct front *front = call->front;
    if (!value_as_array(front, x, call->name) || !value_as_array(front, source, call->name))
        return false;
    struct shape shape = term_shape(&front->graph, x->id), wanted = shape;
    struct shape indices = term_shape(&front->graph, index.id);
    struct shape given = term_shape(&front->graph, source->id);
    wanted.dims[0] = shape_size(&indices);
    if (shape.rank == 0 || indices.rank > 1)
        report_mistake(front->report,
                       "%s needs an array with rows and a vector of indices, not %s and %s",
                       call->name, shape_format(&shape).text, shape_format(&indices).text);
    else if (!shape_equal(&given, &wanted))
        report_mistake(front->report, "%s needs a source of shape %s, a row for each index, not %s",
                       call->name, shape_format(&wanted).text, shape_format(&given).text);
    else if (wanted.dims[0] && shape.dims[0] == 0)
        report_mistake(front->report, "%s has indices, but no row for them to name", call->name);
    *source = value_convert(front, *source, x->dtype);
    return !front->report->failed && shape_size(&given) > 0;
}

static struct value call_index_copy(const struct call_site *call)
{
    struct front *front = call->front;
    struct value index = call->args[1];
    if (!value_as_array(front, &index, call->name))
        return (struct value){0};
    if (!dtype_is_index(index.dtype))
        return refuse(front, "%s needs an index of integers of up to 64 bits, not %s", call->name,
                      dtype_name(index.dtype));
    bool is_pair = call->args[0].kind == VALUE_TUPLE || call->args[2].kind == VALUE_TUPLE;
    if (is_pair && (value_length(call->args[0]) != 2 || value_length(call->args[2]) != 2))
        return refuse(front, "%s takes one array and one source, or a pair of each", call->name);

    struct application copy = {
        .kind = ROUTINE_INDEX_COPY,
        .checks = {"index_copy(): an index is negative, or past the last row"},
        .may_run_in_place = true,
    };
    struct value results[2], sources[2];
    uint32_t parts[2], count = 0;
    for (uint32_t i = 0; i <= is_pair; i++) {
        results[i] = is_pair ? value_item(front, call->args[0], i) : call->args[0];
        sources[i] = is_pair ? value_item(front, call->args[2], i) : call->args[2];
        if (read_part(call, &results[i], index, &sources[i]))
            parts[count++] = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        copy.inputs[i] = results[parts[i]];
        copy.inputs[count + i] = sources[parts[i]];
        copy.outputs[i].dtype = copy.inputs[i].dtype;
        copy.outputs[i].shape = term_shape(&front->graph, copy.inputs[i].id);
    }
    copy.inputs[2 * count] = index;
    struct value made = count ? routine_apply(front, &copy) : (struct value){0};
    for (uint32_t i = 0; i < count; i++)
        results[parts[i]] = value_item(front, made, i);
    return is_pair ? value_sequence(front, VALUE_TUPLE, results, 2) : results[0];
}

const struct function index_copy_functions[] = {
    {"index_copy", "input index source", 3, .call = call_index_copy},
    {0},
};
