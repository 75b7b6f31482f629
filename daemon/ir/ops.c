#include "daemon/ir/ops.h"

#include "daemon/ir/promotion.h"

#include <string.h>

#define ELEMENTWISE(op, text, arguments, letters, gives, work, modular) \
    [OP_##op] = {text, letters, arguments, GIVES_##gives, COST_##work, .is_modular = (modular)},
#define REDUCTION(op, text, letters, gives, joins, empty) \
    [OP_REDUCE_##op] = {text,                             \
                        letters,                          \
                        1,                                \
                        GIVES_##gives,                    \
                        .is_reduction = true,             \
                        .combine = OP_##joins,            \
                        .identity = (empty)},

const struct op_info op_table[OP_COUNT] = {ELEMENTWISE_OPS(ELEMENTWISE) REDUCTION_OPS(REDUCTION)};

bool op_takes(enum op op, enum dtype argument)
{
    static const char letters[] = {[KIND_BOOL] = 'B',
                                   [KIND_SIGNED] = 'I',
                                   [KIND_UNSIGNED] = 'I',
                                   [KIND_FLOAT] = 'F',
                                   [KIND_COMPLEX] = 'C'};
    return strchr(op_table[op].kinds, letters[dtype_kind(argument)]) ||
           (argument == DTYPE_UINT64 && strchr(op_table[op].kinds, 'W'));
}

enum dtype op_result_dtype(enum op op, enum dtype argument)
{
    switch (op_table[op].result) {
    case GIVES_REAL:
        return dtype_real_part(argument);
    case GIVES_COMPLEX:
        return argument == DTYPE_FLOAT32 ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128;
    case GIVES_BOOL:
        return DTYPE_BOOL;
    case GIVES_POSITION:
        return DTYPE_INT64;
    default:
        return argument;
    }
}
