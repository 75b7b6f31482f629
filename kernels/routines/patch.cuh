// What the stencils share: a thread's patch of a plane, and its stretch of a row in registers.
// Sides are at most 2^30, so a coordinate before the start wraps to one that is past the end.
//
// The source defines T, the stored type; OUTSIDE, 8 bytes of the value that lies around a plane; a
// patch's COLUMNS and ROWS; PIECE and OUTPUT_PIECE, the elements of one access, which divide the
// rows; and for a window that is kept in registers, WINDOW_, STRIDE_ and PADDING_, each DOWN and
// ACROSS.
#pragma once
#include "kernels/common/types.cuh"

#include "kernels/routines/stencil_abi.h"

using Wide = decltype(widen(T()));

struct Patch {
    bool exists;
    uint32 row, column; // of its first output
    uint32 columns;     // how many lie from there to the end of the row
    const T *x;         // the input's plane
    T *y;               // its first output

    DEVICE Patch(const stencil_call &call)
    {
        uint64 index = call.first_patch + uint64(blockIdx.x) * THREADS + threadIdx.x;
        uint64 strip = index / call.patches_across;
        uint64 plane = strip / call.patches_down;
        exists = index < call.patch_count;
        row = (strip - plane * call.patches_down) * call.patch_rows;
        column = (index - strip * call.patches_across) * COLUMNS;
        columns = call.across.output - column;
        x = (const T *)call.x + plane * call.down.input * call.across.input;
        y = (T *)call.y + (plane * call.down.output + row) * call.across.output + column;
    }
};

// A patch of one column, whose window may take several launches.
struct Carried {
    const stencil_call &call;
    Wide values[ROWS];

    DEVICE Carried(const stencil_call &call, Wide start) : call(call)
    {
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            values[r] = call.down.first || call.across.first ? kept(r) : start;
    }

    DEVICE Wide &kept(int r) const
    {
        return ((Wide *)call.carried)[(blockIdx.x * ROWS + r) * THREADS + threadIdx.x];
    }

    DEVICE void store(const Patch &patch) const
    {
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            if (call.down.end < call.down.window || call.across.end < call.across.window)
                kept(r) = values[r];
            else if (patch.row + r < call.down.output)
                patch.y[uint64(r) * call.across.output] = narrow<T>(values[r]);
        }
    }
};

// Elements that one instruction moves. They stay packed in words until they are used: taking them
// apart any sooner would wait for the load.
template <int count> struct Pack {
    static constexpr int bytes = count * sizeof(T);
    uint32 w[4];

    DEVICE void load(const void *at)
    {
        if constexpr (bytes == 16)
            asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                         : "l"(at));
        else if constexpr (bytes == 8)
            asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(at));
        else
            asm volatile("ld.global.u%2 %0, [%1];" : "=r"(w[0]) : "l"(at), "n"(8 * bytes));
    }

    DEVICE void store(void *at, bool wanted) const
    {
#define STORE(instruction)                                                         \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.global." instruction \
                 "; }" ::"l"(at),                                                  \
                 "r"(uint32(wanted)), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "n"(8 * bytes))
        if constexpr (bytes == 16)
            STORE("v4.u32 [%0], {%2, %3, %4, %5}");
        else if constexpr (bytes == 8)
            STORE("v2.u32 [%0], {%2, %3}");
        else
            STORE("u%6 [%0], %2");
#undef STORE
    }

    DEVICE Wide operator[](int index) const
    {
        int byte = index * sizeof(T);
        if constexpr (sizeof(T) == 8)
            return widen(bit_cast<T>(w[byte / 4] | uint64(w[byte / 4 + 1]) << 32));
        else
            return widen(bit_cast<T>(w[byte / 4] >> byte % 4 * 8));
    }
};

// Stores the first `count` values, which are whole pieces.
DEVICE void store_patch_row(T *at, const Wide (&values)[COLUMNS], uint32 count)
{
#pragma unroll
    for (int first = 0; first < COLUMNS; first += OUTPUT_PIECE) {
        T items[16 / sizeof(T)] = {};
#pragma unroll
        for (int c = 0; c < OUTPUT_PIECE; c++)
            items[c] = narrow<T>(values[first + c]);
        bit_cast<Pack<OUTPUT_PIECE>>(items).store(at + first, first < count);
    }
}

DEVICE void prefetch(const T *at, bool wanted)
{
    if (wanted)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

constexpr int power_of_two_from(int least)
{
    return least <= 1 ? 1 : 2 * power_of_two_from((least + 1) / 2);
}

// A load from outside the plane reads this instead. A predicated load would need a select between
// its result and the default, which the compiler puts straight after it, stalling the thread.
__device__ const ulonglong2 outside = {OUTSIDE, OUTSIDE};

// The elements from `before` ahead of a column, which starts a piece, up to `after` past it. Each
// load lies within one piece, so it is aligned, and is either all inside the row or all outside.
// What a neighbouring thread also loads comes from L1.
template <int before, int after> struct Stretch {
    static constexpr int first = -(before / PIECE) * PIECE;
    static constexpr int end = after / PIECE * PIECE;
    static constexpr int pieces = (end - first) / PIECE;
    static constexpr int head_count = power_of_two_from(before % PIECE);
    static constexpr int tail_count = power_of_two_from(after % PIECE);

    Pack<head_count> head;
    Pack<PIECE> body[pieces ? pieces : 1];
    Pack<tail_count> tail;

    static DEVICE bool is_inside(uint32 column, uint32 width)
    {
        return column >= before && column + after <= width;
    }

    // `at` is the element in `column` of a row that may not exist. `is_clear`, a constant, says
    // that all of the stretch is inside the plane.
    DEVICE void load(const T *at, bool row_exists, uint32 column, uint32 width, bool is_clear)
    {
        auto source = [&](int offset) {
            bool inside = is_clear || (row_exists & (column + offset < width));
            return inside ? (const void *)(at + offset) : &outside;
        };
#pragma unroll
        for (int p = 0; p < pieces; p++)
            body[p].load(source(first + p * PIECE));
        if constexpr (before % PIECE != 0)
            head.load(source(first - head_count));
        if constexpr (after % PIECE != 0)
            tail.load(source(end));
    }

    // `offset` is a constant once loops are unrolled.
    DEVICE Wide operator[](int offset) const
    {
        if (offset < first)
            return head[offset - first + head_count];
        if (offset >= end)
            return tail[offset - end];
        return body[(offset - first) / PIECE][(offset - first) % PIECE];
    }
};

using WindowRow =
    Stretch<PADDING_ACROSS, (COLUMNS - 1) * STRIDE_ACROSS + WINDOW_ACROSS - PADDING_ACROSS>;

// The stretches of `count` rows from `top` down, with all their loads in flight at once. A warp
// that is clear of the plane's edges tests nothing.
template <class Row, int count>
DEVICE void load_rows(Row (&rows)[count], const stencil_call &call, const T *plane, int32 top,
                      uint32 column)
{
    uint32 height = call.down.input, width = call.across.input;
    const T *x = plane + int64(top) * width + column;
    auto load = [&](bool is_clear) {
#pragma unroll
        for (int r = 0; r < count; r++)
            rows[r].load(x + uint64(r) * width, uint32(top + r) < height, column, width, is_clear);
    };
    bool is_clear = top >= 0 && top + count <= height && Row::is_inside(column, width);
    if (__all_sync(__activemask(), is_clear))
        load(true);
    else
        load(false);
}
