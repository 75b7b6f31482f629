/* Which plan each of a stream's slots holds. The least recently used one is replaced. */
#ifndef KILN_LIB_PLANS_H
#define KILN_LIB_PLANS_H

#include "client/lib/places.h"
#include "proto/guard.h"

enum {
    /* Room for the program, the variant, and each input's name and layout or value. */
    PLAN_KEY_BYTES = LIMIT_PROGRAM_BYTES + 24 +
                     (LIMIT_ARGUMENTS + 1) * (LIMIT_NAME_BYTES + 4 + sizeof(struct layout)) +
                     (size_t)LIMIT_SCALARS * (LIMIT_NAME_BYTES + 2),
};

struct plan_slot {
    struct layout *outputs; /* and after them, in one allocation, the guard's steps and the key */
    uint32_t own_layouts;   /* a bit for each output that is known to have its result's */
    struct guard guard;
    struct placed_plan *placed; /* its own, or NULL */
    unsigned char *key;
    size_t key_length;
    struct lengths lengths;
    uint64_t feedable, fed; /* what feed_probe() last offered, and what the worker took */
    uint64_t bytes;         /* that a call reads and writes */
    uint64_t took_ns;       /* its latest call, from its turn in the stream to its end; or 0 */
};

struct plan_slots {
    char variant[LIMIT_NAME_BYTES + 1];
    uint32_t count;
    uint64_t clock;
    uint32_t hashes[LIMIT_STREAM_PLANS];
    uint64_t used[LIMIT_STREAM_PLANS]; /* the clock at each one's last use */
    struct plan_slot slots[LIMIT_STREAM_PLANS];

    /* Of the call that was last looked up. */
    uint32_t hash;
    size_t key_length;
    unsigned char key[PLAN_KEY_BYTES];
};

/* Sets the call's plan and bytes. On a miss it returns false, and `plan` is the slot to fill. */
bool plans_find(struct plan_slots *cache, struct client_call *call);
/* Records that the call last looked up is now prepared, as the reply describes it. */
enum status plans_remember(struct plan_slots *cache, const struct client_call *call,
                           const Wire__Prepared *reply, struct failure *failure);
/* Records that nothing is known of what the call's slot holds. */
void plans_forget(struct plan_slots *cache, const struct client_call *call);
void plans_clear(struct plan_slots *cache);
size_t plans_key_bytes(const struct plan_slots *cache);

#endif
