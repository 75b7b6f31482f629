/* Copies large arrays in the order that they lie in, where that saves transposing them. */
#ifndef KILN_LIB_MEMORY_ORDER_H
#define KILN_LIB_MEMORY_ORDER_H

#include "client/lib/stream.h"

/* What a call's arrays were before memory_order_choose(). */
struct former_order {
    uint64_t arrays; /* a bit for each that it changed */
    bool fixes_slices;
    struct {
        struct host_array host;
        struct layout layout;
    } each[LIMIT_ARGUMENTS];
};

/*
 * May give copied arrays of the stream's blocking call other layouts than C order. The order of a
 * sum follows them, so the choice is the same whether the call then runs whole or in pieces. Or it
 * may have inputs `reordered`, which takes room on the device but changes no result.
 */
enum status memory_order_choose(kiln_stream *stream, struct former_order *former,
                                struct failure *failure);
void memory_order_undo(struct client_call *call, const struct former_order *former);

#endif
