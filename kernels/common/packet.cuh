// Neighbouring elements that one instruction moves.
#pragma once
#include "kernels/common/global.cuh"
#include "kernels/common/shuffles.cuh"

// A type that one instruction loads or stores, of this many bytes.
template <int bytes>
using Carrier = choose<
    bytes == 16, uint4,
    choose<bytes == 8, uint2, choose<bytes == 4, uint32, choose<bytes == 2, uint16, uint8>>>>;

template <class T, int N> union Packet {
    // One element that no instruction moves whole is moved as itself.
    choose<sizeof(Carrier<sizeof(T) * N>) == sizeof(T) * N, Carrier<sizeof(T) * N>, T> bits;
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
