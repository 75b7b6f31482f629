#include "daemon/lang/routines/index_copy.h"

#include "daemon/lang/apply.h"

static struct value call_index_copy(const struct call *call)
{
    struct front *front = call->front;
    struct application copy = {
        .kind = ROUTINE_INDEX_COPY,
        .checks = {"index_copy(): an index is negative, or past the last row"},
        .may_run_in_place = true,
    };
    struct shape shapes[INDEX_COPY_Y];
    for (uint32_t i = 0; i < INDEX_COPY_Y; i++) {
        copy.inputs[i] = call->args[i];
        if (!value_as_array(front, &copy.inputs[i], call->name))
            return (struct value){0};
        shapes[i] = term_shape(&front->graph, copy.inputs[i].id);
    }
    struct value x = copy.inputs[INDEX_COPY_X], *source = &copy.inputs[INDEX_COPY_SOURCE];
    enum dtype index_dtype = copy.inputs[INDEX_COPY_INDEX].dtype;
    if (!dtype_is_integer(index_dtype) || index_dtype == DTYPE_INT128)
        return refuse(front, "%s needs an index of integers of up to 64 bits, not %s", call->name,
                      dtype_name(index_dtype));
    if (shapes[INDEX_COPY_X].rank == 0 || shapes[INDEX_COPY_INDEX].rank > 1)
        return refuse(front, "%s needs an array with rows and a vector of indices, not %s and %s",
                      call->name, shape_format(&shapes[INDEX_COPY_X]).text,
                      shape_format(&shapes[INDEX_COPY_INDEX]).text);
    struct shape wanted = shapes[INDEX_COPY_X];
    wanted.dims[0] = shape_size(&shapes[INDEX_COPY_INDEX]);
    if (!shape_equal(&shapes[INDEX_COPY_SOURCE], &wanted))
        return refuse(front, "%s needs a source of shape %s, a row for each index, not %s",
                      call->name, shape_format(&wanted).text,
                      shape_format(&shapes[INDEX_COPY_SOURCE]).text);
    if (wanted.dims[0] && shapes[INDEX_COPY_X].dims[0] == 0)
        return refuse(front, "%s has indices, but no row for them to name", call->name);
    if (shape_size(&wanted) == 0)
        return x;

    if (source->dtype != x.dtype)
        *source = value_cast(front, *source, x.dtype);
    copy.outputs[0].dtype = x.dtype;
    copy.outputs[0].shape = shapes[INDEX_COPY_X];
    return routine_apply(front, &copy);
}

const struct function index_copy_functions[] = {
    {"index_copy", "input index source", 3, .call = call_index_copy},
    {0},
};
