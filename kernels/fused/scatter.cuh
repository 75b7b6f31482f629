// OP_SCATTER. Neighbouring threads take neighbouring positions, an element at a time, so that the
// elements of an indexed row are combined side by side. The generated source defines
// SCATTERS (X(operand, stored type, combination, slots, is_cache)).
#include "kernels/fused/runs.cuh"

enum Combination {
    COMBINE_NONE,
    COMBINE_ADD,
    COMBINE_MAX
};

// A block's own totals of one target, which it adds to the target when its tile ends. They have a
// slot for each element, or else are a cache whose slots go to the first elements that ask. A hot
// key asks early, so that its updates stay within the block.
template <class T, Combination combination, uint32 slots, bool is_cache> struct Tally {
    using Word = Wrapping<T>;
    // Shared memory has no atomic addition of 64 bits, so such totals are kept as two halves.
    static constexpr bool is_halved = combination == COMBINE_ADD && sizeof(T) == 8;

    choose<is_halved, uint32, Word> totals[1 + is_halved][slots];
    uint32 owners[is_cache ? slots : 1]; // an element's number, counted from 1; or 0

    DEVICE void clear(uint32 slot)
    {
        totals[0][slot] = totals[is_halved][slot] = 0;
        if (is_cache)
            owners[slot] = 0;
    }

    DEVICE bool claim(uint32 slot, uint32 owner)
    {
        uint32 found = *static_cast<volatile uint32 *>(owners + slot);
        if (!found)
            found = atomicCAS(owners + slot, 0, owner);
        return !found || found == owner;
    }

    DEVICE void take(uint32 slot, Word item)
    {
        if constexpr (is_halved) {
            const uint32 low = uint32(item), before = atomicAdd(&totals[0][slot], low);
            if (const uint32 high = uint32(item >> 32) + (before + low < low))
                atomicAdd(&totals[1][slot], high);
        } else if constexpr (combination == COMBINE_ADD) {
            atomicAdd(&totals[0][slot], item);
        } else if (item > *static_cast<volatile Word *>(&totals[0][slot])) {
            atomicMax(&totals[0][slot], item);
        }
    }

    DEVICE Word total(uint32 slot) const
    {
        return is_halved ? Word(uint64(totals[is_halved][slot]) << 32 | totals[0][slot])
                         : totals[0][slot];
    }
};

// With no slots, every item goes straight to the target.
template <class T, Combination combination, bool is_cache>
struct Tally<T, combination, 0, is_cache> {
};

template <int n, class T, Combination combination, uint32 slots, bool is_cache> struct Target {
    using Word = Wrapping<T>;

    Tally<T, combination, slots, is_cache> &tally;
    const uint64 *entry; // its last index, and the index's stride
    int64 lowest;        // the place of its element 0
    uint32 elements = 1;
    // A small target has 1 << spread slots for each element, so that lanes seldom meet in one.
    uint32 spread = 0;

    DEVICE Target(const Call &call, Tally<T, combination, slots, is_cache> &tally)
        : tally(tally), entry(index_entry(call, n)), lowest(call.addresses[n])
    {
        if constexpr (slots > 0) {
            reach(entry[0] * entry[1]);
#pragma unroll
            for (int d = 0; d < RANK; d++)
                reach((call.dimensions[d].size - 1) * call.strides[n][d]);
            while (!is_cache && spread < 5 && elements << spread <= min(slots / 2, THREADS))
                spread++;
            for (uint32 slot = threadIdx.x; slot < (is_cache ? slots : elements << spread);
                 slot += THREADS)
                tally.clear(slot);
        }
    }

    DEVICE void reach(int64 distance)
    {
        lowest += min(distance, int64(0));
        elements += uint32(abs(distance));
    }

    static DEVICE void write(int64 place, T item)
    {
        const uint64 address = place * sizeof(T);
        if constexpr (combination == COMBINE_ADD)
            atomicAdd(global_array<Word>(address), Word(item));
        else if constexpr (combination == COMBINE_MAX)
            atomicMax(global_array<Word>(address), Word(item));
        else
            *global_array<T>(address) = item;
    }

    DEVICE void take(int64 place, uint64 index, T item) const
    {
        if (index > entry[0])
            return;
        if constexpr (combination != COMBINE_NONE) {
            if (!item)
                return;
        }
        if constexpr (slots > 0) {
            const uint32 element = uint32(place - lowest) + uint32(index) * uint32(entry[1]);
            // Neighbours keep to neighbouring banks, and a stride of any power of two is scattered.
            const uint32 slot = is_cache
                                    ? (element + __umulhi(element / 32 * 0x9e3779b1, slots)) % slots
                                    : element << spread | (threadIdx.x & ((1 << spread) - 1));
            if (!is_cache || tally.claim(slot, element + 1))
                return tally.take(slot, item);
        }
        write(place + index * entry[1], item);
    }

    DEVICE void flush() const
    {
        if constexpr (slots > 0) {
            for (uint32 i = threadIdx.x; i < (is_cache ? slots : elements); i += THREADS) {
                Word total = 0;
                for (uint32 copies = 1 << spread, k = 0; k < copies; k++) {
                    const Word part = tally.total(i << spread | ((i + k) & (copies - 1)));
                    total = combination == COMBINE_ADD ? total + part : max(total, part);
                }
                if (total)
                    write(lowest + (is_cache ? tally.owners[i] - 1 : i), T(total));
            }
        }
    }
};

// Most strides along the last dimension are known, which spares a multiplication for each operand.
DEVICE Places places_at(const Call &call, Index position)
{
    const Index along = RANK > 1 ? split_off(call, RANK - 1, position) : position;
    Places places = Places{}.moved<0, RANK - 1>(call, position);
#define X(n, T)                               \
    constexpr int step##n = PATTERNS[n].step; \
    places.of[n] += along * Index(step##n == RUN_ANY ? call.strides[n][RANK - 1] : step##n);
    INPUTS(X)
#undef X
    return places;
}

DEVICE void scatter_tile(const Call &call)
{
#define X(n, T, combination, slots, is_cache)                                \
    __shared__ Tally<T, Combination(combination), slots, is_cache> tally##n; \
    const Target<n, T, Combination(combination), slots, is_cache> target##n(call, tally##n);
    SCATTERS(X)
#undef X
    const Index begin = Index(call.tiles.first_tile + blockIdx.x) * Index(call.body_length);
    const Index end = min(begin + Index(call.body_length), Index(call.tiles.width));
    GatheredRun gathered;
    __syncthreads();

#pragma unroll 1
    for (Index first = begin + threadIdx.x; first < end; first += UNROLL * THREADS) {
        // A lane past the end computes the last position again, so that no load is behind a branch.
        Values batch[UNROLL];
#pragma unroll
        for (uint32 k = 0; k < UNROLL; k++) {
            const Places places = places_at(call, min(first + k * THREADS, end - 1));
            Values &values = batch[k];
            INPUTS(LOAD_ELEMENT)
            values.run = &gathered;
        }
#pragma unroll
        for (uint32 k = 0; k < UNROLL; k++)
            per_element(call, batch[k]);
#pragma unroll
        for (uint32 k = 0; k < UNROLL; k++) {
#define X(n, ...) target##n.take(batch[k].o##n.value, batch[k].index##n, batch[k].item##n);
            if (first + k * THREADS < end) {
                SCATTERS(X)
            }
#undef X
        }
    }
    gathered.give_verdict(call);
    __syncthreads();
#define X(n, ...) target##n.flush();
    SCATTERS(X)
#undef X
}

KERNEL
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (blockIdx.x < call.tiles.tile_count)
        scatter_tile(call);
    report_done(launch.header);
}
