// Attention of 16-bit floats on the tensor cores, with an online softmax.
//
// A warp has 16 queries in each of HEADS heads that share their keys, so a fragment of the keys or
// values serves them all. The values arrive while the scores are computed, and the next keys while
// the values are weighed. The source also defines QUERIES and KEYS (multiples of 16), HEADS,
// KEY_WIDTH and VALUE_WIDTH (multiples of 8), and RESIDENT, the blocks that a multiprocessor holds.
#pragma once
#include "attention.cuh"
#include "mma.cuh"

constexpr uint32 THREADS = QUERIES / 16 * 32;
// In steps of 16 elements, which is what one product takes.
constexpr uint32 KEY_STEPS = (KEY_WIDTH + 15) / 16;
constexpr uint32 VALUE_STEPS = (VALUE_WIDTH + 15) / 16;
constexpr uint32 STEP_BYTES = 32;
constexpr uint32 PITCH =
    (KEY_STEPS > VALUE_STEPS ? KEY_STEPS : VALUE_STEPS) * STEP_BYTES + ATTENTION_ROW_PADDING;

// Offsets in shared memory. The output leaves through the queries' place.
constexpr uint32 HEAD_BYTES = QUERIES * PITCH;
constexpr uint32 KEYS_AT = HEADS * HEAD_BYTES;
constexpr uint32 VALUES_AT = KEYS_AT + KEYS * PITCH;
constexpr uint32 BITS_AT = VALUES_AT + KEYS * PITCH;

// How a team of threads covers rows of CHUNKS vectors. Each keeps its column, so that its addresses
// differ by constants.
template <uint32 TEAM, uint32 CHUNKS> struct Cover {
    static constexpr uint32 ROWS = TEAM / CHUNKS; // at once; any threads left over stay idle
    const uint32 row = threadIdx.x % TEAM / CHUNKS;
    const uint32 chunk = threadIdx.x % TEAM % CHUNKS;
};

// Rows past `count`, and the rest of a last step, become zeros.
template <uint32 ROWS, uint32 WIDTH>
DEVICE void fetch_rows(uint32 to, const Element *from, uint32 count)
{
    Cover<THREADS, (WIDTH + 15) / 16 * 2> cover;
    to += cover.row * PITCH + cover.chunk * 16;
    from += cover.row * WIDTH + cover.chunk * 8;
    int32 left = cover.chunk * 8 < WIDTH ? int32(count - cover.row) : 0;
#pragma unroll
    for (int32 first = 0; first < ROWS; first += cover.ROWS)
        if (cover.row < min(cover.ROWS, ROWS - first))
            copy_async(to + first * PITCH, from + first * WIDTH, first < left ? 16 : 0);
}

DEVICE float32 power_of_two(float32 x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// A warp's 16 queries of one head. A lane has part of two rows, the "halves" of its fragments.
struct Rows {
    float32 scores[KEYS / 8][4]; // and then their weights
    float32 totals[VALUE_STEPS * 2][4];
    float32 peak[2];
    float32 mass[2]; // of this lane's weights alone
};

DEVICE void score(Rows (&heads)[HEADS], uint32 shared)
{
    uint32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint32 queries = shared + (warp * 16 + lane % 16) * PITCH + lane / 16 * 16;
    uint32 keys = shared + KEYS_AT + (lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 16;
#pragma unroll
    for (Rows &rows : heads)
        memset(rows.scores, 0, sizeof rows.scores);
#pragma unroll
    for (uint32 step = 0; step < KEY_STEPS; step++) {
        uint32 a[HEADS][4], b[4];
#pragma unroll
        for (uint32 h = 0; h < HEADS; h++)
            load_matrices(a[h], queries + h * HEAD_BYTES + step * STEP_BYTES);
#pragma unroll
        for (uint32 k = 0; k < KEYS / 16; k++) {
            load_matrices(b, keys + k * 16 * PITCH + step * STEP_BYTES);
#pragma unroll
            for (uint32 h = 0; h < HEADS; h++) {
                mma<Element>(heads[h].scores[2 * k], a[h], b[0], b[1]);
                mma<Element>(heads[h].scores[2 * k + 1], a[h], b[2], b[3]);
            }
        }
    }
}

// `query` is the warp's first.
DEVICE void scale_and_mask(Rows &rows, float32 scale, Keys keys, uint32 query, bool causal)
{
#pragma unroll
    for (uint32 i = 0; i < KEYS / 2; i++)
        rows.scores[i / 4][i % 4] *= scale;
    if (keys.seen_by(query, causal) == KEYS)
        return;
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        int32 seen = keys.seen_by(query + half * 8 + lane / 4, causal) - int32(lane % 4 * 2);
#pragma unroll
        for (int32 i = 0; i < KEYS / 4; i++)
            if (i / 2 * 8 + i % 2 >= seen)
                rows.scores[i / 2][half * 2 + i % 2] = least<float32>();
    }
}

DEVICE void soften(Rows &rows)
{
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        float32 peak = rows.peak[half];
#pragma unroll
        for (auto &scores : rows.scores)
            peak = fmaxf(peak, fmaxf(scores[half * 2], scores[half * 2 + 1]));
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 1));
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 2));
        float32 base = softmax_base(peak);
        float32 decay = power_of_two(rows.peak[half] - base);
        rows.peak[half] = peak;
        rows.mass[half] *= decay;
#pragma unroll
        for (uint32 i = 0; i < KEYS / 4; i++) {
            float32 &score = rows.scores[i / 2][half * 2 + i % 2];
            score = power_of_two(score - base);
            rows.mass[half] += score;
        }
#pragma unroll
        for (uint32 i = 0; i < VALUE_STEPS * 4; i++)
            rows.totals[i / 2][half * 2 + i % 2] *= decay;
    }
}

DEVICE void weigh(Rows (&heads)[HEADS], uint32 shared)
{
    uint32 lane = threadIdx.x % 32;
    uint32 values = shared + VALUES_AT + lane % 16 * PITCH + lane / 16 * 16;
#pragma unroll
    for (uint32 k = 0; k < KEYS / 16; k++) {
        uint32 a[HEADS][4], b[4];
#pragma unroll
        for (uint32 i = 0; i < HEADS * 4; i++) {
            const float32 *pair = &heads[i / 4].scores[2 * k + i % 4 / 2][i % 2 * 2];
            a[i / 4][i % 4] = pack_pair<Element>(pair[0], pair[1]);
        }
#pragma unroll
        for (uint32 step = 0; step < VALUE_STEPS; step++) {
            load_matrices_transposed(b, values + k * 16 * PITCH + step * STEP_BYTES);
#pragma unroll
            for (uint32 h = 0; h < HEADS; h++) {
                mma<Element>(heads[h].totals[2 * step], a[h], b[0], b[1]);
                mma<Element>(heads[h].totals[2 * step + 1], a[h], b[2], b[3]);
            }
        }
    }
}

// Through the warp's own `staging`, so that the stores are whole vectors.
DEVICE void store_rows(const Rows &rows, uint8 *staging, Element *to, int32 count)
{
    uint32 lane = threadIdx.x % 32;
#pragma unroll
    for (uint32 half = 0; half < 2; half++) {
        float32 mass = rows.mass[half];
        mass += __shfl_xor_sync(WHOLE_WARP, mass, 1);
        mass += __shfl_xor_sync(WHOLE_WARP, mass, 2);
        float32 factor = softmax_factor(mass);
        uint32 *row = (uint32 *)(staging + (half * 8 + lane / 4) * PITCH) + lane % 4;
#pragma unroll
        for (uint32 i = 0; i < VALUE_WIDTH / 8; i++)
            row[i * 4] = pack_pair<Element>(rows.totals[i][half * 2] * factor,
                                            rows.totals[i][half * 2 + 1] * factor);
    }
    __syncwarp();
    Cover<32, VALUE_WIDTH / 8> cover;
    staging += cover.row * PITCH + cover.chunk * 16;
    to += cover.row * VALUE_WIDTH + cover.chunk * 8;
    int32 left = cover.row < cover.ROWS ? min(count, 16) - int32(cover.row) : 0;
#pragma unroll
    for (int32 first = 0; first < 16; first += cover.ROWS)
        if (first < left)
            *(uint4 *)(to + first * VALUE_WIDTH) = *(const uint4 *)(staging + first * PITCH);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_tensor(const __grid_constant__ attention_call call)
{
    extern __shared__ __align__(128) uint8 memory[];
    const attention_sizes &sizes = call.sizes;
    const uint32 shared = shared_address(memory);
    const uint32 warp_row = threadIdx.x / 32 * 16;
    const Job job = find_job<QUERIES, HEADS>(call, call.first_job + blockIdx.x);
    const uint64 row = job.head * sizes.queries + job.first;
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++)
        fetch_rows<QUERIES, KEY_WIDTH>(
            shared + h * HEAD_BYTES,
            (const Element *)call.query + (row + h * sizes.queries) * KEY_WIDTH, job.count);

    const uint64 key_row = job.key_head * sizes.keys;
    auto fetch_keys = [&](Keys keys) {
        if (keys.count)
            fetch_rows<KEYS, KEY_WIDTH>(
                shared + KEYS_AT, (const Element *)call.key + (key_row + keys.first) * KEY_WIDTH,
                keys.count);
        commit_copies();
    };
    auto fetch_values = [&](Keys keys) {
        if (keys.count)
            fetch_rows<KEYS, VALUE_WIDTH>(
                shared + VALUES_AT,
                (const Element *)call.value + (key_row + keys.first) * VALUE_WIDTH, keys.count);
        commit_copies();
    };
    KeyWalk walk(call, job, (uint32 *)(memory + BITS_AT));
    Keys keys = walk.next(KEYS);
    fetch_keys(keys);
    fetch_values(keys);

    Rows heads[HEADS] = {};
#pragma unroll
    for (Rows &rows : heads)
        rows.peak[0] = rows.peak[1] = least<float32>();
    const float32 scale = float32(call.scale * 1.4426950408889634); // for powers of two
    await_copies<1>();
    __syncthreads();
    while (keys.count) {
        score(heads, shared);
        await_copies<0>();
        __syncthreads();
        Keys next = walk.next(KEYS);
        fetch_keys(next);
#pragma unroll
        for (Rows &rows : heads) {
            scale_and_mask(rows, scale, keys, job.first + warp_row, sizes.causal);
            soften(rows);
        }
        weigh(heads, shared);
        keys = next;
        await_copies<0>();
        __syncthreads();
        fetch_values(keys);
    }
#pragma unroll
    for (uint32 h = 0; h < HEADS; h++)
        store_rows(heads[h], memory + h * HEAD_BYTES + warp_row * PITCH,
                   (Element *)call.output + (row + h * sizes.queries + warp_row) * VALUE_WIDTH,
                   int32(job.count - warp_row));
}
