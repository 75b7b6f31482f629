/*
 * An input of the message fuzzers: the steps of two clients. A step is a byte, a length byte and
 * that many more bytes. The first byte's lowest bit picks the client, and the others the action.
 */
#ifndef KILN_TESTS_FUZZ_SCRIPT_H
#define KILN_TESTS_FUZZ_SCRIPT_H

#include "proto/frame.h"
#include "proto/kiln.pb-c.h"
#include "tests/fuzz/fuzz.h"

#include <stdbool.h>

enum {
    CLIENT_COUNT = 2,
    ACTION_COUNT = 8,
    SENDING_ACTIONS = 2, /* the bytes of these first actions are a packet */
};

struct script_step {
    uint32_t client;
    uint32_t action;
    const uint8_t *bytes;
    size_t length;
};

/* Takes the first step off the script. False at its end. */
bool script_next(const uint8_t **script, size_t *size, struct script_step *step);
/* Every two bytes are one: 12 signed bits, shifted by four times the top four. 0 past the end. */
uint64_t step_number(const struct script_step *step, size_t index);
/* Mostly changes one field of a packet of this type, or repeats or drops a step. */
size_t script_mutate(const ProtobufCMessageDescriptor *type, uint8_t *script, size_t size,
                     size_t max_size, unsigned seed);

/* Fails unless it is a refusal as docs/protocol.md describes one. */
void check_refusal(uint32_t status, const char *message);
/* How many the process has open. */
int count_descriptors(void);

#endif
