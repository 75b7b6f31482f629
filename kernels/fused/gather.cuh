// OP_GATHER. An indexed operand passes through a skeleton as a counter does, and its value is an
// address, counted in elements.
#pragma once
#include "kernels/common/packet.cuh"

// Any index gives an element of the operand. The call's parameters end with an entry for each one.
template <class T>
DEVICE const T *indexed_element(const Call &call, int n, int64 place, int64 index)
{
    const uint64 *entry = call.parameters + PARAMETER_WORDS - (OPERANDS - n) * CALL_INDEX_WORDS;
    return global_array<T>((place + min(uint64(index), entry[0]) * entry[1]) * sizeof(T));
}

// The assembly is not volatile, so that the compiler makes one load for all the items of a piece.
// It may be non-coherent, as no phase stores to an array that it gathers from.
template <int bytes> DEVICE Carrier<bytes> load_piece(const void *at)
{
    Carrier<bytes> bits;
    if constexpr (bytes == 16)
        asm("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
            : "l"(at));
    else if constexpr (bytes == 8)
        asm("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(bits.x), "=r"(bits.y) : "l"(at));
    else
        asm("ld.global.nc.u32 %0, [%1];" : "=r"(bits) : "l"(at));
    return bits;
}

// GATHERED_PIECES has the `piece` of each operand that is RUN_GATHERED, and 0 for the others.
template <int n, class T>
DEVICE T gather_operand(const Call &call, const Values &values, int64 place, int64 index)
{
    constexpr int piece = GATHERED_PIECES[n], count = piece / sizeof(T);
    const T *at = indexed_element<T>(call, n, place, index);
    if constexpr (piece == 0) {
        return *at;
    } else {
        if (!values.is_aligned)
            return at[values.item];
        const Packet<T, count> packet = {load_piece<piece>(at + values.item / count * count)};
        return packet.items[values.item % count];
    }
}
