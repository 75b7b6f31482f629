// Neighbouring elements that one instruction moves, and shuffles of values of any size.
#pragma once
#include "types.cuh"

constexpr uint32 WHOLE_WARP = 0xffffffff;

// What moves this many bytes at once.
template <int bytes>
using Carrier = choose<
    bytes == 16, uint4,
    choose<bytes == 8, uint2, choose<bytes == 4, uint32, choose<bytes == 2, uint16, uint8>>>>;

template <class T, int N> union Packet {
    Carrier<sizeof(T) * N> bits;
    T items[N];

    // `at` is aligned to the whole packet.
    static DEVICE Packet load(const T *at)
    {
        return {*reinterpret_cast<const decltype(bits) *>(at)};
    }

    DEVICE void store(T *at) const
    {
        *reinterpret_cast<decltype(bits) *>(at) = bits;
    }

    // For an array's end: only the first `count`, which may be any number. The rest read as zero.
    static DEVICE Packet load_first(const T *at, int count)
    {
        Packet packet = {};
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < count)
                packet.items[i] = at[i];
        return packet;
    }

    DEVICE void store_first(T *at, int count) const
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < count)
                at[i] = items[i];
    }
};

template <class T> DEVICE T *global_array(uint64 address)
{
    void *pointer = reinterpret_cast<void *>(address);
    __builtin_assume(__isGlobal(pointer));
    return static_cast<T *>(pointer);
}

template <class T, class Move> DEVICE T move_words(T value, Move move)
{
    uint32 words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32 &word : words)
        word = move(word);
    return bit_cast<T>(words);
}

template <class T> DEVICE T from_lane(T value, int lane)
{
    return move_words(value, [=](uint32 word) { return __shfl_sync(WHOLE_WARP, word, lane); });
}

template <class T> DEVICE T from_lane_below(T value, int step)
{
    return move_words(value, [=](uint32 word) { return __shfl_up_sync(WHOLE_WARP, word, step); });
}

template <class T> DEVICE T from_lane_across(T value, int mask)
{
    return move_words(value, [=](uint32 word) { return __shfl_xor_sync(WHOLE_WARP, word, mask); });
}
