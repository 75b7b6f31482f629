/* The tunable choices of a kernel, and their text form: "algorithm=bulk,threads=256". */
#ifndef KILN_CUDA_CODEGEN_VARIANT_H
#define KILN_CUDA_CODEGEN_VARIANT_H

#include "proto/failure.h"
#include "proto/tier.h"

#include <stdint.h>

enum algorithm {
    ALGORITHM_PLAIN,     /* an element at a time */
    ALGORITHM_PREFETCH,  /* a tile into L2, then a vector at a time */
    ALGORITHM_REGISTERS, /* all of a thread's vectors at once */
    ALGORITHM_ASYNC,     /* cp.async, through shared memory */
    ALGORITHM_BULK,      /* cp.async.bulk, through shared memory; from sm_90 */
};

enum load_hint {
    LOAD_DEFAULT,
    LOAD_STREAMING,
    LOAD_NO_L1,
    LOAD_WIDE, /* as LOAD_NO_L1, and fetches 256 bytes into L2; from sm_80 */
};

enum {
    VARIANT_TEXT_BYTES = 160
};

struct variant {
    uint32_t algorithm;
    uint32_t threads; /* of a block */
    uint32_t vector;  /* bytes of the widest operand that one access moves */
    uint32_t flight;  /* KiB of loads to have in flight on each multiprocessor */
    uint32_t load;    /* cache hints */
    uint32_t store;
    uint32_t blocks; /* tiles of a reduction, or tiles to prefetch, for each multiprocessor */
    uint32_t calls;  /* that may share a launch */
};

extern const struct variant variant_default;

/* Changes what `text` names. After a failure, some of it may have been applied. */
enum status variant_apply(struct variant *variant, const char *text, struct failure *failure);
void variant_format(const struct variant *variant, char text[VARIANT_TEXT_BYTES]);

/* `subject` is what the message calls the text. */
enum status tier_parse(const char *subject, const char *text, enum tier *tier,
                       struct failure *failure);
/* Sets `*tier` if a caller's variant has that key, which policies lack, and copies the others. */
enum status variant_take_tier(const char *text, enum tier *tier, char others[VARIANT_TEXT_BYTES],
                              struct failure *failure);

/* The hints as PTX spells them. */
const char *variant_load_qualifier(const struct variant *variant);
const char *variant_store_qualifier(const struct variant *variant);

#endif
