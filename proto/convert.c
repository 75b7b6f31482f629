#include "proto/convert.h"

Wire__Layout layout_to_wire(const struct layout *layout)
{
    Wire__Layout message = WIRE__LAYOUT__INIT;
    message.dtype = layout->dtype;
    message.n_shape = message.n_strides = layout->rank;
    message.shape = (int64_t *)layout->shape;
    message.strides = (int64_t *)layout->strides;
    return message;
}

enum status layout_from_wire(const Wire__Layout *message, struct layout *layout,
                             struct failure *failure)
{
    if (!message)
        return fail(failure, STATUS_INVALID, "an array has no dtype and shape");
    if (!dtype_is_valid(message->dtype))
        return fail(failure, STATUS_INVALID, "%u is not a dtype", message->dtype);
    if (message->n_shape > LIMIT_DIMS)
        return fail(failure, STATUS_LIMIT, "an array has %zu dimensions; the limit is %d",
                    message->n_shape, LIMIT_DIMS);
    if (message->n_strides != message->n_shape)
        return fail(failure, STATUS_INVALID, "an array has %zu dimensions but %zu strides",
                    message->n_shape, message->n_strides);

    *layout = (struct layout){.dtype = message->dtype, .rank = (uint32_t)message->n_shape};
    for (uint32_t i = 0; i < layout->rank; i++) {
        layout->shape[i] = message->shape[i];
        layout->strides[i] = message->strides[i];
    }
    return STATUS_OK;
}

Wire__Failure failure_to_wire(const struct failure *failure)
{
    Wire__Failure message = WIRE__FAILURE__INIT;
    message.status = failure->status;
    message.message = (char *)failure->message;
    return message;
}

enum status failure_from_wire(const Wire__Failure *message, struct failure *failure)
{
    enum status status = message->status ? (enum status)message->status : STATUS_PROTOCOL;
    failure_set(failure, status, "%s", message->message);
    return status;
}
