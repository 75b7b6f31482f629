// From a position in the iteration space to each operand's element.
#pragma once

struct Offsets {
    int64 of[OPERANDS];
};

// Moves `offsets` to number `index`, in C order, of the dimensions [first, last).
template <int first, int last>
DEVICE Offsets advance(const Call &call, Offsets offsets, uint64 index)
{
#pragma unroll
    for (int d = last - 1; d >= first; d--) {
        const call_dimension &dimension = call.dimensions[d];
        uint64 coordinate = index;
        if (d > first) {
            index = (index + __umul64hi(index, dimension.magic)) >> uint32(dimension.shift);
            coordinate -= index * dimension.size;
        }
#pragma unroll
        for (int n = 0; n < OPERANDS; n++)
            offsets.of[n] += int64(coordinate) * call.strides[n][d];
    }
    return offsets;
}

#define LOAD_STRIDED(n, T) values.o##n = call.element<T>(n, offsets.of[n]);
#define STORE_STRIDED(n, T) call.operand<T>(n)[offsets.of[n]] = values.o##n;
