// OP_GATHER. An indexed operand passes through a skeleton as a counter does, and its value is an
// address, counted in elements. The generated source defines NEAR_GATHERS, and GATHERS (X(node,
// bytes)), where `bytes` is the piece of an operand that is RUN_GATHERED, and otherwise 0.
#pragma once
#include "kernels/fused/vector.cuh"

template <int bytes> struct Piece {
    uint32 words[bytes ? bytes / 4 : 1];
};

// What the items of one run of a map share. The verdict waits for the run's end, since a branch for
// each item would keep their loads apart.
struct GatheredRun {
    bool is_aligned = false;
    int item = 0;
    uint32 verdict = 0;
#define X(n, bytes) Piece<bytes> g##n;
    GATHERS(X)
#undef X

    DEVICE bool require(bool holds, uint32 otherwise)
    {
        verdict = holds ? verdict : otherwise;
        return holds;
    }

    DEVICE void give_verdict(const Call &call) const
    {
        if (verdict)
            refuse(call.verdict, verdict);
    }
};

// Operand n's last index, and then the stride of its index.
DEVICE const uint64 *index_entry(const Call &call, int n)
{
    return call.parameters + PARAMETER_WORDS - (OPERANDS - n) * CALL_INDEX_WORDS;
}

// Any index gives an element of operand n.
template <class T>
DEVICE const T *indexed_element(const Call &call, int n, int64 place, int64 index)
{
    const uint64 *entry = index_entry(call, n);
    if constexpr (NEAR_GATHERS)
        return reinterpret_cast<const T *>(place * sizeof(T)) +
               int32(min(uint32(index), uint32(entry[0])) * uint32(entry[1]));
    return reinterpret_cast<const T *>((place + min(uint64(index), entry[0]) * entry[1]) *
                                       sizeof(T));
}

template <class T> DEVICE T gather_element(const T *at)
{
    uint32 words[(sizeof(T) + 3) / 4];
    load_words<sizeof(T), false>(words, at, true);
    T element;
    memcpy(&element, words, sizeof element);
    return element;
}

// `at` is the run's first element. The items come in order, and the first of a piece loads it.
template <class T, int bytes>
DEVICE T gather_in_run(const GatheredRun &run, Piece<bytes> &piece, const T *at)
{
    if constexpr (bytes > 0) {
        constexpr int count = bytes / sizeof(T);
        at += run.item;
        if (run.is_aligned) {
            if (run.item % count == 0)
                load_words<bytes, false>(piece.words, at, true);
            T items[count];
            memcpy(items, piece.words, bytes);
            return items[run.item % count];
        }
    }
    return gather_element(at);
}
