// Puts a product's operands into the forms that cuBLASLt takes.
#pragma once
#include "kernels/common/types.cuh"

#include "kernels/routines/products_abi.h"

template <class From, class To> DEVICE void convert(const convert_call &call)
{
    const uint64 step = uint64(gridDim.x) * OPERAND_THREADS;
    for (uint64 i = uint64(blockIdx.x) * OPERAND_THREADS + threadIdx.x; i < call.count; i += step) {
        float32 x = widen(reinterpret_cast<const From *>(call.from)[i]);
        if (is_same<To, float8_e4m3fn> && fabsf(x) > 448)
            x = copysignf(448, x);
        reinterpret_cast<To *>(call.to)[i] = narrow<To>(x);
    }
}

// Four neighbouring bytes of a row, with zeros beyond the matrix.
DEVICE uint32 load_packed(const unpack_call &call, uint32 row, uint32 column)
{
    const uint8 *at =
        reinterpret_cast<const uint8 *>(call.packed) + uint64(row) * call.columns + column;
    if (call.columns % 4 == 0)
        return row < call.quarter ? *reinterpret_cast<const uint32 *>(at) : 0;
    uint32 word = 0;
    for (int i = 0; i < 4; i++)
        if (row < call.quarter && column + i < call.columns)
            word |= uint32(at[i]) << 8 * i;
    return word;
}

// Byte `place` of each of four words.
DEVICE uint32 gather_bytes(const uint32 *words, int place)
{
    const uint32 pick = 0x40 + 0x11 * place;
    return __byte_perm(__byte_perm(words[0], words[1], pick), __byte_perm(words[2], words[3], pick),
                       0x5410);
}

// One 2-bit field of each byte, less 1. Adding 127 and flipping the top bit subtracts 1 without
// borrowing from the next byte.
DEVICE uint32 weights_of(uint32 bytes, int field)
{
    return ((bytes >> 2 * field & 0x03030303) + 0x7f7f7f7f) ^ 0x80808080;
}

// A thread transposes 16 rows of 4 bytes, and eight neighbours then write a cache line together.
// The weights have room for a multiple of four columns.
DEVICE void unpack(const unpack_call &call)
{
    const uint32 down = (call.quarter + UNPACK_SIDE - 1) / UNPACK_SIDE;
    const uint32 row = blockIdx.x % down * UNPACK_SIDE + threadIdx.x % 8 * 16;
    const uint32 column = blockIdx.x / down * UNPACK_SIDE + threadIdx.x / 8 * 4;
    if (row >= call.quarter || column >= call.columns)
        return;

    uint32 words[16];
#pragma unroll
    for (int i = 0; i < 16; i++)
        words[i] = load_packed(call, row + i, column);
#pragma unroll
    for (int place = 0; place < 4; place++) {
        uint32 run[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            run[i] = gather_bytes(words + 4 * i, place);
        uint8 *to = reinterpret_cast<uint8 *>(call.weights) +
                    uint64(column + place) * 4 * call.quarter + row;
        for (int field = 0; field < 4; field++, to += call.quarter) {
            if (call.quarter % 16 == 0) {
                *reinterpret_cast<uint4 *>(to) = {
                    weights_of(run[0], field), weights_of(run[1], field), weights_of(run[2], field),
                    weights_of(run[3], field)};
                continue;
            }
#pragma unroll
            for (int i = 0; i < 16; i++)
                if (row + i < call.quarter)
                    to[i] = uint8(weights_of(run[i / 4], field) >> i % 4 * 8);
        }
    }
}
