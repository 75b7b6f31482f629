// What the skeletons over contiguous operands share. A row is a head of single elements up to an
// aligned address, a body of whole vectors, and a tail.
#pragma once
#include "vector.cuh"

constexpr uint32 STEP = THREADS * UNROLL * VECTOR; // elements that a block has in flight

struct Vectors {
#define X(n, T) Vector<T> o##n;
    INPUTS(X) OUTPUTS(X)
#undef X
};

DEVICE uint64 body_end(const call_tiles &tiles)
{
    return tiles.head + ((tiles.width - tiles.head) & ~uint64(BODY_GRAIN - 1));
}

// This block's elements of the body; none where the operands are not aligned.
DEVICE uint32 body_count(const call_body &body, uint32 tile_width)
{
    return blockIdx.x < body.full_blocks    ? tile_width
           : blockIdx.x == body.full_blocks ? body.rest
                                            : 0;
}

DEVICE void load_element(const Call &call, Values &values, uint64 position)
{
#define X(n, T) values.o##n = call.operand<T>(n)[position];
    INPUTS(X)
#undef X
}

DEVICE void load_vectors(const Call &call, Vectors &vectors, uint64 position, bool wanted)
{
#define X(n, T) vectors.o##n = load_vector(call.operand<T>(n) + position, wanted);
    INPUTS(X)
#undef X
}

DEVICE void unpack(const Vectors &vectors, int item, Values &values)
{
#define X(n, T) values.o##n = vectors.o##n.items[item];
    INPUTS(X)
#undef X
}
