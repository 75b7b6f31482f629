#include "daemon/cpu/scatter.h"

#include "daemon/cpu/walk.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

/* So that a constant size and combination leave no branch in a loop. */
#define SPECIALISED __attribute__((always_inline)) static inline

#define COMBINE_ATOMICALLY(type)                                                          \
    do {                                                                                  \
        _Atomic(type) *at = pointer_to(place * sizeof(type));                             \
        type seen = atomic_load_explicit(at, memory_order_relaxed);                       \
        if (combination == COMBINE_ADD)                                                   \
            atomic_fetch_add_explicit(at, (type)total, memory_order_relaxed);             \
        else                                                                              \
            while (seen < total && !atomic_compare_exchange_weak(at, &seen, (type)total)) \
                ;                                                                         \
    } while (0)

SPECIALISED void combine(uint64_t place, uint64_t total, enum combination combination, size_t size)
{
    if (total && size == sizeof(uint32_t))
        COMBINE_ATOMICALLY(uint32_t);
    else if (total)
        COMBINE_ATOMICALLY(uint64_t);
}

struct scatter_target scatter_target_of(const struct phase *phase, uint32_t store,
                                        struct scatter_cache *cache)
{
    struct scatter_target target = {&phase->operands[phase->stores[store].operand],
                                    phase->nodes[phase->stores[store].node].index, cache, 0};
    /* Each tile clears its slots and goes through them, which a small call would notice. */
    uint64_t wanted = 2 * MIN(phase->width, operand_span(phase, target.operand));
    if (target.combination != COMBINE_NONE)
        target.slot_count = MIN((size_t)1 << (63 - __builtin_clzll(wanted)), SCATTER_CACHE_SLOTS);
    return target;
}

void scatter_begin(const struct scatter_target *target)
{
    memset(target->cache, 0, target->slot_count * sizeof target->cache->slots[0]);
}

void scatter_end(const struct scatter_target *target)
{
    size_t size = dtype_size(target->operand->dtype);
    for (size_t i = 0; i < target->slot_count; i++)
        combine(target->cache->slots[i].place, target->cache->slots[i].total, target->combination,
                size);
}

SPECIALISED void take(struct scatter_target target, uint64_t place, const void *item,
                      enum combination combination, size_t size)
{
    if (combination == COMBINE_NONE) {
        memcpy(pointer_to(place * size), item, size);
        return;
    }
    uint64_t value = size == sizeof(uint32_t) ? *(const uint32_t *)item : *(const uint64_t *)item;
    struct scatter_cache *cache = target.cache;
    size_t i = (place + place / SCATTER_CACHE_SLOTS) & (target.slot_count - 1);
    uint64_t total = cache->slots[i].total;
    if (cache->slots[i].place != place) {
        combine(cache->slots[i].place, total, combination, size);
        /* An atomic waits for its line with nothing else in flight. */
        __builtin_prefetch(pointer_to(place * size), 1);
        cache->slots[i].place = place;
        total = 0;
    }
    cache->slots[i].total = combination == COMBINE_ADD ? total + value : MAX(total, value);
}

struct block {
    const uint64_t *places;
    const volatile uint64_t *indices;
    const char *items;
    size_t count;
};

SPECIALISED void take_all(const struct scatter_target *target, struct block block,
                          enum combination combination, size_t size)
{
    uint64_t length = (uint64_t)target->operand->index_length;
    uint64_t stride = (uint64_t)target->operand->index_stride;

    for (size_t i = 0; i < block.count; i++) {
        uint64_t index = block.indices[i];
        uint64_t place = block.places[i] + index * stride;
        if (index < length)
            take(*target, place, block.items + i * size, combination, size);
    }
}

SPECIALISED void take_words(const struct scatter_target *target, struct block block, size_t size)
{
    if (target->combination == COMBINE_ADD)
        take_all(target, block, COMBINE_ADD, size);
    else if (target->combination == COMBINE_MAX)
        take_all(target, block, COMBINE_MAX, size);
    else
        take_all(target, block, COMBINE_NONE, size);
}

void scatter_block(const struct scatter_target *target, const uint64_t *places,
                   const uint64_t *indices, const void *items, size_t count)
{
    struct block block = {places, indices, items, count};
    size_t size = dtype_size(target->operand->dtype);

    if (size == sizeof(uint32_t))
        take_words(target, block, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        take_words(target, block, sizeof(uint64_t));
    else
        take_all(target, block, COMBINE_NONE, size);
}
