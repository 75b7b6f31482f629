#include "client/lib/plans.h"

#include <stdlib.h>

static unsigned char *put_layout(unsigned char *end, const struct layout *layout, bool scalar)
{
    *end++ = scalar;
    *end++ = (unsigned char)layout->dtype;
    *end++ = (unsigned char)layout->rank;
    for (uint32_t i = 0; i < layout->rank; i++) {
        end = mempcpy(end, &layout->shape[i], sizeof *layout->shape);
        end = mempcpy(end, &layout->strides[i], sizeof *layout->strides);
    }
    return end;
}

static void make_key(struct plan_slots *cache, const struct client_call *call)
{
    unsigned char *end = mempcpy(cache->key, call->program, call->program_length + 1);
    end = mempcpy(end, cache->variant, strlen(cache->variant) + 1);
    *end++ = (unsigned char)call->input_count;
    for (uint32_t i = 0; i < call->count; i++) {
        const struct call_argument *operand = &call->operands[i];
        end = mempcpy(end, operand->name, operand->name_length + 1);
        end = put_layout(end, &operand->layout, operand_is_scalar(operand));
        if (call->literals & operand_bit(i))
            end = mempcpy(end, &operand->scalar, sizeof operand->scalar);
    }
    cache->key_length = (size_t)(end - cache->key);

    uint64_t hash = 0;
    memset(end, 0, sizeof hash);
    for (size_t i = 0; i < cache->key_length; i += sizeof hash) {
        uint64_t word;
        memcpy(&word, cache->key + i, sizeof word);
        hash = ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    cache->hash = (uint32_t)(hash >> 32);
}

static uint32_t spare_slot(const struct plan_slots *cache)
{
    if (cache->count < LIMIT_STREAM_PLANS)
        return cache->count;
    uint32_t oldest = 0;
    for (uint32_t i = 1; i < cache->count; i++) {
        if (cache->slots[i].used < cache->slots[oldest].used)
            oldest = i;
    }
    return oldest;
}

bool plans_find(struct plan_slots *cache, struct client_call *call)
{
    make_key(cache, call);
    for (uint32_t i = 0; i < cache->count; i++) {
        struct plan_slot *slot = &cache->slots[i];
        if (cache->hashes[i] == cache->hash && slot->key_length == cache->key_length &&
            memcmp(slot->key, cache->key, slot->key_length) == 0) {
            slot->used = ++cache->clock;
            call->plan = i;
            call->bytes = slot->bytes;
            return true;
        }
    }
    call->plan = spare_slot(cache);
    return false;
}

void plans_forget(struct plan_slots *cache, const struct client_call *call)
{
    free(cache->slots[call->plan].key);
    cache->slots[call->plan] = (struct plan_slot){0};
}

enum status plans_remember(struct plan_slots *cache, const struct client_call *call,
                           struct failure *failure)
{
    struct plan_slot *slot = &cache->slots[call->plan];
    plans_forget(cache, call);
    slot->key = malloc(cache->key_length);
    if (!slot->key)
        return fail_no_memory(failure);

    memcpy(slot->key, cache->key, cache->key_length);
    slot->key_length = cache->key_length;
    slot->bytes = call->bytes;
    slot->used = ++cache->clock;
    cache->hashes[call->plan] = cache->hash;
    if (call->plan == cache->count)
        cache->count++;
    return STATUS_OK;
}

void plans_clear(struct plan_slots *cache)
{
    while (cache->count) {
        struct plan_slot *slot = &cache->slots[--cache->count];
        free(slot->key);
        *slot = (struct plan_slot){0};
    }
}

size_t plans_key_bytes(const struct plan_slots *cache)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < cache->count; i++)
        bytes += cache->slots[i].key_length;
    return bytes;
}
