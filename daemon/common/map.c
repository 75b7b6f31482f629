#include "daemon/common/map.h"

#include "proto/clock.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16
};

static size_t home_of(const struct map *map, uint64_t key)
{
    uint64_t mixed = (key ^ map->seed) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
    return (size_t)(mixed >> 32) & (map->capacity - 1);
}

/* The key's slot, or the free one where it would go. */
static struct map_slot *probe(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static bool grow(struct map *map)
{
    struct map grown = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY,
                        .count = map->count};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    grown.seed = clock_ns() ^ (uintptr_t)grown.slots << 16;

    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].value)
            *probe(&grown, map->slots[i].key) = map->slots[i];
    }
    free(map->slots);
    *map = grown;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? probe(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (!map_get(map, key)) {
        if (map->count >= map->capacity / 2 && !grow(map))
            return false;
        map->count++;
    }
    *probe(map, key) = (struct map_slot){key, value};
    return true;
}

void *map_remove(struct map *map, uint64_t key)
{
    void *value = map_get(map, key);
    if (!value)
        return NULL;

    /* Later entries of the run move back, so that no search stops short at the gap. */
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(probe(map, key) - map->slots);
    for (size_t i = (gap + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - gap) & mask)) {
            map->slots[gap] = map->slots[i];
            gap = i;
        }
    }
    map->slots[gap].value = NULL;
    map->count--;
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
