/* Where a call's fields lie in a launch's table. kernels/common/abi.h lists the fields. */
#ifndef KILN_CUDA_CODEGEN_CALL_LAYOUT_H
#define KILN_CUDA_CODEGEN_CALL_LAYOUT_H

#include "daemon/ir/phase.h"

#include "kernels/common/abi.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarations, types and a sum */
#define CALL_FIELD_OFFSET(present, type, name, bounds) uint32_t name;
#define CALL_FIELD_WORDS(present, type, name, bounds) +((present) ? sizeof(type bounds) / 8 : 0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each field's offset in 64-bit words. A field that is not there has the offset of the next. */
struct call_layout {
    CALL_FIELDS(CALL_FIELD_OFFSET, , , , , , , )
    uint32_t words; /* of the whole call */
};

enum {
    CALL_MAX_OWN_WORDS = 32, /* see struct geometry */
    CALL_MAX_WORDS = CALL_FIELDS(CALL_FIELD_WORDS, PHASE_MAX_OPERANDS, true,
                                 2 * PLAN_MAX_PARAMETERS + CALL_MAX_OWN_WORDS +
                                     CALL_INDEX_WORDS * PHASE_MAX_OPERANDS,
                                 true, true, true, LIMIT_DIMS)
};

/* `rank` is that of the table's dimensions and strides, and 0 for none. */
struct call_layout call_layout_make(uint32_t operands, uint32_t parameter_words, bool checks,
                                    bool reduces, uint32_t rank);

struct call_dimension call_dimension_make(uint64_t size);
void call_write_dimension(uint64_t *words, const struct call_layout *layout, uint32_t index,
                          struct call_dimension dimension);

#endif
