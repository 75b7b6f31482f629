// Shuffles of values of any size. The whole warp calls them.
#pragma once
#include "kernels/common/types.cuh"

constexpr uint32 WHOLE_WARP = 0xffffffff;

template <class T, class Move> DEVICE T move_words(const T &value, Move move)
{
    uint32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32 &word : words)
        word = move(word);
    return bit_cast<T>(words);
}

template <class T> DEVICE T from_lane(const T &value, int lane)
{
    return move_words(value, [=](uint32 word) { return __shfl_sync(WHOLE_WARP, word, lane); });
}

template <class T> DEVICE T from_lane_below(const T &value, int step)
{
    return move_words(value, [=](uint32 word) { return __shfl_up_sync(WHOLE_WARP, word, step); });
}

template <class T> DEVICE T from_lane_above(const T &value, int step)
{
    return move_words(value, [=](uint32 word) { return __shfl_down_sync(WHOLE_WARP, word, step); });
}

template <class T> DEVICE T from_lane_across(const T &value, int mask)
{
    return move_words(value, [=](uint32 word) { return __shfl_xor_sync(WHOLE_WARP, word, mask); });
}

DEVICE uint32 warp_least_word(uint32 word)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(WHOLE_WARP, word);
#else
    for (int mask = 16; mask; mask /= 2)
        word = min(word, from_lane_across(word, mask));
    return word;
#endif
}

DEVICE uint32 warp_sum_word(uint32 word)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(WHOLE_WARP, word);
#else
    for (int mask = 16; mask; mask /= 2)
        word += from_lane_across(word, mask);
    return word;
#endif
}
