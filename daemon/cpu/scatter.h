/* OP_SCATTER. Threads that share a target combine into it atomically. */
#ifndef KILN_CPU_SCATTER_H
#define KILN_CPU_SCATTER_H

#include "daemon/ir/phase.h"

enum {
    SCATTER_CACHE_SLOTS = 4096
};

/* One thread's totals that are not yet in the target. Most updates of a hot key end here. */
struct scatter_cache {
    struct {
        uint64_t place;
        uint64_t total; /* 0 where there is nothing to add */
    } slots[SCATTER_CACHE_SLOTS];
};

struct scatter_target {
    const struct operand *operand;
    enum combination combination;
    struct scatter_cache *cache;
    size_t slot_count; /* of those in use: a power of two */
};

struct scatter_target scatter_target_of(const struct phase *phase, uint32_t store,
                                        struct scatter_cache *cache);

/* A tile's blocks come between these two. */
void scatter_begin(const struct scatter_target *target);
void scatter_end(const struct scatter_target *target);

/* `places` are as walk_gather() gives them for the operand. Reads each index once. */
void scatter_block(const struct scatter_target *target, const uint64_t *places,
                   const uint64_t *indices, const void *items, size_t count);

#endif
