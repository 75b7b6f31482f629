/* What a program that changes arrays needs to know of where a call's arrays lie. */
#ifndef KILN_LIB_PLACES_H
#define KILN_LIB_PLACES_H

#include "client/lib/call.h"

/* The fields are those of Argument in kiln.proto. */
struct places {
    uint64_t repacked;             /* a bit for each input */
    uint64_t copied;               /* and for each output that has twins */
    uint64_t twins[LIMIT_OUTPUTS]; /* for each output */
};

/* Of a plan that holds only for these places. */
struct placed_plan {
    struct places places;
    struct crop {
        uint64_t twins; /* 0 for an output that is not cropped */
        uint64_t first;
        uint64_t count;
    } crops[LIMIT_OUTPUTS];
};

struct places places_of(const struct client_call *call);
void places_describe(const struct client_call *call, Wire__Argument *arguments);
/* `*placed` is NULL for a plan that holds for any places. The caller frees it. */
enum status places_accept(const struct client_call *call, const Wire__Prepared *reply,
                          struct placed_plan **placed, struct failure *failure);
/* Has the call copy only what its plan touches of the arrays that it updates. `placed` may be NULL,
   and the call may have been cropped for another plan. */
void places_crop(struct client_call *call, const struct placed_plan *placed);

#endif
