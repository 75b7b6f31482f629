/* libFuzzer's entry points, and chance that an input fixes, so that every finding repeats. */
#ifndef KILN_TESTS_FUZZ_H
#define KILN_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

struct dice {
    unsigned short state[3];
};

static inline struct dice dice_of(const void *data, size_t size)
{
    struct dice dice = {{0}};
    for (size_t i = 0; i < size; i++) {
        dice.state[0] ^= ((const uint8_t *)data)[i];
        (void)nrand48(dice.state);
    }
    return dice;
}

/* Below `limit`. */
static inline uint64_t roll(struct dice *dice, uint64_t limit)
{
    uint64_t high = (uint64_t)nrand48(dice->state);
    return (high << 31 | (uint64_t)nrand48(dice->state)) % limit;
}

#define PICK(dice, array) ((array)[roll((dice), sizeof(array) / sizeof((array)[0]))])

#endif
