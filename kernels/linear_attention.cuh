// Linear attention's two products, each with elu(x) + 1 applied on the way to the tensor cores.
//
// The source defines Element, and these:
//   ROWS, COLUMNS   of the result, for a block; a warp takes 32 rows and half of the columns
//   DEPTH, STAGES   the steps along k in each stage of shared memory, and how many stages there are
//   ALIGNED         whether all rows of the arrays are whole 16-byte units
//   TF32            whether one TF32 product will do, where three give a float32's accuracy
//
// A product does not care how its rows and columns are numbered, so they are dealt out to let a
// thread read 4 neighbours at once, and 4 threads write 16 neighbours together.
#pragma once
#include "mma.cuh"

#include "products_abi.h"

constexpr int THREADS = ROWS * 2;
constexpr int SPANS = COLUMNS / 64; // of 32 columns, for a warp

template <class T, int count> struct alignas(sizeof(T) * count) Run {
    T items[count];
};

// Part of a matrix in shared memory. The padding keeps a warp's reads in different banks.
template <class T, int rows, int columns> struct Panel {
    static constexpr int unit = 16 / sizeof(T);
    static constexpr int across = columns / unit;
    alignas(16) T items[rows][columns + unit];

    // Starts to fill it from a matrix that has `height` and `width` left, and with zeros beyond.
    template <bool aligned>
    DEVICE void fill(const T *from, uint32 pitch, uint32 height, uint32 width)
    {
        static_assert(THREADS % across == 0);
        constexpr int stride = THREADS / across;
        const uint32 first = threadIdx.x / across, column = threadIdx.x % across * unit;
        const T *at = from + (uint64(first) * pitch + column);
#pragma unroll
        for (int done = 0; done < rows; done += stride, at += uint64(stride) * pitch) {
            const uint32 row = first + done;
            if (rows % stride != 0 && row >= rows)
                break;
            if constexpr (aligned) {
                copy_async(shared_address(&items[row][column]), at,
                           row < height && column < width ? 16 : 0);
            } else {
                Run<T, unit> run;
#pragma unroll
                for (int i = 0; i < unit; i++)
                    run.items[i] = row < height && column + i < width ? at[i] : T{};
                *reinterpret_cast<Run<T, unit> *>(&items[row][column]) = run;
            }
        }
    }

    DEVICE Run<T, 4> read(uint32 row, uint32 column) const
    {
        return *reinterpret_cast<const Run<T, 4> *>(&items[row][column]);
    }
};

DEVICE float32 feature(float32 x)
{
    float32 power;
    if constexpr (TF32)
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
    else
        power = expf(x);
    return x > 0 ? x + 1 : power;
}

// A thread's share of a block's result: 4 rows, and in each span two runs of 4 columns. Of each 8
// steps along k, it reads those at `place` and `place + 4`.
struct Share {
    const uint32 group = threadIdx.x % 32 / 4;
    const uint32 place = threadIdx.x % 4;
    const uint32 offset = group % 2 * 16 + group / 2 * 4; // of the 4 that it reads in a span
    const uint32 warp_row = threadIdx.x / 64 * 32;
    const uint32 warp_column = threadIdx.x / 32 % 2 * (COLUMNS / 2);
    float32 sums[2][4 * SPANS][4] = {};
    float32 totals[4] = {}; // for each row; a quarter of it, until it is gathered

    // Adds 8 steps from `step` on. `a` has this thread's two for each of its rows.
    template <class B> DEVICE void multiply(const float32 (&a)[4][2], const B &panel, uint32 step)
    {
        uint32 high[2][4], low[2][4];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float32 x = a[i / 4 * 2 + i % 2][i / 2 % 2];
            high[i / 4][i % 4] = round_to_tf32(x);
            low[i / 4][i % 4] = __float_as_uint(x - __uint_as_float(high[i / 4][i % 4]));
        }
#pragma unroll
        for (int span = 0; span < SPANS; span++) {
            const uint32 column = warp_column + 32 * span + offset;
            const auto first = panel.read(step + place, column);
            const auto second = panel.read(step + place + 4, column);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const Factor b0 = factor(first.items[i]), b1 = factor(second.items[i]);
#pragma unroll
                for (int half = 0; half < 2; half++)
                    add<sizeof first.items[i] == 4>(sums[half][4 * span + i], high[half], low[half],
                                                    b0, b1);
            }
        }
    }

    DEVICE float32 gather_total(int row) const
    {
        const float32 pair = totals[row] + __shfl_xor_sync(~0u, totals[row], 1);
        return pair + __shfl_xor_sync(~0u, pair, 2);
    }

    DEVICE uint32 run_column(int run) const
    {
        return warp_column + 16 * run + 4 * place;
    }

    DEVICE float32 sum(int row, int run, int i) const
    {
        return sums[row / 2][run / 2 * 4 + i][row % 2 * 2 + run % 2];
    }

  private:
    // An infinity takes part in the main product alone, since the corrections have either sign.
    struct Factor {
        uint32 high, finite_high, low;
    };

    template <class T> static DEVICE Factor factor(T stored)
    {
        const float32 x = widen(stored);
        const uint32 high = sizeof(T) == 4 ? round_to_tf32(x) : __float_as_uint(x);
        const bool finite = fabsf(__uint_as_float(high)) < greatest<float32>();
        return {high, finite ? high : 0, finite ? __float_as_uint(x - __uint_as_float(high)) : 0};
    }

    template <bool b_has_low>
    static DEVICE void add(float32 (&to)[4], const uint32 (&high)[4], const uint32 (&low)[4],
                           Factor b0, Factor b1)
    {
        if constexpr (TF32) {
            mma<float32>(to, high, b0.high, b1.high);
        } else {
            // The tensor cores truncate as they add, which a long sum would show.
            float32 part[4] = {};
            mma<float32>(part, low, b0.finite_high, b1.finite_high);
            if constexpr (b_has_low)
                mma<float32>(part, high, b0.low, b1.low);
            mma<float32>(part, high, b0.high, b1.high);
#pragma unroll
            for (int i = 0; i < 4; i++)
                to[i] += part[i];
        }
    }
};

// Where a block's part of the result lies.
struct Corner {
    uint32 row, column;
    uint64 layer; // the matrix, or the split of one

    DEVICE Corner(const linear_call &call)
    {
        const uint32 across = (call.n + COLUMNS - 1) / COLUMNS, down = (call.m + ROWS - 1) / ROWS;
        const uint32 block = call.first_block + blockIdx.x;
        column = block % across * COLUMNS;
        row = block / across % down * ROWS;
        layer = block / across / down;
    }
};

// Calls fill(stage, k) and later use(stage, k), for each DEPTH steps of `depth`.
template <class Stage, class Fill, class Use> DEVICE void pipeline(uint32 depth, Fill fill, Use use)
{
    extern __shared__ uint4 shared[];
    Stage *stages = reinterpret_cast<Stage *>(shared);
#pragma unroll 1
    for (uint32 i = 0; i < STAGES - 1; i++) {
        if (i * DEPTH < depth)
            fill(stages[i], i * DEPTH);
        commit_copies();
    }
    uint32 ready = 0, spare = STAGES - 1;
#pragma unroll 1
    for (uint32 k = 0; k < depth; k += DEPTH) {
        await_copies<STAGES - 2>();
        __syncthreads();
        if (k + (STAGES - 1) * DEPTH < depth)
            fill(stages[spare], k + (STAGES - 1) * DEPTH);
        commit_copies();
        use(stages[ready], k);
        spare = ready;
        ready = ready + 1 < STAGES ? ready + 1 : 0;
    }
}

// One split's part of the summary. A thread's rows are neighbours.
DEVICE void summarise(const linear_call &call)
{
    struct Stage {
        Panel<Element, DEPTH, ROWS> keys;
        Panel<Element, DEPTH, COLUMNS> values;
    };
    const Corner corner(call);
    const uint32 skipped = uint32(corner.layer) % call.splits * call.split_depth;
    const uint32 depth = min(call.split_depth, call.k - skipped);
    const uint64 first = uint64(uint32(corner.layer) / call.splits) * call.k + skipped;
    const Element *keys =
        reinterpret_cast<const Element *>(call.features) + first * call.m + corner.row;
    const Element *values =
        reinterpret_cast<const Element *>(call.other) + first * call.n + corner.column;

    Share share;
    const auto fill = [&](Stage &stage, uint32 k) {
        stage.keys.template fill<ALIGNED>(keys + uint64(k) * call.m, call.m, depth - k,
                                          call.m - corner.row);
        stage.values.template fill<ALIGNED>(values + uint64(k) * call.n, call.n, depth - k,
                                            call.n - corner.column);
    };
    pipeline<Stage>(depth, fill, [&](const Stage &stage, uint32 k) {
        float32 totals[4] = {};
#pragma unroll
        for (int step = 0; step < DEPTH; step += 8) {
            float32 a[4][2];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const uint32 own = step + share.place + 4 * i;
                const auto run = stage.keys.read(own, share.warp_row + share.offset);
                const float32 counts = k + own < depth; // the feature of padding is 1
#pragma unroll
                for (int row = 0; row < 4; row++) {
                    a[row][i] = feature(widen(run.items[row]));
                    totals[row] = fmaf(a[row][i], counts, totals[row]);
                }
            }
            share.multiply(a, stage.values, step);
        }
#pragma unroll
        for (int row = 0; row < 4; row++)
            share.totals[row] += totals[row];
    });

#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float32 total = share.gather_total(i);
        const uint32 row = corner.row + share.warp_row + share.offset + i;
        if (row >= call.m)
            continue;
        float32 *line =
            reinterpret_cast<float32 *>(call.result) + (corner.layer * call.m + row) * call.pitch;
#pragma unroll
        for (int run = 0; run < 2 * SPANS; run++) {
            const uint32 column = corner.column + share.run_column(run);
            if (column < call.pitch - 8)
                *reinterpret_cast<float4 *>(line +
                                            column) = {share.sum(i, run, 0), share.sum(i, run, 1),
                                                       share.sum(i, run, 2), share.sum(i, run, 3)};
        }
        const uint32 column = corner.column + share.run_column(0);
        if (column < 8)
            *reinterpret_cast<float4 *>(line + call.pitch - 8 + column) = {column ? 0 : total, 0, 0,
                                                                           0};
    }
}

// Adds the splits up in a fixed order: each warp takes every few, and the first adds the warps'.
DEVICE void merge(const merge_call &call)
{
    constexpr uint32 WARPS = MERGE_THREADS / MERGE_VECTORS;
    __shared__ float4 parts[WARPS][MERGE_VECTORS];
    const uint32 warp = threadIdx.x / MERGE_VECTORS, lane = threadIdx.x % MERGE_VECTORS;
    const uint64 index = uint64(blockIdx.x) * MERGE_VECTORS + lane;
    const bool inside = index < call.matrices * call.vectors;
    const float4 *first = reinterpret_cast<const float4 *>(call.partials) + index +
                          index / call.vectors * (call.splits - 1) * call.vectors;
    float4 sum = {};
    const auto add = [&](float4 x) { sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w}; };
    for (uint32 split = warp; inside && split < call.splits; split += 8 * WARPS) {
        float4 terms[8];
#pragma unroll
        for (int i = 0; i < 8; i++)
            terms[i] = split + i * WARPS < call.splits ? first[(split + i * WARPS) * call.vectors]
                                                       : float4{};
#pragma unroll
        for (int i = 0; i < 8; i++)
            add(terms[i]);
    }
    parts[warp][lane] = sum;
    __syncthreads();
    if (warp > 0 || !inside)
        return;
    for (uint32 other = 1; other < WARPS; other++)
        add(parts[other][lane]);
    reinterpret_cast<float4 *>(call.sums)[index] = sum;
}

// The queries' results. A thread's rows are 8 apart, and the totals lie in the summary's padding.
DEVICE void answer(const linear_call &call)
{
    struct Stage {
        Panel<Element, ROWS, DEPTH> queries;
        Panel<float32, DEPTH, COLUMNS> summary;
    };
    const Corner corner(call);
    const uint64 first = corner.layer * call.m + corner.row;
    const Element *queries = reinterpret_cast<const Element *>(call.features) + first * call.k;
    const float32 *summary =
        reinterpret_cast<const float32 *>(call.other) + corner.layer * call.k * call.pitch;

    Share share;
    const auto fill = [&](Stage &stage, uint32 k) {
        const float32 *lines = summary + uint64(k) * call.pitch;
        stage.queries.template fill<ALIGNED>(queries + k, call.k, call.m - corner.row, call.k - k);
        stage.summary.template fill<true>(lines + corner.column, call.pitch, call.k - k,
                                          call.n - corner.column);
        const bool inside = k + threadIdx.x < call.k;
        if (threadIdx.x < DEPTH)
            copy_async(shared_address(&stage.summary.items[threadIdx.x][COLUMNS]),
                       lines + uint64(threadIdx.x + 1) * call.pitch - 8, inside ? 16 : 0);
    };
    pipeline<Stage>(call.k, fill, [&](const Stage &stage, uint32) {
#pragma unroll
        for (int step = 0; step < DEPTH; step += 8) {
            float32 a[4][2];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const uint32 own = step + share.place + 4 * i;
                const float32 total = stage.summary.items[own][COLUMNS];
#pragma unroll
                for (int row = 0; row < 4; row++) {
                    a[row][i] = feature(
                        widen(stage.queries.items[share.warp_row + share.group + 8 * row][own]));
                    share.totals[row] = fmaf(a[row][i], total, share.totals[row]);
                }
            }
            share.multiply(a, stage.summary, step);
        }
    });

#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float32 scale = 1 / (share.gather_total(i) + call.eps);
        const uint32 row = share.warp_row + share.group + 8 * i;
        if (corner.row + row >= call.m)
            continue;
        Element *line = reinterpret_cast<Element *>(call.result) + (first + row) * call.n;
#pragma unroll
        for (int run = 0; run < 2 * SPANS; run++) {
            const uint32 column = corner.column + share.run_column(run);
            Run<Element, 4> results;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                results.items[j] = narrow<Element>(share.sum(i, run, j) * scale);
                if (!ALIGNED && column + j < call.n)
                    line[column + j] = results.items[j];
            }
            if (ALIGNED && column < call.n)
                *reinterpret_cast<Run<Element, 4> *>(line + column) = results;
        }
    }
}
