#include "client/lib/memory_order.h"

#include "client/lib/feed.h"

#include <sys/param.h>

enum {
    LEAST_BYTES = 1 << 20 /* a smaller array is transposed within the cache */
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
            (i < call->input_count && operand->bytes >= LEAST_BYTES))
            arrays |= operand_bit(i);
    }
    return arrays;
}

/* Whether the admitted call goes through these arrays in the order that they have. */
static enum status check_plan(kiln_stream *stream, uint64_t arrays, bool *follows,
                              struct failure *failure)
{
    const struct client_call *call = &stream->call;
    *follows = !stream->plans.slots[call->plan].placed;
    /* Only the first rows of such an output are delivered. */
    for (uint64_t bits = arrays >> call->input_count; bits; bits &= bits - 1)
        *follows &= !call->lengths.given_by[lowest_operand(bits)];
    uint64_t fed = 0;
    enum status status = *follows ? feed_probe(stream, &fed, failure) : STATUS_OK;
    *follows = !(arrays & ~fed);
    return status;
}

static enum status try_order(kiln_stream *stream, uint64_t permuted, uint64_t arrays,
                             struct failure *failure)
{
    struct client_call *call = &stream->call;
    struct {
        struct host_array host;
        struct layout layout;
    } before[LIMIT_ARGUMENTS];
    for (uint64_t bits = permuted; bits; bits &= bits - 1) {
        struct call_argument *operand = &call->operands[lowest_operand(bits)];
        before[lowest_operand(bits)].host = operand->host;
        before[lowest_operand(bits)].layout = operand->layout;
        host_array_take_memory_order(&operand->host, &operand->layout);
    }
    bool fixed_slices = call->fixes_slices, follows = false;
    call->fixes_slices = call->has_integers;
    enum status status = stream_admit(stream, failure);
    if (!status)
        status = check_plan(stream, arrays, &follows, failure);
    if (!status && follows)
        return STATUS_OK;

    places_crop(call, NULL);
    call->fixes_slices = fixed_slices;
    for (uint64_t bits = permuted; bits; bits &= bits - 1) {
        call->operands[lowest_operand(bits)].host = before[lowest_operand(bits)].host;
        call->operands[lowest_operand(bits)].layout = before[lowest_operand(bits)].layout;
    }
    /* A refusal may be for the layouts alone. If not, the call meets it again. */
    return status == STATUS_TIMEOUT || status == STATUS_WORKER_LOST ? status : STATUS_OK;
}

enum status memory_order_choose(kiln_stream *stream, struct failure *failure)
{
    const struct client_call *call = &stream->call;
    uint64_t permuted = 0;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1) {
        const struct call_argument *operand = &call->operands[lowest_operand(bits)];
        if (operand->bytes >= LEAST_BYTES && host_array_is_permuted(&operand->host))
            permuted |= operand_bit(lowest_operand(bits));
    }
    uint64_t arrays = permuted ? arrays_to_feed(call, permuted) : 0;
    return arrays ? try_order(stream, permuted, arrays, failure) : STATUS_OK;
}
