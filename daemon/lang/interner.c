#include "daemon/lang/interner.h"

#include <stdlib.h>
#include <string.h>

static uint32_t hash_key(const void *key, size_t size)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

/* A slot holds a record's number plus one, or zero. There are twice as many as records fit. */
static uint32_t *find_slot(const struct interner *interner, const void *key)
{
    uint32_t mask = 2 * interner->capacity - 1;
    uint32_t at = hash_key(key, interner->key_size) & mask;
    while (interner->slots[at] &&
           memcmp(interner_at(interner, interner->slots[at] - 1), key, interner->key_size) != 0)
        at = (at + 1) & mask;
    return &interner->slots[at];
}

static bool grow(struct interner *interner)
{
    uint32_t capacity = interner->capacity ? 2 * interner->capacity : 16;
    void *records = reallocarray(interner->records, capacity, interner->record_size);
    if (!records)
        return false;
    interner->records = records;
    uint32_t *slots = calloc(2 * (size_t)capacity, sizeof *slots);
    if (!slots)
        return false;
    free(interner->slots);
    interner->slots = slots;
    interner->capacity = capacity;
    for (uint32_t id = 0; id < interner->count; id++)
        *find_slot(interner, interner_at(interner, id)) = id + 1;
    return true;
}

bool interner_add(struct interner *interner, const void *record, uint32_t *id)
{
    if (interner->count == interner->capacity && !grow(interner))
        return false;
    uint32_t *slot = find_slot(interner, record);
    if (!*slot) {
        memcpy(interner_at(interner, interner->count), record, interner->record_size);
        *slot = ++interner->count;
    }
    *id = *slot - 1;
    return true;
}

bool interner_find(const struct interner *interner, const void *key, uint32_t *id)
{
    uint32_t slot = interner->count ? *find_slot(interner, key) : 0;
    if (slot)
        *id = slot - 1;
    return slot != 0;
}

void interner_clear(struct interner *interner)
{
    free(interner->records);
    free(interner->slots);
    *interner =
        (struct interner){.key_size = interner->key_size, .record_size = interner->record_size};
}
