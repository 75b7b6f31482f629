#include "client/lib/places.h"

#include <errno.h>
#include <stdlib.h>

static bool same_numbers(const int64_t *a, const int64_t *b, uint32_t count)
{
    return memcmp(a, b, count * sizeof *a) == 0;
}

static bool are_one_array(const struct call_argument *a, const struct call_argument *b)
{
    if (!a->memory || a->memory != b->memory || a->kind != b->kind ||
        a->layout.dtype != b->layout.dtype || a->layout.rank != b->layout.rank ||
        !same_numbers(a->layout.shape, b->layout.shape, a->layout.rank) ||
        !same_numbers(a->layout.strides, b->layout.strides, a->layout.rank))
        return false;
    if (a->kind == KILN_ARG_VIEW)
        return a->offset == b->offset;
    return a->host.swapped_bytes == b->host.swapped_bytes && a->host.rank == b->host.rank &&
           same_numbers(a->host.shape, b->host.shape, a->host.rank) &&
           same_numbers(a->host.strides, b->host.strides, a->host.rank);
}

struct places places_of(const struct client_call *call)
{
    struct places places = {0};
    for (uint32_t i = 0; i < call->input_count; i++) {
        const struct call_argument *input = &call->operands[i];
        if ((input->kind == KILN_ARG_MEMORY && input->host.rank) ||
            (input->kind == KILN_ARG_STREAMED && input->flags & KILN_REORDERED))
            places.repacked |= operand_bit(i);
        for (uint32_t k = call->input_count; k < call->count; k++) {
            if (!are_one_array(input, &call->operands[k]))
                continue;
            places.twins[k - call->input_count] |= operand_bit(i);
            places.copied |= call->copied & operand_bit(k);
        }
    }
    return places;
}

void places_describe(const struct client_call *call, Wire__Argument *arguments)
{
    struct places places = places_of(call);
    for (uint32_t i = 0; i < call->count; i++) {
        arguments[i].repacked = (places.repacked & operand_bit(i)) != 0;
        arguments[i].copied = (places.copied & operand_bit(i)) != 0;
        arguments[i].twins = i < call->input_count ? 0 : places.twins[i - call->input_count];
    }
}

static uint64_t element_count(const struct call_argument *operand)
{
    return operand->bytes / operand->host.element_bytes;
}

static bool is_sound(const struct client_call *call, const struct places *places, uint32_t output,
                     const struct crop *crop)
{
    uint32_t index = call->input_count + output;
    if (!crop->twins)
        return true;
    if (!(places->copied & operand_bit(index)) || (crop->twins & ~places->twins[output]))
        return false;
    uint64_t whole = element_count(&call->operands[index]);
    return crop->first <= whole && crop->count <= whole - crop->first;
}

enum status places_accept(const struct client_call *call, const Wire__Prepared *reply,
                          struct placed_plan **placed, struct failure *failure)
{
    *placed = NULL;
    if (!reply->minds_places)
        return STATUS_OK;
    struct placed_plan own = {.places = places_of(call)};
    for (uint32_t i = 0; i < call->count - call->input_count; i++) {
        const Wire__Argument *output = reply->outputs[i];
        own.crops[i] = (struct crop){output->twins, output->first, output->count};
        if (!is_sound(call, &own.places, i, &own.crops[i]))
            return fail_transport(failure, -EBADMSG);
    }
    *placed = malloc(sizeof own);
    if (!*placed)
        return fail_no_memory(failure);
    **placed = own;
    return STATUS_OK;
}

static void copy_only(struct client_call *call, uint32_t index, uint64_t first, uint64_t count)
{
    struct call_argument *operand = &call->operands[index];
    call->copied_bytes -= operand->host.count * operand->host.element_bytes;
    operand->host.first = first;
    operand->host.count = count;
    operand->room = count * operand->host.element_bytes;
    call->copied_bytes += operand->room;
}

void places_crop(struct client_call *call, const struct placed_plan *placed)
{
    for (; call->cropped; call->cropped &= call->cropped - 1) {
        uint32_t index = lowest_operand(call->cropped);
        copy_only(call, index, 0, element_count(&call->operands[index]));
    }
    for (uint32_t i = call->input_count; placed && i < call->count; i++) {
        const struct crop *crop = &placed->crops[i - call->input_count];
        if (!crop->twins)
            continue;
        copy_only(call, lowest_operand(crop->twins), 0, 0);
        copy_only(call, i, crop->first, crop->count);
        call->cropped |= operand_bit(lowest_operand(crop->twins)) | operand_bit(i);
    }
}
