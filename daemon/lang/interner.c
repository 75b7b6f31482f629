#include "daemon/lang/interner.h"

#include <stdlib.h>
#include <string.h>

/* The multiplications do not wait for each other. */
static uint32_t hash_key(const void *key, size_t size)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, sizeof word);
        word *= 0x9e3779b97f4a7c15U;
        hash = (hash << 7 | hash >> 57) + (word ^ word >> 29);
    }
    return (uint32_t)((hash ^ hash >> 32) * 0x9e3779b97f4a7c15U >> 32);
}

/* With no key, the first free slot for the hash. */
static struct interner_slot *find_slot(const struct interner *interner, uint32_t hash,
                                       const void *key)
{
    uint32_t mask = 2 * interner->capacity - 1;
    for (uint32_t at = hash & mask;; at = (at + 1) & mask) {
        struct interner_slot *slot = &interner->slots[at];
        if (!slot->number ||
            (key && slot->hash == hash &&
             !memcmp(interner_at(interner, slot->number - 1), key, interner->key_size)))
            return slot;
    }
}

static bool grow(struct interner *interner)
{
    uint32_t before = interner->capacity, capacity = before ? 2 * before : 32;
    void *records = reallocarray(interner->records, capacity, interner->record_size);
    if (!records)
        return false;
    interner->records = records;
    struct interner_slot *old = interner->slots,
                         *slots = calloc(2 * (size_t)capacity, sizeof *slots);
    if (!slots)
        return false;
    interner->slots = slots;
    interner->capacity = capacity;
    for (uint32_t at = 0; at < 2 * before; at++)
        if (old[at].number)
            *find_slot(interner, old[at].hash, NULL) = old[at];
    free(old);
    return true;
}

bool interner_add(struct interner *interner, const void *record, uint32_t *id)
{
    if (interner->count == interner->capacity && !grow(interner))
        return false;
    uint32_t hash = hash_key(record, interner->key_size);
    struct interner_slot *slot = find_slot(interner, hash, record);
    if (!slot->number) {
        memcpy(interner_at(interner, interner->count), record, interner->record_size);
        *slot = (struct interner_slot){++interner->count, hash};
    }
    *id = slot->number - 1;
    return true;
}

bool interner_find(const struct interner *interner, const void *key, uint32_t *id)
{
    uint32_t number =
        interner->count ? find_slot(interner, hash_key(key, interner->key_size), key)->number : 0;
    if (number)
        *id = number - 1;
    return number != 0;
}

void interner_clear(struct interner *interner)
{
    free(interner->records);
    free(interner->slots);
    *interner =
        (struct interner){.key_size = interner->key_size, .record_size = interner->record_size};
}
