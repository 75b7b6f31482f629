// How one block hands a partial result to another, with no fence.
#pragma once
#include "kernels/common/types.cuh"

// Three words of a result and a flag, which one 16-byte access moves as a whole.
struct alignas(16) Cell {
    uint32 words[3];
    uint32 filled;
};

DEVICE void store_cell(Cell *at, Cell cell)
{
    asm volatile("{ .reg .b128 t; .reg .b64 a, b; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4};"
                 "mov.b128 t, {a, b}; st.relaxed.gpu.global.b128 [%0], t; }" ::"l"(at),
                 "r"(cell.words[0]), "r"(cell.words[1]), "r"(cell.words[2]), "r"(cell.filled));
}

// Leaves `cell` as it is unless `wanted`.
DEVICE void load_cell(const Cell *at, Cell &cell, bool wanted)
{
    asm volatile("{ .reg .pred p; .reg .b128 t; .reg .b64 a, b; setp.ne.u32 p, %5, 0;"
                 "mov.b64 a, {%0, %1}; mov.b64 b, {%2, %3}; mov.b128 t, {a, b};"
                 "@p ld.relaxed.gpu.global.b128 t, [%4];"
                 "mov.b128 {a, b}, t; mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
                 : "+r"(cell.words[0]), "+r"(cell.words[1]), "+r"(cell.words[2]), "+r"(cell.filled)
                 : "l"(at), "r"(uint32(wanted)));
}
