// Runs a section of a task's code on one thread's items. The generated source defines, from the
// table of ops:
//   OPERATIONS (X(code, DEVICE or OUTLINED, result type, parameters, expression, arguments...))
//   REDUCERS (X(code, reducer))
#pragma once
#include "kernels/common/verdict.cuh"
#include "kernels/interpreter/reductions.cuh"

#define X(code, linkage, R, parameters, expression, ...) \
    linkage R operation##code parameters                 \
    {                                                    \
        return expression;                               \
    }
OPERATIONS(X)
#undef X

DEVICE void require(uint32 task, uint32 mask, Value value, uint32 verdict)
{
    bool holds = true;
#pragma unroll 1
    for (; mask; mask &= mask - 1)
        holds &= value.item<uint32>(__ffs(mask) - 1);
    if (!holds)
        refuse(header_of(task).verdict, verdict);
}

// `next` is the offset of the section. Gives that of the one after, or 0 from CODE_END_PASS.
OUTLINED uint32 run_section(uint32 task, uint32 planes, uint32 next, Cursor cursor)
{
    constexpr uint32 FIELD = (1 << FIELD_BITS) - 1;
    const uint32 all_items = (32 - __clz(cursor.mask) + FEWEST_ITEMS - 1) & -FEWEST_ITEMS;
    const uint32 copies_mask = cursor.mask ? (1 << FEWEST_ITEMS) - 1 : 0;

    for (uint2 ahead = in_shared<uint2>(next);;) {
        const uint2 word = ahead;
        next += sizeof word;
        const uint32 code = word.x & ((1 << CODE_BITS) - 1);
        if (code == CODE_END)
            return next;
        ahead = in_shared<uint2>(next);

        const uint32 fields[] = {word.x >> CODE_BITS & FIELD, word.x >> (CODE_BITS + FIELD_BITS),
                                 word.y & 0xffff, word.y >> 16};
        const Value result(fields[0], task, planes), a(fields[1], task, planes),
            b(fields[2], task, planes), c(fields[3], task, planes);
        const uint32 items = result.step ? all_items : FEWEST_ITEMS;
        const uint32 mask = result.step ? cursor.mask : copies_mask;

        switch (code) {
        case CODE_END_PASS:
            if (!has_totals(task, cursor))
                return 0;
            break;
        case CODE_FETCH:
            move<true>(cursor, mask, result, {task, fields[1]}, fields[2]);
            break;
        case CODE_GATHER:
            gather(mask, result, a, b, {task, fields[3] & FIELD}, fields[3] >> FIELD_BITS);
            break;
        case CODE_AWAIT:
            await_copies();
            break;
        case CODE_PLACE:
            find_places(cursor, mask, result, {task, fields[1]});
            break;
        case CODE_PUT:
            move<false>(cursor, cursor.mask, result, {task, fields[1]}, fields[2]);
            break;
        case CODE_PUT_ROW:
            put_row(cursor, result, {task, fields[1]}, fields[2]);
            break;
        case CODE_SCATTER:
        case CODE_SCATTER_ADD:
        case CODE_SCATTER_MAX:
            scatter(code, cursor.mask, result, a, b, {task, fields[3] & FIELD},
                    fields[3] >> FIELD_BITS);
            break;
        case CODE_REQUIRE:
            require(task, mask, result, fields[1]);
            break;
#define X(code, linkage, R, parameters, expression, ...)                     \
    case code:                                                               \
        apply<operation##code>(operation##code, items, result, __VA_ARGS__); \
        break;
            OPERATIONS(X)
#undef X
#define X(code, R)                                                                     \
    case code:                                                                         \
        take<R>(task, cursor, result, a);                                              \
        break;                                                                         \
    case code + 1:                                                                     \
        fold<R>(task, cursor, result, a, planes + fields[2] * PLANE_BYTES, fields[2]); \
        break;
            REDUCERS(X)
#undef X
        default:
            __builtin_unreachable();
        }
    }
}
