// What goes around sm_90's wgmma, in which four warps multiply straight from shared memory.
#pragma once
#include "kernels/routines/mma.cuh"

// A tile is panels of 64 by 64 elements, in which a row's chunks are permuted by its number.
constexpr uint32 PANEL_ROW_BYTES = 128;
constexpr uint32 PANEL_BYTES = 64 * PANEL_ROW_BYTES;

// The offset of a row's 16-byte chunk in a tile.
DEVICE uint32 place(uint32 row, uint32 chunk)
{
    return chunk / 8 * PANEL_BYTES + row * PANEL_ROW_BYTES + (chunk ^ row) % 8 * 16;
}

// The matrix that begins `offset` bytes into a tile.
DEVICE uint64 matrix_at(uint32 tile, uint32 offset)
{
    constexpr uint64 SWIZZLED_BY_128_BYTES = 1ull << 62, EIGHT_ROWS = 8 * PANEL_ROW_BYTES / 16;
    return SWIZZLED_BY_128_BYTES | EIGHT_ROWS << 32 | (tile / 16 + offset / 16);
}

// The compiler does not know that products go on in the background. This keeps it from moving
// other uses of their registers in between their start and their end.
template <class T, uint32 N> DEVICE void pin(T (&fragments)[N][4])
{
#pragma unroll
    for (uint32 i = 0; i < N * 4; i++)
        if constexpr (is_float<T>)
            asm volatile("" : "+f"(fragments[i / 4][i % 4])::"memory");
        else
            asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
}

template <class Sums> DEVICE void open_products(Sums &sums)
{
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <class Sums> DEVICE void await_products(Sums &sums)
{
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
}
