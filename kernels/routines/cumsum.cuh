// The arithmetic of a running sum from `In` elements to `Out` elements.
#pragma once
#include "kernels/common/packet.cuh"

#include "kernels/routines/cumsum_abi.h"

using Wide = decltype(widen(Out()));
using Sum = choose<is_integer<Wide>, Wrapping<Wide>, Wide>;

template <class R> DEVICE Complex<R> operator+(Complex<R> a, Complex<R> b)
{
    return {a.re + b.re, a.im + b.im};
}

// The identity: adding it changes nothing, not even the sign of a zero.
template <class T = Sum> DEVICE T no_sum()
{
    if constexpr (is_complex<T>)
        return {-0.0f, -0.0f};
    else
        return T(-0.0f);
}

DEVICE Sum to_sum(In x)
{
    return Sum(cast<Wide>(widen(x)));
}

DEVICE Out from_sum(Sum sum)
{
    return narrow<Out>(Wide(sum));
}
