/* What the daemon has said of a call's outputs whose lengths depend on the data. */
#ifndef KILN_LIB_LENGTHS_H
#define KILN_LIB_LENGTHS_H

#include "proto/kiln.pb-c.h"
#include "proto/limits.h"

#include <stdbool.h>

/* As in the messages: outputs count from 1, and 0 is none. */
struct lengths {
    uint8_t selected_with[LIMIT_OUTPUTS];
    uint8_t given_by[LIMIT_OUTPUTS];
    bool takes_capacity;
};

static inline struct lengths lengths_from_wire(const Wire__Prepared *reply, uint32_t output_count)
{
    struct lengths lengths = {.takes_capacity = reply->takes_capacity};
    for (size_t i = 0; i < reply->n_outputs && i < LIMIT_OUTPUTS; i++) {
        const Wire__Argument *output = reply->outputs[i];
        if (output->selected_with <= i + 1)
            lengths.selected_with[i] = (uint8_t)output->selected_with;
        if (output->length_given_by <= output_count)
            lengths.given_by[i] = (uint8_t)output->length_given_by;
    }
    return lengths;
}

#endif
