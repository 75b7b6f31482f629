// Puts a product's matrices into the forms that cuBLASLt takes, and back.
#pragma once
#include "kernels/routines/products.cuh"

// An element's place among the matrices that are stored.
struct Cursor {
    uint64 matrix;
    uint32 row, column;

    DEVICE Cursor(const convert_side &side, uint64 index)
        : matrix(index / side.columns / side.rows), row(index / side.columns % side.rows),
          column(index % side.columns)
    {
    }

    DEVICE void advance(const convert_side &side)
    {
        column = column + 1 == side.columns ? 0 : column + 1;
        row += column == 0;
        matrix += row == side.rows;
        row = row == side.rows ? 0 : row;
    }

    template <class T> DEVICE const T *within(const convert_side &side) const
    {
        return (const T *)side.address + (matrix * side.rows + row) * side.columns + column;
    }
};

template <class To, class From> DEVICE To converted(From x)
{
    if constexpr (is_same<To, From>)
        return x;
    else if constexpr (is_same<To, float8_e4m3fn>)
        return narrow<To>(fabsf(x) > 448 ? copysignf(448, x) : x);
    else
        return narrow<To>(widen(x));
}

// Takes elements that lie side by side, aligned or not.
template <class T> DEVICE void load_run(T (&to)[CONVERT_ELEMENTS], const T *from)
{
    constexpr uint32 BYTES = sizeof to < 16 ? sizeof to : 16;
    if (uint64(from) % BYTES == 0) {
        memcpy(to, __builtin_assume_aligned(from, BYTES), sizeof to);
        return;
    }
#pragma unroll
    for (uint32 i = 0; i < CONVERT_ELEMENTS; i++)
        to[i] = from[i];
}

template <class From, class To, bool BIASED, bool RECTIFIED>
DEVICE void convert_run(const convert_call &call, uint64 first)
{
    constexpr uint32 RUN = CONVERT_ELEMENTS, PACKET = sizeof(To) * RUN < 16 ? RUN : 16 / sizeof(To);
    const int32 count = min(call.count - first, uint64(RUN));
    Cursor at(call.to, first);
    From items[RUN] = {};
    To biases[RUN] = {};
    if (at.row < call.from.rows && at.column + RUN <= min(call.from.columns, call.to.columns)) {
        load_run(items, at.within<From>(call.from));
        if constexpr (BIASED)
            load_run(biases, (const To *)call.bias + at.column);
    } else {
#pragma unroll
        for (int32 i = 0; i < RUN; i++, at.advance(call.to)) {
            if (i < count && at.row < call.from.rows && at.column < call.from.columns)
                items[i] = *at.within<From>(call.from);
            if constexpr (BIASED)
                biases[i] = ((const To *)call.bias)[at.column];
        }
    }
#pragma unroll
    for (int32 i = 0; i < RUN; i += PACKET) {
        Packet<To, PACKET> packet;
#pragma unroll
        for (uint32 j = 0; j < PACKET; j++) {
            packet.items[j] = converted<To>(items[i + j]);
            if constexpr (BIASED)
                packet.items[j] = with_bias<RECTIFIED>(packet.items[j], biases[i + j]);
        }
        To *to = (To *)call.to.address + first + i;
        if (count == RUN)
            packet.store(to);
        else
            packet.store_first(to, count - i);
    }
}

template <class From, class To, bool BIASED, bool RECTIFIED>
DEVICE void convert(const convert_call &call)
{
    const uint64 step = uint64(gridDim.x) * OPERAND_THREADS * CONVERT_ELEMENTS;
    for (uint64 first = (uint64(blockIdx.x) * OPERAND_THREADS + threadIdx.x) * CONVERT_ELEMENTS;
         first < call.count; first += step)
        convert_run<From, To, BIASED, RECTIFIED>(call, first);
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
