#include "daemon/cuda/codegen/planes.h"

#include <sys/param.h>

static uint32_t planes_of(const struct bytecode_value *value, uint32_t items)
{
    return value->varies ? howmany(items * value->size, CELL_BYTES) : value->least_planes;
}

/* An operation reads each cell before it writes the same one. */
static bool replace_argument(struct bytecode *code, struct bytecode_value *value)
{
    const struct instruction *maker = &code->instructions[value->first_use];
    if (!maker->may_replace || &code->values[maker->fields[0]] != value)
        return false;
    for (uint32_t i = 1; i < 4; i++) {
        const struct bytecode_value *argument = &code->values[maker->fields[i]];
        /* An operation on a value that does not vary goes over its one cell again for wide items.
         */
        if (argument->last_use == value->first_use && argument->size == value->size &&
            argument->varies && value->varies) {
            value->place = argument->place;
            return true;
        }
    }
    return false;
}

uint32_t planes_assign(struct bytecode *code, uint32_t items, uint32_t first_plane)
{
    uint16_t free_from[PLANES_MAX] = {0}; /* an instruction, for each plane */
    uint32_t total = first_plane;

    /* Values are numbered in the order of their first uses. */
    for (struct bytecode_value *value = code->values + 1; value < code->values + code->value_count;
         value++) {
        if (value->is_immediate)
            continue;
        uint32_t count = planes_of(value, items);
        if (!replace_argument(code, value)) {
            uint32_t end = first_plane;
            for (uint32_t found = 0; found < count; end++) {
                if (end >= PLANES_MAX)
                    return PLANES_MAX + 1;
                found = free_from[end] <= value->first_use ? found + 1 : 0;
            }
            value->place = (uint16_t)(end - count);
        }
        for (uint32_t i = 0; i < count; i++)
            free_from[value->place + i] = (uint16_t)(MAX(value->last_use, value->first_use) + 1);
        total = MAX(total, value->place + count);
    }
    return total;
}

uint64_t planes_encode(const struct bytecode *code, uint32_t index, uint32_t first_unit)
{
    static const uint8_t shifts[] = {CODE_BITS, CODE_BITS + FIELD_BITS, 32, 48};
    const struct instruction *instruction = &code->instructions[index];
    uint64_t word = instruction->code;
    for (uint32_t i = 0; i < 4; i++) {
        uint64_t field = instruction->fields[i];
        if (instruction->values >> i & 1) {
            const struct bytecode_value *value = &code->values[field];
            field = value->is_immediate ? (first_unit + value->place) | VALUE_IN_TASK
                                        : value->place | (value->varies ? VALUE_VARIES : 0U);
        }
        word |= field << shifts[i];
    }
    return word;
}
