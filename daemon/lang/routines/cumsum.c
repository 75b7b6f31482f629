#include "daemon/ir/routines/cumsum.h"

#include "daemon/lang/routines/apply.h"

/* `x` has elements. */
static struct value running_sums(struct front *front, struct value x, uint32_t axis,
                                 const struct shape *shape, enum dtype dtype)
{
    bool converts_itself =
        !dtype_is_complex(x.dtype) && !dtype_is_complex(dtype) && !dtype_is_narrow(dtype);
    struct application sums = {
        .kind = ROUTINE_CUMSUM,
        .inputs = {converts_itself ? x : value_convert(front, x, dtype)},
        .outputs = {{dtype, *shape}},
        .options = {[CUMSUM_OUTER] = 1, [CUMSUM_LENGTH] = shape->dims[axis], [CUMSUM_INNER] = 1},
        .operations = (double)shape_size(shape),
        .may_run_in_place = true,
    };
    for (uint32_t d = 0; d < shape->rank; d++)
        if (d != axis)
            sums.options[d < axis ? CUMSUM_OUTER : CUMSUM_INNER] *= shape->dims[d];
    return routine_apply(front, &sums);
}

static struct value call_cumsum(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    struct shape shape = term_shape(&front->graph, x.id);
    if (!value_is_given(call->args[1]) || shape.rank == 0)
        shape = (struct shape){.dims = {shape_size(&shape)}, .rank = 1};
    uint32_t axis = 0;
    enum dtype dtype = dtype_summed_as(x.dtype);
    if ((value_is_given(call->args[1]) &&
         !value_as_axis(front, call->args[1], shape.rank, &axis)) ||
        !value_as_dtype(front, call->args[2], &dtype))
        return (struct value){0};

    if (shape_size(&shape) == 0)
        return value_zeros(front, dtype, &shape);
    if (dtype != DTYPE_BOOL)
        return running_sums(front, x, axis, &shape, dtype);
    struct value counts =
        running_sums(front, value_cast(front, x, DTYPE_BOOL), axis, &shape, DTYPE_INT64);
    return front->report->failed ? counts : value_cast(front, counts, DTYPE_BOOL);
}

const struct function cumsum_functions[] = {
    {"cumsum", "a axis dtype out", 1, .call = call_cumsum},
    {0},
};
