#include "daemon/plan/request.h"

#include "daemon/ir/overlap.h"
#include "daemon/ir/shape.h"
#include "daemon/lang/lexer.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_SPAN_LOG2 = 60 /* so that a few spans can be added without overflow */
};

bool name_is_of_length(const char *name, struct word *of)
{
    static const char opening[] = "len(";
    size_t length = strlen(name);
    if (strncmp(name, opening, strlen(opening)) != 0 || name[length - 1] != ')')
        return false;
    *of = (struct word){name + strlen(opening), length - strlen(opening) - 1};
    return true;
}

static bool is_allowed(const char *role, const char *name)
{
    struct word of;
    char inner[LIMIT_NAME_BYTES + 1];
    if (strcmp(role, "output") != 0 || !name_is_of_length(name, &of))
        return lex_is_name(name) || strcmp(name, CAPACITY_NAME) == 0;
    (void)snprintf(inner, sizeof inner, "%.*s", WORD_ARGS(of));
    return lex_is_name(inner);
}

static enum status check_name(const char *role, const char *const *names, uint32_t index,
                              struct failure *failure)
{
    const char *name = names[index];
    if (!name || !name[0])
        return fail(failure, STATUS_INVALID, "%s number %u has no name", role, index + 1);
    if (strnlen(name, LIMIT_NAME_BYTES + 1) > LIMIT_NAME_BYTES)
        return fail(failure, STATUS_LIMIT, "the name of %s number %u is past the limit of %d bytes",
                    role, index + 1, LIMIT_NAME_BYTES);
    if (!is_allowed(role, name))
        return fail(failure, STATUS_INVALID,
                    "'%s' cannot name an %s: a name has letters, digits and underscores, starts "
                    "with no digit, and is no Python keyword",
                    name, role);
    /* Of hundreds of numbered names, few begin alike. Each has two bytes, with its end. */
    for (uint32_t i = 0; i < index; i++)
        if (memcmp(names[i], name, 2) == 0 && strcmp(names[i], name) == 0)
            return fail(failure, STATUS_INVALID, "%s '%s' is given twice", role, name);
    return STATUS_OK;
}

enum status request_check(const struct plan_request *request, struct failure *failure)
{
    if (!request->program)
        return fail(failure, STATUS_INVALID, "there is no program");
    if (strnlen(request->program, LIMIT_PROGRAM_BYTES + 1) > LIMIT_PROGRAM_BYTES)
        return fail(failure, STATUS_LIMIT, "the program is past the limit of %d bytes",
                    LIMIT_PROGRAM_BYTES);
    if (request->input_count > LIMIT_INPUTS)
        return fail(failure, STATUS_LIMIT, "%u inputs are past the limit of %d",
                    request->input_count, LIMIT_INPUTS);
    if (request->extra_count > LIMIT_SCALARS)
        return fail(failure, STATUS_LIMIT, "%u scalars are past the limit of %d",
                    request->extra_count, LIMIT_SCALARS);
    if (request->output_count > LIMIT_OUTPUTS)
        return fail(failure, STATUS_LIMIT, "%u outputs are past the limit of %d",
                    request->output_count, LIMIT_OUTPUTS);

    const char *names[LIMIT_VALUES];
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < request->input_count + request->extra_count && !status; i++) {
        names[i] = request->inputs[i].name;
        status = check_name("input", names, i, failure);
        if (!status && i >= request->input_count && !request->inputs[i].scalar)
            status = fail(failure, STATUS_INVALID, "the extra scalar '%s' is an array", names[i]);
    }
    for (uint32_t i = 0; i < request->output_count && status == STATUS_OK; i++) {
        names[i] = request->outputs[i].name;
        status = check_name("output", names, i, failure);
    }
    return status;
}

static enum status check_shape(const char *role, const char *name, const struct layout *layout,
                               struct failure *failure)
{
    if (!dtype_is_valid(layout->dtype))
        return fail(failure, STATUS_INVALID, "%s '%s' has the unknown dtype number %u", role, name,
                    layout->dtype);
    if (layout->rank > LIMIT_DIMS)
        return fail(failure, STATUS_LIMIT, "%s '%s' has %u dimensions, past the limit of %d", role,
                    name, layout->rank, LIMIT_DIMS);
    struct shape shape = shape_of_layout(layout);
    for (uint32_t d = 0; d < shape.rank; d++)
        if (shape.dims[d] < 0)
            return fail(failure, STATUS_INVALID, "%s '%s' has a negative dimension in its shape %s",
                        role, name, shape_format(&shape).text);
    if (!shape_within_limit(&shape))
        return fail(failure, STATUS_LIMIT,
                    "%s '%s' is too large: its shape %s is past the limit of 2^%d elements", role,
                    name, shape_format(&shape).text, SHAPE_MAX_SIZE_LOG2);
    return STATUS_OK;
}

/* For an array that has elements. Only the strides that are ever taken count. */
static enum status measure_span(const char *role, struct plan_argument *argument,
                                struct failure *failure)
{
    const struct layout *layout = &argument->layout;
    uint32_t size = dtype_size(layout->dtype);
    int128_t low = 0;
    int128_t high = size;
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (layout->shape[d] > 1 && layout->strides[d] % size != 0)
            return fail(failure, STATUS_INVALID,
                        "%s '%s' has a stride of %" PRId64
                        " bytes, which is not a multiple of its element size, %u",
                        role, argument->name, layout->strides[d], size);
        int128_t reach = (int128_t)layout->strides[d] * (layout->shape[d] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    if (high - low > (int128_t)1 << MAX_SPAN_LOG2)
        return fail(failure, STATUS_INVALID,
                    "%s '%s' is out of bounds: its strides span more than 2^%d bytes", role,
                    argument->name, MAX_SPAN_LOG2);
    argument->low = (int64_t)low;
    argument->high = (int64_t)high;
    return STATUS_OK;
}

static enum status describe(const char *role, struct plan_argument *argument, const char *name,
                            const struct layout *layout, struct failure *failure)
{
    enum status status = check_shape(role, name, layout, failure);
    if (status != STATUS_OK)
        return status;
    (void)snprintf(argument->name, sizeof argument->name, "%s", name);
    argument->layout = (struct layout){.dtype = layout->dtype, .rank = layout->rank};
    memcpy(argument->layout.shape, layout->shape, layout->rank * sizeof layout->shape[0]);
    memcpy(argument->layout.strides, layout->strides, layout->rank * sizeof layout->strides[0]);
    struct shape shape = shape_of_layout(layout);
    if (argument->scalar || shape_size(&shape) == 0)
        return STATUS_OK;
    return measure_span(role, argument, failure);
}

enum status argument_from_input(struct plan_argument *argument, const struct plan_input *input,
                                struct failure *failure)
{
    enum dtype dtype = input->layout.dtype;
    bool is_weak_type = dtype == DTYPE_BOOL || dtype == DTYPE_INT128 || dtype == DTYPE_FLOAT64 ||
                        dtype == DTYPE_COMPLEX128;
    if (input->scalar && (!is_weak_type || input->layout.rank != 0))
        return fail(failure, STATUS_INVALID,
                    "scalar '%s' must be one bool, int128, float64 or complex128", input->name);
    *argument = (struct plan_argument){.scalar = input->scalar};
    return describe("input", argument, input->name, &input->layout, failure);
}

enum status argument_from_output(struct plan_argument *argument, const char *name,
                                 const struct layout *layout, struct failure *failure)
{
    *argument = (struct plan_argument){0};
    enum status status = describe("output", argument, name, layout, failure);
    if (status != STATUS_OK || argument->high == 0)
        return status;
    switch (overlap_within(argument)) {
    case OVERLAP_NONE:
        return STATUS_OK;
    case OVERLAP_UNDECIDED:
        return fail(failure, STATUS_INVALID,
                    "the strides of output '%s' are too tangled to rule out an overlap with itself",
                    name);
    default:
        return fail(failure, STATUS_INVALID,
                    "output '%s' overlaps itself: its strides put two elements in one place", name);
    }
}
