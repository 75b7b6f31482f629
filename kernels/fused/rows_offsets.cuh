// From a position in the iteration space to each operand's element.
#pragma once
#include "kernels/fused/places.cuh"

struct Offsets {
    int64 of[OPERANDS];
};

// Moves `offsets` to number `index`, in C order, of the dimensions [first, last).
template <int first, int last>
DEVICE Offsets advance(const Call &call, Offsets offsets, uint64 index)
{
    const Places places = Places{}.moved<first, last>(call, Index(index));
#pragma unroll
    for (int n = 0; n < OPERANDS; n++)
        offsets.of[n] += Offset(places.of[n]);
    return offsets;
}

#define LOAD_STRIDED(n, T) values.o##n = call.element<T>(n, offsets.of[n]);
#define STORE_STRIDED(n, T) call.operand<T>(n)[offsets.of[n]] = values.o##n;
