// Attention of any float dtype and any widths, with an online softmax and no tensor cores.
//
// A warp has 8 queries. For the scores each lane takes one key, and for the output a few columns.
// Wide outputs are shared out over several blocks of threads, which each compute the scores.
#pragma once
#include "kernels/routines/attention.cuh"

using Real = decltype(widen(Element{}));

constexpr uint32 QUERIES = ATTENTION_PLAIN_QUERIES;
constexpr uint32 WARPS = ATTENTION_PLAIN_THREADS / 32;
constexpr uint32 ROWS = QUERIES / WARPS;
constexpr uint32 COLUMNS = ATTENTION_PLAIN_COLUMNS / 32;
static_assert(QUERIES == 32, "queries and keys are staged alike");

using Partial = float64;
using Total = float64;
constexpr uint32 HEADS = 1, MERGED = 1;

DEVICE Partial weight_of(Partial score)
{
    return exp(score);
}

#include "kernels/routines/attention_merge.cuh"

// 32 rows by 32 columns. The padding keeps rows aligned for vector loads, and in different banks.
struct alignas(16) Square {
    Real at[32][32 + 16 / sizeof(Real)];

    // Zeros where the array ends.
    DEVICE void load(const Matrix &rows, uint32 first, uint32 count, uint32 width,
                     uint32 first_column)
    {
        uint32 column = first_column + threadIdx.x % 32;
#pragma unroll
        for (uint32 i = 0; i < 32 / WARPS; i++) {
            uint32 row = i * WARPS + threadIdx.x / 32;
            at[row][threadIdx.x % 32] =
                row < count && column < width ? widen(rows.row(first + row)[column]) : 0;
        }
    }
};

struct Rows {
    Real scores[ROWS], peak[ROWS];
    // These grow with the keys, and in float32 would lose the small weights beside a large one.
    float64 mass[ROWS]; // this lane's share
    float64 totals[ROWS][COLUMNS];
};

DEVICE void score(Rows &rows, const Matrix &queries, const Job &job, const Matrix &all_keys,
                  Keys keys, uint32 width)
{
    __shared__ Square query_part, key_part;
    memset(rows.scores, 0, sizeof rows.scores);
    for (uint32 first = 0; first < width; first += 32) {
        __syncthreads();
        query_part.load(queries, job.first, job.count, width, first);
        key_part.load(all_keys, keys.first, keys.count, width, first);
        __syncthreads();
        if (threadIdx.x / 32 * ROWS >= job.count)
            continue;
#pragma unroll
        for (uint32 d = 0; d < 32; d++)
#pragma unroll
            for (uint32 r = 0; r < ROWS; r++)
                rows.scores[r] = fma(query_part.at[threadIdx.x / 32 * ROWS + r][d],
                                     key_part.at[threadIdx.x % 32][d], rows.scores[r]);
    }
}

// Takes one score from each lane into query r's online softmax, and gives this lane's weight.
DEVICE Real soften(Rows &rows, uint32 r, Real score)
{
    Real peak = fmax(rows.peak[r], score);
#pragma unroll
    for (uint32 distance = 16; distance; distance /= 2)
        peak = fmax(peak, __shfl_xor_sync(WHOLE_WARP, peak, distance));
    Real base = softmax_base(peak);
    Real decay = exp(rows.peak[r] - base), weight = exp(score - base);
    rows.peak[r] = peak;
    rows.mass[r] = fma(rows.mass[r], float64(decay), float64(weight));
#pragma unroll
    for (float64 &total : rows.totals[r])
        total *= decay;
    return weight;
}

// Adds the weighted values to the totals. `column` is the first of this lane's columns.
DEVICE void weigh(Rows &rows, const Square &weights, const Matrix &values, Keys keys, uint32 width,
                  uint32 column)
{
    Real sums[ROWS][COLUMNS] = {};
#pragma unroll 4
    for (uint32 k = 0; k < keys.count; k++)
#pragma unroll
        for (uint32 c = 0; c < COLUMNS; c++) {
            Real value =
                column + c * 32 < width ? widen(values.row(keys.first + k)[column + c * 32]) : 0;
#pragma unroll
            for (uint32 r = 0; r < ROWS; r++)
                sums[r][c] = fma(weights.at[k][threadIdx.x / 32 * ROWS + r], value, sums[r][c]);
        }
#pragma unroll
    for (uint32 i = 0; i < ROWS * COLUMNS; i++)
        rows.totals[i / COLUMNS][i % COLUMNS] += sums[i / COLUMNS][i % COLUMNS];
}

// Or their partial rows, where the keys are shared out.
DEVICE void store_rows(const Rows &rows, const attention_call &call, const Job &job, uint32 column)
{
    const uint32 width = call.sizes.value_width;
    const Matrix output(call.output, call.sizes.output, job.member, job.head, width);
#pragma unroll
    for (uint32 r = 0; r < ROWS; r++) {
        const uint32 query = threadIdx.x / 32 * ROWS + r;
        if (query >= job.count)
            return;
        float64 mass = rows.mass[r];
#pragma unroll
        for (uint32 distance = 16; distance; distance /= 2)
            mass += __shfl_xor_sync(WHOLE_WARP, mass, distance);
        Partial *partial = partial_row(call, blockIdx.x * rows_of_head(call) + query, blockIdx.z);
        if (IN_SHARES && column < 2)
            partial[width + column] = column ? mass : rows.peak[r];
        const float64 factor = softmax_factor(mass);
#pragma unroll
        for (uint32 c = 0; c < COLUMNS && column + c * 32 < width; c++) {
            if constexpr (IN_SHARES)
                partial[column + c * 32] = rows.totals[r][c];
            else
                output.row(job.first + query)[column + c * 32] =
                    narrow<Element>(Real(rows.totals[r][c] * factor));
        }
    }
}

extern "C" __global__ void __launch_bounds__(ATTENTION_PLAIN_THREADS)
    attention_plain(const __grid_constant__ attention_call call)
{
    extern __shared__ uint32 bits[];
    __shared__ Square weights; // by key, and then by query
    const attention_sizes &sizes = call.sizes;
    const uint32 lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * ROWS;
    const uint32 column = blockIdx.y * ATTENTION_PLAIN_COLUMNS + lane;
    const Job job = find_job<QUERIES, 1>(call, call.first_job + blockIdx.x);
    const Matrix queries(call.query, sizes.query, job.member, job.head, sizes.key_width);
    const Matrix all_keys(call.key, sizes.key, job.member, job.key_head, sizes.key_width);
    const Matrix values(call.value, sizes.value, job.member, job.key_head, sizes.value_width);

    Rows rows = {};
#pragma unroll
    for (Real &peak : rows.peak)
        peak = least<Real>();
    KeyWalk walk(call, job, bits);
    for (Keys keys = walk.next(32); keys.count; keys = walk.next(32)) {
        score(rows, queries, job, all_keys, keys, sizes.key_width);
        if (warp_row >= job.count)
            continue;
#pragma unroll
        for (uint32 r = 0; r < ROWS; r++) {
            bool seen = int32(lane) < keys.seen_by(job.first + warp_row + r, sizes.causal);
            Real score = seen ? rows.scores[r] * Real(call.scale) : least<Real>();
            if (MASKED && walk.mask.matters) {
                Real bias =
                    walk.mask.bias(walk.mask.row(job.first + warp_row + r), keys.first + lane);
                score = seen && bias != least<Real>() ? score + bias : least<Real>();
            }
            weights.at[lane][warp_row + r] = soften(rows, r, score);
        }
        __syncwarp();
        weigh(rows, weights, values, keys, sizes.value_width, column);
    }
    store_rows(rows, call, job, column);
}
