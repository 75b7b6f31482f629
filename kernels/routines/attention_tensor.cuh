// Attention of 16-bit floats on the tensor cores, with an online softmax.
//
// A block of threads has QUERIES queries in each of HEADS heads that share their keys. The values
// arrive while the scores are computed, and the next keys while the values are weighed. The source
// has included attention_mma.cuh or attention_wgmma.cuh, and also defines RESIDENT, the blocks that
// a multiprocessor holds.
#pragma once

constexpr uint32 THREADS = QUERIES / 16 * 32;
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
DEVICE void fetch_rows(uint32 tile, uint64 array, uint64 first_row, uint32 count)
{
    Cover<THREADS, padded(WIDTH) / 8> cover;
    auto from = (const Element *)array + first_row * WIDTH + (cover.row * WIDTH + cover.chunk * 8);
    int32 left = cover.chunk * 8 < WIDTH ? int32(count - cover.row) : 0;
#pragma unroll
    for (int32 first = 0; first < ROWS; first += cover.ROWS)
        if (cover.row < min(cover.ROWS, ROWS - first))
            copy_async(tile + place(cover.row + first, cover.chunk), from + first * WIDTH,
                       first < left ? 16 : 0);
}

// Commits one group of copies even where there are no keys, since waits count groups.
template <uint32 WIDTH> DEVICE void fetch_keys(uint32 tile, uint64 array, uint64 row, Keys keys)
{
    if (keys.count)
        fetch_rows<KEYS, WIDTH>(tile, array, row + keys.first, keys.count);
    commit_copies();
}

// Passes the output through the warp's rows of shared memory, so that it is stored in whole
// vectors.
DEVICE void store_rows(const Rows &rows, uint8 *staging, Element *to, int32 count)
{
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        float32 mass = rows.mass[half];
        mass += __shfl_xor_sync(WHOLE_WARP, mass, 1);
        mass += __shfl_xor_sync(WHOLE_WARP, mass, 2);
        float32 factor = softmax_factor(mass);
#pragma unroll
        for (uint32 i = 0; i < VALUE_WIDTH / 8; i++)
            ((uint32 *)(staging + place(half * 8 + lane / 4, i)))[lane % 4] = pack_pair<Element>(
                rows.totals[i][half * 2] * factor, rows.totals[i][half * 2 + 1] * factor);
    }
    __syncwarp();
    Cover<32, VALUE_WIDTH / 8> cover;
    to += cover.row * VALUE_WIDTH + cover.chunk * 8;
    int32 left = cover.row < cover.ROWS ? min(count, 16) - int32(cover.row) : 0;
#pragma unroll
    for (int32 first = 0; first < 16; first += cover.ROWS)
        if (first < left)
            *(uint4 *)(to + first * VALUE_WIDTH) =
                *(const uint4 *)(staging + place(cover.row + first, cover.chunk));
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_tensor(const __grid_constant__ attention_call call)
{
    extern __shared__ __align__(1024) uint8 memory[];
    const attention_sizes &sizes = call.sizes;
    const uint32 shared = shared_address(memory);
    const uint32 warp_row = threadIdx.x / 32 * 16;
    const Job job = find_job<QUERIES, HEADS>(call, call.first_job + blockIdx.x);
    const uint64 row = job.head * sizes.queries + job.first, key_row = job.key_head * sizes.keys;
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++)
        fetch_rows<QUERIES, KEY_WIDTH>(shared + h * HEAD_BYTES, call.query, row + h * sizes.queries,
                                       job.count);
    KeyWalk walk(call, job, (uint32 *)(memory + BITS_AT));
    Keys keys = walk.next(KEYS);
    fetch_keys<KEY_WIDTH>(shared + KEYS_AT, call.key, key_row, keys);
    fetch_keys<VALUE_WIDTH>(shared + VALUES_AT, call.value, key_row, keys);

    Rows heads[HEADS] = {};
#pragma unroll
    for (Rows &rows : heads)
        rows.peak[0] = rows.peak[1] = least<float32>();
    const float32 scale = float32(call.scale * LOG2_OF_E);
    await_copies<1>();
    publish_copies();
    while (keys.count) {
#pragma unroll
        for (Rows &rows : heads)
            memset(rows.scores, 0, sizeof rows.scores);
        score(heads, shared, shared + KEYS_AT);
        await_copies<0>();
        publish_copies();
        Keys next = walk.next(KEYS);
        fetch_keys<KEY_WIDTH>(shared + KEYS_AT, call.key, key_row, next);
#pragma unroll
        for (Rows &rows : heads) {
            scale_and_mask(rows, scale, walk.mask, keys, job.first + warp_row, sizes.causal);
            soften(rows);
        }
        weigh(heads, shared + VALUES_AT);
        keys = next;
        await_copies<0>();
        publish_copies();
        fetch_keys<VALUE_WIDTH>(shared + VALUES_AT, call.value, key_row, keys);
    }
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++)
        store_rows(heads[h], memory + h * HEAD_BYTES + place(warp_row, 0),
                   (Element *)call.output + (row + h * sizes.queries + warp_row) * VALUE_WIDTH,
                   int32(job.count - warp_row));
}
