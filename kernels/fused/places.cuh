// From the number of a position to its place in each operand.
#pragma once

// These may wrap around, but only in lanes past the end, which load and store nothing.
using Index = choose<NARROW_INDEX, uint32, uint64>;
using Offset = choose<NARROW_INDEX, int32, int64>;

// Takes the coordinate along dimension `d` off the end of `index`.
DEVICE Index split_off(const Call &call, int d, Index &index)
{
    const call_dimension &dimension = call.dimensions[d];
    const Index whole = index;
    if constexpr (NARROW_INDEX)
        index =
            (index + __umulhi(uint32(index), uint32(dimension.magic))) >> uint32(dimension.shift);
    else
        index = (index + __umul64hi(index, dimension.magic)) >> uint32(dimension.shift);
    return whole - index * Index(dimension.size);
}

// One position, as each operand's offset in elements.
struct Places {
    Index of[OPERANDS];

    DEVICE Places moved(const Call &call, int d, Index steps) const
    {
        Places places = *this;
#pragma unroll
        for (int n = 0; n < OPERANDS; n++)
            places.of[n] += steps * Index(call.strides[n][d]);
        return places;
    }

    // To number `index`, in C order, of the dimensions [first, last).
    template <int first, int last> DEVICE Places moved(const Call &call, Index index) const
    {
        Places places = *this;
#pragma unroll
        for (int d = last - 1; d >= first; d--)
            places = places.moved(call, d, d > first ? split_off(call, d, index) : index);
        return places;
    }
};

template <int n, class T> DEVICE T *address_of(const Call &call, Index place)
{
    return call.operand<T>(n) + Offset(place);
}

#define LOAD_ELEMENT(n, T) values.o##n = call.element<T>(n, Offset(places.of[n]));
#define STORE_ELEMENT(n, T) *address_of<n, T>(call, places.of[n]) = values.o##n;
