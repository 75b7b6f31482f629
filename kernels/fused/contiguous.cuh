// What the skeletons over contiguous operands share. A row is a head of single elements up to an
// aligned address, a body of whole vectors, and a tail.
#pragma once
#include "kernels/fused/vector.cuh"

constexpr uint32 STEP = THREADS * UNROLL * VECTOR; // elements that a block has in flight

struct Vectors {
#define X(n, T) Vector<T> o##n;
    INPUTS(X) OUTPUTS(X)
#undef X
};

// Which of the launch's tiles this block takes. Blocks start in order.
DEVICE uint32 block_in_turn(const launch_header &header)
{
    return CALLS == 1 && header.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}

DEVICE uint64 body_end(const call_tiles &tiles)
{
    return tiles.head + ((tiles.width - tiles.head) & ~uint64(BODY_GRAIN - 1));
}

// The position in the row that the call's addresses point at.
DEVICE uint64 origin(const call_tiles &tiles, uint64 tile_width)
{
    return tiles.first_tile * tile_width + (tiles.head == CALL_UNALIGNED ? 0 : tiles.head);
}

// The body's elements in the tile at `begin`; none where the operands are not aligned.
DEVICE uint32 body_count(const Call &call, uint64 begin, uint32 tile_width)
{
    int64 left = call.body_length - begin;
    return uint32(max(min(left, int64(tile_width)), int64(0)));
}

DEVICE void load_element(const Call &call, Values &values, int64 index)
{
#define X(n, T) values.o##n = call.operand<T>(n)[index];
    INPUTS(X)
#undef X
}

DEVICE void load_vectors(const Call &call, Vectors &vectors, int64 index, bool wanted)
{
#define X(n, T) vectors.o##n = load_vector(call.operand<T>(n) + index, wanted);
    INPUTS(X)
#undef X
}

DEVICE void unpack(const Vectors &vectors, int item, Values &values)
{
#define X(n, T) values.o##n = vectors.o##n.items[item];
    INPUTS(X)
#undef X
}
