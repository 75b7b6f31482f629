// What attention's kernels share: which queries a block of threads has, and which keys they see.
// The source defines Element, Index and SPARSE.
#pragma once
#include "kernels/common/packet.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/routines/attention_abi.h"

struct Job {
    uint64 head; // the first, counted through the whole batch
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
    uint64 key_head = job / teams / call.pieces;
    uint32 piece = call.pieces - 1 - uint32(job / teams % call.pieces);
    uint32 pieces_in_block = (sizes.block + QUERIES - 1) / QUERIES;
    uint32 block_row = piece / pieces_in_block;
    uint32 first = block_row * sizes.block + piece % pieces_in_block * QUERIES;
    uint32 end = min(sizes.queries, (block_row + 1) * sizes.block);
    return {key_head * sizes.group + job % teams * HEADS, key_head, block_row, first,
            min(QUERIES, end - first)};
}

struct Keys {
    uint32 first;
    uint32 count; // 0 after the last

    // How many of them this query sees; negative for none.
    DEVICE int32 seen_by(uint32 query, bool causal) const
    {
        return causal ? min(int32(count), int32(query + 1 - first)) : int32(count);
    }
};

// Goes through a job's keys in order. Every thread of the block makes the same calls.
//
// In sparse attention, the list of key blocks is first turned into a bitmap in shared memory. So
// each entry is loaded once, by one thread, and the list may be in any order or have repeats.
class KeyWalk
{
  public:
    // `bits` has room for a bit for each block of keys.
    DEVICE KeyWalk(const attention_call &call, const Job &job, uint32 *bits)
        : bits(bits), block(call.sizes.block),
          limit(call.sizes.causal ? min(call.sizes.keys, job.first + job.count) : call.sizes.keys),
          words(((limit + block - 1) / block + 31) / 32), end(SPARSE ? 0 : limit)
    {
        if constexpr (SPARSE)
            read_row(call, job);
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
    DEVICE void read_row(const attention_call &call, const Job &job)
    {
        const attention_sizes &sizes = call.sizes;
        uint64 layout = sizes.layouts == 1 ? 0 : job.head % sizes.heads % sizes.layouts;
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
            if (uint32(column) * block < limit)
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
            pending &= pending - 1;
        }
    }

    uint32 *const bits;
    const uint32 block, limit, words;
    uint32 at = 0, end;
    uint32 pending = 0; // what is left of the word before `next_word`
    uint32 next_word = 0;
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
