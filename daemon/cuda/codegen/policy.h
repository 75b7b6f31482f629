/* Which variant a phase runs with: a card's own rules first, then its architecture's. */
#ifndef KILN_CUDA_CODEGEN_POLICY_H
#define KILN_CUDA_CODEGEN_POLICY_H

#include "daemon/cuda/codegen/variant.h"
#include "daemon/ir/phase.h"

struct policy;

struct policy_key {
    enum skeleton skeleton;
    uint32_t element;   /* bytes of the widest operand that varies along a row */
    uint32_t inputs;    /* that vary along a row */
    uint64_t bytes;     /* of that widest operand */
    uint64_t row_bytes; /* likewise, in one row; 0 where the skeleton does not go by rows */
};

/*
 * `architecture` is 90 for sm_90. `path` may be NULL; of that file, the policies for `card` or for
 * the architecture apply. The caller frees `*policy` with policy_free().
 */
enum status policy_load(uint32_t architecture, const char *card, const char *path,
                        struct policy **policy, struct failure *failure);
void policy_free(struct policy *policy);

struct variant policy_choose(const struct policy *policy, const struct policy_key *key);

const char *skeleton_name(enum skeleton skeleton);

#endif
