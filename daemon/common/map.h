/* A hash map from 64-bit keys to pointers, which it does not own. A zeroed map is empty. */
#ifndef KILN_DAEMON_COMMON_MAP_H
#define KILN_DAEMON_COMMON_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
    uint64_t seed; /* clients choose some keys, and must not be able to choose collisions */
};

/* NULL where the key is absent. */
void *map_get(const struct map *map, uint64_t key);
/* Adds or replaces. `value` is not NULL. False, with the map unchanged, when memory runs out. */
bool map_put(struct map *map, uint64_t key, void *value);
/* Returns the value that the key had, or NULL. */
void *map_remove(struct map *map, uint64_t key);
/* Each value in turn and then NULL, for a cursor that starts at 0. The map must not change. */
void *map_next(const struct map *map, size_t *cursor);
/* Leaves the map empty. */
void map_free(struct map *map);

#endif
