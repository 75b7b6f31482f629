/* Which plan each of a stream's slots holds. The least recently used one is replaced. */
#ifndef KILN_LIB_PLANS_H
#define KILN_LIB_PLANS_H

#include "client/lib/call.h"

enum {
    /* Room for the program, the variant, and each operand's name and layout or value. */
    PLAN_KEY_BYTES = LIMIT_PROGRAM_BYTES + 16 +
                     (LIMIT_ARGUMENTS + 1) * (LIMIT_NAME_BYTES + 4 + sizeof(struct layout))
};

struct plan_slot {
    unsigned char *key;
    size_t key_length;
    uint64_t bytes; /* that a call reads and writes */
    uint64_t used;  /* the cache's clock at its last use */
};

struct plan_slots {
    char variant[LIMIT_NAME_BYTES + 1];
    uint32_t count;
    uint64_t clock;
    uint32_t hashes[LIMIT_STREAM_PLANS];
    struct plan_slot slots[LIMIT_STREAM_PLANS];

    /* Of the call that was last looked up. */
    uint32_t hash;
    size_t key_length;
    unsigned char key[PLAN_KEY_BYTES];
};

/* Sets the call's plan and bytes. On a miss it returns false, and `plan` is the slot to fill. */
bool plans_find(struct plan_slots *cache, struct client_call *call);
/* Records that the call last looked up is now prepared. */
enum status plans_remember(struct plan_slots *cache, const struct client_call *call,
                           struct failure *failure);
/* Records that nothing is known of what the call's slot holds. */
void plans_forget(struct plan_slots *cache, const struct client_call *call);
void plans_clear(struct plan_slots *cache);
size_t plans_key_bytes(const struct plan_slots *cache);

#endif
