#include "client/lib/overlap.h"

#include "client/lib/buffer.h"
#include "client/lib/mappings.h"

static bool is_memory(const struct call_argument *operand)
{
    return operand->kind == KILN_ARG_MEMORY && operand->bytes;
}

static bool is_plain_memory(const struct call_argument *operand)
{
    return is_memory(operand) && !(operand->flags & KILN_STRIDED);
}

static bool intersect(const struct call_argument *a, const struct call_argument *b)
{
    return is_plain_memory(a) && is_plain_memory(b) &&
           (uintptr_t)a->host.data < (uintptr_t)b->host.data + b->bytes &&
           (uintptr_t)b->host.data < (uintptr_t)a->host.data + a->bytes;
}

static bool coincide(const struct call_argument *a, const struct call_argument *b)
{
    return a->host.data == b->host.data && host_array_same_layout(&a->host, &b->host);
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

/* Whether it is read or written while the pieces run, rather than before or after them all. */
static bool is_live(const struct client_call *call, uint64_t fed, uint32_t index)
{
    const struct call_argument *operand = &call->operands[index];
    if (operand->kind != KILN_ARG_VIEW)
        return is_memory(operand) && fed & operand_bit(index);
    /* A GPU's memory has no address here. */
    return operand->buffer->data || !*operand->buffer->connection->uuid;
}

static struct mapped_range range_of(const struct call_argument *operand)
{
    struct mapped_range range = {0};
    if (is_memory(operand)) {
        host_array_bounds(&operand->host, &range.low, &range.high);
    } else if (operand->buffer->data) {
        const struct layout *layout = &operand->layout;
        range.low = (uintptr_t)operand->buffer->data + operand->offset;
        range.high = range.low + dtype_size(layout->dtype);
        for (uint32_t i = 0; i < layout->rank; i++)
            *(layout->strides[i] < 0 ? &range.low : &range.high) +=
                (uintptr_t)layout->strides[i] * ((uintptr_t)layout->shape[i] - 1);
    } else {
        range.is_device_memory = true;
    }
    return range;
}

static bool ranges_share(const struct mapped_range *a, const struct mapped_range *b)
{
    if (a->low == a->high || b->low == b->high) /* where a device buffer is mapped is not known */
        return a->is_device_memory && b->is_device_memory;
    if (a->low < b->high && b->low < a->high)
        return true;
    if (!a->inode || !b->inode)
        return false;
    return a->is_scattered || b->is_scattered ||
           (a->inode == b->inode && a->device == b->device &&
            a->low + a->shift < b->high + b->shift && b->low + b->shift < a->high + a->shift);
}

/* Of two arrays that share memory. */
static bool are_twins(const struct call_argument *a, const struct mapped_range *a_range,
                      const struct call_argument *b, const struct mapped_range *b_range)
{
    return is_memory(a) && is_memory(b) && host_array_same_layout(&a->host, &b->host) &&
           !a_range->is_scattered && !b_range->is_scattered &&
           a_range->low + a_range->shift == b_range->low + b_range->shift;
}

/* A bit for each of `operands` whose memory may also lie at another address. */
static uint64_t not_private(const struct client_call *call, uint64_t operands)
{
    for (uint64_t bits = operands & call->copied; bits; bits &= bits - 1) {
        if (mappings_is_private(call->operands[lowest_operand(bits)].host.data))
            operands &= ~operand_bit(lowest_operand(bits));
    }
    return operands;
}

void overlap_find_sharing(const struct client_call *call, uint64_t fed, struct sharing *outputs)
{
    struct mapped_range ranges[LIMIT_ARGUMENTS] = {0};
    uint64_t live = 0;
    for (uint32_t i = 0; i < call->count; i++) {
        if (is_live(call, fed, i)) {
            live |= operand_bit(i);
            ranges[i] = range_of(&call->operands[i]);
        }
    }
    uint64_t inputs = live & call_input_bits(call);
    uint64_t written = inputs ? not_private(call, live & ~inputs) : 0;
    uint64_t read = written ? not_private(call, inputs) : 0;
    if (read && (read | written) & call->copied)
        mappings_locate(ranges, call->count);

    for (uint32_t i = call->input_count; i < call->count; i++) {
        struct sharing *sharing = &outputs[i - call->input_count];
        *sharing = (struct sharing){0};
        /* The worker checks views against each other. */
        uint64_t bits = call->copied & operand_bit(i) ? inputs : inputs & call->copied;
        for (; bits && live & operand_bit(i); bits &= bits - 1) {
            uint32_t j = lowest_operand(bits);
            if (!ranges_share(&ranges[i], &ranges[j]))
                continue;
            if (are_twins(&call->operands[i], &ranges[i], &call->operands[j], &ranges[j]))
                sharing->twins |= operand_bit(j);
            else
                sharing->others |= operand_bit(j);
        }
    }
}

static bool lies_in(const struct call_argument *operand, const kiln_buffer *buffer)
{
    if (!buffer || !buffer->data)
        return false;
    uint64_t offset = (uintptr_t)operand->host.data - (uintptr_t)buffer->data;
    return offset < buffer->size && operand->bytes <= buffer->size - offset &&
           offset % dtype_size(operand->layout.dtype) == 0;
}

void overlap_expose(struct client_call *call)
{
    for (uint32_t i = 0; i < call->count; i++) {
        struct call_argument *operand = &call->operands[i];
        for (uint32_t j = 0; j < call->count && is_memory(operand) && !operand->flags; j++) {
            kiln_buffer *buffer = call->operands[j].buffer;
            if (!lies_in(operand, buffer))
                continue;
            operand->kind = KILN_ARG_VIEW;
            operand->memory = operand->buffer = buffer;
            operand->offset = (uintptr_t)operand->host.data - (uintptr_t)buffer->data;
            call->copied &= ~operand_bit(i);
            call->copied_bytes -= operand->bytes;
        }
    }
}

bool overlap_may_be_in_place(const struct client_call *call)
{
    for (uint32_t i = call->input_count; i < call->count; i++) {
        const struct call_argument *output = &call->operands[i];
        for (uint32_t j = 0; j < call->input_count && output->kind == KILN_ARG_VIEW; j++) {
            const struct call_argument *input = &call->operands[j];
            if (input->kind == KILN_ARG_VIEW && input->buffer->size == output->buffer->size &&
                input->offset == output->offset)
                return true;
        }
    }
    return false;
}
