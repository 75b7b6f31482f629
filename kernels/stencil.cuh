// Windows over planes. The source instantiates one of these functions as its kernel. Those that
// keep the window in registers take it as constants: WINDOW_, STRIDE_ and PADDING_, DOWN and
// ACROSS.
#pragma once
#include "patch.cuh"

template <class W> DEVICE W greater(W a, W b)
{
    if constexpr (is_same<W, float32>)
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    else
        a = (b > a) | (b != b) ? b : a;
    return a;
}

using WindowRow =
    Stretch<PADDING_ACROSS, (COLUMNS - 1) * STRIDE_ACROSS + WINDOW_ACROSS - PADDING_ACROSS>;

// All of a patch's loads are in flight at once. Rows are reduced first, then columns.
template <int rows> DEVICE void pool_in_registers(const stencil_call &call)
{
    constexpr int input_rows = (rows - 1) * STRIDE_DOWN + WINDOW_DOWN;
    Patch patch(call);
    if (!patch.exists)
        return;
    int32 top = patch.row * STRIDE_DOWN - PADDING_DOWN;
    uint32 left = patch.column * STRIDE_ACROSS, width = call.across.input;
    const T *x = patch.x + int64(top) * width + left;
    WindowRow inputs[input_rows];
#pragma unroll
    for (int r = 0; r < input_rows; r++)
        inputs[r].load(x + uint64(r) * width, uint32(top + r) < call.down.input, left, width);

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
    for (int r = 0; r < rows; r++) {
        Wide best[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            best[c] = across[r * STRIDE_DOWN][c];
#pragma unroll
            for (int u = 1; u < WINDOW_DOWN; u++)
                best[c] = greater(best[c], across[r * STRIDE_DOWN + u][c]);
        }
        store_patch_row(patch.y + uint64(r) * call.across.output, best,
                        patch.row + r < call.down.output);
    }
}

template <int rows> DEVICE void jacobi(const stencil_call &call)
{
    Patch patch(call);
    if (!patch.exists)
        return;
    uint32 height = call.down.input, width = call.across.input;
    const T *x = patch.x + (int64(patch.row) - 1) * width + patch.column;
    Stretch<1, COLUMNS + 1> inputs[rows + 2];
#pragma unroll
    for (int r = 0; r < rows + 2; r++)
        inputs[r].load(x + uint64(r) * width, patch.row + r - 1 < height, patch.column, width);

    bool leftmost = patch.column == 0, rightmost = patch.column + COLUMNS == width;
#pragma unroll
    for (int r = 0; r < rows; r++) {
        uint32 row = patch.row + r;
        bool edge = row == 0 || row == height - 1;
        Wide values[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            Wide sum =
                inputs[r][c] + inputs[r + 2][c] + inputs[r + 1][c - 1] + inputs[r + 1][c + 1];
            bool kept = edge | (c == 0 && leftmost) | (c == COLUMNS - 1 && rightmost);
            values[c] = kept ? inputs[r + 1][c] : sum * Wide(0.25);
        }
        store_patch_row(patch.y + uint64(r) * width, values, row < height);
    }
}

// A thread walks down its patch, and adds each input row into every output row that it reaches.
// sums[u] has the weight's rows up to u. Each step's first multiply-add reads sums[u - 1] and
// writes sums[u], so the sums move on with no copies, and the loop is one step long.
template <int lookahead> DEVICE void blur_in_registers(const stencil_call &call)
{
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
    next.load(x, top < read_limit, patch.column, width);
#pragma unroll
    for (int step = 1; step < lookahead; step++)
        prefetch(x + uint64(step) * width, top + step < read_limit);

    Wide sums[WINDOW_DOWN][COLUMNS];
    auto take_step = [&](uint32 step, bool reaches_all) {
        Wide row[COLUMNS + WINDOW_ACROSS - 1];
#pragma unroll
        for (int c = 0; c < COLUMNS + WINDOW_ACROSS - 1; c++)
            row[c] = next[c - PADDING_ACROSS];
        if constexpr (lookahead > 1)
            prefetch(x + uint64(lookahead) * width, top + step + lookahead < read_limit);
        x += width;
        next.load(x, top + step + 1 < read_limit, patch.column, width);

#pragma unroll
        for (int u = WINDOW_DOWN - 1; u >= 0; u--) {
            if (!reaches_all && step - u >= rows)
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
                store_patch_row(y, sums[u], patch.row + step - u < bottom);
                y += width;
            }
        }
    };
#pragma unroll 1
    for (uint32 step = 0; step < rows + WINDOW_DOWN - 1; step++) {
#pragma unroll 1
        for (; step >= WINDOW_DOWN - 1 && step + 1 < rows; step++)
            take_step(step, true);
        take_step(step, false);
    }
}

// Any window, with one output to a thread.
template <bool weighted> DEVICE void any_window(const stencil_call &call)
{
    Patch patch(call);
    if (!patch.exists)
        return;
    const stencil_extents &down = call.down, &across = call.across;
    const T *weight = (const T *)call.weight;
    Wide around = widen(bit_cast<T>(OUTSIDE)), result = around;
    uint64 row = uint64(patch.row) * down.stride - down.padding;
    for (uint32 u = 0; u < down.window; u++, row += down.dilation) {
        const T *x = patch.x + row * across.input;
        uint64 column = uint64(patch.column) * across.stride - across.padding;
#pragma unroll 4
        for (uint32 v = 0; v < across.window; v++, column += across.dilation) {
            Wide value = (row < down.input) & (column < across.input) ? widen(x[column]) : around;
            if constexpr (weighted)
                result = fma(value, widen(*weight++), result);
            else
                result = greater(result, value);
        }
    }
    *patch.y = narrow<T>(result);
}
