// What attention's kernels share: which queries a block of threads has, and which keys they see.
// The source defines Element, Index, MaskElement, SPARSE, MASKED, STRIDED and IN_SHARES.
#pragma once
#include "kernels/common/packet.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/routines/attention_abi.h"

struct Job {
    uint64 member; // of the batch
    uint64 head;   // the first, within that member
    uint64 key_head;
    uint32 block_row;
    uint32 first; // query
    uint32 count;
};

// Neighbouring jobs read the same keys. Late queries see the most, so they go first.
template <uint32 QUERIES, uint32 HEADS> DEVICE Job find_job(const attention_call &call, uint64 job)
{
    const attention_sizes &sizes = call.sizes;
    uint64 teams = sizes.group / HEADS;
    uint64 counted = job / teams / call.pieces, key_head = counted % sizes.key_heads_each;
    uint32 piece = call.pieces - 1 - uint32(job / teams % call.pieces);
    uint32 pieces_in_block = (sizes.block + QUERIES - 1) / QUERIES;
    uint32 block_row = piece / pieces_in_block;
    uint32 first = block_row * sizes.block + piece % pieces_in_block * QUERIES;
    uint32 end = min(sizes.queries, (block_row + 1) * sizes.block);
    return {counted / sizes.key_heads_each,
            key_head * sizes.group + job % teams * HEADS,
            key_head,
            block_row,
            first,
            min(QUERIES, end - first)};
}

// One head of an array.
struct Matrix {
    Element *first;
    uint64 pitch;

    // A pitch that is known as the kernel is compiled saves registers.
    DEVICE Matrix(uint64 array, const attention_strides &strides, uint64 member, uint64 head,
                  uint32 width)
        : first((Element *)array + member * strides.batch + head * strides.head),
          pitch(STRIDED ? strides.row : width)
    {
    }

    DEVICE Element *row(uint32 number) const
    {
        return first + number * pitch;
    }
};

struct Keys {
    uint32 first;
    uint32 count; // 0 after the last

    // How many of them this query sees; negative for none.
    DEVICE int32 seen_by(uint32 query, bool causal) const
    {
        return causal ? min(int32(count), int32(query + 1 - first)) : int32(count);
    }
};

// The mask of a job's head, as what it adds to the scores: -inf hides a key.
class Mask
{
  public:
    using Bias = decltype(widen(Element{}));

    // The keys in [start, limit) may matter. Every thread of the block constructs it, and `room` is
    // ATTENTION_MASK_SHARED_BYTES of shared memory.
    DEVICE Mask(const attention_call &call, const Job &job, uint32 start, uint32 limit,
                uint32 *room)
        : first(start), end(limit)
    {
        if constexpr (MASKED) {
            const attention_mask_sizes &sizes = call.mask_sizes;
            uint64 batch = sizes.batches > 1 ? job.member : 0;
            uint64 head = batch * sizes.heads + (sizes.heads > 1 ? job.head : 0);
            rows = (const MaskElement *)call.mask + head * sizes.queries * sizes.keys;
            last_query = sizes.queries - 1;
            last_key = sizes.keys - 1;
            if (last_query == 0)
                trim(room);
        }
    }

    // A number past the mask's extent reads its last element, which also broadcasts an extent of 1.
    DEVICE const MaskElement *row(uint32 query) const
    {
        return rows + uint64(min(query, last_query)) * (last_key + 1);
    }

    DEVICE Bias bias(const MaskElement *row, uint32 key) const
    {
        auto element = widen(row[min(key, last_key)]);
        return is_bool<decltype(element)> ? (element ? 0 : least<Bias>()) : Bias(element);
    }

    // These are the same in every thread, even if the client changes the mask meanwhile.
    uint32 first, end;     // all other keys are hidden
    bool matters = MASKED; // to the keys between

  private:
    // Where all queries share a row, as in a padded batch, the hidden keys at its ends are passed
    // over. If it adds nothing to the rest, it need not be read again.
    DEVICE void trim(uint32 *room)
    {
        uint32 low = end, high = 0, zeros = 0;
        for (uint32 key = first + threadIdx.x; key < end; key += blockDim.x) {
            Bias added = bias(rows, key);
            zeros += added == 0;
            if (added != least<Bias>()) {
                low = min(low, key);
                high = key + 1;
            }
        }
#pragma unroll
        for (uint32 distance = 16; distance; distance /= 2) {
            low = min(low, __shfl_xor_sync(WHOLE_WARP, low, distance));
            high = max(high, __shfl_xor_sync(WHOLE_WARP, high, distance));
            zeros += __shfl_xor_sync(WHOLE_WARP, zeros, distance);
        }
        if (threadIdx.x % 32 == 0) {
            uint32 *own = room + threadIdx.x / 32 * 3;
            own[0] = low;
            own[1] = high;
            own[2] = zeros;
        }
        __syncthreads();
        zeros = 0;
        for (uint32 warp = 0; warp < blockDim.x / 32; warp++) {
            low = min(low, room[warp * 3]);
            high = max(high, room[warp * 3 + 1]);
            zeros += room[warp * 3 + 2];
        }
        first = min(low, high);
        end = high;
        matters = zeros != end - first;
    }

    const MaskElement *rows = nullptr;
    uint32 last_query = 0, last_key = 0;
};

// Goes through a job's keys in order. Every thread of the block makes the same calls.
//
// In sparse attention, the list of key blocks is first turned into a bitmap in shared memory. So
// each entry is loaded once, by one thread, and the list may be in any order or have repeats.
class KeyWalk
{
  public:
    // `bits` has room for a bit for each block of keys, or for the mask's needs.
    DEVICE KeyWalk(const attention_call &call, const Job &job, uint32 *bits)
        : bits(bits), block(call.sizes.block), limit(limit_of(call, job)),
          words(((limit + block - 1) / block + 31) / 32),
          start(IN_SHARES ? min(blockIdx.z * call.share_keys, limit) : 0), at(start),
          end(SPARSE ? start : limit), mask(call, job, at, limit, bits)
    {
        if constexpr (SPARSE)
            read_row(call, job);
        if constexpr (MASKED) {
            at = mask.first;
            end = mask.end;
        }
    }

    DEVICE Keys next(uint32 most)
    {
        if (SPARSE && at == end)
            enter_next_block();
        Keys keys = {at, min(most, end - at)};
        at += keys.count;
        return keys;
    }

  private:
    static DEVICE uint32 limit_of(const attention_call &call, const Job &job)
    {
        const attention_sizes &sizes = call.sizes;
        uint32 limit = sizes.causal ? min(sizes.keys, job.first + job.count) : sizes.keys;
        return IN_SHARES ? min(limit, (blockIdx.z + 1) * call.share_keys) : limit;
    }

    DEVICE void read_row(const attention_call &call, const Job &job)
    {
        const attention_sizes &sizes = call.sizes;
        uint64 layout = sizes.layouts == 1 ? 0 : job.head % sizes.layouts;
        auto starts = (const volatile Index *)call.row_starts + layout * sizes.starts_stride;
        auto columns = (const volatile Index *)call.columns + layout * sizes.columns_stride;
        uint64 begin = int64(starts[job.block_row]), stop = int64(starts[job.block_row + 1]);
        for (uint32 word = threadIdx.x; word < words; word += blockDim.x)
            bits[word] = 0;
        __syncthreads();
        if (begin > stop || stop > sizes.column_count) {
            refuse(call.verdict, call.first_verdict + ATTENTION_CHECK_STARTS);
            begin = stop = 0;
        }
        uint32 key_blocks = (sizes.keys + block - 1) / block;
        for (uint64 entry = begin + threadIdx.x; entry < stop; entry += blockDim.x) {
            uint64 column = int64(columns[entry]);
            if (column >= key_blocks) {
                refuse(call.verdict, call.first_verdict + ATTENTION_CHECK_COLUMNS);
                break;
            }
            if (max(uint32(column) * block, start) < min(uint32(column + 1) * block, limit))
                atomicOr(&bits[column / 32], 1u << column % 32);
        }
        __syncthreads();
    }

    DEVICE void enter_next_block()
    {
        // A warp looks at 32 words at once.
        while (!pending && next_word < words) {
            uint32 word = next_word + threadIdx.x % 32;
            uint32 own = word < words ? bits[word] : 0;
            uint32 found = __ballot_sync(WHOLE_WARP, own);
            uint32 lane = found ? __ffs(found) - 1 : 31;
            pending = __shfl_sync(WHOLE_WARP, own, lane);
            next_word += lane + 1;
        }
        if (pending) {
            at = ((next_word - 1) * 32 + __ffs(pending) - 1) * block;
            end = min(at + block, limit);
            at = max(at, start);
            pending &= pending - 1;
        }
    }

    uint32 *const bits;
    const uint32 block, limit, words, start;
    uint32 at, end;
    uint32 pending = 0; // what is left of the word before `next_word`
    uint32 next_word = 0;

  public:
    const Mask mask;
};

// What is subtracted from the scores: their peak, or 0 while that is -inf, which would give NaN.
template <class Real> DEVICE Real softmax_base(Real peak)
{
    return peak == least<Real>() ? 0 : peak;
}

// A query that sees no key gives zeros.
template <class Real> DEVICE Real softmax_factor(Real mass)
{
    return mass == 0 ? 0 : 1 / mass;
}
