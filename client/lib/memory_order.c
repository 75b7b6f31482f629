#include "client/lib/memory_order.h"

#include "client/lib/feed.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    TRANSPOSED_BYTES = 256 << 10, /* at most this much costs less to transpose than to ask about */
    WHOLE_INPUT_BYTES = 1 << 20,  /* a smaller one need not be fed */
};

static bool is_matrix(const struct layout *layout)
{
    uint32_t long_dimensions = 0;
    for (uint32_t d = 0; d < layout->rank; d++)
        long_dimensions += layout->shape[d] > 1;
    return long_dimensions > 1;
}

/* The copied arrays that must go through windows for memory order to cost no room: all but small
   ones and totals. 0 if one is a matrix in C order, as something must then be transposed anyway. */
static uint64_t arrays_to_feed(const struct client_call *call, uint64_t permuted)
{
    uint64_t arrays = permuted, most = 0;
    for (uint64_t bits = permuted; bits; bits &= bits - 1)
        most = MAX(most, call->operands[lowest_operand(bits)].host.count);
    for (uint64_t bits = call->copied & ~permuted; bits; bits &= bits - 1) {
        uint32_t i = lowest_operand(bits);
        const struct call_argument *operand = &call->operands[i];
        if (operand->host.count > most / 2 && is_matrix(&operand->layout))
            return 0;
        if (operand->host.count > most / 2 ||
            (i < call->input_count && operand->bytes >= WHOLE_INPUT_BYTES))
            arrays |= operand_bit(i);
    }
    return arrays;
}

/* Whether the admitted call goes through these arrays in the order that they have. */
static enum status check_plan(kiln_stream *stream, uint64_t arrays, bool *follows,
                              struct failure *failure)
{
    const struct client_call *call = &stream->call;
    *follows = true;
    /* Only the first rows of such an output are delivered. */
    for (uint64_t bits = arrays >> call->input_count; bits; bits &= bits - 1)
        *follows &= !call->lengths.given_by[lowest_operand(bits)];
    uint64_t fed = 0;
    enum status status = *follows ? feed_probe(stream, &fed, failure) : STATUS_OK;
    *follows = !(arrays & ~fed);
    return status;
}

/* A reordered input is copied whole, though the program may use little of it. */
static bool reads_most(const struct client_call *call)
{
    uint64_t bytes = 0;
    for (uint64_t bits = call->reordered; bits; bits &= bits - 1)
        bytes += call->operands[lowest_operand(bits)].bytes;
    return call->bytes >= bytes / 2;
}

void memory_order_undo(struct client_call *call, const struct former_order *former)
{
    places_crop(call, NULL);
    call->fixes_slices = former->fixes_slices;
    call->reordered = 0;
    for (uint64_t bits = former->arrays; bits; bits &= bits - 1) {
        call->operands[lowest_operand(bits)].host = former->each[lowest_operand(bits)].host;
        call->operands[lowest_operand(bits)].layout = former->each[lowest_operand(bits)].layout;
    }
}

/* Tries the order in memory for the `permuted` arrays: with those of `fed` going through windows,
   or if it is 0, reordered. `former` has no arrays unless that is taken. */
static enum status try_order(kiln_stream *stream, uint64_t permuted, uint64_t fed,
                             struct former_order *former, struct failure *failure)
{
    struct client_call *call = &stream->call;
    former->arrays = permuted;
    former->fixes_slices = call->fixes_slices;
    for (uint64_t bits = permuted; bits; bits &= bits - 1) {
        struct call_argument *operand = &call->operands[lowest_operand(bits)];
        former->each[lowest_operand(bits)].host = operand->host;
        former->each[lowest_operand(bits)].layout = operand->layout;
        host_array_take_memory_order(&operand->host, &operand->layout);
    }
    call->fixes_slices = call->has_integers;
    call->reordered = fed ? 0 : permuted;
    enum status status = stream_admit(stream, failure);
    bool suits = !status && !stream->plans.slots[call->plan].placed && reads_most(call);
    if (suits && fed)
        status = check_plan(stream, fed, &suits, failure);
    if (!status && suits)
        return STATUS_OK;

    memory_order_undo(call, former);
    former->arrays = 0;
    /* A refusal may be for the layouts alone. If not, the call meets it again. */
    return status == STATUS_TIMEOUT || status == STATUS_WORKER_LOST ? status : STATUS_OK;
}

enum status memory_order_choose(kiln_stream *stream, struct former_order *former,
                                struct failure *failure)
{
    const struct client_call *call = &stream->call;
    uint64_t permuted = 0;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1) {
        const struct call_argument *operand = &call->operands[lowest_operand(bits)];
        if (operand->bytes > TRANSPOSED_BYTES && host_array_is_permuted(&operand->host))
            permuted |= operand_bit(lowest_operand(bits));
    }
    former->arrays = 0;
    uint64_t fed = permuted ? arrays_to_feed(call, permuted) : 0;
    enum status status = fed ? try_order(stream, permuted, fed, former, failure) : STATUS_OK;

    /* Only a GPU transposes faster than this thread. A call that finds no room for that starts
       again, which a streamed array may not allow. */
    permuted &= call_input_bits(call);
    if (status || former->arrays || !permuted || call->streamed || !*stream->connection->uuid)
        return status;
    return try_order(stream, permuted, 0, former, failure);
}
