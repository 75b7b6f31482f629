#include "daemon/cuda/codegen/call_layout.h"

#include <string.h>

struct call_layout call_layout_make(uint32_t operands, uint32_t parameter_words, bool checks,
                                    bool reduces, uint32_t rank)
{
    struct call_layout layout = {0};
#define X(present, type, name, bounds)                                  \
    _Static_assert(sizeof(type) % 8 == 0, #name " is not whole words"); \
    layout.name = layout.words;                                         \
    layout.words += (uint32_t)(CALL_FIELD_WORDS(present, type, name, bounds));
    CALL_FIELDS(X, operands, parameter_words > 0, parameter_words, checks, reduces, rank > 0, rank)
#undef X
    return layout;
}

struct call_dimension call_dimension_make(uint64_t size)
{
    if (size < 2)
        return (struct call_dimension){1, 0, 0};
    uint64_t shift = 64 - (uint64_t)__builtin_clzll(size - 1);
    uint64_t magic = (uint64_t)(((((uint128_t)1 << shift) - size) << 64) / size) + 1;
    return (struct call_dimension){size, magic, shift};
}

void call_write_dimension(uint64_t *words, const struct call_layout *layout, uint32_t index,
                          struct call_dimension dimension)
{
    memcpy((char *)(words + layout->dimensions) + index * sizeof dimension, &dimension,
           sizeof dimension);
}
