// What linear attention's two products read and write. Each multiplies features (keys or queries,
// with elu(x) + 1 applied as they are read) by another matrix. Each also keeps a weighted total of
// every row of features, from which the result's divisor comes.
//
// The source defines Element, and these:
//   SUMMARISES      whether it is keys.T times values, or else queries times the summary
//   ROWS, COLUMNS   of the result, for a block of THREADS
//   DEPTH, STAGES   the steps along k in each stage of shared memory, and how many stages there are
//   ALIGNED         whether all rows of the arrays are whole 16-byte units
//   TF32            whether one TF32 product will do, where three give a float32's accuracy
#pragma once
#include "kernels/routines/mma.cuh"

#include "kernels/routines/products_abi.h"

using Other = choose<SUMMARISES, Element, float32>;
using Result = choose<SUMMARISES, float32, Element>;

template <class T, int count> struct alignas(sizeof(T) * count) Run {
    T items[count];
};

// One predicated instruction, where the compiler would branch and store each item alone.
template <class T, int count> DEVICE void store_run(T *at, const Run<T, count> &run, bool wanted)
{
    const auto words = bit_cast<Run<uint32, sizeof run / 4>>(run);
    const uint32 *w = words.items;
#define STORE(suffix, values, ...)                                                            \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.global" suffix " [%0], " values \
                 "; }" ::"l"(at),                                                             \
                 "r"(uint32(wanted)), __VA_ARGS__)
    if constexpr (sizeof run == 16)
        STORE(".v4.u32", "{%2, %3, %4, %5}", "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
    else if constexpr (sizeof run == 8)
        STORE(".v2.u32", "{%2, %3}", "r"(w[0]), "r"(w[1]));
    else
        STORE(".u32", "%2", "r"(w[0]));
#undef STORE
}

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

    template <int count> DEVICE Run<T, count> read(uint32 row, uint32 column) const
    {
        return *reinterpret_cast<const Run<T, count> *>(&items[row][column]);
    }
};

struct Stage {
    Panel<Element, SUMMARISES ? DEPTH : ROWS, SUMMARISES ? ROWS : DEPTH> features;
    Panel<Other, DEPTH, COLUMNS> other; // a summary's totals lie in its padding

    // A feature's weight in its row's total. Only `left` steps remain: the zeros that pad the rest
    // must get no weight, since the feature of 0 is 1.
    DEVICE float32 weight(uint32 step, uint32 left) const
    {
        return SUMMARISES ? step < left : widen(other.items[step][COLUMNS]);
    }
};

DEVICE float32 feature(Element stored)
{
    const float32 x = widen(stored);
    float32 power;
    if constexpr (TF32)
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
    else
        power = expf(x);
    return x > 0 ? x + 1 : power;
}

// A number as the sum of two TF32s, high + low. The correcting products use `finite_high`, which is
// 0 for an infinity: they may have either sign, and infinity minus infinity would give NaN.
struct Factor {
    uint32 high, finite_high, low;
};

DEVICE Factor split_feature(float32 x)
{
    const uint32 high = round_to_tf32(x);
    return {high, high, __float_as_uint(x - __uint_as_float(high))};
}

constexpr bool OTHER_HAS_LOW = sizeof(Other) == 4;

DEVICE Factor split_other(Other stored)
{
    const float32 x = widen(stored);
    const uint32 high = OTHER_HAS_LOW ? round_to_tf32(x) : __float_as_uint(x);
    const bool finite = fabsf(__uint_as_float(high)) < greatest<float32>();
    return {high, finite ? high : 0, finite ? __float_as_uint(x - __uint_as_float(high)) : 0};
}

// A block's part of the job. Its rows, columns and steps count from its own corner.
class Patch
{
    const linear_call &call;
    uint32 corner_column, height, width;
    const Element *features;
    const Other *other;
    Result *result;

  public:
    uint32 depth;

    DEVICE Patch(const linear_call &call) : call(call)
    {
        const uint32 across = (call.n + COLUMNS - 1) / COLUMNS, down = (call.m + ROWS - 1) / ROWS;
        const uint32 block = call.first_block + blockIdx.x;
        const uint32 row = block / across % down * ROWS;
        const uint32 layer = block / across / down; // a matrix, or a split of one
        const uint32 skipped = SUMMARISES ? layer % call.splits * call.split_depth : 0;
        const uint64 step = uint64(SUMMARISES ? layer / call.splits : layer) * call.k + skipped;
        const uint64 line = uint64(layer) * call.m + row;
        corner_column = block % across * COLUMNS;
        height = call.m - row;
        width = call.n - corner_column;
        depth = min(call.split_depth, call.k - skipped);
        features = reinterpret_cast<const Element *>(call.features) +
                   (SUMMARISES ? step * call.m + row : line * call.k);
        other = reinterpret_cast<const Other *>(call.other) +
                step * (SUMMARISES ? call.n : call.pitch) + corner_column;
        result = reinterpret_cast<Result *>(call.result) +
                 line * (SUMMARISES ? call.pitch : call.n) + corner_column;
    }

    DEVICE void fill(Stage &stage, uint32 k) const
    {
        if constexpr (SUMMARISES) {
            stage.features.fill<ALIGNED>(features + uint64(k) * call.m, call.m, depth - k, height);
            stage.other.fill<ALIGNED>(other + uint64(k) * call.n, call.n, depth - k, width);
        } else {
            stage.features.fill<ALIGNED>(features + k, call.k, height, depth - k);
            stage.other.fill<true>(other + uint64(k) * call.pitch, call.pitch, depth - k, width);
            const uint32 step = k + threadIdx.x;
            if (threadIdx.x < DEPTH)
                copy_async(shared_address(&stage.other.items[threadIdx.x][COLUMNS]),
                           other + uint64(step) * call.pitch + total_column(),
                           step < depth ? 16 : 0);
        }
    }

    // Gives the factor by which a row's sums are scaled. In a summary that is 1, and the row's
    // total is stored instead, by the one thread that has `keeps`.
    DEVICE float32 settle(uint32 row, float32 total, bool keeps) const
    {
        if constexpr (SUMMARISES) {
            Result *to = result + uint64(row) * call.pitch + total_column();
            keeps &= corner_column == 0 && row < height;
            store_run(to, Run<Result, 4>{narrow<Result>(total)}, keeps);
            store_run(to + 4, Run<Result, 4>{}, keeps);
            return 1;
        } else {
            return 1 / (total + call.eps);
        }
    }

    template <int count>
    DEVICE void store(uint32 row, uint32 column, const float32 (&sums)[count], float32 scale) const
    {
        Result *to = result + column + uint64(row) * (SUMMARISES ? call.pitch : call.n);
        Run<Result, count> run;
#pragma unroll
        for (int i = 0; i < count; i++) {
            run.items[i] = narrow<Result>(SUMMARISES ? sums[i] : sums[i] * scale);
            if (!SUMMARISES && !ALIGNED && row < height && column + i < width)
                to[i] = run.items[i];
        }
        if constexpr (SUMMARISES || ALIGNED)
            store_run(to, run, row < height && column < (SUMMARISES ? total_column() : width));
    }

  private:
    DEVICE uint32 total_column() const
    {
        return call.pitch - 8 - corner_column;
    }
};
