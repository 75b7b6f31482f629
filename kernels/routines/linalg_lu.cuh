// LU and its substitution for a few matrices of middling size, where a library's time is all
// latency. A block has a panel of a few columns, and each thread one row of it in registers.
// Threads exchange their rows' numbers, and not the elements.
#include "kernels/common/complex.cuh"
#include "kernels/common/global.cuh"
#include "kernels/common/shuffles.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/routines/linalg_abi.h"

DEVICE float64 less_product(float64 x, float64 a, float64 b)
{
    return fma(-a, b, x);
}

DEVICE complex128 less_product(complex128 x, complex128 a, complex128 b)
{
    return {fma(a.im, b.im, fma(-a.re, b.re, x.re)), fma(-a.im, b.re, fma(-a.re, b.im, x.im))};
}

// As LAPACK compares pivots.
DEVICE float64 magnitude(Number x)
{
    complex128 z = cast<complex128>(x);
    return fabs(z.re) + fabs(z.im);
}

DEVICE uint64 warp_least(uint64 key)
{
    uint32 high = warp_least_word(key >> 32);
    return uint64(high) << 32 | warp_least_word(key >> 32 == high ? uint32(key) : ~0u);
}

DEVICE int exchange(int row, int a, int b)
{
    return row == a ? b : row == b ? a : row;
}

template <int WIDTH> struct Panel {
    struct Row {
        Number of[WIDTH];
    } x;
    int side, row = threadIdx.x;
    int first_column, width;
    const Number *factors;
    int32 *pivots;
    uint64 offset; // in bytes, from the first matrix's first column

    DEVICE Panel(const linalg_call &call, uint64 all_factors, int index)
        : side(call.side), first_column(index * WIDTH)
    {
        width = int(call.columns) - first_column;
        factors = global_array<Number>(all_factors + blockIdx.y * call.factor_bytes);
        pivots = global_array<int32>(call.pivots) + blockIdx.y * side;
        offset = blockIdx.y * call.result_bytes + first_column * side * sizeof(Number);
    }

    DEVICE void load(uint64 matrices, int source)
    {
        const Number *from = global_array<Number>(matrices + offset) + source;
#pragma unroll
        for (int c = 0; c < WIDTH; c++)
            x.of[c] = c < width && source < side ? from[c * side] : Number{};
    }

    DEVICE void store(uint64 matrices) const
    {
#pragma unroll
        for (int c = 0; c < WIDTH; c++)
            if (c < width && row < side)
                global_array<Number>(matrices + offset)[c * side + row] = x.of[c];
    }

    // Where the exchanges of `count` steps take this row.
    DEVICE int exchanged(int step, int count, int direction = 1) const
    {
        int place = row;
#pragma unroll 8
        for (int i = 0; i < count; i++, step += direction)
            place = exchange(place, step, pivots[step] - 1);
        return place;
    }

    // Steps of the lower factor, downwards; or with a `scale` for each row, of the upper, upwards.
    template <bool is_upper> DEVICE void sweep(int first, int end, Number scale = {})
    {
        constexpr int AHEAD = 8; // steps whose loads go together
        __shared__ Row published[2];
        for (int done = 0; done < end - first; done += AHEAD) {
            auto step_at = [&](int k) { return is_upper ? end - 1 - done - k : first + done + k; };
            auto changes = [&](int k) {
                return is_upper ? row < step_at(k) : row > step_at(k) && row < side;
            };
            Number entries[AHEAD];
#pragma unroll
            for (int k = 0; k < AHEAD; k++)
                if (done + k < end - first && changes(k))
                    entries[k] = factors[step_at(k) * side + row];
#pragma unroll
            for (int k = 0; k < AHEAD && done + k < end - first; k++) {
                if (row == step_at(k)) {
#pragma unroll
                    for (int c = 0; is_upper && c < WIDTH; c++)
                        x.of[c] = np::multiply(x.of[c], scale);
                    published[k % 2] = x;
                }
                __syncthreads();
                if (changes(k))
#pragma unroll
                    for (int c = 0; c < WIDTH; c++)
                        x.of[c] = less_product(x.of[c], entries[k], published[k % 2].of[c]);
            }
        }
    }

    // False if a pivot is 0.
    DEVICE bool factorise()
    {
        __shared__ Row rows[2][LU_MAX_SIDE / 32];
        __shared__ uint64 keys[2][LU_MAX_SIDE / 32];
        constexpr uint64 NONE = ~0ull, ROW_BITS = 2 * LU_MAX_SIDE - 1;
        uint32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        bool is_regular = true;
#pragma unroll
        for (int k = 0; k < WIDTH && k < width; k++) {
            int step = first_column + k;
            uint64 key = (~bit_cast<uint64>(magnitude(x.of[k])) & ~ROW_BITS) | row;
            key = row >= step && row < side ? key : NONE;
            uint64 least = warp_least(key);
            if (key == least && key != NONE)
                rows[k % 2][warp] = x;
            if (lane == 0)
                keys[k % 2][warp] = least;
            __syncthreads();
            key = lane < blockDim.x / 32 ? keys[k % 2][lane] : NONE;
            least = warp_least(key);
            const Row &top = rows[k % 2][__ffs(__ballot_sync(WHOLE_WARP, key == least)) - 1];
            int chosen = int(least & ROW_BITS);
            row = exchange(row, step, chosen);
            if (threadIdx.x == 0)
                pivots[step] = chosen + 1;
            is_regular &= magnitude(top.of[k]) != 0;
            if (row > step) {
                x.of[k] = np::divide(x.of[k], top.of[k]);
#pragma unroll
                for (int c = k + 1; c < WIDTH; c++)
                    x.of[c] = less_product(x.of[c], x.of[k], top.of[c]);
            }
        }
        return is_regular;
    }
};

DEVICE lu_progress &progress_of(const linalg_call &call)
{
    return global_array<lu_progress>(call.workspace)[blockIdx.y];
}

#define KERNEL(name)                                                \
    extern "C" __global__ __launch_bounds__(LU_MAX_SIDE) void name( \
        const __grid_constant__ linalg_call call)

// A block draws its panel once it runs, so the earlier ones that it waits for are running too.
KERNEL(kiln_linalg_factorise)
{
    __shared__ int index;
    lu_progress &progress = progress_of(call);
    if (threadIdx.x == 0)
        index = atomicAdd(&progress.drawn, 1);
    __syncthreads();
    Panel<LU_PANEL> panel(call, call.results, index);
    panel.load(call.given, panel.row);
    for (int first = 0; first < panel.first_column; first += LU_PANEL) {
        for (int done = 0; threadIdx.x == 0 && done <= first;)
            asm volatile("ld.acquire.gpu.global.s32 %0, [%1];"
                         : "=r"(done)
                         : "l"(&progress.columns)
                         : "memory");
        __syncthreads();
        panel.row = panel.exchanged(first, LU_PANEL);
        panel.sweep<false>(first, first + LU_PANEL);
    }
    if (!panel.factorise() && threadIdx.x == 0)
        refuse(call.verdict, call.first_verdict);
    panel.store(call.results);
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(&progress.columns),
                     "r"(panel.first_column + LU_PANEL)
                     : "memory");
}

// Gives each panel the exchanges of the later ones.
KERNEL(kiln_linalg_exchange)
{
    Panel<LU_PANEL> panel(call, call.results, blockIdx.x);
    panel.load(call.results, panel.row);
    panel.row = panel.exchanged(panel.first_column + LU_PANEL, panel.width - LU_PANEL);
    __syncthreads();
    panel.store(call.results);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        progress_of(call) = {};
}

KERNEL(kiln_linalg_substitute)
{
    Panel<SUBSTITUTE_PANEL> panel(call, call.factors, blockIdx.x);
    Number diagonal = panel.factors[min(panel.row, panel.side - 1) * (panel.side + 1)];
    panel.load(call.given, panel.exchanged(panel.side - 1, panel.side, -1));
    panel.sweep<false>(0, panel.side);
    panel.sweep<true>(0, panel.side, np::divide(cast<Number>(1.0), diagonal));
    panel.store(call.results);
}
