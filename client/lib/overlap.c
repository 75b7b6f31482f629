#include "client/lib/overlap.h"

#include "client/lib/buffer.h"

static bool is_memory(const struct call_argument *operand)
{
    return operand->kind == KILN_ARG_MEMORY && operand->bytes;
}

static bool intersect(const struct call_argument *a, const struct call_argument *b)
{
    return is_memory(a) && is_memory(b) && (uintptr_t)a->data < (uintptr_t)b->data + b->bytes &&
           (uintptr_t)b->data < (uintptr_t)a->data + a->bytes;
}

static bool coincide(const struct call_argument *a, const struct call_argument *b)
{
    return a->data == b->data && a->bytes == b->bytes &&
           dtype_size(a->layout.dtype) == dtype_size(b->layout.dtype);
}

enum status overlap_check(const struct client_call *call, struct failure *failure)
{
    for (uint32_t i = call->input_count; i < call->count; i++) {
        const struct call_argument *output = &call->operands[i];
        for (uint32_t j = 0; j < i; j++) {
            const struct call_argument *other = &call->operands[j];
            if (intersect(output, other) && (j >= call->input_count || !coincide(output, other)))
                return fail(failure, STATUS_INVALID,
                            "the output '%s' overlaps '%s'; it may only be exactly an input",
                            output->name, other->name);
        }
    }
    return STATUS_OK;
}

uint64_t overlap_twins(const struct client_call *call, uint32_t output)
{
    uint64_t twins = 0;
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (intersect(&call->operands[output], &call->operands[i]))
            twins |= operand_bit(i);
    }
    return twins;
}

static bool lies_in(const struct call_argument *operand, const kiln_buffer *buffer)
{
    if (!buffer || !buffer->data)
        return false;
    uint64_t offset = (uintptr_t)operand->data - (uintptr_t)buffer->data;
    return offset < buffer->size && operand->bytes <= buffer->size - offset &&
           offset % dtype_size(operand->layout.dtype) == 0;
}

void overlap_expose(struct client_call *call)
{
    for (uint32_t i = 0; i < call->count; i++) {
        struct call_argument *operand = &call->operands[i];
        for (uint32_t j = 0; j < call->count && is_memory(operand); j++) {
            kiln_buffer *buffer = call->operands[j].buffer;
            if (!lies_in(operand, buffer))
                continue;
            operand->kind = KILN_ARG_VIEW;
            operand->buffer = buffer;
            operand->offset = (uintptr_t)operand->data - (uintptr_t)buffer->data;
            call->copied &= ~operand_bit(i);
            call->copied_bytes -= operand->bytes;
        }
    }
}

bool overlap_has_view_in_place(const struct client_call *call)
{
    for (uint32_t i = call->input_count; i < call->count; i++) {
        const struct call_argument *output = &call->operands[i];
        for (uint32_t j = 0; j < call->input_count && output->kind == KILN_ARG_VIEW; j++) {
            const struct call_argument *input = &call->operands[j];
            if (input->buffer == output->buffer && input->offset == output->offset)
                return true;
        }
    }
    return false;
}
