// Pooling, and Jacobi's stencil. The source calls one of these functions as its kernel.
#pragma once
#include "kernels/routines/patch.cuh"

template <class W> DEVICE W greater(W a, W b)
{
    if constexpr (is_same<W, float32> && FROM_SM_80)
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    else
        a = (b > a) | (b != b) ? b : a;
    return a;
}

// Rows are reduced first, then columns.
DEVICE void pool_in_registers(const stencil_call &call)
{
    constexpr int input_rows = (ROWS - 1) * STRIDE_DOWN + WINDOW_DOWN;
    Patch patch(call);
    if (!patch.exists)
        return;
    WindowRow inputs[input_rows];
    load_rows(inputs, call, patch.x, patch.row * STRIDE_DOWN - PADDING_DOWN,
              patch.column * STRIDE_ACROSS);

    Wide across[input_rows][COLUMNS];
#pragma unroll
    for (int r = 0; r < input_rows; r++)
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            int start = c * STRIDE_ACROSS - PADDING_ACROSS;
            across[r][c] = inputs[r][start];
#pragma unroll
            for (int v = 1; v < WINDOW_ACROSS; v++)
                across[r][c] = greater(across[r][c], inputs[r][start + v]);
        }

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        Wide best[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            best[c] = across[r * STRIDE_DOWN][c];
#pragma unroll
            for (int u = 1; u < WINDOW_DOWN; u++)
                best[c] = greater(best[c], across[r * STRIDE_DOWN + u][c]);
        }
        store_patch_row(patch.y + uint64(r) * call.across.output, best,
                        patch.row + r < call.down.output ? patch.columns : 0);
    }
}

DEVICE void jacobi(const stencil_call &call)
{
    Patch patch(call);
    if (!patch.exists)
        return;
    uint32 height = call.down.input, width = call.across.input;
    Stretch<1, COLUMNS + 1> inputs[ROWS + 2];
    load_rows(inputs, call, patch.x, patch.row - 1, patch.column);

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        uint32 row = patch.row + r;
        bool edge = row == 0 || row == height - 1;
        Wide values[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            Wide sum =
                inputs[r][c] + inputs[r + 2][c] + inputs[r + 1][c - 1] + inputs[r + 1][c + 1];
            bool kept = edge | (c == 0 && patch.column == 0) |
                        ((c + 1) % OUTPUT_PIECE == 0 && c + 1 == patch.columns);
            values[c] = kept ? inputs[r + 1][c] : sum * Wide(0.25);
        }
        store_patch_row(patch.y + uint64(r) * width, values, row < height ? patch.columns : 0);
    }
}

// Any window, with one output to a thread.
DEVICE void pool_any_window(const stencil_call &call)
{
    Patch patch(call);
    if (!patch.exists)
        return;
    const stencil_extents &down = call.down, &across = call.across;
    Carried carried(call, least<Wide>());
    Wide &best = carried.values[0];
    auto start = [](const stencil_extents &axis, uint64 output) {
        return output * axis.stride + uint64(axis.first) * axis.dilation - axis.padding;
    };
    uint64 row = start(down, patch.row);
    for (uint32 u = down.first; u < down.end; u++, row += down.dilation) {
        const T *x = patch.x + row * across.input;
        uint64 column = start(across, patch.column);
#pragma unroll 4
        for (uint32 v = across.first; v < across.end; v++, column += across.dilation) {
            bool inside = (row < down.input) & (column < across.input);
            best = greater(best, inside ? widen(x[column]) : least<Wide>());
        }
    }
    carried.store(patch);
}
