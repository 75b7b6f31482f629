/* Which plan each of a stream's slots holds. The least recently used one is replaced. */
#ifndef KILN_LIB_PLANS_H
#define KILN_LIB_PLANS_H

#include "client/lib/call.h"

enum {
    /* Room for the program, the variant, and each operand's name and layout or value. */
    PLAN_KEY_BYTES = LIMIT_PROGRAM_BYTES + 24 +
                     (LIMIT_ARGUMENTS + 1) * (LIMIT_NAME_BYTES + 4 + sizeof(struct layout)),
    PLAN_SIZINGS = 16
};

struct plan_slot {
    unsigned char *key;
    size_t key_length;
    uint64_t bytes; /* that a call reads and writes */
    uint64_t used;  /* the cache's clock at its last use */
};

/* The inputs that the daemon has said set a program's sizes. */
struct plan_sizing {
    uint64_t hash; /* of the program, and the names and places of its ints and bools */
    uint64_t inputs;
};

struct plan_slots {
    char variant[LIMIT_NAME_BYTES + 1];
    uint32_t count;
    uint64_t clock;
    uint32_t hashes[LIMIT_STREAM_PLANS];
    struct plan_slot slots[LIMIT_STREAM_PLANS];
    struct plan_sizing sizings[PLAN_SIZINGS]; /* one that is lost costs a request to find again */
    uint32_t sizing_count;                    /* ever made; the oldest is replaced */

    /* Of the call that was last looked up. */
    uint32_t hash;
    size_t key_length;
    unsigned char key[PLAN_KEY_BYTES];
};

/* Sets the call's plan and bytes, and any literals that its program is known to want. On a miss it
   returns false, and `plan` is the slot to fill. */
bool plans_find(struct plan_slots *cache, struct client_call *call);
/* Makes literals of the `wanted` inputs, in this call and later ones. False if that cannot help. */
bool plans_add_literals(struct plan_slots *cache, struct client_call *call, uint64_t wanted);
/* Records that the call last looked up is now prepared. */
enum status plans_remember(struct plan_slots *cache, const struct client_call *call,
                           struct failure *failure);
/* Records that nothing is known of what the call's slot holds. */
void plans_forget(struct plan_slots *cache, const struct client_call *call);
void plans_clear(struct plan_slots *cache);
size_t plans_key_bytes(const struct plan_slots *cache);

#endif
