// Runs a section of a task's code on one thread's items. The generated source defines, from the
// table of ops:
//   QUICK_OPERATIONS (X(code, is it unrolled, result type, parameters, expression, arguments...))
//   CALLED_OPERATIONS (likewise), whose codes follow those from FIRST_CALLED
//   REDUCERS (X(reducer, the type that it takes))
// A switch over all of them would leave the quick ones short of registers, and be slow to compile.
#pragma once
#include "kernels/common/verdict.cuh"
#include "kernels/interpreter/folds.cuh"
#include "kernels/interpreter/selections.cuh"

#define X(code, is_unrolled, R, parameters, expression, ...) \
    DEVICE R compute##code parameters                        \
    {                                                        \
        return expression;                                   \
    }
QUICK_OPERATIONS(X)
CALLED_OPERATIONS(X)
#undef X

#define OPERATE(code, is_unrolled, R, parameters, expression, ...)      \
    const Value result(frame, instruction.field(0) & ~VALUE_IN_TASK),   \
        a(frame, instruction.field(1)), b(frame, instruction.field(2)), \
        c(frame, instruction.field(3));                                 \
    apply<compute##code, is_unrolled>(compute##code, items, result, __VA_ARGS__)

#define X(code, ...)                                                                \
    OUTLINED void operate##code(Frame frame, Instruction instruction, uint32 items) \
    {                                                                               \
        OPERATE(code, __VA_ARGS__);                                                 \
    }
CALLED_OPERATIONS(X)
#undef X

#define X(code, ...) operate##code,
__constant__ void (*called_operations[])(Frame, Instruction, uint32) = {CALLED_OPERATIONS(X)};
#undef X
#define X(R, S) reducer_of<R, S>(),
__constant__ Reducer reducers[] = {REDUCERS(X)};
#undef X
__constant__ Folder<WideCells> wide_folder = folder_of<Spread<float64>>;

DEVICE void require(uint32 task, uint32 mask, Value value, uint32 verdict)
{
    bool holds = true;
#pragma unroll 1
    for (; mask; mask &= mask - 1)
        holds &= value.get<uint32>(__ffs(mask) - 1);
    if (!holds)
        refuse(header_of(task).verdict, verdict);
}

// Apart from the usual ones, so that those keep their registers.
OUTLINED void run_rare(Frame frame, Instruction instruction, Cursor cursor)
{
    const uint32 code = instruction.code(), task = frame.task;
    const Value first(frame, instruction.field(0)), places(frame, instruction.field(1)),
        indices(frame, instruction.field(2));
    const Operand indexed(task, instruction.field(3) & ((1 << FIELD_BITS) - 1));
    const uint32 size_bits = instruction.field(3) >> FIELD_BITS;
    if (code == CODE_PLACE)
        find_places(cursor, cursor.mask_for(first), first, {task, instruction.field(1)});
    else if (code == CODE_GATHER)
        gather(cursor.mask_for(first), first, places, indices, indexed, size_bits);
    else if (code == CODE_REQUIRE)
        require(task, cursor.mask_for(first), first, instruction.field(1));
    else if (code == CODE_PUT_KEPT)
        put_kept(cursor, first, {task, instruction.field(1)}, instruction.field(2));
    else
        scatter(code, cursor.mask, first, places, indices, indexed, size_bits);
}

// `next` is the address of the section. Gives that of the one after, or 0 from CODE_END_PASS.
DEVICE uint32 run_section(Frame frame, uint32 next, Cursor &cursor)
{
    const uint32 all_items = ((31 - __clz(cursor.mask | 1)) | (FEWEST_ITEMS - 1)) + 1;
    Instruction ahead = {load_shared<uint2>(next)};
#pragma unroll 1
    for (next += sizeof ahead; ahead.code() != CODE_END; next += sizeof ahead) {
        const Instruction instruction = ahead;
        ahead.word = load_shared<uint2>(next);
        // Keeps the compiler from hoisting what follows from these, for which it has no registers.
        asm volatile("" : "+r"(cursor.mask), "+r"(cursor.flags));
        const uint32 items = instruction.field(0) & VALUE_VARIES ? all_items : FEWEST_ITEMS;
        const Value value(frame, instruction.field(0));
        const Operand operand(frame.task, instruction.field(1));

        switch (instruction.code()) {
        case CODE_END_PASS:
            if (!has_totals(frame.task, cursor))
                return 0;
            break;
        case CODE_FETCH:
            move<true>(cursor, value, operand, instruction);
            if (instruction.field(3) & MOVE_AWAITS)
                await_copies();
            break;
        case CODE_AWAIT:
            await_copies();
            break;
        case CODE_PUT:
            move<false>(cursor, value, operand, instruction);
            break;
        case CODE_PUT_ROW:
            put_row(cursor, value, operand, instruction.field(2));
            break;
        case CODE_TAKE:
            reducers[instruction.field(3)].take(frame, instruction, cursor);
            break;
        case CODE_FOLD:
            fold(reducers[instruction.field(3)].folder, frame, instruction, cursor);
            break;
        case CODE_FOLD_WIDE:
            fold(wide_folder, frame, instruction, cursor);
            break;
        case CODE_KEEP:
            cursor = keep(frame, instruction, cursor);
            break;
#define X(code, ...)                \
    case code: {                    \
        OPERATE(code, __VA_ARGS__); \
        break;                      \
    }
            QUICK_OPERATIONS(X)
#undef X
        default:
            if (instruction.code() < FIRST_CALLED)
                run_rare(frame, instruction, cursor);
            else
                called_operations[instruction.code() - FIRST_CALLED](frame, instruction, items);
        }
    }
    return next;
}
