// Attention on the tensor cores, with an online softmax.
//
// A block of threads has QUERIES queries in each of HEADS heads that share their keys. The values
// arrive while the scores are computed, and the next keys while the values are weighed. The source
// has included attention_mma.cuh, attention_wgmma.cuh, attention_tf32.cuh or attention_float64.cuh,
// and also defines RESIDENT, the blocks that a multiprocessor holds.
#pragma once

using Partial = Score;
constexpr uint32 MERGED = 16 / sizeof(Partial);

DEVICE Partial weight_of(Partial score)
{
    return power_of_two(score);
}

#include "kernels/routines/attention_merge.cuh"

constexpr uint32 THREADS = QUERIES / 16 * 32;
constexpr uint32 CHUNK = 16 / sizeof(Element);
static_assert(!MASKED || (HEADS == 1 && THREADS <= 128));

// How some threads cover rows of CHUNKS vectors. Each keeps its column, so that its addresses
// differ by constants.
template <uint32 COUNT, uint32 CHUNKS> struct Cover {
    static constexpr uint32 ROWS = COUNT / CHUNKS; // at once; any threads left over stay idle
    const uint32 row = threadIdx.x % COUNT / CHUNKS;
    const uint32 chunk = threadIdx.x % COUNT % CHUNKS;
};

// Rows past `count`, and the padding, become zeros.
template <uint32 ROWS, uint32 WIDTH>
DEVICE void fetch_rows(uint32 tile, const Matrix &rows, uint32 first_row, uint32 count)
{
    Cover<THREADS, padded(WIDTH) / CHUNK> cover;
    const Element *from = rows.row(first_row + cover.row) + cover.chunk * CHUNK;
    int32 left = cover.chunk * CHUNK < WIDTH ? int32(count - cover.row) : 0;
#pragma unroll
    for (int32 first = 0; first < ROWS; first += cover.ROWS, from += cover.ROWS * rows.pitch)
        if (cover.row < min(cover.ROWS, ROWS - first))
            copy_async(tile + place(cover.row + first, cover.chunk), from, first < left ? 16 : 0);
}

// Commits one group of copies even where there are no keys, since waits count groups.
template <uint32 WIDTH> DEVICE void fetch_keys(uint32 tile, const Matrix &rows, Keys keys)
{
    if (keys.count)
        fetch_rows<KEYS, WIDTH>(tile, rows, keys.first, keys.count);
    commit_copies();
}

DEVICE void store_pair(Score *to, Score first, Score second)
{
    *(choose<sizeof(Score) == 4, float2, double2> *)to = {first, second};
}

// Passes the output through the warp's rows of shared memory, so that it is stored in whole
// vectors.
DEVICE void store_rows(const Rows &rows, uint8 *staging, const Matrix &output, uint32 first_row,
                       int32 count)
{
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        Total factor = softmax_factor(rows.whole_mass(half));
#pragma unroll
        for (uint32 i = 0; i < (VALUE_WIDTH + 7) / 8; i++) {
            uint32 column = lane % 4 * 2;
            auto to = (Element *)(staging + place(half * 8 + lane / 4, i * 8 / CHUNK)) + column;
            Score a = rows.totals[i][half * 2] * factor, b = rows.totals[i][half * 2 + 1] * factor;
            if constexpr (is_same<Element, Score>)
                store_pair((Score *)to, a, b);
            else
                *(uint32 *)to = pack_pair<Element>(a, b);
        }
    }
    __syncwarp();
    constexpr uint32 CHUNKS = VALUE_WIDTH / CHUNK;
    Cover<32, (CHUNKS < 32 ? CHUNKS : 32)> cover;
    int32 left = cover.row < cover.ROWS ? min(count, 16) - int32(cover.row) : 0;
#pragma unroll
    for (uint32 part = 0; part < CHUNKS; part += 32) {
        const uint32 chunk = part + cover.chunk;
        Element *to = output.row(first_row + cover.row) + chunk * CHUNK;
#pragma unroll
        for (int32 first = 0; first < 16; first += cover.ROWS)
            if (first < left && (part == 0 || chunk < CHUNKS))
                *(uint4 *)(to + first * output.pitch) =
                    *(const uint4 *)(staging + place(cover.row + first, chunk));
    }
}

// `row` is the first of the warp's `count`, among those of the job's heads.
DEVICE void store_partials(const Rows &rows, const attention_call &call, uint32 row, int32 count)
{
    const uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        const Partial mass = rows.whole_mass(half);
        const int32 own = half * 8 + lane / 4;
        if (own >= count)
            continue;
        Partial *to =
            partial_row(call, blockIdx.x * HEADS * rows_of_head(call) + row + own, blockIdx.z);
#pragma unroll
        for (uint32 i = 0; i < padded(VALUE_WIDTH) / 8; i++) {
            const Total *pair = &rows.totals[i][half * 2];
            if (i * 8 + lane % 4 * 2 < VALUE_WIDTH)
                store_pair(to + (i * 4 + lane % 4) * 2, pair[0], pair[1]);
        }
        if (lane % 4 == 0)
            store_pair(to + VALUE_WIDTH, rows.peak[half], mass);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_tensor(const __grid_constant__ attention_call call)
{
    extern __shared__ __align__(1024) uint8 memory[];
    const attention_sizes &sizes = call.sizes;
    const uint32 shared = shared_address(memory);
    const uint32 warp_row = threadIdx.x / 32 * 16;
    const Job job = find_job<QUERIES, HEADS>(call, call.first_job + blockIdx.x);
    const Matrix all_keys(call.key, sizes.key, job.member, job.key_head, KEY_WIDTH);
    const Matrix values(call.value, sizes.value, job.member, job.key_head, VALUE_WIDTH);
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++)
        fetch_rows<QUERIES, KEY_WIDTH>(
            shared + h * HEAD_BYTES, {call.query, sizes.query, job.member, job.head + h, KEY_WIDTH},
            job.first, job.count);
    KeyWalk walk(call, job, (uint32 *)(memory + BITS_AT));
    Keys keys = walk.next(KEYS);
    fetch_keys<KEY_WIDTH>(shared + KEYS_AT, all_keys, keys);
    fetch_keys<VALUE_WIDTH>(shared + VALUES_AT, values, keys);

    Rows heads[HEADS] = {};
#pragma unroll
    for (Rows &rows : heads)
        rows.peak[0] = rows.peak[1] = least<Score>();
    const Score scale = Score(call.scale * LOG2_OF_E);
    const int32 count = job.count - warp_row;
    // Products of 16-bit floats are too fast to be worth skipping in a warp with no queries.
    const bool works = sizeof(Element) == 2 || count > 0;
    await_copies<1>();
    publish_copies();
    while (keys.count) {
#pragma unroll
        for (Rows &rows : heads)
            memset(rows.scores, 0, sizeof rows.scores);
        if (works)
            score(heads, shared, shared + KEYS_AT);
        await_copies<0>();
        publish_copies();
        Keys next = walk.next(KEYS);
        fetch_keys<KEY_WIDTH>(shared + KEYS_AT, all_keys, next);
        if (works) {
#pragma unroll
            for (Rows &rows : heads) {
                scale_and_mask(rows, scale, walk.mask, keys, job.first + warp_row, sizes.causal);
                soften(rows);
            }
            weigh(heads, shared + VALUES_AT);
        }
        keys = next;
        await_copies<0>();
        publish_copies();
        fetch_keys<VALUE_WIDTH>(shared + VALUES_AT, values, keys);
    }
    if constexpr (IN_SHARES)
        admit_next_kernel();
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++) {
        const uint64 head = job.head + h;
        if constexpr (IN_SHARES)
            store_partials(heads[h], call, h * rows_of_head(call) + warp_row, count);
        else
            store_rows(heads[h], memory + h * HEAD_BYTES + place(warp_row, 0),
                       {call.output, sizes.output, job.member, head, VALUE_WIDTH},
                       job.first + warp_row, count);
    }
}
