#include "client/lib/call.h"

#include "client/lib/buffer.h"
#include "client/lib/sized.h"
#include "proto/clock.h"

#include <ctype.h>
#include <inttypes.h>

/* The limit for one copied array, low enough that a call's total cannot overflow. */
#define MAX_COPIED_BYTES (UINT64_C(1) << 56)

enum status args_check(const kiln_arg *args, size_t count, struct failure *failure)
{
    if (!count)
        return STATUS_OK;
    if (!args)
        return fail(failure, STATUS_INVALID, "an array of arguments is NULL");
    size_t size = sized_length(args);
    bool sound = sized_is_plausible(args) && size >= offsetof(kiln_arg, dtype) &&
                 size % alignof(kiln_arg) == 0;
    for (size_t i = 1; sound && i < count; i++)
        sound = sized_length((const char *)args + i * size) == size;
    if (!sound)
        return fail(failure, STATUS_INVALID,
                    "an argument has the wrong `size`; make it with kiln_array() or its like");
    return STATUS_OK;
}

const kiln_arg *args_get(const kiln_arg *args, size_t index, kiln_arg *spare)
{
    size_t size = sized_length(args);
    const void *theirs = (const char *)args + index * size;
    if (size >= offsetof(kiln_arg, flags))
        return theirs;
    *spare = (kiln_arg){.size = sizeof *spare};
    sized_copy(spare, theirs);
    return spare;
}

void args_put(kiln_arg *args, size_t index, const kiln_arg *value)
{
    size_t size = sized_length(args);
    char *theirs = (char *)args + index * size;
    memcpy(theirs, &size, sizeof size);
    sized_copy(theirs, value);
}

void arg_put_layout(kiln_arg *arg, const struct layout *layout)
{
    arg->dtype = (kiln_dtype)layout->dtype;
    arg->ndim = layout->rank;
    memcpy(arg->shape, layout->shape, sizeof arg->shape);
    memcpy(arg->strides, layout->strides, sizeof arg->strides);
}

enum status arg_set_layout(kiln_arg *arg, const Wire__Layout *message, struct failure *failure)
{
    struct layout layout;
    enum status status = layout_from_wire(message, &layout, failure);
    if (!status)
        arg_put_layout(arg, &layout);
    return status;
}

enum status name_check(const char *name, size_t *length, struct failure *failure)
{
    if (!name)
        return fail(failure, STATUS_INVALID, "an argument has no name");
    *length = strnlen(name, LIMIT_NAME_BYTES + 1);
    if (*length > LIMIT_NAME_BYTES)
        return fail(failure, STATUS_LIMIT, "the name '%.32s...' is over the limit of %d bytes",
                    name, LIMIT_NAME_BYTES);
    return STATUS_OK;
}

static enum status parse_scalar(struct call_argument *operand, const kiln_arg *arg)
{
    union scalar value = {{0, 0}};
    if (arg->kind == KILN_ARG_BOOL) {
        operand->layout.dtype = DTYPE_BOOL;
        value.b = arg->integer[0] || arg->integer[1];
    } else if (arg->kind == KILN_ARG_INT) {
        operand->layout.dtype = DTYPE_INT128;
        value.i128 = (int128_t)((uint128_t)arg->integer[1] << 64 | arg->integer[0]);
    } else {
        bool complex = arg->kind == KILN_ARG_COMPLEX;
        operand->layout.dtype = complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
        value.c128[0] = arg->real;
        value.c128[1] = complex ? arg->imag : 0;
    }
    operand->layout.rank = 0;
    operand->scalar = (struct ring_argument){{value.words[0], value.words[1]}};
    return STATUS_OK;
}

static enum status parse_layout(struct call_argument *operand, const kiln_arg *arg,
                                struct failure *failure)
{
    if (!dtype_is_valid(arg->dtype))
        return fail(failure, STATUS_INVALID, "'%s' has the dtype %u, which is none", operand->name,
                    arg->dtype);
    if (arg->ndim > LIMIT_DIMS)
        return fail(failure, STATUS_LIMIT, "'%s' has %u dimensions; the limit is %d", operand->name,
                    arg->ndim, LIMIT_DIMS);
    operand->layout.dtype = (enum dtype)arg->dtype;
    operand->layout.rank = arg->ndim;
    memcpy(operand->layout.shape, arg->shape, sizeof arg->shape);
    memcpy(operand->layout.strides, arg->strides, sizeof arg->strides);
    return STATUS_OK;
}

/* The worker gets a copied array C-contiguous, unless memory_order_choose() sees better. */
static enum status measure_copied(struct call_argument *operand, struct failure *failure)
{
    struct layout *layout = &operand->layout;
    uint64_t stride = dtype_size(layout->dtype);
    bool empty = false;

    for (uint32_t i = layout->rank; i-- > 0;) {
        int64_t length = layout->shape[i];
        if (length < 0)
            return fail(failure, STATUS_INVALID, "'%s' has the negative length %" PRId64,
                        operand->name, length);
        layout->strides[i] = (int64_t)stride;
        empty |= !length;
        if (__builtin_mul_overflow(stride, length ? length : 1, &stride) ||
            stride > MAX_COPIED_BYTES)
            return fail(failure, STATUS_LIMIT, "'%s' is too large: over 2^56 bytes", operand->name);
    }
    operand->bytes = operand->room = empty ? 0 : stride;
    return STATUS_OK;
}

/* Follows no pointer, so it also serves a call that has only layouts. */
static void note_place(struct call_argument *operand, const kiln_arg *arg)
{
    operand->flags = arg->size >= sizeof *arg ? arg->flags : 0;
    if (arg->kind == KILN_ARG_VIEW) {
        operand->memory = arg->buffer;
        operand->offset = arg->offset;
        return;
    }
    operand->memory = arg->kind == KILN_ARG_MEMORY ? arg->data : NULL;
    host_array_init(&operand->host, arg, operand->name, operand->flags, operand->bytes);
}

static enum status parse_storage(struct call_argument *operand, const kiln_connection *connection,
                                 const kiln_arg *arg, struct failure *failure)
{
    const char *name = operand->name;
    uint64_t allowed = (arg->kind == KILN_ARG_MEMORY ? KILN_STRIDED : 0) |
                       (arg->kind == KILN_ARG_STREAMED ? KILN_REORDERED : 0) |
                       (arg->kind == KILN_ARG_VIEW ? 0 : KILN_BYTE_SWAPPED);
    if (operand->flags & ~allowed)
        return fail(failure, STATUS_INVALID,
                    "'%s' has the flags %#" PRIx64 ", which its kind does not take", name,
                    operand->flags & ~allowed);
    if (arg->kind == KILN_ARG_VIEW) {
        if (!arg->buffer)
            return fail(failure, STATUS_INVALID, "'%s' has no buffer", name);
        if (arg->buffer->connection != connection)
            return fail(failure, STATUS_INVALID, "the buffer of '%s' belongs to another connection",
                        name);
        operand->buffer = arg->buffer;
        return STATUS_OK;
    }
    if (arg->kind == KILN_ARG_STREAMED && !arg->transfer)
        return fail(failure, STATUS_INVALID, "'%s' has no transfer function", name);
    if (arg->kind == KILN_ARG_MEMORY && !arg->data && operand->bytes)
        return fail(failure, STATUS_INVALID, "the memory of '%s' is NULL", name);
    return STATUS_OK;
}

enum status operand_parse(struct call_argument *operand, const kiln_connection *connection,
                          const kiln_arg *arg, const char *name, bool layout_only,
                          struct failure *failure)
{
    operand->name = arg->name ? arg->name : name;
    operand->kind = arg->kind;
    operand->buffer = NULL;
    operand->memory = NULL;
    operand->bytes = 0;
    enum status status = name_check(operand->name, &operand->name_length, failure);
    if (status)
        return status;
    if (arg->kind < KILN_ARG_VIEW || arg->kind > KILN_ARG_COMPLEX)
        return fail(failure, STATUS_INVALID, "'%s' has the kind %u, which is none", operand->name,
                    arg->kind);
    if (operand_is_scalar(operand))
        return parse_scalar(operand, arg);

    status = parse_layout(operand, arg, failure);
    if (!status && arg->kind != KILN_ARG_VIEW)
        status = measure_copied(operand, failure);
    if (!status)
        note_place(operand, arg);
    if (!status && !layout_only)
        status = parse_storage(operand, connection, arg, failure);
    return status;
}

enum status operand_name_only(struct call_argument *operand, const char *name,
                              struct failure *failure)
{
    *operand = (struct call_argument){.name = name};
    return name_check(name, &operand->name_length, failure);
}

static enum status check_request(const struct call_request *request, struct failure *failure)
{
    if (request->input_count > LIMIT_VALUES)
        return fail(failure, STATUS_LIMIT,
                    "a call has %zu inputs; the limit is %d arrays and %d scalars",
                    request->input_count, LIMIT_INPUTS, LIMIT_SCALARS);
    if (request->output_count > LIMIT_OUTPUTS)
        return fail(failure, STATUS_LIMIT, "a call has %zu outputs; the limit is %d",
                    request->output_count, LIMIT_OUTPUTS);
    if (!request->output_count && !request->layouts_only)
        return fail(failure, STATUS_INVALID, "a call needs at least one output");
    enum status status = args_check(request->inputs, request->input_count, failure);
    return status ? status : args_check(request->outputs, request->output_count, failure);
}

static bool arg_is_scalar(const kiln_arg *arg)
{
    return arg->kind >= KILN_ARG_BOOL;
}

/* Where the inputs do not all fit a record, only the arrays go there. */
static enum status count_inputs(struct client_call *call, const struct call_request *request,
                                struct failure *failure)
{
    kiln_arg spare;
    call->extra_count = 0;
    for (size_t i = 0; request->input_count > LIMIT_INPUTS && i < request->input_count; i++)
        call->extra_count += arg_is_scalar(args_get(request->inputs, i, &spare));
    call->input_count = (uint32_t)request->input_count - call->extra_count;
    if (call->input_count > LIMIT_INPUTS)
        return fail(failure, STATUS_LIMIT, "a call has %u arrays as inputs; the limit is %d",
                    call->input_count, LIMIT_INPUTS);
    if (call->extra_count > LIMIT_SCALARS)
        return fail(failure, STATUS_LIMIT, "a call has %u scalars; the limit is %d",
                    call->extra_count, LIMIT_SCALARS);
    return STATUS_OK;
}

static void note_operand(struct client_call *call)
{
    uint32_t index = call->count++;
    const struct call_argument *operand = &call->operands[index];
    if (operand->kind == KILN_ARG_MEMORY || operand->kind == KILN_ARG_STREAMED)
        call->copied |= operand_bit(index);
    if (operand->kind == KILN_ARG_STREAMED)
        call->streamed |= operand_bit(index);
    call->copied_bytes += operand->bytes;
}

static enum status add_inputs(struct client_call *call, const kiln_connection *connection,
                              const struct call_request *request, struct failure *failure)
{
    const char *unnamed = request->input_count == 1 ? "x" : NULL;
    for (uint32_t i = 0; i < request->input_count; i++) {
        struct call_argument *operand = &call->operands[call->count];
        kiln_arg spare;
        enum status status =
            operand_parse(operand, connection, args_get(request->inputs, i, &spare), unnamed,
                          request->layouts_only, failure);
        if (status)
            return status;
        uint32_t number = call->count;
        if (call->extra_count && operand_is_scalar(operand)) {
            number = call->input_count + i - call->count;
            call->extras[i - call->count] =
                (struct extra_scalar){operand->name, operand->name_length, operand->layout.dtype};
        } else {
            note_operand(call);
        }
        call->has_integers |= operand_is_integer(operand);
        call->values[number] = (union scalar){0};
        if (operand_is_scalar(operand))
            memcpy(&call->values[number], &operand->scalar, sizeof operand->scalar);
    }
    return STATUS_OK;
}

static enum status add_outputs(struct client_call *call, const kiln_connection *connection,
                               const struct call_request *request, struct failure *failure)
{
    const char *unnamed = request->output_count == 1 ? "out" : NULL;
    for (uint32_t i = 0; i < request->output_count; i++) {
        struct call_argument *operand = &call->operands[call->count];
        kiln_arg spare;
        const kiln_arg *arg = args_get(request->outputs, i, &spare);
        enum status status =
            request->layouts_only && !arg->dtype && !arg_is_scalar(arg)
                ? operand_name_only(operand, arg->name ? arg->name : unnamed, failure)
                : operand_parse(operand, connection, arg, unnamed, request->layouts_only, failure);
        if (status)
            return status;
        if (operand_is_scalar(operand))
            return fail(failure, STATUS_INVALID,
                        "the output '%s' is a scalar; use kiln_value() to receive one",
                        operand->name);
        note_operand(call);
    }
    return STATUS_OK;
}

/* True for a single name that is not an input's. The worker checks that the operator exists. */
static bool names_operator(const struct client_call *call)
{
    for (const char *c = call->program; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    for (uint32_t i = 0; i < call->input_count; i++)
        if (strcmp(call->operands[i].name, call->program) == 0)
            return false;
    return !call->extra_count;
}

enum status call_parse(struct client_call *call, const kiln_connection *connection,
                       const struct call_request *request, struct failure *failure)
{
    if (!request->program)
        return fail(failure, STATUS_INVALID, "the program is NULL");
    call->started_ns = clock_ns();
    call->program = request->program;
    call->program_length = strnlen(request->program, LIMIT_PROGRAM_BYTES + 1);
    if (call->program_length > LIMIT_PROGRAM_BYTES)
        return fail(failure, STATUS_LIMIT, "the program is too long: the limit is %d bytes",
                    LIMIT_PROGRAM_BYTES);

    enum status status = check_request(request, failure);
    call->count = 0;
    call->copied = call->streamed = call->cropped = call->copied_bytes = call->prepare_ns = 0;
    call->is_timed = call->has_integers = call->is_guarded = false;
    call->reordered = call->transfer_ns = 0;
    if (!status)
        status = count_inputs(call, request, failure);
    if (!status)
        status = add_inputs(call, connection, request, failure);
    call->is_operator = !status && call->has_integers && names_operator(call);
    call->fixes_slices = call->has_integers && call->copied_bytes > connection->whole_call_bytes;
    return status ? status : add_outputs(call, connection, request, failure);
}
