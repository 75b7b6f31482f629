#include "daemon/worker/plan_cache.h"

#include "daemon/worker/plans.h"

enum {
    CACHE_MAX_PLANS = 2048,
    CACHE_MAX_WEIGHT = 128 << 20,
};

static size_t load_of(const struct prepared *prepared)
{
    return prepared->weight + CACHE_MAX_WEIGHT / CACHE_MAX_PLANS;
}

static void shelve(struct plan_cache *cache, struct plan_shelf *shelf, struct prepared *prepared)
{
    if (list_is_empty(&shelf->by_age))
        list_append(&cache->shelves, &shelf->link);
    list_append(&shelf->by_age, &prepared->shelf_link);
    shelf->load += load_of(prepared);
    prepared->shelf = shelf;
}

static void unshelve(struct prepared *prepared)
{
    struct plan_shelf *shelf = prepared->shelf;
    list_remove(&prepared->shelf_link);
    if (list_is_empty(&shelf->by_age))
        list_remove(&shelf->link);
    shelf->load -= load_of(prepared);
    prepared->shelf = NULL;
}

void plan_shelf_init(struct plan_shelf *shelf)
{
    *shelf = (struct plan_shelf){0};
    list_init(&shelf->link);
    list_init(&shelf->by_age);
}

void plan_shelf_close(struct plan_cache *cache, struct plan_shelf *shelf)
{
    list_for_each (link, &shelf->by_age) {
        struct prepared *prepared = container_of(link, struct prepared, shelf_link);
        unshelve(prepared);
        shelve(cache, &prepared->tenant->shelf, prepared);
    }
}

void plan_cache_add(struct plan_cache *cache, struct plan_shelf *shelf, struct prepared *prepared)
{
    if (!map_get(&cache->by_hash, prepared->hash) &&
        map_put(&cache->by_hash, prepared->hash, prepared))
        shelve(cache, shelf, prepared_hold(prepared));
}

void plan_cache_refresh(struct prepared *prepared)
{
    if (!prepared->shelf)
        return;
    list_remove(&prepared->shelf_link);
    list_append(&prepared->shelf->by_age, &prepared->shelf_link);
}

void plan_cache_remove(struct plan_cache *cache, struct prepared *prepared)
{
    if (!prepared->shelf)
        return;
    unshelve(prepared);
    map_remove(&cache->by_hash, prepared->hash);
    cache->weight -= prepared->weight;
    prepared_release(prepared);
}

/* Which plans may be removed. */
struct victims {
    const struct tenant *tenant; /* NULL for anyone's */
    bool must_be_unused;
};

static struct prepared *oldest_on(const struct plan_shelf *shelf, struct victims victims)
{
    list_for_each (link, &shelf->by_age) {
        struct prepared *old = container_of(link, struct prepared, shelf_link);
        if (victims.tenant && old->tenant != victims.tenant)
            return NULL;
        if (!victims.must_be_unused || old->holds == 1)
            return old;
    }
    return NULL;
}

/* False if there is none. */
static bool remove_one(struct plan_cache *cache, struct victims victims)
{
    struct prepared *victim = NULL;
    list_for_each (link, &cache->shelves) {
        const struct plan_shelf *shelf = container_of(link, struct plan_shelf, link);
        struct prepared *old =
            !victim || shelf->load > victim->shelf->load ? oldest_on(shelf, victims) : NULL;
        victim = old ? old : victim;
    }
    if (victim)
        plan_cache_remove(cache, victim);
    return victim;
}

enum status plan_cache_charge(struct plan_cache *cache, struct prepared *prepared, size_t weight,
                              struct failure *failure)
{
    struct tenant *tenant = prepared->tenant;
    while (tenant_check(tenant, QUOTA_PLAN_BYTES, weight, failure)) {
        bool is_over_own = !quota_has_room(tenant->allowances[QUOTA_PLAN_BYTES].per_user,
                                           tenant->held[QUOTA_PLAN_BYTES], weight);
        if (!remove_one(cache, (struct victims){is_over_own ? tenant : NULL, true}))
            return failure->status;
    }
    tenant_add(tenant, QUOTA_PLAN_BYTES, weight);
    prepared->weight = weight;
    if (prepared->shelf) {
        prepared->shelf->load += weight;
        cache->weight += weight;
    }
    while (cache->by_hash.count > CACHE_MAX_PLANS || cache->weight > CACHE_MAX_WEIGHT)
        remove_one(cache, (struct victims){0});
    return STATUS_OK;
}

void plan_cache_init(struct plan_cache *cache)
{
    list_init(&cache->shelves);
}

void plan_cache_free(struct plan_cache *cache)
{
    while (remove_one(cache, (struct victims){0}))
        continue;
    map_free(&cache->by_hash);
}
