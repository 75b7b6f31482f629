// Correlation of planes with a weight. The source calls one of these functions as its kernel.
#pragma once
#include "kernels/routines/patch.cuh"

// A thread walks down its patch, and adds each input row into every output row that it reaches.
// sums[u] has the weight's rows up to u. Each step's first multiply-add reads sums[u - 1] and
// writes sums[u], so the sums move on with no copies, and the loop is one step long.
DEVICE void blur_in_registers(const stencil_call &call)
{
    constexpr int lookahead = 4; // rows that are on their way into L2
    Wide weights[WINDOW_DOWN][WINDOW_ACROSS];
#pragma unroll
    for (int i = 0; i < WINDOW_DOWN * WINDOW_ACROSS; i++)
        weights[i / WINDOW_ACROSS][i % WINDOW_ACROSS] = widen(((const T *)call.weight)[i]);
    Patch patch(call);

    uint32 rows = call.patch_rows, width = call.across.input, top = patch.row - PADDING_DOWN;
    uint32 bottom = patch.exists ? min(patch.row + rows, call.down.input) : 0;
    uint32 read_limit = patch.exists ? min(bottom + PADDING_DOWN, call.down.input) : 0;

    const T *x = patch.x + int64(int32(top)) * width + patch.column;
    T *y = patch.y;
    WindowRow next;
    next.load(x, top < read_limit, patch.column, width, false);
#pragma unroll
    for (int step = 1; step < lookahead; step++)
        prefetch(x + uint64(step) * width, top + step < read_limit);

    Wide sums[WINDOW_DOWN][COLUMNS];
    auto take_step = [&](uint32 step, bool is_clear) {
        Wide row[COLUMNS + WINDOW_ACROSS - 1];
#pragma unroll
        for (int c = 0; c < COLUMNS + WINDOW_ACROSS - 1; c++)
            row[c] = next[c - PADDING_ACROSS];
        prefetch(x + uint64(lookahead) * width, top + step + lookahead < read_limit);
        x += width;
        next.load(x, top + step + 1 < read_limit, patch.column, width, is_clear);

#pragma unroll
        for (int u = WINDOW_DOWN - 1; u >= 0; u--) {
            if (!is_clear && step - u >= rows)
                continue;
#pragma unroll
            for (int v = 0; v < WINDOW_ACROSS; v++)
#pragma unroll
                for (int c = 0; c < COLUMNS; c++)
                    sums[u][c] = fma(row[c + v], weights[u][v],
                                     v   ? sums[u][c]
                                     : u ? sums[u - 1][c]
                                         : 0);
            if (u == WINDOW_DOWN - 1) {
                uint32 count = patch.row + step - u < bottom ? patch.columns : 0;
                store_patch_row(y, sums[u], is_clear ? COLUMNS : count);
                y += width;
            }
        }
    };

    // Away from the plane's edges, and from the patch's top and bottom, a step tests nothing.
    bool is_clear = bottom == patch.row + rows && WindowRow::is_inside(patch.column, width);
    uint32 clear_end = __all_sync(~0u, is_clear) ? rows - 1 : 0;
#pragma unroll 1
    for (uint32 step = 0; step < rows + WINDOW_DOWN - 1; step++) {
        if (step == WINDOW_DOWN - 1)
#pragma unroll 1
            for (; step < clear_end; step++)
                take_step(step, true);
        take_step(step, false);
    }
}

// Any weight, with a patch one column wide. For each column of the weight, the thread takes ROWS
// taps at a time, so that each input and each weight that it loads serves ROWS outputs.
DEVICE void blur_any_window(const stencil_call &call)
{
    Patch patch(call);
    if (!patch.exists)
        return;
    const stencil_extents &down = call.down, &across = call.across;
    uint32 bottom = min(patch.row + ROWS + down.padding, down.input);
    Carried sums(call, 0);
    for (uint32 v = across.first; v < across.end; v++) {
        uint32 row = patch.row + down.first - down.padding;
        uint32 column = patch.column + v - across.padding;
        uint32 read_limit = column < across.input ? bottom : 0;
        const T *x = patch.x + int64(int32(row)) * across.input + column;
        const T *weight = (const T *)call.weight + down.first * across.window + v;
        Wide held[2 * ROWS - 1];
        auto read = [&](int first, int end) {
#pragma unroll
            for (int r = first; r < end; r++, row++, x += across.input)
                held[r] = widen(row < read_limit ? *x : T());
        };
        read(0, ROWS - 1);
#pragma unroll 1
        for (int32 left = down.end - down.first; left > 0; left -= ROWS) {
            read(ROWS - 1, 2 * ROWS - 1);
#pragma unroll
            for (int u = 0; u < ROWS; u++, weight += across.window) {
                Wide factor = widen(u < left ? *weight : T());
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    if (u < left)
                        sums.values[r] = fma(held[r + u], factor, sums.values[r]);
            }
#pragma unroll
            for (int r = 0; r < ROWS - 1; r++)
                held[r] = held[r + ROWS];
        }
    }
    sums.store(patch);
}
