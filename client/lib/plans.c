#include "client/lib/plans.h"

#include <errno.h>
#include <stdlib.h>

static unsigned char *put_layout(unsigned char *end, const struct layout *layout, bool scalar,
                                 bool reordered)
{
    *end++ = (unsigned char)(scalar | reordered << 1);
    *end++ = (unsigned char)layout->dtype;
    *end++ = (unsigned char)layout->rank;
    for (uint32_t i = 0; i < layout->rank; i++) {
        end = mempcpy(end, &layout->shape[i], sizeof *layout->shape);
        end = mempcpy(end, &layout->strides[i], sizeof *layout->strides);
    }
    return end;
}

static uint64_t hash_word(uint64_t hash, uint64_t word)
{
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static void make_key(struct plan_slots *cache, const struct client_call *call)
{
    unsigned char *end = mempcpy(cache->key, call->program, call->program_length + 1);
    end = mempcpy(end, cache->variant, strlen(cache->variant) + 1);
    *end++ = (unsigned char)call->input_count;
    *end++ = (unsigned char)call->count;
    *end++ = call->fixes_slices;
    for (uint32_t i = 0; i < call->count; i++) {
        const struct call_argument *operand = &call->operands[i];
        end = mempcpy(end, operand->name, operand->name_length + 1);
        if (i < call->input_count)
            end = put_layout(end, &operand->layout, operand_is_scalar(operand),
                             call->reordered & operand_bit(i));
        if (call->is_operator && operand_is_integer(operand))
            end = mempcpy(end, &operand->scalar, sizeof operand->scalar);
    }
    for (uint32_t i = 0; i < call->extra_count; i++) {
        end = mempcpy(end, call->extras[i].name, call->extras[i].name_length + 1);
        *end++ = (unsigned char)call->extras[i].dtype;
    }
    cache->key_length = (size_t)(end - cache->key);

    uint64_t hash = 0;
    memset(end, 0, sizeof hash);
    for (size_t i = 0; i < cache->key_length; i += sizeof hash) {
        uint64_t word;
        memcpy(&word, cache->key + i, sizeof word);
        hash = hash_word(hash, word);
    }
    cache->hash = (uint32_t)(hash >> 32);
}

static uint32_t spare_slot(const struct plan_slots *cache)
{
    if (cache->count < LIMIT_STREAM_PLANS)
        return cache->count;
    uint32_t oldest = 0;
    for (uint32_t i = 1; i < cache->count; i++) {
        if (cache->used[i] < cache->used[oldest])
            oldest = i;
    }
    return oldest;
}

static bool same_layout(const struct layout *a, const struct layout *b)
{
    bool same = a->dtype == b->dtype && a->rank == b->rank;
    for (uint32_t d = 0; same && d < a->rank; d++)
        same = a->shape[d] == b->shape[d] && a->strides[d] == b->strides[d];
    return same;
}

/* For a slot that has the call's key. */
static bool has_outputs(const struct plan_slot *slot, const struct client_call *call)
{
    for (uint32_t i = 0; i < call->count - call->input_count; i++) {
        const struct layout *wanted = &call->operands[call->input_count + i].layout;
        if (wanted->dtype ? !same_layout(wanted, &slot->outputs[i]) : !(slot->own_layouts >> i & 1))
            return false;
    }
    return true;
}

static bool has_places(const struct plan_slot *slot, const struct client_call *call)
{
    struct places places = places_of(call);
    return memcmp(&places, &slot->placed->places, sizeof places) == 0;
}

bool plans_find(struct plan_slots *cache, struct client_call *call)
{
    make_key(cache, call);
    for (uint32_t i = 0; i < cache->count; i++) {
        const struct plan_slot *slot = &cache->slots[i];
        if (cache->hashes[i] != cache->hash || slot->key_length != cache->key_length)
            continue;
        if ((!slot->guard.step_count ||
             guard_holds(&slot->guard, call->values, call_value_count(call))) &&
            memcmp(slot->key, cache->key, slot->key_length) == 0 && has_outputs(slot, call) &&
            (!slot->placed || has_places(slot, call))) {
            cache->used[i] = ++cache->clock;
            call->plan = i;
            call->bytes = slot->bytes;
            call->is_guarded = slot->guard.step_count;
            call->lengths = slot->lengths;
            return true;
        }
    }
    call->plan = spare_slot(cache);
    return false;
}

static void empty_slot(struct plan_slots *cache, uint32_t index)
{
    free(cache->slots[index].placed);
    free(cache->slots[index].outputs);
    cache->slots[index] = (struct plan_slot){0};
    cache->used[index] = 0;
}

void plans_forget(struct plan_slots *cache, const struct client_call *call)
{
    empty_slot(cache, call->plan);
}

static enum status fill_slot(struct plan_slot *slot, const struct plan_slots *cache,
                             const struct client_call *call, const Wire__Prepared *reply,
                             struct failure *failure)
{
    size_t count = reply->n_outputs;
    if ((call->count > call->input_count && count != call->count - call->input_count) ||
        count > LIMIT_OUTPUTS || reply->guard.len % sizeof(struct guard_step))
        return fail_transport(failure, -EBADMSG);
    slot->outputs = malloc(count * sizeof *slot->outputs + reply->guard.len + cache->key_length);
    if (!slot->outputs)
        return fail_no_memory(failure);

    for (uint32_t i = 0; i < call->count - call->input_count; i++) {
        slot->own_layouts |= (uint32_t)!call->operands[call->input_count + i].layout.dtype << i;
        if (layout_from_wire(reply->outputs[i]->layout, &slot->outputs[i], failure))
            return failure->status;
    }
    slot->guard.step_count = (uint32_t)(reply->guard.len / sizeof(struct guard_step));
    slot->guard.steps = (struct guard_step *)(void *)(slot->outputs + count);
    if (reply->guard.len)
        memcpy(slot->guard.steps, reply->guard.data, reply->guard.len);
    slot->key = memcpy(slot->guard.steps + slot->guard.step_count, cache->key, cache->key_length);
    slot->key_length = cache->key_length;
    slot->bytes = call->bytes;
    slot->lengths = call->lengths;
    return places_accept(call, reply, &slot->placed, failure);
}

enum status plans_remember(struct plan_slots *cache, const struct client_call *call,
                           const Wire__Prepared *reply, struct failure *failure)
{
    plans_forget(cache, call);
    enum status status = fill_slot(&cache->slots[call->plan], cache, call, reply, failure);
    if (status) {
        plans_forget(cache, call);
        return status;
    }
    cache->used[call->plan] = ++cache->clock;
    cache->hashes[call->plan] = cache->hash;
    if (call->plan == cache->count)
        cache->count++;
    return STATUS_OK;
}

void plans_clear(struct plan_slots *cache)
{
    while (cache->count)
        empty_slot(cache, --cache->count);
}

size_t plans_key_bytes(const struct plan_slots *cache)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < cache->count; i++)
        bytes += cache->slots[i].key_length;
    return bytes;
}
