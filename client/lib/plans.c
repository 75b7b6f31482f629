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

static uint64_t hash_word(uint64_t hash, uint64_t word)
{
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static void make_key(struct plan_slots *cache, const struct client_call *call)
{
    unsigned char *end = mempcpy(cache->key, call->program, call->program_length + 1);
    end = mempcpy(end, cache->variant, strlen(cache->variant) + 1);
    *end++ = (unsigned char)call->input_count;
    end = mempcpy(end, &call->literals, sizeof call->literals);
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
        if (cache->slots[i].used < cache->slots[oldest].used)
            oldest = i;
    }
    return oldest;
}

static bool find_slot(struct plan_slots *cache, struct client_call *call)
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

static uint64_t hash_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = hash_word(hash, (unsigned char)*text++);
    return hash_word(hash, 0);
}

static uint64_t sizing_hash(const struct client_call *call)
{
    uint64_t hash = hash_text(hash_word(0, call->integers), call->program);
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (call->integers & operand_bit(i))
            hash = hash_text(hash, call->operands[i].name);
    }
    return hash;
}

static struct plan_sizing *find_sizing(struct plan_slots *cache, uint64_t hash)
{
    for (uint32_t i = 0; i < PLAN_SIZINGS; i++) {
        if (cache->sizings[i].hash == hash)
            return &cache->sizings[i];
    }
    return NULL;
}

bool plans_find(struct plan_slots *cache, struct client_call *call)
{
    if (find_slot(cache, call))
        return true;
    if (call->literals || !call->integers)
        return false;
    const struct plan_sizing *sizing = find_sizing(cache, sizing_hash(call));
    call->literals = sizing ? sizing->inputs & call->integers : 0;
    return call->literals && find_slot(cache, call);
}

bool plans_add_literals(struct plan_slots *cache, struct client_call *call, uint64_t wanted)
{
    if (!(wanted & ~call->literals) || wanted & ~call->integers)
        return false;
    call->literals |= wanted;
    uint64_t hash = sizing_hash(call);
    struct plan_sizing *sizing = find_sizing(cache, hash);
    if (!sizing)
        sizing = &cache->sizings[cache->sizing_count++ % PLAN_SIZINGS];
    *sizing = (struct plan_sizing){hash, call->literals};
    return true;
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
