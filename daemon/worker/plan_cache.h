/*
 * The plans that a worker keeps for requests to come. Each lies on the shelf of the client that
 * first asked for it. Room is always made on the fullest shelf, so that a client with ever-new
 * sizes or programs pushes out only its own.
 */
#ifndef KILN_WORKER_PLAN_CACHE_H
#define KILN_WORKER_PLAN_CACHE_H

#include "daemon/common/list.h"
#include "daemon/common/map.h"
#include "proto/failure.h"

struct prepared;

/* A connection has one, and a user has one for the plans of connections that have ended. */
struct plan_shelf {
    struct list link;   /* in the cache, unless it is empty */
    struct list by_age; /* the least recently asked for comes first */
    size_t load;        /* grows with both the number and the weight of its plans */
};

struct plan_cache {
    struct map by_hash;
    struct list shelves;
    size_t weight;
};

void plan_cache_init(struct plan_cache *cache);
void plan_cache_free(struct plan_cache *cache);

void plan_shelf_init(struct plan_shelf *shelf);
/* Passes its plans to their user's shelf. */
void plan_shelf_close(struct plan_cache *cache, struct plan_shelf *shelf);

/* Holds the plan under its hash, unless that is taken or memory is short. */
void plan_cache_add(struct plan_cache *cache, struct plan_shelf *shelf, struct prepared *prepared);
/* These take any plan, whether or not it is in the cache. */
void plan_cache_refresh(struct prepared *prepared);
/* Releases the cache's hold. */
void plan_cache_remove(struct plan_cache *cache, struct prepared *prepared);
/* Counts a plan that has been built against its user's quota, and makes room for it. */
enum status plan_cache_charge(struct plan_cache *cache, struct prepared *prepared, size_t weight,
                              struct failure *failure);

#endif
