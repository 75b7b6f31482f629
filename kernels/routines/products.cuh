// What the kernels of matmul() share.
#pragma once
#include "kernels/common/packet.cuh"
#include "kernels/common/real.cuh"

#include "kernels/routines/products_abi.h"

template <bool RECTIFIED, class T> DEVICE T with_bias(T sum, T bias)
{
    const auto total = widen(sum) + widen(bias);
    return narrow<T>(RECTIFIED ? np::maximum(total, decltype(total)(0)) : total);
}

// c += a b, for a lane's two steps of two rows and of one column. From sm_90.
template <class T>
DEVICE void multiply_in_float64(float64 (&c)[4], const T *upper, const T *lower, const T *b)
{
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(float64(upper[0])), "d"(float64(lower[0])), "d"(float64(upper[1])),
          "d"(float64(lower[1])), "d"(float64(b[0])), "d"(float64(b[1])));
}

// Neighbouring blocks go down a band of rows and then across it, so that they share their reads.
struct BlockPlace {
    uint32 row, column; // in blocks

    template <class Count> DEVICE BlockPlace(Count block, uint32 down, uint32 across)
    {
        constexpr uint32 BAND = 16;
        const uint32 band = block / (Count(BAND) * across);
        const uint32 within = block - Count(band) * BAND * across;
        const uint32 height = min(BAND, down - band * BAND);
        row = band * BAND + within % height;
        column = within / height;
    }
};

// A block's part of the job. A factor is deep if k runs along its rows in memory.
template <class T, uint32 SIDE, bool A_DEEP, bool B_DEEP> struct Corner {
    const T *a, *b;
    uint64 result;       // the number of the first
    int32 rows, columns; // from here to the matrix's end

    DEVICE Corner(const blocks_call &call)
    {
        const uint64 block = call.first_block + blockIdx.x;
        const uint64 each = uint64(call.down) * call.across, matrix = block / each;
        const BlockPlace place(block % each, call.down, call.across);
        const uint64 row = uint64(place.row) * SIDE, column = uint64(place.column) * SIDE;
        a = (const T *)call.a + matrix * call.a_stride + row * (A_DEEP ? call.k : 1);
        b = (const T *)call.b + matrix * call.b_stride + column * (B_DEEP ? call.k : 1);
        result = (matrix * call.m + row) * call.n + column;
        rows = call.m - row;
        columns = call.n - column;
    }
};
